//! What every image of a run shares in its dealings with registries.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use http::HeaderValue;

use super::{RegistryLimits, RegistryRules, challenge::Challenge};
use crate::{
    model::Host,
    net::{Client, Opening},
};

/// It holds no token, and no login but the runtime's own.
pub struct RegistryClient {
    pub http: Client,
    pub rules: RegistryRules,
    pub limits: Arc<RegistryLimits>,
    /// Every byte of content, with those that a resume fetched for a second time.
    pub received: AtomicU64,
    pub(super) user_agent: HeaderValue,
    /// Unlike containerd, it sends no login where a redirect or a realm leads to plain HTTP.
    pub(super) logins_need_tls: bool,
    /// The last plain Bearer challenge of each endpoint, and the connection that it came on.
    pub(super) challenges: Mutex<HashMap<String, (Challenge, Arc<Opening>)>>,
    /// Hosts that were tried over TLS, and turned out to speak HTTP.
    pub(super) plain_hosts: Mutex<HashSet<Host>>,
}

impl RegistryClient {
    pub fn new(http: Client, rules: RegistryRules) -> Self {
        let agent = format!("{} pullprobe/{}", rules.user_agent, env!("CARGO_PKG_VERSION"));
        let user_agent = HeaderValue::from_str(&agent).expect("names and version numbers");
        Self {
            http,
            rules,
            limits: Arc::default(),
            received: AtomicU64::new(0),
            user_agent,
            logins_need_tls: false,
            challenges: Mutex::default(),
            plain_hosts: Mutex::default(),
        }
    }

    #[must_use]
    pub fn sharing_limits_with(self, other: &Self) -> Self {
        Self { limits: other.limits.clone(), ..self }
    }

    #[must_use]
    pub fn with_logins_only_over_tls(self) -> Self {
        Self { logins_need_tls: true, ..self }
    }
}
