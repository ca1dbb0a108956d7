//! What was seen of an image that pulls, and whose container does not start.

use super::{Fault, Format, Program};
use crate::model::{Cause, Digest, Quoted, StartSymptom};

/// The look at a node on which a container did not start.
#[derive(Clone, Debug, Default)]
pub struct StartCheck {
    /// None for a crash whose last output could not be read.
    pub symptom: Option<StartSymptom>,
    /// None if the node lacks the image, or its runtime does not describe it.
    pub image: Option<NodeImage>,
    /// What is wrong with the node's copy, whatever the image starts.
    pub damage: Option<Box<Fault>>,
}

/// The node's own copy of an image.
#[derive(Clone, Debug, Default)]
pub struct NodeImage {
    /// Those by which a registry gave it.
    pub digests: Vec<Digest>,
    /// The platform in its config, if the node does not run that.
    pub foreign_platform: Option<Quoted>,
    pub user: Option<Quoted>,
    /// None if its files could not be read.
    pub programs: Option<Vec<Program>>,
}

#[derive(Clone, Debug)]
pub enum StartFault {
    /// The kernel will refuse this program. No container is known to have tried it.
    WillNotRun(Program),
    /// The kernel has refused this program, which is as the image was built.
    WrongBuild(Program),
    /// A container has failed, and the image's config names this other platform.
    WrongPlatform(Quoted),
    NoCommand,
    UnknownUser(Quoted),
    /// The node's copy of this program is not what the registry's image has.
    DamagedCopy(Program),
    /// The node's copy is no program, and the registry's could not be compared with it.
    BuildOrCopy(Program),
    /// The container failed like this, and nothing was found that explains it.
    Unexplained(StartSymptom),
}

impl StartFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::WillNotRun(program) | Self::WrongBuild(program) => match program.format {
                Format::Elf(_) | Format::Windows | Format::MacOs => Cause::NoPlatform,
                _ => Cause::NotRunnable,
            },
            Self::WrongPlatform(_) => Cause::NoPlatform,
            Self::NoCommand | Self::UnknownUser(_) | Self::BuildOrCopy(_) => Cause::NotRunnable,
            Self::DamagedCopy(_) => Cause::LayerDamaged,
            Self::Unexplained(symptom) => symptom.cause(),
        }
    }
}
