//! Signs that an image is loaded onto the node, and is not meant to come from a registry.

use std::path::PathBuf;

use crate::model::Quoted;

/// What a look around the node found, once the image could not be had.
#[derive(Clone, Debug, Default)]
pub struct LoadSigns {
    pub archive: Option<ImageArchive>,
    pub local_cluster: Option<LocalCluster>,
    /// A name in the image's repository that the node has, and that no registry gave it.
    pub loaded_name: Option<Quoted>,
    /// The node has such a name in some repository.
    pub has_loaded_images: bool,
}

/// A file of images that the node's distribution imports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageArchive {
    pub path: PathBuf,
    /// It lists the image. Otherwise it could not be read to its end.
    pub has_image: bool,
}

/// A tool that runs a cluster on a developer's machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LocalCluster {
    Kind,
    Minikube,
    #[strum(serialize = "k3d")]
    K3d,
}

impl LocalCluster {
    /// The cluster's name, where the tool has made the name of this `node` from it.
    pub fn name_in(self, node: &str) -> Option<&str> {
        let numberless = node.trim_end_matches(|c: char| c.is_ascii_digit());
        let before = |roles: [&str; 2]| roles.iter().find_map(|role| numberless.strip_suffix(role));
        match self {
            Self::Kind => before(["-control-plane", "-worker"]),
            Self::Minikube => numberless.strip_suffix("-m").or(Some(node)),
            Self::K3d => before(["-server-", "-agent-"])?.strip_prefix("k3d-"),
        }
    }
}

/// How an image is meant to reach the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Archive(ImageArchive),
    /// The sandbox image, which came with the node's own disk image.
    Sandbox,
    /// The agent's image, under the name that its archive gives it.
    OwnImage,
    /// It is loaded by hand. With no `loaded_name`, only its own name says so.
    SideLoaded {
        cluster: Option<LocalCluster>,
        loaded_name: Option<Quoted>,
    },
    /// A registry on `localhost`, where the node has none.
    Laptop(Option<LocalCluster>),
}
