//! The settings with which Ansible's `get_url` would fetch a file, if it ran in this shell.

use std::{sync::Arc, time::Duration};

use super::what_if;
use crate::{
    model::{
        Platform, Quoted, Secret,
        profile::{Distribution, EnvSource, KeyShare, NodeProfile, ProxySettings, Puller, WhatIf},
        runtime::RuntimeProfile,
    },
    net::{ClientSettings, Limits, tls::Trust},
    node::host::{Root, load_python_roots, load_resolver, node_name, own_env, trust_store},
};

/// `get_url`'s own default, for each step on a socket.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct GetUrlSettings {
    pub profile: NodeProfile,
    pub client: ClientSettings,
    netrc: Secret,
}

impl GetUrlSettings {
    /// Whether `.netrc` seems to have a login for this host.
    pub fn netrc_names(&self, host: &str) -> bool {
        let words: Vec<_> = self.netrc.expose().split_whitespace().collect();
        words.contains(&"default") || words.windows(2).any(|pair| pair == ["machine", host])
    }

    pub fn read(timeout: Option<Duration>, tried: Arc<WhatIf>) -> Self {
        let (root, mut env) = (Root::own(), own_env());
        what_if::change_env(&mut env, &tried);
        let name = node_name(None, &root);
        let (proxy, resolver) = (ProxySettings::as_python_reads(&env), load_resolver(&root, &name));
        let roots = Arc::new(what_if::add_roots(load_python_roots(&root, &env), &tried));
        let in_home = || Some(format!("{}/.netrc", env.get("HOME")?));
        let netrc = env.get("NETRC").map(String::from).or_else(in_home);
        Self {
            netrc: netrc.and_then(|file| root.read_text(file).ok()).unwrap_or_default().into(),
            client: ClientSettings {
                resolver: resolver.clone(),
                proxy: proxy.clone(),
                trust: Trust {
                    roots: roots.clone(),
                    refuses_negative_serials: false,
                    reads_common_name: true,
                },
                key_share: KeyShare::Classic,
                limits: Limits::new(timeout.or(Some(TIMEOUT)), None, None),
                address_turn: None,
                is_on_behalf: false,
            },
            profile: NodeProfile {
                name: Quoted::of(name),
                puller: Puller::GetUrl,
                distribution: Distribution::Stock,
                platform: Platform::native(),
                runtime: RuntimeProfile::Absent,
                trust_store: trust_store(&root, &env),
                env_source: EnvSource::Caller,
                proxy,
                roots,
                new_root_files: Vec::new(),
                resolver,
                login_file: None,
                has_host_root: false,
                notices: Vec::new(),
                what_if: tried,
            },
        }
    }
}
