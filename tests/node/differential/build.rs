//! Sets a combination up on containerd. Nothing here predicts a verdict: the pull gives that.

use std::fmt::Write;

use super::{
    generate::{Combination, Credentials, Daemon, File, Storage, Style, Trust},
    served::{self, Served},
};
use crate::{
    CI, STALE, TAG,
    support::{Login, Node, Proxy},
};

pub fn daemon(node: &mut Node, daemon: Daemon) -> Proxy {
    let (proxy, env) = served::proxy(node, daemon.proxying);
    node.containerd.env = env;
    match (daemon.storage, daemon.style) {
        (Storage::Native, _) => node.containerd.set_unpacking("native", false),
        (Storage::Discarding, _) => node.containerd.set_unpacking("overlayfs", true),
        (_, Style::HostsDirectoryLocalPull) => node.containerd.set_unpacking("overlayfs", false),
        (Storage::Overlay, _) => {}
    }
    if daemon.style == Style::Legacy {
        node.containerd.config_path = None;
    }
    proxy
}

/// Returns the image's name, and the logins that kubelet would offer for it. `base` is the
/// layers that the node is to have.
pub fn combination(
    node: &mut Node,
    proxy: &Proxy,
    daemon: Daemon,
    plan: &Combination,
    base: &[Vec<u8>],
) -> (String, Vec<Login>) {
    let image = served::image(base, plan.held);
    let serve = |label: String, host| {
        Served::start(node, proxy, &format!("{label}-{}", plan.number), host, &image)
    };
    let mirrors =
        plan.mirrors.iter().enumerate().map(|(index, host)| serve(format!("mirror{index}"), host));
    let (mirrors, upstream) =
        (mirrors.collect::<Vec<_>>(), serve("upstream".into(), &plan.upstream));
    let registry = &upstream.authority;

    if daemon.style == Style::Legacy {
        node.containerd.extra_config += &legacy_tables(&mirrors, &upstream);
    } else {
        hosts_directory(node, plan, &mirrors, &upstream);
    }

    node.logins.clear();
    match plan.credentials {
        Credentials::None => {}
        Credentials::Kubelet => node.docker_login(registry, CI),
        Credentials::KubeletWrong => node.docker_login(registry, STALE),
        Credentials::KubeletWrongThenRight => {
            node.docker_login(&format!("{registry}/team"), STALE);
            node.docker_login(registry, CI);
        }
        Credentials::Containerd | Credentials::ContainerdWrong => {
            let login = if plan.credentials == Credentials::Containerd { CI } else { STALE };
            for Served { authority, .. } in mirrors.iter().chain([&upstream]) {
                let table = format!("[{{images}}.registry.configs.{authority:?}.auth]");
                writeln!(node.containerd.extra_config, "{table}\nauth = {:?}", login.encoded())
                    .unwrap();
            }
        }
    }
    let name = if plan.by_digest { format!("team/app@{}", image.digest) } else { TAG.to_owned() };
    (format!("{registry}/{name}"), node.logins.clone())
}

fn hosts_directory(node: &Node, plan: &Combination, mirrors: &[Served], upstream: &Served) {
    let registry = &upstream.authority;
    let mut toml =
        if plan.names_server { format!("server = {:?}\n", upstream.url) } else { String::new() };
    toml += &upstream.hosts_toml_settings();
    for mirror in mirrors {
        write!(toml, "[host.{:?}]\n{}", mirror.url, mirror.hosts_toml_settings()).unwrap();
    }
    match plan.file {
        File::Sound => node.hosts_toml(registry, toml),
        File::Misplaced => node.hosts_toml(&format!("www.{registry}"), toml),
        File::Broken => node.hosts_toml(registry, toml + "skip_verify = True\n"),
        File::LooseCertificates => node.hosts_file(registry, "ca.crt", upstream.anchor.pem()),
    };
}

fn legacy_tables(mirrors: &[Served], upstream: &Served) -> String {
    let endpoints: Vec<_> = mirrors.iter().map(|mirror| &mirror.url).collect();
    let mut toml = format!(
        "[{{images}}.registry.mirrors.{:?}]\nendpoint = {endpoints:?}\n",
        upstream.authority
    );
    for host in mirrors.iter().chain([upstream]) {
        let mut tls =
            host.ca_file.iter().map(|path| format!("ca_file = {path:?}\n")).collect::<Vec<_>>();
        tls.extend(
            host.client_file
                .iter()
                .map(|path| format!("cert_file = {path:?}\nkey_file = {path:?}\n")),
        );
        tls.extend(
            (host.plan.trust == Trust::SkipVerify).then(|| "insecure_skip_verify = true\n".into()),
        );
        if !tls.is_empty() {
            write!(
                toml,
                "[{{images}}.registry.configs.{:?}.tls]\n{}",
                host.authority,
                tls.concat()
            )
            .unwrap();
        }
    }
    toml
}
