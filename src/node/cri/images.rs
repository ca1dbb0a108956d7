//! Asking for an image as kubelet does.

use std::time::Duration;

use k8s_cri::v1::{
    AuthConfig, ImageSpec, ImageStatusRequest, ListImagesRequest, PullImageRequest, VersionRequest,
    image_service_client::ImageServiceClient, runtime_service_client::RuntimeServiceClient,
};
use tonic::{Extensions, Request, metadata::MetadataMap};

use super::{CallError, Connection, HUNG_AFTER};
use crate::{
    classify,
    model::{
        Digest, Identity, ImageName, Quoted, Reference, Stage,
        observation::{CallFailure, DaemonLost, Presence, PullError},
    },
};

/// A runtime whose CRI serves.
#[derive(Clone)]
pub struct Cri(pub Connection);

fn spec(name: &ImageName) -> ImageSpec {
    ImageSpec { image: name.written.clone(), ..ImageSpec::default() }
}

impl Cri {
    pub(super) async fn serves_images(&self) -> bool {
        let image =
            ImageSpec { image: "localhost/pullprobe/absent:0".into(), ..ImageSpec::default() };
        let request = ImageStatusRequest { image: Some(image), verbose: false };
        let mut client = ImageServiceClient::new(self.0.channel());
        self.0.within(HUNG_AFTER, client.image_status(request)).await.is_ok()
    }

    pub async fn version(&self) -> Option<Quoted> {
        let mut client = RuntimeServiceClient::new(self.0.channel());
        let reply = self.0.call(client.version(VersionRequest::default())).await.ok()?;
        Some(self.0.redactor.quote(&reply.runtime_version))
    }

    pub async fn presence(&self, name: &ImageName) -> Presence {
        let ask = || {
            let request = ImageStatusRequest { image: Some(spec(name)), verbose: false };
            let mut client = ImageServiceClient::new(self.0.channel());
            async move { client.image_status(request).await }
        };
        if self.0.image_silence.lasts() {
            let failure = CallFailure::Unfinished(HUNG_AFTER);
            return Presence::NoAnswer(DaemonLost::new(failure, Stage::Runtime));
        }
        match self.0.within(HUNG_AFTER, ask()).await {
            Ok(status) if status.get_ref().image.is_some() => Presence::Present,
            Ok(_) => Presence::Absent,
            Err(CallError::Refused { .. }) => Presence::Unknown,
            Err(CallError::NoAnswer(failure)) => {
                if matches!(failure, CallFailure::Unfinished(_)) {
                    self.0.image_silence.begin(ask());
                }
                Presence::NoAnswer(DaemonLost::new(failure, Stage::Runtime))
            }
        }
    }

    /// What kubelet knows the node's copy by.
    pub async fn image_id(&self, name: &ImageName) -> Option<String> {
        let request = ImageStatusRequest { image: Some(spec(name)), verbose: false };
        let mut client = ImageServiceClient::new(self.0.channel());
        Some(self.0.call(client.image_status(request)).await.ok()?.image?.id)
    }

    /// Each name of the node's images, with the digest of that image's config, which is its ID.
    /// None if the runtime does not say within `limit`.
    pub async fn images(&self, limit: Duration) -> Option<Vec<(Reference, Digest)>> {
        let mut client = ImageServiceClient::new(self.0.channel());
        let listed = self.0.within(limit, client.list_images(ListImagesRequest::default())).await;
        let mut found = Vec::new();
        for image in listed.ok()?.into_inner().images {
            // CRI-O leaves the algorithm out.
            let id = image.id.parse::<Digest>().or_else(|_| format!("sha256:{}", image.id).parse());
            let Ok(config) = id else { continue };
            let names = image.repo_tags.iter().chain(&image.repo_digests);
            found.extend(names.filter_map(|name| Some((name.parse().ok()?, config.clone()))));
        }
        Some(found)
    }

    /// Kubelet's own pull, which keeps the image.
    pub async fn pull(
        &self,
        name: &ImageName,
        identity: &Identity,
        limit: Duration,
    ) -> Result<(), PullError> {
        self.pull_with(name, identity, MetadataMap::new(), limit).await
    }

    /// As [`Self::pull`], with `metadata` that may keep the image from being stored.
    pub async fn pull_with(
        &self,
        name: &ImageName,
        identity: &Identity,
        metadata: MetadataMap,
        limit: Duration,
    ) -> Result<(), PullError> {
        self.request_pull(name, identity, metadata, limit).await.map_err(|error| match error {
            CallError::Refused { text, said, .. } => {
                PullError::Failed { said, classified: classify::error(&text) }
            }
            CallError::NoAnswer(failure) => PullError::NoAnswer(DaemonLost {
                was_pulling: true,
                ..DaemonLost::new(failure, Stage::Runtime)
            }),
        })
    }

    /// It names no pod, and so no namespace.
    pub async fn request_pull(
        &self,
        name: &ImageName,
        identity: &Identity,
        metadata: MetadataMap,
        limit: Duration,
    ) -> Result<(), CallError> {
        let auth = match identity {
            Identity::Kubelet(login) => {
                login.hide_in(&self.0.redactor);
                Some(AuthConfig {
                    username: login.username.clone(),
                    password: login.secret.expose().into(),
                    ..AuthConfig::default()
                })
            }
            Identity::Anonymous => Some(AuthConfig::default()),
            Identity::Runtime => None,
        };
        let message = PullImageRequest { image: Some(spec(name)), auth, sandbox_config: None };
        let request = Request::from_parts(metadata, Extensions::default(), message);
        let mut client = ImageServiceClient::new(self.0.channel());
        self.0.within(limit, client.pull_image(request)).await.map(drop)
    }
}
