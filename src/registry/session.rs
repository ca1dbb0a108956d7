//! One image's dealings with its registry, under one identity.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use super::{
    Fallback, RegistryClient, RegistryRules,
    authorizer::{Authorizer, AuthorizerKey},
};
use crate::{
    memo::{Memo, lock},
    model::{
        Cause, Host, Identity, LoginName, Redactor, Reference,
        observation::{
            Detail, Event, HostFailures, HostOutcome, NetError, Overrides, Phase, Place,
            RegistryFault, Role, TrailEntry, Want,
        },
        profile::Endpoint,
    },
    net::{Load, Trace},
};

/// Of one request to one host.
pub type HostResult<T> = Result<T, Box<RegistryFault>>;

pub struct Session<'a> {
    pub(super) client: &'a RegistryClient,
    pub(super) endpoints: &'a [Arc<Endpoint>],
    pub(super) reference: &'a Reference,
    pub(super) identity: Identity,
    pub(super) overrides: Overrides,
    pub trace: Trace,
    pub(super) expected: Expected,
    pub(super) authorizers: Mutex<HashMap<AuthorizerKey, Arc<Authorizer>>>,
    /// For the challenge that the host is expected to send.
    pub(super) prefetched: Mutex<Option<Arc<Authorizer>>>,
    /// By endpoint.
    pub(super) pings: Memo<String, HostResult<()>>,
    pub(super) token_time: Mutex<Duration>,
    pub(super) log: Mutex<SessionLog>,
    /// The first host and `Authorization` that the run's limits kept apart.
    pub(super) withheld: Mutex<Option<(Host, Vec<u8>)>>,
    /// It takes samples, of which it asks for more at once than a pull has downloads.
    pub(super) is_sampling: AtomicBool,
}

/// How many blobs are going to be asked for at once.
#[derive(Default)]
pub(super) struct Expected {
    /// Once the manifests have been read.
    pub after_manifests: AtomicUsize,
    /// Once the config has.
    pub after_config: AtomicUsize,
}

/// What a session has met so far.
#[derive(Clone, Default)]
pub struct SessionLog {
    /// The first login that a host was answered with.
    pub login_used: Option<LoginName>,
    /// The faults that the pull got past, one for each cause and host.
    pub survived: Vec<RegistryFault>,
    pub hosts: Vec<HostOutcome>,
    pub quota: Option<u64>,
    pub challenged: BTreeMap<Host, bool>,
    /// A host has said that it keeps signatures in an API of its own, as OpenShift's does.
    pub serves_signatures: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        client: &'a RegistryClient,
        endpoints: &'a [Arc<Endpoint>],
        reference: &'a Reference,
        identity: &Identity,
        overrides: &Overrides,
    ) -> Self {
        // No login goes over TLS that is not verified.
        let identity = if overrides.skips_verifying() { &Identity::Anonymous } else { identity };
        Self {
            client,
            endpoints,
            reference,
            identity: identity.clone(),
            overrides: overrides.clone(),
            trace: Trace::default(),
            expected: Expected::default(),
            authorizers: Mutex::default(),
            prefetched: Mutex::default(),
            pings: Memo::default(),
            token_time: Mutex::default(),
            log: Mutex::default(),
            withheld: Mutex::default(),
            is_sampling: AtomicBool::new(false),
        }
    }

    pub fn log(&self) -> SessionLog {
        lock(&self.log).clone()
    }

    pub(super) fn rules(&self) -> &RegistryRules {
        &self.client.rules
    }

    pub(super) fn load(&self, place: &Place) -> Load {
        let mut pull = DefaultHasher::new();
        self.reference.to_string().hash(&mut pull);
        Load {
            pull: (!self.is_sampling.load(Ordering::Relaxed)).then(|| pull.finish()),
            is_download: matches!(place.want, Want::Layer { .. })
                && !matches!(place.role, Role::TokenService { .. }),
        }
    }

    pub fn redactor(&self) -> &Redactor {
        self.client.http.redactor()
    }

    pub fn add_to_trail(&self, fault: &RegistryFault) {
        let event = Event::RegistryFailed(Box::new(fault.clone()));
        self.trace.add(TrailEntry::at(&fault.place.host, event, fault.took));
    }

    /// Notes faults that did not end the pull.
    pub(super) fn survive(&self, faults: impl IntoIterator<Item = RegistryFault>) {
        let survived = &mut lock(&self.log).survived;
        for fault in faults {
            if !survived.iter().any(|old| old.is_like(&fault)) {
                survived.push(fault);
            }
        }
    }

    /// containerd does not leave a silent host for the next one; it waits, and the pull with it.
    pub(super) fn stops_fallback(&self, fault: &RegistryFault) -> bool {
        let loses_packets = fault
            .net()
            .is_some_and(|net| matches!(net.error, NetError::Mtu { during: Phase::Response }));
        let hangs = fault.silence().is_some() || loses_packets;
        fault.is_probe_limit() || (hangs && !self.rules().leaves_silent_host)
    }

    /// The hosts that are asked for a manifest or a blob, in order.
    pub(super) fn content_hosts(&self) -> Vec<Arc<Endpoint>> {
        let log = lock(&self.log);
        let resolver = log.hosts.iter().find(|host| host.cause.is_none());
        match (self.rules().fallback, resolver) {
            (Fallback::NameOnly, Some(resolver)) => vec![resolver.endpoint.clone()],
            _ => self.endpoints.to_vec(),
        }
    }

    /// The error when no host is left to try.
    pub(super) fn all_failed(&self, mut faults: Vec<RegistryFault>, want: &Want) -> HostFailures {
        if faults.is_empty() {
            let place = Place::new(&self.endpoints[0], want.clone());
            faults.push(*place.fault(Cause::NoHosts, Detail::NoHosts, Duration::ZERO));
        }
        HostFailures { faults, stops_fallback: false }
    }
}
