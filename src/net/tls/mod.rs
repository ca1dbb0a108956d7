//! TLS with Go's rules for certificates.

mod certificate;
mod form;
mod handshake;
mod hello;
pub mod pem;
mod signature;
mod sniff;
mod verify;

pub use certificate::identify;
#[cfg(any(test, fuzzing))]
pub use certificate::summary;
pub use handshake::{Trust, handshake};
pub use verify::Verifier;
