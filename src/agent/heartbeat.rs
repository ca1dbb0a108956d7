//! Showing systemd's watchdog and `/healthz` that the main loop is not stuck.

use std::{
    convert::Infallible,
    sync::Mutex,
    time::{Duration, Instant},
};

use sd_notify::NotifyState;

use crate::memo::lock;

const INTERVAL: Duration = Duration::from_secs(10);
const STUCK_AFTER: Duration = Duration::from_mins(1);

pub struct Heartbeat(Mutex<Instant>);

impl Heartbeat {
    pub fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    /// Run it on the thread that probes, so that it stops if that thread is ever stuck in a call.
    pub async fn beat(&self) -> Infallible {
        let watchdog = sd_notify::watchdog_enabled();
        loop {
            *lock(&self.0) = Instant::now();
            if watchdog.is_some() {
                notify_systemd(&NotifyState::Watchdog);
            }
            tokio::time::sleep(watchdog.map_or(INTERVAL, |limit| INTERVAL.min(limit / 3))).await;
        }
    }

    pub fn is_beating(&self) -> bool {
        lock(&self.0).elapsed() < STUCK_AFTER
    }
}

/// Does nothing where systemd is not listening.
pub fn notify_systemd(state: &NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(std::slice::from_ref(state)) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
