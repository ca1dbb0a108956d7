//! The images that a file names, in a list, a table, or Kubernetes YAML or JSON, with their pull
//! secrets; and lists of URLs.

mod documents;
mod encoding;
mod error;
mod file;
mod full_names;
mod images;
mod json_size;
mod lines;
mod list;
mod objects;
mod outside;
mod patterns;
mod pod;
mod read;
mod release;
mod secrets;
#[cfg(test)]
mod secrets_tests;
mod table;
#[cfg(test)]
mod tests;
mod urls;
mod waiting;
mod wanted;
mod whole;

pub use encoding::{decode, read_text};
pub use error::InputError;
pub use json_size::check_json_size;
pub use pod::pod_images;
pub use read::Inputs;
pub use release::{DuePod, Release};
pub use urls::read_urls;
pub use waiting::waiting_job;
pub use wanted::Wanted;
