//! The node's images, and the pods that have containers of them.

use std::collections::BTreeSet;

use k8s_cri::v1::{
    Container, ImageSpec, ImageStatusRequest, ListContainersRequest, ListImagesRequest,
    image_service_client::ImageServiceClient, runtime_service_client::RuntimeServiceClient,
};

use super::Cri;
use crate::model::{Digest, Quoted, observation::StoredImage};

const POD_LABELS: [&str; 2] = ["io.kubernetes.pod.namespace", "io.kubernetes.pod.name"];

impl Cri {
    /// Whether kubelet would find an image with this ID on the node.
    pub async fn has_image(&self, id: &Digest) -> bool {
        let image = Some(ImageSpec { image: id.to_string(), ..ImageSpec::default() });
        let mut client = ImageServiceClient::new(self.0.channel());
        let status = client.image_status(ImageStatusRequest { image, verbose: false });
        self.0.call(status).await.is_ok_and(|status| status.image.is_some())
    }

    pub async fn stored_images(&self) -> Option<Vec<StoredImage>> {
        let mut client = ImageServiceClient::new(self.0.channel());
        let listed = self.0.call(client.list_images(ListImagesRequest::default())).await.ok()?;
        let images = listed.images.iter().filter_map(|image| {
            let names = image.repo_tags.iter().chain(&image.repo_digests);
            let names = names.map(|name| self.0.redactor.quote(name)).collect();
            Some(StoredImage { id: image.id.parse().ok()?, names })
        });
        Some(images.collect())
    }

    /// The pods with a container of one of `images`, running or not, as `NAMESPACE/NAME`.
    pub async fn pods_of(&self, images: &[StoredImage]) -> Option<Vec<Quoted>> {
        let mut client = RuntimeServiceClient::new(self.0.channel());
        let list = client.list_containers(ListContainersRequest::default());
        let containers = self.0.call(list).await.ok()?.containers;
        let is_user = |container: &&Container| {
            images.iter().any(|image| {
                image.id.to_string() == container.image_ref
                    || image.names.iter().any(|name| name.as_str() == container.image_ref)
            })
        };
        let pod = |container: &Container| {
            let [namespace, name] = POD_LABELS.map(|label| container.labels.get(label));
            Some(format!("{}/{}", namespace?, name?))
        };
        let pods: BTreeSet<_> = containers.iter().filter(is_user).filter_map(pod).collect();
        Some(pods.iter().map(|pod| self.0.redactor.quote(pod)).collect())
    }
}
