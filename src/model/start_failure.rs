//! A container that did not start, in a way that its image may explain.

use serde::{Deserialize, Serialize};

use super::Cause;

/// What a pod's spec and status say of such a container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StartFailure {
    /// Its name in the pod's spec.
    pub container: String,
    /// The runtime's ID for its last run, by which the node finds the log.
    pub container_id: Option<String>,
    pub exit_code: Option<i32>,
    /// None for a crash whose last output has not been read.
    pub error: Option<StartError>,
    pub launch: Launch,
}

/// How a pod changes what its image starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// The first words of the container's `command`.
    pub command: Vec<String>,
    /// The first words of its `args`.
    pub args: Vec<String>,
    /// Its own `PATH`.
    pub search_path: Option<String>,
    pub working_dir: Option<String>,
    /// Where volumes hide the image's files.
    pub mounts: Vec<String>,
}

/// What the runtime's error, or the container's last output, says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StartError {
    pub symptom: StartSymptom,
    /// The program that the kernel refused. It is the container's own text.
    pub program: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartSymptom {
    ExecFormat,
    /// The container's root could not be made from the image, for this cause.
    NotCreated(Cause),
    /// Neither the image nor the pod names a program.
    NoCommand,
    /// The image's user is not in its `/etc/passwd`.
    UnknownUser,
    /// The container failed for a reason of its own.
    Other,
}

impl StartSymptom {
    /// The usual cause, where nothing more is known.
    pub fn cause(self) -> Cause {
        match self {
            Self::ExecFormat => Cause::NoPlatform,
            Self::NotCreated(cause) => cause,
            Self::NoCommand | Self::UnknownUser | Self::Other => Cause::NotRunnable,
        }
    }
}

impl StartFailure {
    pub fn symptom(&self) -> Option<StartSymptom> {
        Some(self.error.as_ref()?.symptom)
    }
}
