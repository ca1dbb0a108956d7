//! Pieces of what is said about a rehearsal.

use crate::{
    diagnose::brief,
    model::{observation::Fault, profile::NodeProfile, text},
};

/// `cause at host (a few words)`.
pub fn describe(fault: &Fault, node: &NodeProfile) -> String {
    match fault.registry() {
        Some(met) => {
            format!("{} at {} ({})", met.cause, met.place.host, brief::registry(met, node))
        }
        None => fault.cause().to_string(),
    }
}

/// No name in it can start a new line, which could pass for one to type.
pub fn paragraph(text: impl AsRef<str>) -> String {
    text::printable(text.as_ref(), 2000)
}
