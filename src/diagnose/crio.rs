//! The wording of what is particular to CRI-O.

mod fault;
pub mod openshift;
pub mod place;
mod remedy;
mod route;

pub use fault::{fault, notice};
pub use place::{VOCABULARY, own_login, settings, usual_fix};
pub use remedy::plain_http;
pub use route::{about_disk, about_route};
