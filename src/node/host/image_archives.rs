//! The archives from which a distribution imports images, and the tool that made the node.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Root, read_bounded};
use crate::model::{
    Reference,
    observation::{ImageArchive, LocalCluster},
};

const MAX_ARCHIVES: usize = 64;
/// For all archives. A compressed one must be read up to its list of images, which comes last.
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// What k3s and RKE2 compress with: 32 MiB.
const MAX_WINDOW_LOG: u32 = 25;
const EXTENSIONS: [&str; 8] = ["tar", "gz", "tgz", "zst", "tzst", "bz2", "tbz", "lz4"];

pub fn local_cluster(root: &Root, node_name: &str) -> Option<LocalCluster> {
    // minikube's node is built on kind's.
    if root.exists("/var/lib/minikube") {
        Some(LocalCluster::Minikube)
    } else if root.exists("/kind") {
        Some(LocalCluster::Kind)
    } else {
        node_name.starts_with("k3d-").then_some(LocalCluster::K3d)
    }
}

/// The images that some archives list.
#[derive(Debug, Default)]
pub struct ImageArchives {
    listed: Vec<(PathBuf, Vec<Reference>)>,
    unread: Vec<PathBuf>,
}

impl ImageArchives {
    /// Reads those that match `patterns`. It blocks.
    pub fn read(root: &Root, patterns: &[PathBuf]) -> Self {
        let deadline = Instant::now() + TIME_LIMIT;
        let is_archive = |path: &PathBuf| {
            EXTENSIONS.contains(&extension(path)) && root.metadata(path).is_ok_and(|m| m.is_file())
        };
        let paths = patterns.iter().flat_map(|pattern| root.glob(pattern)).filter(is_archive);
        let mut archives = Self::default();
        for path in paths.take(MAX_ARCHIVES) {
            match read_names(root, &path, deadline) {
                Ok(names) => archives.listed.push((path, names)),
                Err(_) => archives.unread.push(path),
            }
        }
        archives
    }

    /// The one that lists `image`, or else one that may.
    pub fn find(&self, image: &Reference) -> Option<ImageArchive> {
        let listing = self.listed.iter().find(|(_, names)| names.contains(image));
        let path = listing.map(|(path, _)| path).or(self.unread.first())?;
        Some(ImageArchive { path: path.clone(), has_image: listing.is_some() })
    }
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

fn read_names(root: &Root, path: &Path, deadline: Instant) -> io::Result<Vec<Reference>> {
    let file = File::open(root.resolve(path)?)?;
    let source: Box<dyn Read> = match extension(path) {
        "tar" => return names(tar::Archive::new(file).entries_with_seek()?),
        "gz" | "tgz" => Box::new(flate2::read::MultiGzDecoder::new(file)),
        "zst" | "tzst" => {
            let mut decoder = zstd::Decoder::new(file)?;
            decoder.window_log_max(MAX_WINDOW_LOG)?;
            Box::new(decoder)
        }
        _ => return Err(io::ErrorKind::Unsupported.into()),
    };
    names(tar::Archive::new(Timed { source, deadline }).entries()?)
}

/// The names in `docker save`'s `manifest.json`, and in an OCI layout's `index.json`.
pub fn names<R: Read>(entries: tar::Entries<'_, R>) -> io::Result<Vec<Reference>> {
    let mut names = Vec::new();
    // Raw, since the library would keep a long name of any size.
    for entry in entries.raw(true) {
        let entry = entry?;
        let path = entry.path_bytes();
        if !matches!(path.strip_prefix(b"./").unwrap_or(&path), b"manifest.json" | b"index.json") {
            continue;
        }
        let list: Value = serde_json::from_slice(&read_bounded(entry)?)?;
        for image in list.get("manifests").unwrap_or(&list).as_array().into_iter().flatten() {
            let tags = image["RepoTags"].as_array().into_iter().flatten();
            let annotations = image["annotations"].as_object().into_iter().flatten();
            let annotated = annotations.filter(|(key, _)| key.rsplit('.').next() == Some("name"));
            let all = tags.chain(annotated.map(|(_, name)| name));
            names.extend(all.filter_map(|name| name.as_str()?.parse::<Reference>().ok()));
        }
    }
    Ok(names)
}

struct Timed<R> {
    source: R,
    deadline: Instant,
}

impl<R: Read> Read for Timed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.source.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::fixture;

    fn archive(name: &str, list: &str) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, content) in [("blobs/layer", "bytes"), (name, list)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, name, content.as_bytes()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn an_image_is_found_in_either_layout_and_an_unread_archive_may_have_any() {
        let (base, root) = fixture(&[("/images/c.tar.lz4", "?"), ("/images/list.txt", "c:1")]);
        let saved = archive("manifest.json", r#"[{"RepoTags": ["rancher/a:1"]}]"#);
        let name = r#"{"org.opencontainers.image.ref.name": "r.test/b:2"}"#;
        let layout =
            archive("index.json", &format!(r#"{{"manifests":[{{"annotations":{name}}}]}}"#));
        let compressed = zstd::encode_all(&saved[..], 1).unwrap();
        std::fs::write(base.path().join("images/a.tar.zst"), compressed).unwrap();
        std::fs::write(base.path().join("images/b.tar"), layout).unwrap();
        let archives = ImageArchives::read(&root, &["/images/*".into()]);
        for (image, path, has_image) in [
            ("docker.io/rancher/a:1", "/images/a.tar.zst", true),
            ("r.test/b:2", "/images/b.tar", true),
            ("r.test/b:3", "/images/c.tar.lz4", false),
        ] {
            let expected = ImageArchive { path: path.into(), has_image };
            assert_eq!(archives.find(&image.parse().unwrap()), Some(expected));
        }
    }
}
