//! The look at the runtime's downloads behind `pullprobe pulls`, and behind the agent's watch for
//! pulls that hang. It writes nothing, and asks no registry.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use super::runtime::{self, Readings};
use crate::{
    model::{
        ImageName, PullPolicy, Redactor, Wait, WaitingImage,
        observation::{AwaitedImage, Fault, Presence, RuntimeCheck, Traffic, WaitingPod},
        profile::NodeProfile,
    },
    node::puller::{self, Inspection, NodeOptions},
};

/// One look at the node. It may be dropped at any point.
pub struct DownloadWatcher(Inspection);

impl DownloadWatcher {
    pub async fn new(options: &NodeOptions) -> Self {
        let redactor = Arc::new(Redactor::default());
        Self(Box::pin(puller::inspect(options, &redactor, &CancellationToken::new())).await)
    }

    pub fn profile(&self) -> &NodeProfile {
        &self.0.settings.profile
    }

    pub fn runtime(&self) -> &RuntimeCheck {
        &self.0.check
    }

    /// Why there is no store to read.
    fn fault(&self) -> Fault {
        self.runtime().fault.clone().map_or(Fault::DownloadsHidden, Fault::Daemon)
    }

    pub async fn watch(&self) -> Result<Traffic, Fault> {
        let Some(seen) = runtime::watch_downloads(&self.0).await else { return Err(self.fault()) };
        seen
    }

    /// One more reading, for a caller that keeps them from look to look. A runtime that shows no
    /// downloads has none in it, and its pods can still be asked about through CRI.
    pub async fn read_once(
        &self,
        earlier: &mut Readings,
        memory: Duration,
    ) -> Result<Traffic, Fault> {
        match runtime::read_downloads_once(&self.0, earlier, memory).await {
            Some(seen) => seen,
            None if self.0.cri.is_some() => Ok(Traffic::default()),
            None => Err(self.fault()),
        }
    }

    /// None where the runtime does not say.
    async fn has(&self, image: &ImageName) -> Option<bool> {
        match self.0.cri.as_ref()?.presence(image).await {
            Presence::Present => Some(true),
            Presence::Absent => Some(false),
            _ => None,
        }
    }

    /// The sandbox image, if the node lacks it.
    pub async fn missing_sandbox_image(&self) -> Option<&str> {
        let image = self.profile().daemon()?.sandbox_image.as_str();
        let Ok(name) = image.parse() else { return Some(image) };
        (!self.has(&name).await?).then_some(image)
    }

    /// Also gives the name of each image as the pod spells it, and leaves out those not known.
    pub async fn waiting_pod<'a>(
        &self,
        uid: &str,
        images: &'a [WaitingImage],
    ) -> (WaitingPod, Vec<&'a WaitingImage>) {
        let (mut pod, mut known) = (WaitingPod::default(), Vec::new());
        let Some(cri) = &self.0.cri else { return (pod, known) };
        pod.sandbox_since = cri.sandbox_since(uid).await;
        for image in images.iter().filter(|image| image.policy != PullPolicy::Never) {
            let Ok(name) = image.image.parse::<ImageName>() else { continue };
            let Some(is_present) = self.has(&name).await else { continue };
            let (policy, has_failed) = (image.policy, matches!(image.wait, Wait::Failed(_)));
            pod.images.push(AwaitedImage {
                reference: name.reference,
                policy,
                is_present,
                has_failed,
                request_hangs: false,
            });
            known.push(image);
        }
        (pod, known)
    }
}
