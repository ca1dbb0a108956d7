//! The steps that only CRI-O's pull has: which `registries.conf` it has loaded, and its policy.

mod policy;
mod reload;

pub use policy::check_policy;
pub use reload::as_loaded;
