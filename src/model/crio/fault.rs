//! What only CRI-O's settings can do to a pull.

use std::path::PathBuf;

use crate::model::{Cause, Quoted, profile::BadFile};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CrioFault {
    /// No alias, and a search list with no registry, or with several of which it will not choose.
    ShortName {
        name: String,
        search: Vec<String>,
        file: PathBuf,
    },
    /// The running daemon refuses the short name, which its files would now complete.
    ShortNameAsLoaded {
        name: String,
    },
    /// There is no `file` where the block is only in what the daemon has loaded.
    Blocked {
        prefix: String,
        file: Option<PathBuf>,
    },
    /// A table's location makes of the image's name something that is no name.
    BadLocation {
        name: String,
        file: PathBuf,
    },
    Certificates(BadFile),
    AuthFile {
        file: PathBuf,
        problem: Quoted,
    },
    /// There is no `problem` if the file does not exist.
    PolicyFile {
        file: PathBuf,
        problem: Option<Quoted>,
    },
    Rejected(PolicyRule),
    /// `looks_beside_image` is `use-sigstore-attachments`.
    Unsigned {
        rule: PolicyRule,
        needs_gpg: bool,
        looks_beside_image: bool,
    },
    /// A signature may be there, and the probe does not verify it.
    NotVerified(PolicyRule),
    DiffersByNamespace(PolicyRule),
    /// The probe may not read a file that CRI-O reads for each pull.
    Unreadable {
        file: PathBuf,
        problem: Quoted,
    },
    /// This file decides the pull, and CRI-O did not show whether it has loaded its last edit.
    EditInDoubt(PathBuf),
}

/// The entry of a signature policy that applies to an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyRule {
    pub file: PathBuf,
    /// None for the policy's default.
    pub scope: Option<String>,
}

impl CrioFault {
    pub fn cause(&self) -> Cause {
        match self {
            Self::ShortName { .. } | Self::ShortNameAsLoaded { .. } => Cause::ShortName,
            Self::Blocked { .. } | Self::Rejected(_) | Self::Unsigned { .. } => {
                Cause::RefusedByPolicy
            }
            Self::BadLocation { .. } => Cause::HostsInvalid,
            Self::PolicyFile { .. } => Cause::PolicyInvalid,
            Self::Certificates(bad) => bad.cause(),
            Self::AuthFile { .. } => Cause::CredentialsUnusable,
            Self::NotVerified(_) | Self::DiffersByNamespace(_) => Cause::UnknownSetting,
            Self::Unreadable { .. } => Cause::ConfigUnreadable,
            Self::EditInDoubt(_) => Cause::ConfigStale,
        }
    }

    pub fn fails_the_pull(&self) -> bool {
        match self {
            Self::Certificates(bad) => !bad.is_probe_limit(),
            Self::NotVerified(_)
            | Self::DiffersByNamespace(_)
            | Self::Unreadable { .. }
            | Self::EditInDoubt(_) => false,
            _ => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CrioNotice {
    /// CRI-O keeps what it has loaded, and would not start again.
    RegistriesInvalid { file: PathBuf, problem: Quoted },
    /// It passes over one source for this reason.
    SourceUnusable(CrioFault),
    /// See [`CrioFault::EditInDoubt`].
    EditInDoubt(PathBuf),
}

impl CrioNotice {
    pub fn cause(&self) -> Cause {
        match self {
            Self::RegistriesInvalid { .. } => Cause::HostsInvalid,
            Self::SourceUnusable(fault) => fault.cause(),
            Self::EditInDoubt(_) => Cause::ConfigStale,
        }
    }
}
