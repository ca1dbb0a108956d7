//! The daemon, and the probe's own troubles.

use super::*;

fn broken(title: &'static str, fault: DaemonFault) -> Scene {
    scene(title).runtime(|runtime| runtime.fault = Some(fault))
}

/// No containerd answers the probe.
fn without_daemon(title: &'static str, fault: DaemonFault) -> Scene {
    broken(title, fault)
        .runtime(|runtime| runtime.has_store = false)
        .node(|node| fixtures::containerd(node).daemon.reported_version = None)
        .pull(|pull| pull.presence = Presence::Unknown)
}

pub fn daemon() -> Vec<Scene> {
    let cri_o = OtherRuntime {
        kind: RuntimeKind::CriO,
        socket: "/run/crio/crio.sock".into(),
        state: RuntimeState::Answers(Some(Quoted::of("cri-o 1.33.0"))),
        witness: SocketSource::Kubelet,
    };
    let gone = CallFailure::Gone(Quoted::of("connection refused"));
    let hung = CallFailure::Hung(Duration::from_secs(10));
    let conflict = Quoted::of("`mirrors` cannot be set when `config_path` is provided");
    let real_pull = |outcome| Some(RuntimePull::Ended { outcome, took: Duration::ZERO });
    let unknown_error = PullError::Failed { said: Quoted::of("lease not found"), classified: None };
    let gets_past = Disagreement::GetsPast {
        fault: Box::new(fixtures::dns(UPSTREAM, DnsAnswer::NoSuchName)),
        said: Quoted::of("not found"),
    };
    vec![
        scene("nothing is wrong"),
        without_daemon("containerd is stopped", DaemonFault::Unreachable(gone)),
        without_daemon("containerd hangs", DaemonFault::Unreachable(hung)),
        without_daemon(
            "there is no socket",
            DaemonFault::NotFound { tried: vec!["/run/containerd/containerd.sock".into()] },
        ),
        without_daemon("the user is not root", DaemonFault::Denied { uid: 1000 }),
        without_daemon("kubelet uses CRI-O", DaemonFault::Unfollowed(cri_o.clone())).node(|node| {
            node.runtime = RuntimeProfile::Unfollowed(cri_o.socket);
        }),
        broken(
            "CRI is disabled",
            DaemonFault::from(ContainerdFault::CriDisabled {
                disabled_in: Some(CONFIG_FILE.into()),
            }),
        ),
        broken(
            "CRI did not load",
            DaemonFault::from(ContainerdFault::CriFailed {
                said: conflict,
                snapshotter_error: None,
            }),
        ),
        broken(
            "the snapshotter did not load",
            DaemonFault::from(ContainerdFault::SnapshotterFailed(Quoted::of("no d_type"))),
        ),
        scene("only the real pull fails")
            .pull(|pull| pull.runtime_pull = real_pull(Err(unknown_error))),
        scene("only the real pull works")
            .meets(fixtures::down(UPSTREAM))
            .pull(|pull| pull.runtime_pull = real_pull(Ok(()))),
        scene("containerd resolves a name that the probe cannot")
            .remark(Fault::Disagreement(gets_past)),
    ]
}

pub fn probe() -> Vec<Scene> {
    let lost = DaemonLost::new(CallFailure::Gone(Quoted::of("broken pipe")), Stage::Layers);
    vec![
        scene("the name has capitals").named("registry.example.test/Team/app:1"),
        scene("the name has a variable").named("registry.example.test/team/app:${TAG}"),
        scene("the probe is stopped").stops(Fault::Interrupted),
        scene("containerd restarts meanwhile")
            .stops(Fault::DaemonLost(DaemonLost { is_back: true, ..lost })),
        scene("the probe runs out of descriptors")
            .meets(net(UPSTREAM, NetError::Exhausted(Scarce::Descriptors))),
        scene("the probe's namespace stays").remark(Fault::Leftover {
            namespace: Quoted::of("pullprobe-1a2b"),
            failure: CallFailure::Unfinished(Duration::from_secs(30)),
        }),
    ]
}
