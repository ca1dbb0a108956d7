//! How this containerd talks to registries, as the plain settings that the probe's client takes.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};

use super::{DaemonConfig, config::Auth, toml_text};
use crate::{
    model::{
        Login, LoginSource,
        containerd::{Rule, Rules},
        decode_auth,
        profile::{Distribution, Env},
    },
    net::Limits,
    node::host::{GoSettings, Root},
    registry::{ChallengeFrom, Fallback, RegistryRules, Resumes, RuntimeLogin},
};

const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

/// containerd's client for registries, in its daemon or in a program such as `ctr` or `nerdctl`.
pub struct Resolver {
    pub rules: Rules,
    pub config: DaemonConfig,
    pub config_file: PathBuf,
    pub distribution: Distribution,
}

impl Resolver {
    /// A program's, which reads only `hosts_dirs`. They have colons between them.
    pub fn of_client(hosts_dirs: &str, rules: Rules) -> Self {
        let mut config = DaemonConfig::empty(rules);
        config.keep_only_hosts_dir(hosts_dirs, rules);
        Self { rules, config, config_file: PathBuf::new(), distribution: Distribution::Stock }
    }

    fn logins_source(&self) -> LoginSource {
        LoginSource::RuntimeConfig(self.config_file.clone(), "registry.configs")
    }

    pub fn registry_rules(&self, env: &Env) -> RegistryRules {
        let (config, has) = (&self.config, |rule| self.rules.has(rule));
        let allows_schema1 = env
            .get("CONTAINERD_ENABLE_DEPRECATED_PULL_SCHEMA_1_IMAGE")
            .is_some_and(|value| value == "1" || value == "true");
        let logins = config.registries.configs.iter().filter_map(|(host, settings)| {
            Some((host.clone(), self.login(settings.auth.as_ref()?)?))
        });
        RegistryRules {
            user_agent: format!("containerd/v{}", self.rules.version),
            challenge_from: ChallengeFrom::AnyRequest,
            fallback: Fallback::EachBlob,
            first_retry_pause: None,
            falls_back_to_get: false,
            gets_manifest_by_name: false,
            resumes: Resumes::WhileBytesCome,
            token_client_id: "containerd-client",
            posts_passwords: true,
            retries_blobs: false,
            any_failure_falls_back: false,
            retried_statuses: &[408, 429],
            max_requests: self.rules.max_requests(),
            retries_transport_errors: has(Rule::RetriesTransportErrors),
            retries_server_errors: has(Rule::RetriesServerErrors),
            leaves_silent_host: has(Rule::HeaderTimeout),
            login_follows_to_other_ports: has(Rule::LoginFollowsToOtherPorts),
            closed_port_falls_back: has(Rule::ClosedPortFallsBack),
            renews_expired_token: has(Rule::RenewsExpiredToken),
            renews_rejected_token: has(Rule::RenewsRejectedToken),
            converts_schema1: !has(Rule::Version2)
                || (allows_schema1 && !has(Rule::RejectsSchema1)),
            asks_for_ranges: config.asks_for_ranges,
            trusts_partial_status: has(Rule::TrustsPartialStatus),
            decodes_content: has(Rule::DecodesContent),
            uses_inline_data: has(Rule::UsesInlineData),
            fetches_all_fitting: config.uses_transfer,
            takes_artifacts: has(Rule::KnowsArtifacts),
            takes_artifacts_with_layers: config.uses_transfer,
            logins: logins.collect(),
            logins_source: Some(self.logins_source()),
            headers_file: "hosts.toml",
        }
    }

    /// One entry of `registry.configs`, unless it is empty.
    fn login(&self, auth: &Auth) -> Option<RuntimeLogin> {
        let (username, secret) = if !auth.username.is_empty() {
            (auth.username.clone(), auth.password.clone())
        } else if !auth.identitytoken.is_empty() {
            (String::new(), auth.identitytoken.clone())
        } else if auth.encoded.is_empty() {
            return None;
        } else {
            // Unlike kubelet, containerd insists on padding.
            let is_padded =
                STANDARD.decode(auth.encoded.expose().replace(['\r', '\n'], "")).is_ok();
            match decode_auth(&auth.encoded).filter(|_| is_padded) {
                Some(decoded) => decoded,
                None => return Some(RuntimeLogin::Undecodable),
            }
        };
        let source = self.logins_source();
        Some(RuntimeLogin::Usable(Login { username, secret, email: String::new(), source }))
    }

    pub fn limits(&self, timeout: Option<Duration>) -> Limits {
        let progress = self.config.progress_timeout;
        let for_headers = if self.rules.has(Rule::HeaderTimeout) {
            Some(HEADER_TIMEOUT)
        } else {
            // The transfer service counts progress by bytes written, so headers have no limit.
            progress.filter(|_| !self.config.uses_transfer)
        };
        Limits::new(timeout, for_headers, progress)
    }

    pub fn refuses_negative_serials(&self, go: &GoSettings) -> bool {
        go.refuses_negative_serials(self.rules.has(Rule::RefusesNegativeSerial))
    }
}

/// The rules for a client on a machine where no daemon says its version.
pub fn client_rules(root: &Root) -> Rules {
    assumed_rules(root, Distribution::Stock.layout().config.as_ref(), Distribution::Stock)
}

pub(super) fn assumed_rules(root: &Root, config_file: &Path, distribution: Distribution) -> Rules {
    let table = root.read_text(config_file).ok().and_then(|text| toml_text::parse(&text).ok());
    let version = table.and_then(|table| table.get("version")?.as_integer());
    Rules::assumed(version.unwrap_or(2), distribution.is_k3s_family())
}
