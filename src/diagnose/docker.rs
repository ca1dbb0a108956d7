//! The wording of what is particular to Docker Engine.

mod fault;
mod place;
mod remedy;

pub use fault::{about_route, fault, notice};
pub use place::{OWN_LOGIN, VOCABULARY, proxy_place, settings, usual_fix};
pub use remedy::{plain_http, proxy_plan};
