use super::{place::env_file, *};
use crate::{
    diagnose::containerd::{place::mirror_login, remedy::Change},
    model::{
        Cause, Digest, Host, Quoted,
        containerd::{ContainerdNode, ContainerdProfile},
        profile::{
            DaemonProfile,
            Distribution::{Bottlerocket, K0s, K3s, MicroK8s, Rke2, Stock, Talos},
            ProxySettings, Puller, TrustStore, TrustTool,
        },
        runtime::RuntimeProfile,
    },
    verdict::fixtures::{self, MIRROR},
};

fn node(distribution: Distribution) -> NodeProfile {
    let layout = distribution.layout();
    let containerd = ContainerdProfile {
        daemon: DaemonProfile {
            socket: layout.socket.into(),
            config_files: vec![layout.config.into(), "/imported.toml".into()],
            unit: layout.units.map(|[_, worker]| Quoted::of(worker)),
            pid: Some(1),
            ..DaemonProfile::default()
        },
        config_file: layout.config.into(),
        config_version: 3,
        config_path: layout.hosts_dir.into(),
        ..ContainerdProfile::default()
    };
    let runtime = RuntimeProfile::Containerd(Box::new(containerd));
    let trust_store = TrustStore::new(Some(TrustTool::Debian), false);
    NodeProfile { distribution, runtime, trust_store, ..fixtures::node() }
}

fn ca() -> Ca<'static> {
    Ca::on_node(&Host::new(MIRROR, None), "/ca".as_ref())
}

fn changed(change: &Change<'_>, node: &NodeProfile) -> String {
    Finding::new(Cause::Busy, "").change("Do it", change, &ContainerdNode::of(node).unwrap()).fix
}

fn fix(remedy: Remedy<'_>, node: &NodeProfile) -> String {
    Finding::new(Cause::Busy, "").remedy("Do it", remedy, node).fix
}

#[test]
fn plain_http_keeps_a_mirrors_own_path() {
    let (mut route, mut endpoint) = (fixtures::route(), (*fixtures::endpoint(MIRROR)).clone());
    endpoint.address.path = "/v2/proxy".into();
    route.endpoints = Ok(vec![endpoint.clone().into(), fixtures::endpoint(fixtures::UPSTREAM)]);
    for distribution in
        [Distribution::Stock, Distribution::K3s, Distribution::Talos, Distribution::Bottlerocket]
    {
        let remedy = Remedy::SetOnHost {
            route: &route,
            endpoint: &endpoint,
            setting: HostSetting::PlainHttp,
        };
        let fix = fix(remedy, &NodeProfile { distribution, ..fixtures::node() });
        assert!(fix.contains("http://mirror.example.test:443/v2/proxy"), "{fix}");
    }
}

#[test]
fn every_remedy_names_each_distributions_own_place() {
    let (route, endpoint, digest) = (fixtures::route(), fixtures::endpoint(MIRROR), Digest::zero());
    let on_host = |setting| Remedy::SetOnHost { route: &route, endpoint: &endpoint, setting };
    let same = |usual, talos| [usual, usual, usual, usual, talos, usual];
    let config = [
        "k3s/agent/etc/containerd/config-v3.toml.tmpl",
        "rke2/agent/etc/containerd/config-v3.toml.tmpl",
        "/etc/k0s/containerd.d",
        "containerd-template.toml",
        "20-customization.part",
        "/etc/containerd/config.toml",
    ];
    let hosts = |talos| {
        let file = "hosts.toml";
        ["k3s/registries.yaml", "rke2/registries.yaml", file, file, talos, file]
    };
    let restart = [
        "systemctl restart k3s-agent",
        "systemctl restart rke2-agent",
        "systemctl restart k0sworker",
        "snap restart",
        "talosctl",
        "systemctl restart containerd",
    ];
    let env = [
        "/etc/systemd/system/k3s-agent.service.env",
        "/etc/default/rke2-agent",
        "/etc/systemd/system/k0sworker.service.d/",
        "containerd-env",
        "GODEBUG: \"a=1\"",
        "/etc/systemd/system/containerd.service.d/",
    ];
    let ctr =
        ["k3s ctr", "rke2/bin/ctr -a /run/k3s", "k0s ctr", "microk8s ctr", "talosctl", " ctr"];
    let changes = [
        (Change::SetConfigPath("/d".as_ref()), config),
        (Change::Import("/d/a.toml".as_ref()), config),
        (Change::AddUnpackConfig, config),
        (Change::RemoveBlob(&digest), ctr),
    ];
    for (at, distribution) in [K3s, Rke2, K0s, MicroK8s, Talos, Stock].into_iter().enumerate() {
        let node = node(distribution);
        for (fix, places) in [
            (Remedy::Restart, restart),
            (Remedy::TrustCa(ca()), same("update-ca-certificates", "TrustedRootsConfig")),
            (Remedy::SetEnv(EnvChange::GoSwitch("a=1")), env),
            (
                on_host(HostSetting::Ca(ca())),
                [
                    "registries.yaml",
                    "registries.yaml",
                    "certs.d",
                    "certs.d",
                    "tls: {ca:",
                    "certs.d",
                ],
            ),
            (
                on_host(HostSetting::ClientCertificate),
                [
                    "registries.yaml",
                    "registries.yaml",
                    "certs.d",
                    "certs.d",
                    "clientIdentity",
                    "certs.d",
                ],
            ),
            (on_host(HostSetting::PlainHttp), hosts("endpoints: [\"http://mirror")),
            (Remedy::Run(Command::SyncClock), same("timedatectl", "time: {servers")),
            (Remedy::Run(Command::DetachMount("/m".as_ref())), same("umount -l", "reboot")),
            (
                Remedy::Run(Command::OverridePath(&endpoint)),
                [
                    "registries.yaml",
                    "registries.yaml",
                    "override_path",
                    "override_path",
                    "overridePath",
                    "override_path",
                ],
            ),
        ]
        .map(|(remedy, places)| (fix(remedy, &node), places))
        .into_iter()
        .chain(changes.iter().map(|(change, places)| (changed(change, &node), *places)))
        {
            assert!(fix.contains(places[at]) && !fix.contains('*'), "{distribution:?}: {fix}");
            let needs_shell = ["systemctl", "update-ca", "&&"].iter().any(|it| fix.contains(it));
            assert!(distribution != Talos || !needs_shell, "{fix}");
        }
    }
}

#[test]
fn on_bottlerocket_every_remedy_goes_through_its_api() {
    let (route, endpoint) = (fixtures::route(), fixtures::endpoint(MIRROR));
    let on_host = |setting| Remedy::SetOnHost { route: &route, endpoint: &endpoint, setting };
    let no_key = "knows no key";
    let proxies = ProxySettings::from_env(&[("HTTPS_PROXY", "p")].into_iter().collect());
    let (proxy, no_proxy) = (proxies.https.as_ref().unwrap(), &[Quoted::of("a.test")]);
    let set_proxy = EnvChange::Proxy { variable: "HTTPS_PROXY", proxy, no_proxy, set_in: None };
    for (remedy, expected) in [
        (Remedy::Restart, "reboot"),
        (Remedy::TrustCa(ca()), "pki"),
        (Remedy::SetEnv(set_proxy), r#"{"https-proxy":"http://p:80","no-proxy":["a.test"]}"#),
        (Remedy::SetEnv(EnvChange::GoSwitch("a=1")), no_key),
        (on_host(HostSetting::Ca(ca())), "pki"),
        (on_host(HostSetting::ClientCertificate), no_key),
        (on_host(HostSetting::PlainHttp), "http://mirror"),
        (Remedy::Run(Command::SyncClock), "time-servers"),
        (Remedy::Run(Command::DetachMount("/m".as_ref())), "reboot"),
    ] {
        let fix = fix(remedy, &node(Bottlerocket));
        assert!(fix.contains(expected) && fix.contains("apiclient"), "{fix}");
    }
    for change in [
        Change::SetConfigPath("/d".as_ref()),
        Change::Import("/d/a.toml".as_ref()),
        Change::AddUnpackConfig,
    ] {
        assert!(changed(&change, &node(Bottlerocket)).contains(no_key));
    }
}

#[test]
fn sentences_name_each_distributions_own_place() {
    for (distribution, restarts, login) in [
        (K3s, "restart k3s-agent", "/etc/rancher/k3s/registries.yaml"),
        (Rke2, "restart rke2-agent", "/etc/rancher/rke2/registries.yaml"),
        (K0s, "restart k0sworker", "hosts.toml"),
        (MicroK8s, "microk8s.daemon-containerd", "hosts.toml"),
        (Talos, "talosctl", "machine.registries.config.\"mirror.example.test\".auth"),
        (Bottlerocket, "apiclient", "container-registry.credentials"),
        (Stock, "restart containerd", "hosts.toml"),
    ] {
        let node = node(distribution);
        assert!(then_restart(&node).contains(restarts), "{distribution:?}");
        assert!(mirror_login(&Host::new(MIRROR, None), &node).contains(login), "{distribution:?}");
    }
}

#[test]
fn an_unknown_role_names_both_units() {
    let mut node = node(Rke2);
    fixtures::containerd(&mut node).daemon.unit = None;
    for text in [fix(Remedy::Restart, &node), env_file(&node), then_restart(&node)] {
        assert!(text.contains("rke2-server") && text.contains("rke2-agent"), "{text}");
    }
}

#[test]
fn no_fix_sends_a_caller_or_another_runtime_to_containerd() {
    let other =
        NodeProfile { runtime: RuntimeProfile::Unfollowed("/crio.sock".into()), ..node(Stock) };
    for node in [other, NodeProfile { puller: Puller::Caller, ..node(Talos) }] {
        for remedy in
            [Remedy::Restart, Remedy::TrustCa(ca()), Remedy::SetEnv(EnvChange::GoSwitch("a=1"))]
        {
            let fix = fix(remedy, &node);
            assert!(!fix.contains("containerd") && !fix.contains("talosctl"), "{fix}");
        }
    }
}

#[test]
fn there_is_a_script_only_for_a_daemon_that_was_seen_on_a_node_with_a_shell() {
    let mut hidden = node(Stock);
    fixtures::containerd(&mut hidden).daemon.pid = None;
    let caller = NodeProfile { puller: Puller::Caller, ..node(Stock) };
    let without = [node(Talos), node(Bottlerocket), hidden, caller].map(|node| (node, false));
    let with = [Stock, K3s, Rke2, K0s, MicroK8s].map(|it| (node(it), true));
    for (node, expected) in with.into_iter().chain(without) {
        let finding = Finding::new(Cause::Busy, "").remedy("", Remedy::TrustCa(ca()), &node);
        assert_eq!(finding.script.is_some(), expected, "{}", finding.fix);
    }
}

#[test]
fn a_list_that_is_too_long_for_the_text_is_whole_in_the_script() {
    let mut node = node(Stock);
    let list: Vec<_> = (0..900).map(|at| format!("10.0.0.{at}")).collect();
    node.proxy = ProxySettings::from_env(&[("NO_PROXY", list.join(","))].into_iter().collect());
    let host = Host::new(MIRROR, None);
    let remedy = Remedy::SetEnv(EnvChange::Exempt(&host));
    let finding = Finding::new(Cause::Busy, "").remedy("", remedy, &node);
    assert!(!finding.fix.contains("10.0.0.1"), "{}", finding.fix);
    assert!(finding.script.unwrap().contains(&format!("={},{MIRROR}", list.join(","))));
}
