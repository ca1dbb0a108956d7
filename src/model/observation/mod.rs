//! What a walk saw, as types. `verdict` judges it, and `diagnose` puts it into words.
//!
//! Nothing here holds a secret or free text. Whatever a registry, a pod or a daemon said is a
//! [`Quoted`](super::Quoted), so no other form of it can reach a finding.

mod change;
mod daemon;
mod damage;
mod dns;
mod downloads;
mod edit;
mod fault;
mod file;
mod forecast;
mod hint;
mod net;
mod origin;
mod other_pull;
mod program;
mod pull;
mod registry;
mod settings;
mod span;
mod start;
mod store;
mod tls;
mod trail;
mod verifier;

pub use change::*;
pub use daemon::*;
pub use damage::*;
pub use dns::*;
pub use downloads::*;
pub use edit::*;
pub use fault::*;
pub use file::*;
pub use forecast::*;
pub use hint::*;
pub use net::*;
pub use origin::*;
pub use other_pull::*;
pub use program::*;
pub use pull::*;
pub use registry::*;
pub use settings::*;
pub use span::*;
pub use start::*;
pub use store::*;
pub use tls::*;
pub use trail::*;
pub use verifier::*;
