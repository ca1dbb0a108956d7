//! A private namespace with one expiring lease, which holds all that one probe stores.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use containerd_client::services::v1::{
    CreateRequest, DeleteNamespaceRequest, DeleteRequest, leases_client::LeasesClient,
    namespaces_client::NamespacesClient,
};
use containerd_client::types::Mount;
use tonic::Code;

use super::{
    Store, StoreError,
    owner::{EXPIRE_LABEL, OWNER_LABEL, Owner},
};
use crate::{
    memo::lock,
    model::{Quoted, Stage, observation::Fault},
    node::{
        containerd::api::{self, scoped},
        cri::CallError,
    },
};

pub(super) const PREFIX: &str = "pullprobe-";
/// Renewing a lease would race with the writes that name it, so it is long, and a probe ends first.
const LEASE_LIFE: Duration = Duration::from_hours(6);

/// This process's namespaces that are in use. It may sweep its others.
pub(super) static IN_USE: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A snapshot that can still be written to.
pub(super) struct Snapshot {
    pub key: String,
    pub mounts: Vec<Mount>,
}

pub struct Scratch<'a> {
    pub(super) store: &'a Store,
    pub(super) namespace: String,
    lease: String,
    names: AtomicUsize,
    /// The mounts of the last snapshot that a layer was unpacked into.
    pub(super) top: Mutex<Vec<Mount>>,
    /// A snapshot with no parent that was made before its layer came, or why it could not be.
    pub(super) base: tokio::sync::Mutex<Option<Result<Snapshot, CallError>>>,
    /// A call was cut short, and may have left something that no record points to.
    pub(super) needs_gc: AtomicBool,
}

impl<'a> Scratch<'a> {
    /// How long one may be used.
    pub const LIFE: Duration = Duration::from_hours(5);

    pub async fn create(store: &'a Store) -> Result<Self, StoreError> {
        Self::join(store, unique_name()).await.map_err(|error| store.error(Stage::Layers, error))
    }

    /// Takes a new lease in `namespace`, which makes the namespace if need be.
    pub(super) async fn join(store: &'a Store, namespace: String) -> Result<Self, CallError> {
        lock(&IN_USE).insert(namespace.clone());
        let scratch = Self {
            store,
            namespace,
            lease: unique_name(),
            names: AtomicUsize::new(0),
            top: Mutex::default(),
            base: tokio::sync::Mutex::default(),
            needs_gc: AtomicBool::new(false),
        };
        scratch.take_lease(&scratch.lease).await?;
        Ok(scratch)
    }

    async fn take_lease(&self, id: &str) -> Result<(), CallError> {
        let expires = (jiff::Timestamp::now() + LEASE_LIFE).strftime("%FT%TZ").to_string();
        let labels =
            [(EXPIRE_LABEL.into(), expires), (OWNER_LABEL.into(), Owner::own().to_string())].into();
        let request = scoped(CreateRequest { id: id.into(), labels }, &self.namespace, None);
        let connection = &self.store.connection;
        connection.call(LeasesClient::new(connection.channel()).create(request)).await.map(drop)
    }

    pub(super) fn request<T>(&self, message: T) -> tonic::Request<T> {
        scoped(message, &self.namespace, Some(&self.lease))
    }

    pub(super) fn name(&self, kind: &str) -> String {
        format!("{}-{kind}-{}", self.lease, self.names.fetch_add(1, Ordering::Relaxed))
    }

    /// Has containerd collect everything now. What fails here, the next run sweeps.
    pub async fn release(self) -> Option<Fault> {
        let failure = self.clear().await.err()?.into();
        Some(Fault::Leftover { namespace: Quoted::of(&self.namespace), failure })
    }

    pub(super) async fn clear(&self) -> Result<(), CallError> {
        self.remove_test_directories().await;
        let connection = &self.store.connection;
        if !api::is_back(connection).await {
            return Err(CallError::HUNG);
        }
        self.drop_lease(&self.lease).await?;
        if self.needs_gc.load(Ordering::Relaxed) {
            self.take_lease(&self.lease).await?;
            self.make_garbage().await;
            self.drop_lease(&self.lease).await?;
        }
        let request = DeleteNamespaceRequest { name: self.namespace.clone() };
        absent_is_fine(
            connection.call(NamespacesClient::new(connection.channel()).delete(request)).await,
        )
    }

    /// The API starts a collection only when a lease is deleted.
    pub(super) async fn collect(&self) -> Result<(), CallError> {
        let id = self.name("collect");
        self.take_lease(&id).await?;
        self.drop_lease(&id).await
    }

    pub(super) async fn drop_lease(&self, id: &str) -> Result<(), CallError> {
        let request = scoped(DeleteRequest { id: id.into(), sync: true }, &self.namespace, None);
        let connection = &self.store.connection;
        absent_is_fine(
            connection.call(LeasesClient::new(connection.channel()).delete(request)).await,
        )
    }

    /// The content store and the snapshotter look for orphaned directories only when a collection
    /// has removed something of theirs.
    async fn make_garbage(&self) {
        let _ = self.prepare("").await;
        let _ = self.store(self.lease.as_bytes()).await;
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        lock(&IN_USE).remove(&self.namespace);
    }
}

fn absent_is_fine(outcome: Result<(), CallError>) -> Result<(), CallError> {
    outcome.or_else(|error| if error.is(Code::NotFound) { Ok(()) } else { Err(error) })
}

fn unique_name() -> String {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new())
        .expect("the kernel gives random bytes");
    format!("{PREFIX}{:016x}", u64::from_ne_bytes(random.expose()))
}
