//! `registries.d`: where CRI-O looks for an image's signatures.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::policy::scopes_of;
use crate::{
    model::{Digest, Reference},
    node::host::Root,
};

const DEFAULT_LOOKASIDE: &str = "file:///var/lib/containers/sigstore";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct File {
    default_docker: Option<Scope>,
    docker: Option<BTreeMap<String, Option<Scope>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Scope {
    lookaside: Option<String>,
    /// The older name of `lookaside`.
    sigstore: Option<String>,
    use_sigstore_attachments: Option<bool>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Places {
    /// CRI-O asks the registry for a tag that is named after the manifest.
    pub looks_beside_image: bool,
    /// A file has a signature for it, or a web server may.
    pub may_be_in_lookaside: bool,
}

pub fn parse(yaml: &str) -> Option<File> {
    serde_saphyr::from_str::<Option<File>>(yaml).ok().map(Option::unwrap_or_default)
}

/// `image` is the name at the source, and `manifest` the one for the node's platform. None if a
/// file cannot be read.
pub fn places(
    root: &Root,
    directory: &Path,
    image: &Reference,
    manifest: &Digest,
) -> Option<Places> {
    let read = |file: &PathBuf| parse(&root.read_text(file).ok()?);
    let files: Vec<_> =
        root.glob(&directory.join("*.yaml")).iter().map(read).collect::<Option<_>>()?;
    let named =
        |scope: String| files.iter().find_map(|it| it.docker.as_ref()?.get(&scope)?.as_ref());
    let default = files.iter().find_map(|file| file.default_docker.as_ref());
    let scopes: Vec<_> = scopes_of(image).into_iter().filter_map(named).chain(default).collect();
    let lookaside = scopes.iter().find_map(|it| it.lookaside.as_deref().or(it.sigstore.as_deref()));
    let is_there = |base: &str| {
        let name = format!("{}@{}", image.repository, manifest.to_string().replace(':', "="));
        root.exists(Path::new(base).join(name).join("signature-1"))
    };
    let on_node = lookaside.unwrap_or(DEFAULT_LOOKASIDE).strip_prefix("file://");
    Some(Places {
        looks_beside_image: scopes.iter().find_map(|it| it.use_sigstore_attachments) == Some(true),
        may_be_in_lookaside: on_node.is_none_or(is_there),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::fixture;

    #[test]
    fn each_setting_comes_from_the_most_specific_scope_that_has_it() {
        let signature = format!("/var/lib/containers/sigstore/gpg@sha256={:064}/signature-1", 0);
        let (_base, root) = fixture(&[
            ("/d/default.yaml", "default-docker:\n#  lookaside: file:///x\n"),
            ("/d/empty.yaml", "# nothing\n"),
            ("/d/a.yaml", "docker:\n  a.test:\n    use-sigstore-attachments: true\n"),
            ("/d/b.yaml", "docker:\n  a.test/web:\n    sigstore: https://s.test\n"),
            (&signature, ""),
        ]);
        for (image, looks_beside_image, may_be_in_lookaside) in [
            ("a.test/app", true, false),
            ("a.test/web/app", true, true),
            ("b.test/app", false, false),
            ("b.test/gpg", false, true),
        ] {
            let found = places(&root, "/d".as_ref(), &image.parse().unwrap(), &Digest::zero());
            assert_eq!(found, Some(Places { looks_beside_image, may_be_in_lookaside }), "{image}");
        }
    }
}
