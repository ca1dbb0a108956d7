//! The logins that kubelet would try for an image, in its order.

mod docker;
mod files;
mod provider;
pub mod records;
mod search;

pub use files::LoginFiles;
pub use search::Credentials;
