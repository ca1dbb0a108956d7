//! Who pulls, and with which settings: the one place that chooses between the pullers.

#[cfg(feature = "node")]
mod choice;
mod get_url;
mod inspect;
mod options;
#[cfg(feature = "node")]
mod others;
mod runtime;
mod settings;
mod what_if;

pub use get_url::GetUrlSettings;
pub use inspect::{check_config, inspect};
pub use options::NodeOptions;
pub use runtime::{Inspection, Runtime};
pub use settings::Settings;
