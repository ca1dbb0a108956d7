//! Images that are loaded onto a node, and are not meant to come from a registry.

use super::{
    catalog::Entry,
    remedy::Command,
    runtime::{dispatch, terms::terms},
};
use crate::model::{
    Cause, Finding, Mistake,
    observation::{ImageArchive, LocalCluster, Origin},
    profile::NodeProfile,
};

/// For a tenant, and where the node was not seen.
pub const NOT_LOADED: Entry = Entry {
    meaning: "The image is meant to be loaded onto the node, and no registry is meant to have it.",
    fix: "Load or import it again on the node, under exactly this name, and use imagePullPolicy: \
          IfNotPresent.",
};

pub const LOCALHOST: Entry = Entry {
    meaning: "In an image's name, localhost is the node itself, and not the machine on which you \
              built or pushed the image. No registry listens there.",
    fix: "Name the registry by an address that the nodes reach, or load the image onto the node \
          and use imagePullPolicy: IfNotPresent.",
};

const DISK_PRESSURE: &str =
    "Kubelet removes unused images when the disk fills, so free some space or it will go again.";

/// Leads `symptom`, the registry's fault, with what the image really is.
pub fn instead_of_registry(
    symptom: Finding,
    origin: &Origin,
    is_present: bool,
    image: &str,
    node: &NodeProfile,
) -> Finding {
    let what = Finding::new(symptom.cause, what_it_is(origin, node));
    let is_sandbox = image == node.sandbox_image();
    let what = if is_sandbox { what.and("No pod starts without the sandbox image.") } else { what };
    let is_laptop = matches!(origin, Origin::Laptop(_));
    let (finding, mistake) = if is_present {
        let finding = what
            .and(
                "The node has it, but imagePullPolicy: Always, the default for :latest, makes \
                 kubelet ask a registry first.",
            )
            .fix("Set imagePullPolicy: IfNotPresent, and the pod starts from the node's copy.");
        (finding, Mistake::PullsLoadedImage { image: image.into() })
    } else if is_laptop {
        (load(what, origin, image, node), Mistake::LocalhostIsTheNode { image: image.into() })
    } else {
        let lacks = match symptom.cause {
            Cause::NeverPull => "This node lacks it, and imagePullPolicy: Never forbids a pull.",
            _ => "This node lacks it, so kubelet tries to pull it.",
        };
        (load(what.and(lacks), origin, image, node), Mistake::NotLoaded { image: image.into() })
    };
    let finding = Finding {
        host: symptom.host,
        evidence: symptom.evidence,
        mistake: Some(Box::new(mistake)),
        ..finding
    };
    let archive = if let Origin::Archive(archive) = origin { Some(&archive.path) } else { None };
    finding.with("archive", archive).with("symptom", symptom.summary)
}

/// Adds the other way in which the image may be meant to come.
pub fn beside_registry(
    finding: Finding,
    origin: &Origin,
    image: &str,
    node: &NodeProfile,
) -> Finding {
    let guess = match origin {
        Origin::Archive(ImageArchive { path, .. }) => format!(
            "This node imports images from archives such as {}, which could not be searched. The \
             image may be one of those, and have been removed since.",
            path.display()
        ),
        Origin::Sandbox => "This is the node's sandbox image. On a node with no way to its \
                            registry it was probably preloaded, and has been removed since."
            .into(),
        Origin::SideLoaded { loaded_name: Some(name), .. } => format!(
            "The node has {name}, which was loaded by hand, so this one is probably meant to be \
             too."
        ),
        Origin::SideLoaded { cluster: Some(cluster), .. } => format!(
            "This is a {cluster} node, which does not see the images that you build on your own \
             machine."
        ),
        Origin::SideLoaded { .. } | Origin::OwnImage | Origin::Laptop(_) => return finding,
    };
    let condition = "If the image is not meant to come from that registry, load it instead.";
    load(finding.and(guess).fix(condition), origin, image, node)
}

fn what_it_is(origin: &Origin, node: &NodeProfile) -> String {
    match origin {
        Origin::Archive(ImageArchive { path, .. }) => format!(
            "This image is preloaded from the archive {}, and is not meant to come from a \
             registry.",
            path.display()
        ),
        Origin::Sandbox => format!(
            "This is {}'s sandbox image, which is preloaded with the node and is in no registry.",
            terms(node).name
        ),
        Origin::OwnImage => "This is pullprobe's own image, which is loaded onto each node from \
                             pullprobe-image.tar. No registry has its localhost/ name."
            .into(),
        Origin::SideLoaded { cluster: Some(cluster), .. } => {
            format!("This image is side-loaded into {cluster}, and does not come from a registry.")
        }
        Origin::SideLoaded { cluster: None, .. } => {
            "This image is side-loaded onto nodes, and does not come from a registry.".into()
        }
        Origin::Laptop(_) => LOCALHOST.meaning.into(),
    }
}

/// Adds the way to get the image onto the node.
fn load(finding: Finding, origin: &Origin, image: &str, node: &NodeProfile) -> Finding {
    let import =
        |finding, lead: &str, file: &str| dispatch::import(finding, lead, file.as_ref(), node);
    let from_laptop = |finding: Finding, cluster: LocalCluster| {
        let lead = "On the machine that has the image, load it into the cluster:";
        finding.command(lead, Command::LoadImage { cluster, image, node: node.name.as_str() })
    };
    match origin {
        Origin::Archive(archive) => {
            let lead = "Import the archive again, on the node:";
            dispatch::import(finding, lead, &archive.path, node).fix(DISK_PRESSURE)
        }
        Origin::Sandbox => {
            let lead =
                "Export the image on a node that has it, copy that file here, and import it:";
            import(finding, lead, "pause.tar")
                .fix("Then find what removed it, such as a job that runs crictl rmi --prune.")
        }
        Origin::OwnImage => {
            let lead = "Copy the release's pullprobe-image.tar to the node, and import it:";
            import(finding, lead, "pullprobe-image.tar").fix(
                "To serve new nodes too, push it to your registry, and set the chart's \
                 image.repository.",
            )
        }
        Origin::SideLoaded { cluster, loaded_name } => {
            let finding = if let Some(cluster) = cluster {
                from_laptop(finding, *cluster)
            } else {
                let lead = "Save it where it was built (docker save or podman save), copy that \
                            file to each node, and import it:";
                import(finding, lead, "image.tar")
            };
            finding.with("loaded_image", loaded_name).fix(
                "Load it under exactly this name, and give the pod imagePullPolicy: IfNotPresent.",
            )
        }
        Origin::Laptop(cluster) => {
            let finding = finding.fix(format!(
                "Name the registry by an address that the nodes reach, or give them that address \
                 as a mirror for this name in {}. If a registry should run on the node itself, \
                 start it.",
                terms(node).hosts_file
            ));
            cluster.iter().fold(finding, |finding, cluster| {
                from_laptop(finding.fix("Or do without a registry."), *cluster)
            })
        }
    }
}
