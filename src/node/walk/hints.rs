//! Looking for the setting that someone meant to apply: a proxy or a CA that the runtime never sees.

use std::{
    net::IpAddr,
    path::{Path as FilePath, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use ipnet::IpNet;

use super::{context::Context, no_proxy};
use crate::{
    memo::Memo,
    model::{
        Cause, Host,
        observation::{
            ConnectionLog, Fault, Hint, NetError, Path, RegistryFault, UnloadedCa, Variable,
        },
        profile::{Anchor, ChangedFile, Env, EnvSource, ProxySettings},
    },
    net::tls::{Verifier, pem::parse_anchors},
    node::host::{Root, load_roots, own_env, read_env_files},
    verdict::{self, AttemptVerdict},
};

const LOOK_UP_LIMIT: Duration = Duration::from_millis(500);
const SHELL_CA_FILES: [Variable; 3] =
    [Variable::SslCertFile, Variable::CurlCaBundle, Variable::RequestsCaBundle];
/// Where a CA waits for `update-ca-certificates` or `update-ca-trust`.
const STAGING: [&str; 4] = [
    "/usr/local/share/ca-certificates/*",
    "/usr/local/share/ca-certificates/*/*",
    "/etc/pki/ca-trust/source/anchors/*",
    "/etc/pki/trust/anchors/*",
];
/// Where a proxy is set for everything but containerd.
const OTHER_ENV_FILES: [&str; 2] =
    ["/etc/environment", "/etc/systemd/system/docker.service.d/*.conf"];

#[derive(Default)]
pub struct HintFinder {
    addresses: Memo<String, Vec<IpAddr>>,
    /// Roots that the daemon does not load, each set with the reason.
    unloaded: OnceLock<Vec<(UnloadedCa, Vec<Anchor>)>>,
}

impl HintFinder {
    pub async fn find(
        &self,
        context: &Context,
        registry: &Host,
        attempt: &AttemptVerdict,
        connections: &[Arc<ConnectionLog>],
    ) -> Vec<Fault> {
        let direct: Vec<_> = verdict::hints::paths_that_may_need_proxy(attempt).collect();
        let mut proxies = Vec::new();
        for path in &direct {
            // Mirrors come first, and one that is merely down is no reason to proxy its network.
            let needy = direct.last().unwrap_or(path);
            proxies.extend(Self::proxy_elsewhere(context, path, needy).await);
        }

        let mut hints: Vec<_> = (proxies.into_iter())
            .chain(
                attempt
                    .faults
                    .iter()
                    .filter_map(|fault| self.ca_elsewhere(context, registry, fault)),
            )
            .map(Fault::Hint)
            .collect();
        let is_explained = attempt.faults.iter().any(|fault| fault.cause == Cause::TrustStale);
        for log in connections {
            let root = context.profile().new_root(log.anchor.as_deref()).filter(|_| !is_explained);
            hints.extend(root.and_then(ChangedFile::notice).map(Fault::Notice));
            hints.extend(self.range_that_cannot_match(context, &log.path).await.map(Fault::Hint));
        }
        hints
    }

    fn ca_elsewhere(
        &self,
        context: &Context,
        registry: &Host,
        met: &RegistryFault,
    ) -> Option<Hint> {
        let fault = met.net()?;
        let (NetError::Certificate(bad), Some(Cause::UnknownAuthority)) =
            (&fault.error, fault.cause())
        else {
            return None;
        };
        let root = &context.settings.environment.root;
        let directories =
            [registry, &fault.host].map(|host| context.runtime.likely_hosts_dirs(host));
        let files = directories.into_iter().flatten().flat_map(|directory| root.list(directory));
        let why = if met.place.lacks_own_tls() {
            UnloadedCa::NotForTokens
        } else {
            UnloadedCa::InHostsDir
        };
        let beside_hosts = (why, anchors_in(root, files));
        let mut candidates =
            self.unloaded.get_or_init(|| unloaded_roots(root)).iter().chain([&beside_hosts]);
        candidates.find_map(|(why, anchors)| {
            let anchors = [anchors.as_slice()];
            let verifier = Verifier::new(&anchors, context.redactor());
            let file = verifier.verify(&bad.presented, &fault.host).ok()?;
            Some(Hint::CaElsewhere { host: fault.host.clone(), file, why: *why })
        })
    }

    /// The host went through the proxy, though its address lies in a `NO_PROXY` range.
    async fn range_that_cannot_match(&self, context: &Context, path: &Path) -> Option<Hint> {
        let is_meant_for_hosts = |range: &IpNet| {
            range.prefix_len() < range.max_prefix_len() || !range.addr().is_loopback()
        };
        let ranges: Vec<_> =
            context.profile().proxy.exempt_ranges().filter(is_meant_for_hosts).collect();
        if path.proxy.is_none() || ranges.is_empty() {
            return None;
        }
        let name = path.target.name();
        let look_up = context.client.http.addresses(name, LOOK_UP_LIMIT);
        self.addresses.get(name.to_owned(), look_up).await.into_iter().find_map(|address| {
            let range = *ranges.iter().find(|range| range.contains(&address))?;
            Some(Hint::NoProxyRange { host: path.target.clone(), address, range })
        })
    }

    async fn proxy_elsewhere(context: &Context, path: &Path, needy: &Path) -> Option<Hint> {
        let (profile, scheme) = (context.profile(), if path.is_tls { "https" } else { "http" });
        let url = format!("{scheme}://{}", path.target).parse().ok()?;
        if path.proxy.is_some() || profile.proxy.exempts(&url) {
            return None;
        }
        let shell = (profile.env_source != EnvSource::Caller).then(|| (None, own_env()));
        let patterns = [profile.layout().env_files, &OTHER_ENV_FILES].concat();
        let files = read_env_files(&context.settings.environment.root, &patterns);
        let mut places =
            shell.into_iter().chain(files.into_iter().map(|(file, env)| (Some(file), env)));
        let elsewhere = places.find_map(|(file, env)| {
            let source = ProxySettings::from_env(&env);
            Some((source.choose(&url)?.clone(), file, source))
        });
        if let Some((proxy, file, source)) = elsewhere {
            let no_proxy = no_proxy::entries(context, &source, needy).await;
            return Some(Hint::ProxyElsewhere { proxy, file, no_proxy });
        }
        let only_http = profile.proxy.http.clone();
        let proxy = only_http.filter(|_| path.is_tls && profile.proxy.malformed.is_empty())?;
        let no_proxy = no_proxy::entries(context, &profile.proxy, needy).await;
        Some(Hint::OnlyHttpProxy { proxy, no_proxy })
    }
}

/// `root` has the daemon's files.
fn unloaded_roots(root: &Root) -> Vec<(UnloadedCa, Vec<Anchor>)> {
    let (shell, own) = (own_env(), Root::own());
    let value = |variable: Variable| shell.get(&variable.to_string());
    let in_file = |variable| {
        (UnloadedCa::InShell(variable), anchors_in(&own, value(variable).map(PathBuf::from)))
    };
    let directories = value(Variable::SslCertDir).into_iter().flat_map(|list| list.split(':'));
    let in_directories = anchors_in(&own, directories.flat_map(|directory| own.list(directory)));
    let staged = STAGING.iter().flat_map(|pattern| root.glob(FilePath::new(pattern)));
    let others = [
        (UnloadedCa::InShell(Variable::SslCertDir), in_directories),
        (UnloadedCa::Staged, anchors_in(root, staged)),
        (UnloadedCa::Replaced, load_roots(root, &Env::default()).anchors),
    ];
    SHELL_CA_FILES.into_iter().map(in_file).chain(others).collect()
}

fn anchors_in(root: &Root, files: impl IntoIterator<Item = PathBuf>) -> Vec<Anchor> {
    files
        .into_iter()
        .flat_map(|file| parse_anchors(&root.read(&file).unwrap_or_default(), &file))
        .collect()
}
