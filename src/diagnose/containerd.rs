//! The wording of what is particular to containerd.

pub mod brief_store;
pub mod daemon;
mod damage;
mod earlier_pulls;
pub mod import;
pub mod notice;
pub mod place;
pub mod remedy;
pub mod settings;
mod unmount;
mod unpack;
mod verifier;

use crate::model::{Cause, Finding, Quoted, containerd::ContainerdNode, observation::Fault};

/// None for a fault that is not one of containerd's store.
pub fn store_fault(fault: &Fault, leaked: &[Quoted], node: &ContainerdNode<'_>) -> Option<Finding> {
    Some(match fault {
        Fault::Verifier(fault) => verifier::fault(fault),
        Fault::Store(fault, layer) => unpack::fault(fault, layer.as_ref(), leaked, node),
        Fault::AtContainerStart(fault, layer) => {
            unpack::at_container_start(unpack::fault(fault, layer.as_ref(), leaked, node))
        }
        Fault::NothingDownloaded => earlier_pulls::nothing_downloaded(),
        Fault::HeldUp(held_up) => earlier_pulls::held_up(held_up, node),
        Fault::Scanners(scanners) => unmount::scanners(scanners, node),
        Fault::Damage(damage) => damage::finding(damage, node),
        Fault::LeakedMounts => unmount::leaked(leaked, node),
        Fault::Leftover { namespace, failure } => daemon::leftover(namespace, failure),
        _ => return None,
    })
}

/// The fix for a cause that is known only from containerd's error, where it has a place of its own.
pub fn usual_fix(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::CaUnreadable => {
            "Put the PEM file at that path on the node, or correct the path in hosts.toml."
        }
        Cause::UnknownAuthority => {
            "Add the CA to the node's trust store and restart containerd, or name it in the \
             registry's hosts.toml. If an intermediate is missing, have the server send its full \
             chain."
        }
        Cause::ClientCertRequired => {
            "Set client to a valid certificate and key in the registry's hosts.toml."
        }
        Cause::PlainHttp => {
            "Serve TLS there, or name the host with http:// in the registry's hosts.toml."
        }
        _ => return None,
    })
}
