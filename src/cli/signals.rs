//! Stopping a probe on a signal, so that it can clean up.

use std::{io, sync::LazyLock};

use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

const INTERRUPTED: i32 = 130;

/// A thread of its own, so that a signal is heard while the probe's is stuck in a read.
static LISTENER: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_io().build());

/// Cancelled by the first SIGINT, SIGTERM or SIGHUP. A third ends the process at once, and leaves
/// the cleaning to the next run. A second does not, because it may be the same Ctrl-C, passed on
/// by `sudo` or `timeout`.
pub fn stop_on_signal() -> CancellationToken {
    let _on_listener = LISTENER.as_ref().map(Runtime::enter);
    let (stop, (sender, mut signals)) = (CancellationToken::new(), tokio::sync::mpsc::channel(3));
    for mut stream in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]
        .into_iter()
        .flat_map(signal)
    {
        let sender = sender.clone();
        tokio::spawn(async move {
            while stream.recv().await.is_some() && sender.send(()).await.is_ok() {}
        });
    }
    let stopper = stop.clone();
    tokio::spawn(async move {
        for _ in 0..3 {
            signals.recv().await?;
            stopper.cancel();
        }
        std::process::exit(INTERRUPTED) as Option<()>
    });
    stop
}

/// Makes Ctrl-Z do nothing. containerd would go on unpacking while no one watches the disk.
pub fn refuse_to_suspend() {
    let kind = SignalKind::from_raw(rustix::process::Signal::TSTP.as_raw());
    let Ok(mut requests) = signal(kind) else { return };
    tokio::spawn(async move {
        while requests.recv().await.is_some() {
            tracing::warn!("the probe must watch the disk, so it cannot pause; Ctrl-C stops it");
        }
    });
}
