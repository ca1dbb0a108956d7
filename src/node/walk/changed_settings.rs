//! The probe's own copy of one registry's settings, with a rehearsed change made to it.

use std::{path::Path, sync::Arc, time::Duration};

use super::context::Context;
use crate::{
    model::{
        Cause, Host, Identity, Job, LoginSource,
        observation::{Change, Override, Overrides, UnloadedCa},
        profile::{Address, Anchor, Endpoint, Proxy, ProxyKind, ProxySettings, Route},
        text,
    },
    net::{ClientSettings, Limits, tls::pem::parse_anchors},
    node::host::Root,
    registry::{RegistryClient, RegistryRules},
    verdict::rehearsal::verifies_tls,
};

pub struct ChangedSettings {
    net: ClientSettings,
    rules: RegistryRules,
    /// Never empty, nor is `identities`.
    pub endpoints: Vec<Arc<Endpoint>>,
    pub identities: Vec<Identity>,
    after_reload: Vec<Arc<Endpoint>>,
    pub overrides: Overrides,
    pub withheld_proxy_login: bool,
}

impl ChangedSettings {
    /// A copy with no change yet. `overrides` is what the daemon has shown of the hosts.
    pub fn of(
        context: &Context,
        route: &Route,
        identities: &[Identity],
        overrides: &Overrides,
    ) -> Option<Self> {
        Some(Self {
            net: context.settings.client.clone(),
            rules: context.client.rules.clone(),
            endpoints: route.endpoints.clone().ok()?,
            identities: identities.to_vec(),
            after_reload: route.after_reload.iter().flat_map(|it| it.endpoints.clone()).collect(),
            overrides: overrides.clone(),
            withheld_proxy_login: false,
        })
    }

    /// None if what the change needs is no longer there.
    pub fn with(mut self, change: &Change, context: &Context, job: &Job) -> Option<Self> {
        match change {
            Change::SetProxy { proxy, no_proxy, .. } => {
                self.set_proxy(proxy.clone());
                self.net.proxy.add_to_no_proxy(&text::list(no_proxy));
            }
            Change::CopyHttpProxy { proxy, no_proxy } => {
                self.net.proxy.https = Some(proxy.clone());
                self.net.proxy.add_to_no_proxy(&text::list(no_proxy));
            }
            Change::ProxyOverHttp(Proxy { host, .. }) => {
                let named = [self.net.proxy.http.clone(), self.net.proxy.https.clone()];
                let is_over_tls = |it: &Proxy| it.host == *host && it.kind == ProxyKind::Https;
                for proxy in named.into_iter().flatten().filter(is_over_tls) {
                    self.set_proxy(Proxy { kind: ProxyKind::Http, ..proxy });
                }
            }
            Change::Exempt(host) => self.net.proxy.add_to_no_proxy(host.name()),
            Change::SetScheme { endpoint, to } => self.edit(endpoint, |it| {
                (it.address.scheme, it.falls_back_to_http) = (*to, false);
                it.address.host = endpoint.host_under(*to);
            }),
            Change::LeaveOutMirror(mirror) => self.endpoints.retain(|it| it.address != *mirror),
            Change::TrustCa { file, why, endpoint } => {
                let (own, root) = (Root::own(), &context.settings.environment.root);
                let root = if matches!(why, UnloadedCa::InShell(_)) { &own } else { root };
                let anchors = parse_anchors(&root.read(file).ok()?, file);
                let needs_system_store = matches!(why, UnloadedCa::InShell(_) | UnloadedCa::Staged);
                if let Some(endpoint) = endpoint {
                    self.trust_for(endpoint, file, &anchors);
                } else if !needs_system_store || self.net.trust.roots.has_system_store() {
                    Arc::make_mut(&mut self.net.trust.roots).add(file, anchors);
                }
            }
            Change::ReloadRoots => {}
            Change::ReloadSources => self.endpoints = std::mem::take(&mut self.after_reload),
            Change::CopyLogin { source, key, needed } => {
                self.copy_login(source, key.as_str(), needed, context, job)?;
            }
        }
        if change.restarts_daemon() {
            self.overrides.0.retain(|_, it| !matches!(it, Override::Fails(Cause::TrustStale, _)));
        }
        (!self.endpoints.is_empty() && !self.identities.is_empty()).then_some(self)
    }

    /// containerd does not send this proxy's login yet, so it goes nowhere in the clear.
    fn set_proxy(&mut self, mut proxy: Proxy) {
        if proxy.kind != ProxyKind::Https {
            self.withheld_proxy_login |= proxy.login.take().is_some();
        }
        let ProxySettings { http, https, .. } = &mut self.net.proxy;
        let is_for_tls = proxy.variable.eq_ignore_ascii_case("HTTPS_PROXY");
        *(if is_for_tls { https } else { http }) = Some(proxy);
    }

    fn edit(&mut self, address: &Address, change: impl Fn(&mut Endpoint)) {
        for endpoint in self.endpoints.iter_mut().filter(|it| it.address == *address) {
            change(Arc::make_mut(endpoint));
        }
    }

    fn trust_for(&mut self, endpoint: &Address, file: &Path, anchors: &[Anchor]) {
        self.edit(endpoint, |endpoint| {
            let tls = Arc::make_mut(&mut endpoint.tls);
            tls.files.ca.push(file.to_owned());
            tls.anchors.extend_from_slice(anchors);
        });
    }

    fn copy_login(
        &mut self,
        source: &LoginSource,
        key: &str,
        needed: &Host,
        context: &Context,
        job: &Job,
    ) -> Option<()> {
        if matches!(source, LoginSource::RuntimeConfig(..)) {
            let login = self.rules.logins.get(key)?.clone();
            self.rules.logins.insert(needed.to_string(), login);
        } else {
            let keyrings = context.settings.credentials.keyrings().chain([&job.secrets.keyring]);
            let mut logins = keyrings.flat_map(|keyring| keyring.under_key(key));
            let login = logins.find(|login| login.source == *source)?;
            self.identities = vec![Identity::Kubelet(login.clone())];
        }
        Some(())
    }

    /// Whether containerd would show any host a login, a configured header or a certificate.
    pub fn has_login(&self) -> bool {
        let has_own = |it: &Arc<Endpoint>| !(it.headers.is_empty() && it.tls.clients.is_empty());
        self.identities.iter().any(|it| self.gives_login(it)) || self.endpoints.iter().any(has_own)
    }

    fn gives_login(&self, identity: &Identity) -> bool {
        let has_own = self.endpoints.iter().any(|endpoint| endpoint.own_login.is_some());
        match identity {
            Identity::Kubelet(login) => has_own || !login.secret.is_empty(),
            Identity::Runtime => has_own || !self.rules.logins.is_empty(),
            Identity::Anonymous => false,
        }
    }

    /// Any host that asks gets the login, so one that is not verified makes the whole walk
    /// anonymous. Says whether there is such a host.
    pub fn keep_logins_from_unverified_hosts(&mut self) -> bool {
        let mut has_unverified = false;
        for endpoint in self.endpoints.iter_mut().filter(|it| !verifies_tls(it)) {
            let endpoint = Arc::make_mut(endpoint);
            (endpoint.headers, endpoint.token_headers) = Default::default();
            let tls = Arc::make_mut(&mut endpoint.tls);
            (tls.clients, tls.files.clients) = Default::default();
            has_unverified = true;
        }
        if has_unverified || !self.identities.iter().any(|it| self.gives_login(it)) {
            self.identities = vec![Identity::Anonymous];
        }
        has_unverified
    }

    pub fn proxy(&self) -> &ProxySettings {
        &self.net.proxy
    }

    /// With its wait in each step, if that is shorter than the pull's.
    pub fn client(&self, context: &Context) -> (RegistryClient, Option<Duration>) {
        let Limits { follow_up: wait, timeout, .. } = self.net.limits;
        (brief_client(context, &self.net, &self.rules), (timeout != Some(wait)).then_some(wait))
    }
}

/// A client that waits only briefly, and shares no connection or token with the pull's.
pub fn brief_client(
    context: &Context,
    net: &ClientSettings,
    rules: &RegistryRules,
) -> RegistryClient {
    let limits = Limits::new(Some(net.limits.follow_up), None, None);
    let http = context.client.http.beside(ClientSettings { limits, ..net.clone() });
    RegistryClient::new(http, rules.clone())
        .sharing_limits_with(&context.client)
        .with_logins_only_over_tls()
}
