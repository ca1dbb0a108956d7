//! Who pulls, and with which settings: the one place that chooses between the pullers.

#[cfg(feature = "node")]
mod choice;
mod get_url;
mod options;
mod runtime;
mod settings;
mod what_if;

pub use get_url::GetUrlSettings;
pub use options::NodeOptions;
pub use runtime::{Inspection, Runtime, check_config, inspect};
pub use settings::Settings;
