//! What the runtime knows of a container that did not start, and of its image.

use std::path::PathBuf;

use k8s_cri::v1::{
    ContainerStatusRequest, ImageSpec, ImageStatusRequest,
    image_service_client::ImageServiceClient, runtime_service_client::RuntimeServiceClient,
};

use super::Cri;
use crate::{
    classify,
    model::{Digest, ImageName, StartError, StartSymptom},
};

/// One of the node's images.
pub struct ImageRecord {
    /// Those by which a registry gave it.
    pub digests: Vec<Digest>,
    /// Its config, as JSON.
    pub config: serde_json::Value,
}

impl Cri {
    pub async fn image_record(&self, name: &ImageName) -> Option<ImageRecord> {
        let image = ImageSpec { image: name.written.clone(), ..ImageSpec::default() };
        let request = ImageStatusRequest { image: Some(image), verbose: true };
        let mut client = ImageServiceClient::new(self.0.channel());
        let status = self.0.call(client.image_status(request)).await.ok()?;
        let mut info: serde_json::Value = serde_json::from_str(status.info.get("info")?).ok()?;
        let names = status.image?.repo_digests;
        let digests = names.iter().filter_map(|name| name.split_once('@')?.1.parse().ok());
        Some(ImageRecord { digests: digests.collect(), config: info.get_mut("imageSpec")?.take() })
    }

    pub async fn log_path(&self, container_id: &str) -> Option<PathBuf> {
        let request = ContainerStatusRequest { container_id: container_id.into(), verbose: false };
        let mut client = RuntimeServiceClient::new(self.0.channel());
        Some(self.0.call(client.container_status(request)).await.ok()?.status?.log_path.into())
    }
}

/// What the end of a container's log says of its start.
pub fn error_in_log(tail: &[u8]) -> StartError {
    let refusal = classify::exec_error(&String::from_utf8_lossy(tail));
    refusal.unwrap_or(StartError { symptom: StartSymptom::Other, program: None })
}
