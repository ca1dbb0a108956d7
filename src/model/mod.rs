//! The vocabulary that every other module shares. It depends on none of them, and does no I/O.

mod about;
mod agent_finding;
mod agent_status;
mod cause;
mod classified;
pub mod containerd;
pub mod crio;
pub mod cure;
mod digest;
pub mod docker;
mod duration;
mod facts;
mod fetched_secret;
mod file_url;
mod finding;
mod host;
pub mod inventory;
mod job;
mod keyring;
mod kubelet_error;
mod login;
mod mention;
mod mistake;
mod moved_names;
mod name_servers;
mod node_kind;
pub mod observation;
mod placement;
mod platform;
mod pod;
pub mod profile;
mod pulls;
mod reference;
mod refusal_reason;
mod report;
pub mod request;
pub mod runtime;
#[cfg(test)]
pub mod samples;
mod secret;
mod serialise;
mod settings;
mod shared_run;
mod stage;
mod start_failure;
pub mod tag_spelling;
pub mod text;
mod timing;
mod token_expiry;
mod unknown;

use self::serialise::serde_as_text;
pub use about::{About, Cluster, NodeSummary};
pub use agent_finding::AgentFinding;
pub use agent_status::{AgentActivity, AgentStatus, Backoff};
pub use cause::Cause;
pub use classified::Classified;
pub use digest::{Digest, Hasher, chain_ids};
pub use duration::{exponential, go_duration};
pub use facts::NodeFacts;
pub use fetched_secret::{FetchedSecret, SecretContent};
pub use file_url::{FileUrl, InvalidUrl};
pub use finding::{Finding, LastEdit};
pub use host::Host;
pub use job::{Audit, Awaited, Depth, HeldLayers, Job, PullPolicy};
pub use keyring::{InvalidKeyring, Keyring, KeyringEntry, KeyringFormat, PullSecrets, key_matches};
pub use kubelet_error::{ErrorText, KubeletError};
pub use login::{Identity, Login, LoginList, LoginName, LoginProblem, LoginSource, decode_auth};
pub use mention::{Mention, Place, Source};
pub use mistake::{Mistake, ObjectName, SecretFlaw};
pub use moved_names::Move;
pub use name_servers::NameServers;
pub use node_kind::KindKey;
pub use platform::Platform;
pub use pod::{
    ImageUser, PodDetails, PodDiagnosis, PodIdentity, PodImage, PodPresence, PodSecret, PodSecrets,
    PodStatus, SecretState, StandIn, StandInSecrets, TroubledPod, Wait, WaitingImage,
};
pub use pulls::{Download, DownloadState, PullsReport};
pub use reference::{ImageName, InvalidReference, Reference};
pub use refusal_reason::RefusalReason;
pub use report::{
    Attempt, ImageResult, Node, PodReport, RateLimit, ReceivedReport, Report, Reused,
    SCHEMA_VERSION, SettingsView, StageResult, Step, Verdict,
};
pub use secret::{Quoted, Redactor, Secret};
pub use serialise::or_default;
pub use settings::{Setting, SettingsReport};
pub use shared_run::{RunUsage, Share, SharedRun};
pub use stage::{Stage, Status};
pub use start_failure::{Launch, StartError, StartFailure, StartSymptom};
pub use timing::{
    AddressCount, CauseCount, PullEstimate, Repeats, Slowest, StageSpread, TimelineSpan,
};
