//! Each kind of script is run twice, and must cure the real pull and leave another one working.

mod atomicity;
mod config;
mod environment;
mod hosts;
mod neighbours;
pub mod operator;
mod other_pulls;
mod safety;
mod trust;

pub use self::operator::on_node;
use crate::support::{Node, Site};

/// The pull that works before a fix, and must still work after it.
pub const OTHER_HOST: &str = "other.example.test";
pub const OTHER: &str = "other.example.test/team/app:1.0";
pub const PLAIN_HOST: &str = "plain.example.test:5000";
pub const PLAIN: &str = "plain.example.test:5000/team/app:1.0";

pub fn serve_other(node: &Node) {
    node.registry(OTHER_HOST).push(crate::TAG);
}

pub fn serve_plain(node: &Node) {
    node.registry(Site::http("plain.example.test").port(5000)).push(crate::TAG);
}

/// Makes [`OTHER`] work only through a mirror, and returns that mirror's URL.
fn mirror_other(node: &Node) -> String {
    node.registry(crate::MIRROR).push(crate::TAG);
    format!("https://{}", crate::MIRROR)
}

/// The table that gives `registry` that mirror in containerd's config.
fn legacy_mirror(node: &Node, registry: &str) -> String {
    format!("[{{images}}.registry.mirrors.'{registry}']\nendpoint = ['{}']\n", mirror_other(node))
}

pub fn read(file: &str) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}
