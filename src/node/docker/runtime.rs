//! What a walk uses of Docker Engine, and how each of its two stores talks to a registry.

use std::{path::Path, sync::Arc, time::Duration};

use super::{Installation, routes::Routes};
use crate::{
    model::{
        Digest, Redactor, chain_ids,
        docker::{DockerFault, LAYOUT},
        profile::Eviction,
    },
    net::Limits,
    node::{
        containerd::{Embedded, store::Store},
        layer::LayerStore,
    },
    registry::{ChallengeFrom, Fallback, RegistryRules, Resumes},
};

/// The classic store's, for `GET /v2/` and for a token.
const CLASSIC_LOGIN_LIMIT: Duration = Duration::from_secs(15);

pub struct Runtime {
    pub routes: Routes,
    pub layers: Layers,
}

pub enum Layers {
    /// The classic store has no way to try a layer, so they are read in the probe.
    Classic(LayerStore),
    /// None if the daemon behind it is out of reach.
    InStore(Option<Box<Store>>),
}

/// How dockerd pulls, beside the runtime itself.
pub struct Client {
    pub rules: RegistryRules,
    pub limits: Limits,
    pub fault: Option<DockerFault>,
}

impl Runtime {
    pub fn store(&self) -> Option<&Store> {
        if let Layers::InStore(store) = &self.layers { store.as_deref() } else { None }
    }

    pub fn classic_store(&self) -> Option<&LayerStore> {
        if let Layers::Classic(store) = &self.layers { Some(store) } else { None }
    }

    /// It adds the store to the installation's profile.
    pub async fn attach(
        installation: &mut Installation,
        eviction: Option<&Eviction>,
        refuses_negative_serials: bool,
        host_root: Option<&Path>,
        timeout: Option<Duration>,
        redactor: &Arc<Redactor>,
    ) -> (Self, Client) {
        let Installation { adapter, daemon, environment, profile, image_store, flags, .. } =
            installation;
        let user_agent = format!("docker/{}", profile.version);
        let deadline = Some(adapter.progress_deadline);
        let mut client = Client {
            rules: classic_rules(user_agent.clone()),
            limits: Limits::new(timeout, deadline, deadline),
            fault: None,
        };
        let (layers, of_store) = if let Some(info) = image_store {
            let embedded = Embedded::new(profile.version, LAYOUT.hosts_dir);
            let socket = Embedded::socket(&info.address, flags, &daemon.root);
            let attached = embedded.attach(
                &socket,
                profile.storage_driver.as_str(),
                info.namespace(),
                eviction,
                host_root,
                redactor,
            );
            let (store, store_profile) = attached.await.unzip();
            profile.store = store_profile;
            client.fault = store.is_none().then_some(DockerFault::StoreOutOfReach(socket));
            client.rules = RegistryRules { user_agent, ..embedded.registry_rules() };
            (
                Layers::InStore(store.map(Box::new)),
                Some(embedded.routes(environment, refuses_negative_serials)),
            )
        } else {
            client.limits = client.limits.with_login_limit(CLASSIC_LOGIN_LIMIT);
            let root = &profile.daemon.data_dir;
            let index_dir = root.join(format!("image/{}/layerdb/sha256", profile.storage_driver));
            let temporary_dir =
                environment.env.get("DOCKER_TMPDIR").map_or(root.join("tmp"), Into::into);
            (
                Layers::Classic(LayerStore::new(
                    &daemon.root,
                    daemon.process,
                    index_dir,
                    &temporary_dir,
                    layer_ids,
                )),
                None,
            )
        };
        let routes = Routes {
            root: daemon.root.clone(),
            profile: profile.clone(),
            pending: installation.pending.clone(),
            of_store,
            refuses_negative_serials,
        };
        (Self { routes, layers }, client)
    }
}

fn layer_ids(diff_ids: &[Digest]) -> Vec<String> {
    chain_ids(diff_ids).map(|id| id.hex().to_owned()).collect()
}

fn classic_rules(user_agent: String) -> RegistryRules {
    RegistryRules {
        user_agent,
        challenge_from: ChallengeFrom::Ping { must_answer: false },
        fallback: Fallback::NameOnly,
        falls_back_to_get: true,
        resumes: Resumes::AtMost(4),
        token_client_id: "docker",
        max_requests: 5,
        retries_blobs: true,
        leaves_silent_host: true,
        any_failure_falls_back: true,
        renews_expired_token: true,
        ..RegistryRules::default()
    }
}
