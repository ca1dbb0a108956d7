//! The answer of `explain`, field for field as `--output json` prints it.

use std::{borrow::Cow, collections::BTreeSet};

use serde::{Deserialize, Serialize};

use super::distinct::{self, PastedError};
use crate::{
    classify,
    diagnose::pasted::{self, Advice, Detail, Doubts},
    model::{Cause, Host, Redactor, Reference, Stage, StartSymptom},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub schema_version: u32,
    pub errors: Vec<Explained>,
    /// What the lines that are not errors add.
    pub notes: Vec<Cow<'static, str>>,
}

/// One distinct pull error. `None` is what the text does not give.
#[derive(Debug, Serialize, Deserialize)]
pub struct Explained {
    pub image: Option<String>,
    pub stage: Option<Stage>,
    pub cause: Option<Cause>,
    pub host: Option<Host>,
    pub summary: String,
    pub fix: Cow<'static, str>,
    /// What the text alone cannot tell.
    pub unknown: String,
    /// The command that would confirm it on the node.
    pub confirm: Option<String>,
    /// The line on which it first appears.
    pub line: usize,
}

impl Explanation {
    pub fn is_empty(&self) -> bool {
        self.errors.is_empty()
    }

    /// The images that the errors name, each once.
    pub fn images(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let images = self.errors.iter().filter_map(|error| error.image.clone());
        images.filter(|image| seen.insert(distinct::normalised(image))).collect()
    }
}

impl From<PastedError> for Explained {
    fn from(error: PastedError) -> Self {
        let detail = detail(&error);
        let PastedError {
            image,
            stage,
            cause,
            host,
            line,
            runtime,
            is_bare_tail,
            is_passed_over,
            ..
        } = error;
        let doubts = Doubts { is_bare_tail, is_passed_over };
        let Advice { summary, fix, unknown } =
            pasted::advice(stage, cause, detail.as_ref(), runtime, doubts);
        let confirm = pasted::confirm_command(stage, image.as_deref());
        Self { image, stage, cause, host, summary, fix: fix.into(), unknown, confirm, line }
    }
}

fn detail(error: &PastedError) -> Option<Detail> {
    let quote = |text: &str| Redactor::default().quote(text);
    if error.cause == Some(Cause::ReferenceInvalid) {
        // Redaction changes a name, and with it the rule that the name breaks.
        let image = error.image.as_ref().filter(|image| !image.contains('…'))?;
        Some(Detail::BrokenRule(quote(&image.parse::<Reference>().err()?.to_string())))
    } else if error.cause == Some(Cause::Busy) {
        let directory = classify::mount_directory(error.mount.as_ref()?)?;
        Some(Detail::MountDirectory(quote(directory.to_str()?)))
    } else {
        let image = error.image.as_ref().and_then(|image| image.parse::<Reference>().ok());
        let is_local = image.is_some_and(|image| image.registry.is_loopback())
            && error.host.as_ref().is_none_or(Host::is_loopback);
        match (error.cause, error.start) {
            (Some(Cause::Refused), _) if is_local => Some(Detail::Localhost),
            (Some(Cause::NoPlatform), Some(StartSymptom::ExecFormat)) => Some(Detail::ExecFormat),
            (
                Some(Cause::SnapshotterFailed | Cause::StoreFailed),
                Some(StartSymptom::NotCreated(_)),
            ) => Some(Detail::NotCreated),
            _ => None,
        }
    }
}
