//! Talks to a runtime: kubelet's pull, and an inventory of containerd's store.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use containerd_client::{
    services::v1::{self as api, snapshots},
    with_namespace,
};
use hyper_util::rt::TokioIo;
use k8s_cri::v1::{
    self as cri, image_service_client::ImageServiceClient,
    runtime_service_client::RuntimeServiceClient,
};
use tokio::{net::UnixStream, runtime::Runtime};
use tonic::{Code, Request, transport::Endpoint};

use super::{Layout, Login, lock};

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error("{0}")]
    Refused(String),
    #[error("no answer in {0:?}")]
    Hung(Duration),
}

pub struct Client {
    runtime: Runtime,
    api: containerd_client::Client,
    layout: Layout,
}

impl Client {
    pub(super) fn new(layout: &Layout) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.unwrap();
        let socket = layout.socket.clone();
        let connector = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        });
        let endpoint = Endpoint::from_static("http://containerd");
        let channel = runtime.block_on(async { endpoint.connect_with_connector_lazy(connector) });
        Self { runtime, api: channel.into(), layout: layout.clone() }
    }

    /// A client of another runtime, for CRI's calls alone.
    pub(super) fn at(socket: &str) -> Self {
        Self::new(&Layout { socket: socket.into(), ..Layout::stock() })
    }

    /// A client with a connection of its own, for a pull that goes on in another thread.
    pub fn another(&self) -> Self {
        Self::new(&self.layout)
    }

    fn cri(&self) -> ImageServiceClient<tonic::transport::Channel> {
        ImageServiceClient::new(self.api.channel())
    }

    /// Whether CRI has finished loading, or is known to be absent.
    pub(super) fn is_ready(&self) -> bool {
        let reply =
            self.runtime.block_on(self.cri().list_images(cri::ListImagesRequest::default()));
        reply.err().is_none_or(|status| status.code() == Code::Unimplemented)
    }

    /// Pulls as kubelet does: once for each login until one works, or once with none.
    pub fn pull(&self, image: &str, logins: &[Login], patience: Duration) -> Result<(), PullError> {
        self.pull_in(None, image, logins, patience)
    }

    /// The same, for a pod of `namespace`.
    pub(super) fn pull_in(
        &self,
        namespace: Option<&str>,
        image: &str,
        logins: &[Login],
        patience: Duration,
    ) -> Result<(), PullError> {
        let first = self.pull_once(namespace, image, logins.first(), patience);
        let others = logins.iter().skip(1);
        others.fold(first, |outcome, login| {
            outcome.or_else(|_| self.pull_once(namespace, image, Some(login), patience))
        })
    }

    fn pull_once(
        &self,
        namespace: Option<&str>,
        image: &str,
        login: Option<&Login>,
        patience: Duration,
    ) -> Result<(), PullError> {
        let request = cri::PullImageRequest {
            image: Some(cri::ImageSpec { image: image.into(), ..Default::default() }),
            auth: login.map(|login| cri::AuthConfig {
                username: login.user.into(),
                password: login.password.into(),
                ..Default::default()
            }),
            sandbox_config: namespace.map(sandbox),
        };
        let pull = async { tokio::time::timeout(patience, self.cri().pull_image(request)).await };
        match self.runtime.block_on(pull) {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(status)) => Err(PullError::Refused(status.message().to_owned())),
            Err(_) => Err(PullError::Hung(patience)),
        }
    }

    /// Asks for a sandbox, which gets no further than the pull of its `image`.
    pub(super) fn pull_for_sandbox(&self, image: &str) -> Result<(), PullError> {
        let request =
            cri::RunPodSandboxRequest { config: Some(sandbox("default")), ..Default::default() };
        let mut client = RuntimeServiceClient::new(self.api.channel());
        match self.runtime.block_on(client.run_pod_sandbox(request)) {
            Err(status) if !self.tags().iter().any(|tag| tag == image) => {
                Err(PullError::Refused(status.message().to_owned()))
            }
            _ => Ok(()),
        }
    }

    fn list(&self) -> Vec<cri::Image> {
        let reply =
            self.runtime.block_on(self.cri().list_images(cri::ListImagesRequest::default()));
        reply.unwrap().into_inner().images
    }

    /// The tags that kubelet sees.
    pub fn tags(&self) -> Vec<String> {
        self.list().into_iter().flat_map(|image| image.repo_tags).collect()
    }

    /// Each image that kubelet sees, under each of its names.
    pub(super) fn images(&self) -> Vec<String> {
        let names = |cri::Image { id, repo_tags, repo_digests, .. }| {
            let names = [vec![String::new()], repo_tags, repo_digests].concat();
            names.into_iter().map(move |name| format!("image {id} {name}"))
        };
        self.list().into_iter().flat_map(names).collect()
    }

    /// Removes an image as kubelet does, and frees its space.
    pub fn remove(&self, image: &str) {
        self.remove_image(image);
        self.collect_garbage();
    }

    /// The same on any runtime, which frees the space when it likes.
    pub fn remove_image(&self, image: &str) {
        let image = Some(cri::ImageSpec { image: image.into(), ..Default::default() });
        self.runtime.block_on(self.cri().remove_image(cri::RemoveImageRequest { image })).unwrap();
    }

    /// Collects what earlier pulls left, so that it does not vanish between two inventories.
    pub fn collect_garbage(&self) {
        self.collect_garbage_in("k8s.io");
    }

    pub(super) fn collect_garbage_in(&self, namespace: &str) {
        let id = "collect-garbage".to_owned();
        let create = api::CreateRequest { id: id.clone(), ..Default::default() };
        let delete = api::DeleteRequest { id, sync: true };
        self.runtime.block_on(async {
            self.api.leases().create(with_namespace!(create, namespace)).await.unwrap();
            self.api.leases().delete(with_namespace!(delete, namespace)).await.unwrap();
        });
    }

    /// Everything stored, both as the API lists it and on disk.
    pub fn store(&self) -> BTreeSet<String> {
        self.files().into_iter().chain(self.runtime.block_on(self.records()).unwrap()).collect()
    }

    /// The paths of blobs, unfinished writes, snapshots and temporary mounts.
    pub fn files(&self) -> Vec<String> {
        let patterns = [
            "*content*/blobs/*/*",
            "*content*/ingest/*",
            "*snapshotter*/snapshots/*",
            "tmpmounts/*",
        ];
        let files =
            patterns.map(|pattern| glob::glob(&format!("{}/{pattern}", self.layout.root)).unwrap());
        files.into_iter().flatten().flatten().map(|path| path.display().to_string()).collect()
    }

    async fn records(&self) -> tonic::Result<Vec<String>> {
        let mut records = Vec::new();
        let namespaces = self.api.namespaces().list(api::ListNamespacesRequest::default()).await?;
        for api::Namespace { name, .. } in namespaces.into_inner().namespaces {
            // Any CRI pull creates that one, even a pull that fails.
            if name != "k8s.io" {
                records.push(format!("namespace {name}"));
            }
            let request = with_namespace!(api::ListImagesRequest::default(), name);
            for image in self.api.images().list(request).await?.into_inner().images {
                let digest = image.target.unwrap_or_default().digest;
                records.push(format!("{name}: image {} {digest}", image.name));
            }
            let request = with_namespace!(api::ListRequest::default(), name);
            for lease in self.api.leases().list(request).await?.into_inner().leases {
                records.push(format!("{name}: lease {}", lease.id));
            }
            let request = snapshots::ListSnapshotsRequest {
                snapshotter: "overlayfs".into(),
                filters: vec![],
            };
            let mut pages =
                self.api.snapshots().list(with_namespace!(request, name)).await?.into_inner();
            while let Some(page) = pages.message().await? {
                records
                    .extend(page.info.iter().map(|info| format!("{name}: snapshot {}", info.name)));
            }
        }
        Ok(records)
    }

    /// Starts recording the topics of containerd's events, and returns a reader of those so far.
    pub fn record_events(&self) -> impl Fn() -> Vec<String> + use<> {
        let topics = Arc::new(Mutex::new(Vec::new()));
        let (mut events, sink) = (self.api.events(), topics.clone());
        self.runtime.spawn(async move {
            let mut stream = events.subscribe(api::SubscribeRequest::default()).await?.into_inner();
            while let Some(event) = stream.message().await? {
                lock(&sink).push(event.topic);
            }
            tonic::Result::<()>::Ok(())
        });
        // A subscription is not acknowledged, so cause events until one arrives.
        super::wait_until("containerd sends events", || {
            let namespace = Some(api::Namespace { name: "events".into(), ..Default::default() });
            let create = with_namespace!(api::CreateNamespaceRequest { namespace }, "events");
            let delete =
                with_namespace!(api::DeleteNamespaceRequest { name: "events".into() }, "events");
            self.runtime.block_on(async {
                self.api.namespaces().create(create).await.unwrap();
                self.api.namespaces().delete(delete).await.unwrap();
            });
            !lock(&topics).is_empty()
        });
        move || lock(&topics).clone()
    }
}

/// That of a pod on the node's own network.
fn sandbox(namespace: &str) -> cri::PodSandboxConfig {
    let (name, uid, namespace) = ("web".into(), "1".into(), namespace.into());
    let options =
        cri::NamespaceOption { network: cri::NamespaceMode::Node.into(), ..Default::default() };
    let security =
        cri::LinuxSandboxSecurityContext { namespace_options: Some(options), ..Default::default() };
    cri::PodSandboxConfig {
        metadata: Some(cri::PodSandboxMetadata { name, uid, namespace, attempt: 0 }),
        linux: Some(cri::LinuxPodSandboxConfig {
            security_context: Some(security),
            ..Default::default()
        }),
        ..Default::default()
    }
}
