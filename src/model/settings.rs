//! The answer of `pullprobe settings`, field for field as `--output json` prints it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Finding, Node, Verdict, text};

#[derive(Debug, Serialize, Deserialize)]
pub struct SettingsReport {
    pub schema_version: u32,
    pub node: Node,
    pub settings: Vec<Setting>,
    pub warnings: Vec<Finding>,
    /// Whether the daemon could be read.
    #[serde(default = "not_saved")]
    pub verdict: Verdict,
}

/// Earlier releases did not save the verdict.
fn not_saved() -> Verdict {
    Verdict::Incomplete
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub values: Vec<String>,
    pub source: Option<String>,
}

impl Setting {
    pub fn new<T: ToString>(
        name: &str,
        values: impl IntoIterator<Item = T>,
        source: Option<&dyn AsRef<Path>>,
    ) -> Self {
        let mut values: Vec<_> =
            values.into_iter().map(|value| text::printable(&value.to_string(), 2000)).collect();
        values.extend(values.is_empty().then(|| "none".into()));
        Self {
            name: text::printable(name, 300),
            values,
            source: source.map(|source| text::printable(&source.as_ref().to_string_lossy(), 1000)),
        }
    }
}
