//! Indexes, manifests and image configs.
//!
//! They are read as leniently as Go reads them, which `oci_spec`'s types do not allow: any field
//! may be missing or null.

use std::{collections::BTreeMap, fmt, sync::Arc};

use oci_spec::image::MediaType;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, SeqAccess, Visitor},
};

use super::go_time::GoTime;
use crate::model::{Digest, Launch, Platform, observation::Blob, or_default};

const SCHEMA1: &str = "application/vnd.docker.distribution.manifest.v1+prettyjws";
/// For a label's key and value together.
const MAX_LABEL: usize = 4096;
const DOCKER_LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManifestKind {
    Index,
    Manifest,
    Schema1,
}

impl ManifestKind {
    pub fn of(media_type: &str) -> Option<Self> {
        match (MediaType::from(media_type), media_type) {
            (MediaType::ImageIndex, _)
            | (_, "application/vnd.docker.distribution.manifest.list.v2+json") => Some(Self::Index),
            (MediaType::ImageManifest, _)
            | (_, "application/vnd.docker.distribution.manifest.v2+json") => Some(Self::Manifest),
            (_, SCHEMA1) => Some(Self::Schema1),
            _ => None,
        }
    }
}

/// The media type that containerd takes a `Content-Type` for.
pub fn media_type(content_type: &str) -> &str {
    match content_type.split(';').next().unwrap_or_default() {
        "text/plain" => SCHEMA1,
        other => other,
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Descriptor {
    #[serde(rename = "mediaType", default, deserialize_with = "or_default")]
    pub media_type: String,
    pub digest: Digest,
    /// Schema 1 gives none. Elsewhere a missing one is 0, as it is to Go.
    #[serde(default = "zero")]
    pub size: Option<u64>,
    #[serde(default, deserialize_with = "first_urls")]
    pub urls: Vec<String>,
    pub platform: Option<Platform>,
    /// The content itself, in base64.
    pub data: Option<String>,
    #[serde(default)]
    pub annotations: Option<Annotations>,
}

/// A manifest has room for a million short URLs, which would take 60 MiB to keep.
fn first_urls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    const MOST: usize = 64;
    struct First;

    impl<'de> Visitor<'de> for First {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of URLs")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut urls = Vec::new();
            while let Some(url) = list.next_element()? {
                if urls.len() < MOST {
                    urls.push(url);
                }
            }
            Ok(urls)
        }
    }
    deserializer.deserialize_any(First)
}

/// Only what fails a pull is kept. A value that is no string does so too.
#[derive(Clone, Debug, Default)]
pub struct Annotations {
    too_long: Vec<(String, usize)>,
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, Option<String>>()? {
            let bytes = key.len() + value.map_or(0, |value| value.len());
            if bytes > MAX_LABEL {
                self.too_long.push((key, bytes));
            }
        }
        Ok(self)
    }
}

#[expect(clippy::unnecessary_wraps, reason = "it is a field's default")]
fn zero() -> Option<u64> {
    Some(0)
}

impl Descriptor {
    pub fn new(media_type: &str, digest: Digest, size: Option<u64>) -> Self {
        let (media_type, urls) = (media_type.to_owned(), Vec::new());
        Self { media_type, digest, size, urls, platform: None, data: None, annotations: None }
    }

    pub fn blob(&self) -> Blob {
        Blob {
            digest: self.digest.clone(),
            size: self.size,
            platform: self.platform.clone().map(Arc::new),
        }
    }

    /// An annotation that is too long to become a snapshot's label: its key, and its whole size.
    pub fn long_label(&self, prefix: &str) -> Option<&(String, usize)> {
        self.annotations.as_ref()?.too_long.iter().rfind(|(key, _)| key.starts_with(prefix))
    }

    pub fn is_layer(&self) -> bool {
        ["application/vnd.oci.image.layer.", "application/vnd.docker.image.rootfs."]
            .iter()
            .any(|start| self.media_type.starts_with(start))
    }

    pub fn is_attestation(&self) -> bool {
        self.media_type.starts_with("application/vnd.in-toto")
    }

    /// Whether it is an image's config all the same, among these `layers`. An artifact names its
    /// kind, and may borrow OCI's type for its layers.
    pub fn is_untyped_config(&self, layers: &[Self]) -> bool {
        let says_nothing = ["", "application/octet-stream", "application/json", "text/plain"];
        says_nothing.contains(&self.media_type.as_str()) && layers.iter().any(Self::is_layer)
    }

    pub fn is_image_config(&self) -> bool {
        MediaType::from(&*self.media_type) == MediaType::ImageConfig
            || self.media_type == "application/vnd.docker.container.image.v1+json"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    #[serde(rename = "mediaType", deserialize_with = "or_default")]
    media_type: String,
    #[serde(deserialize_with = "or_default")]
    pub manifests: Vec<Descriptor>,
    pub config: Option<Descriptor>,
    #[serde(deserialize_with = "or_default")]
    pub layers: Vec<Descriptor>,
    // Not used, but a wrong type in these fails the pull.
    #[serde(rename = "schemaVersion")]
    _version: Option<i64>,
    #[serde(rename = "annotations")]
    _annotations: Option<Annotations>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub rootfs: RootFs,
    #[serde(rename = "config", deserialize_with = "or_default")]
    process: ProcessConfig,
    // Not used, but a wrong type in these fails the pull.
    #[serde(rename = "created")]
    _created: Option<GoTime>,
    #[serde(rename = "history")]
    _history: Option<Vec<Option<History>>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ProcessConfig {
    #[serde(rename = "User")]
    user: Option<String>,
    #[serde(rename = "Env")]
    env: Option<Vec<Option<String>>>,
    #[serde(rename = "Entrypoint")]
    entrypoint: Option<Vec<Option<String>>>,
    #[serde(rename = "Cmd")]
    command: Option<Vec<Option<String>>>,
    #[serde(rename = "WorkingDir")]
    working_dir: Option<String>,
    // Not used, but a wrong type in these fails the pull.
    #[serde(rename = "Labels")]
    _labels: Option<BTreeMap<String, Option<String>>>,
    #[serde(rename = "Volumes")]
    _volumes: Option<BTreeMap<String, Option<Empty>>>,
    #[serde(rename = "ExposedPorts")]
    _ports: Option<BTreeMap<String, Option<Empty>>>,
}

/// The value in a map that stands for a set.
#[derive(Clone, Debug, Deserialize)]
struct Empty {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct History {
    #[serde(rename = "created")]
    _created: Option<GoTime>,
    #[serde(rename = "empty_layer")]
    _empty_layer: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RootFs {
    #[serde(deserialize_with = "or_default")]
    pub diff_ids: Vec<Digest>,
    #[serde(rename = "type", deserialize_with = "or_default")]
    kind: String,
}

impl RootFs {
    pub fn is_known(&self) -> bool {
        matches!(self.kind.as_str(), "" | "layers")
    }
}

impl Config {
    /// What a container starts unless its pod says otherwise, as far as that names a program.
    pub fn launch(&self) -> Launch {
        const MAX_WORDS: usize = 32;
        let ProcessConfig { env, entrypoint, command, working_dir, .. } = &self.process;
        let words = |all: &Option<Vec<Option<String>>>| {
            all.iter().flatten().flatten().take(MAX_WORDS).cloned().collect()
        };
        let paths = env.iter().flatten().flatten().filter_map(|entry| entry.strip_prefix("PATH="));
        Launch {
            command: words(entrypoint),
            args: words(command),
            search_path: paths.map(String::from).next_back(),
            working_dir: working_dir.clone(),
            mounts: Vec::new(),
        }
    }

    pub fn user(&self) -> Option<&str> {
        self.process.user.as_deref().filter(|user| !user.is_empty())
    }

    /// Its platform, if that is none that `node` runs.
    pub fn foreign_platform(&self, node: &Platform) -> Option<Platform> {
        self.platform().filter(|built_for| !node.with_fallbacks().contains(built_for))
    }

    pub fn platform(&self) -> Option<Platform> {
        let architecture = self.architecture.clone().filter(|name| !name.is_empty())?;
        Some(
            Platform {
                os: self.os.clone().unwrap_or_default(),
                architecture,
                variant: self.variant.clone(),
            }
            .normalised(),
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it is served as an index, but is a manifest")]
    NotAnIndex,
    #[error("it is served as a manifest, but is an index")]
    IsAnIndex,
    #[error("it names no config")]
    NoConfig,
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    Ok(serde_json::from_slice(bytes)?)
}

/// An index or a manifest, which must be the kind that its descriptor says.
pub fn parse_document(bytes: &[u8], kind: ManifestKind) -> Result<Document, Malformed> {
    let document: Document = parse(bytes)?;
    let claims = ManifestKind::of(&document.media_type);
    match kind {
        ManifestKind::Index
            if document.config.is_some()
                || !document.layers.is_empty()
                || claims == Some(ManifestKind::Manifest) =>
        {
            Err(Malformed::NotAnIndex)
        }
        ManifestKind::Manifest
            if !document.manifests.is_empty() || claims == Some(ManifestKind::Index) =>
        {
            Err(Malformed::IsAnIndex)
        }
        _ => Ok(document),
    }
}

/// A schema 1 manifest's layers, the base first.
pub fn parse_schema1(bytes: &[u8]) -> Result<Vec<Descriptor>, Malformed> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Manifest {
        fs_layers: Vec<FsLayer>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct FsLayer {
        blob_sum: Digest,
    }
    // With this type containerd finds the compression out for itself.
    let layer = |layer: FsLayer| Descriptor::new(DOCKER_LAYER, layer.blob_sum, None);
    Ok(parse::<Manifest>(bytes)?.fs_layers.into_iter().rev().map(layer).collect())
}

/// The index's entry for the best of `platforms`, or else one that names no platform.
pub fn choose<'a>(entries: &'a [Descriptor], platforms: &[Platform]) -> Option<&'a Descriptor> {
    fitting(entries, platforms).min_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
}

/// Every entry that suits one of `platforms` or names none, with its rank.
pub fn fitting<'a>(
    entries: &'a [Descriptor],
    platforms: &[Platform],
) -> impl Iterator<Item = (usize, &'a Descriptor)> {
    let rank = |entry: &Descriptor| match &entry.platform {
        Some(platform) => platforms.iter().position(|wanted| *wanted == platform.normalised()),
        None => Some(platforms.len()),
    };
    entries.iter().filter_map(move |entry| Some((rank(entry)?, entry)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn chooses_the_best_platform_and_a_nameless_entry_last() {
        let platforms = [
            json!(null),
            json!({"os": "linux", "architecture": "386"}),
            json!({"os": "linux", "architecture": "amd64", "variant": "v3"}),
        ];
        let digest = Digest::zero();
        let entry =
            |(on, n): (_, u8)| json!({"digest": digest, "size": n, "platform": on, "urls": null});
        let entries: Vec<_> = platforms.iter().zip(0..).map(entry).collect();
        let index = parse_document(
            json!({"manifests": entries}).to_string().as_bytes(),
            ManifestKind::Index,
        )
        .unwrap();
        let amd64: Platform = "linux/amd64".parse().unwrap();
        assert_eq!(choose(&index.manifests, &amd64.with_fallbacks()).unwrap().size, Some(1));
        assert_eq!(choose(&index.manifests, std::slice::from_ref(&amd64)).unwrap().size, Some(0));
        assert!(choose(&index.manifests[1..], &[amd64]).is_none());
    }

    #[test]
    fn a_snapshot_label_may_have_4096_bytes_with_its_key() {
        let label = "containerd.io/snapshot/note";
        for (key, bytes, is_too_long) in
            [(label, 4096, false), (label, 4097, true), ("example.test/note", 9000, false)]
        {
            let annotations = json!({key: "x".repeat(bytes - key.len())});
            let layer = json!({"digest": Digest::zero(), "annotations": annotations});
            let layer: Descriptor = parse(layer.to_string().as_bytes()).unwrap();
            assert_eq!(
                layer.long_label("containerd.io/snapshot/").is_some(),
                is_too_long,
                "{key} {bytes}"
            );
        }
    }

    #[test]
    fn a_document_must_be_what_it_is_served_as() {
        let index = br#"{"mediaType": "application/vnd.oci.image.index.v1+json", "manifests": []}"#;
        assert!(parse_document(index, ManifestKind::Manifest).is_err());
    }
}
