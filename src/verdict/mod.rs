//! From observations to the verdict, the fault that leads and the warnings.
//!
//! Every rule is a pure function with a table test. [`judge`] applies them in order, and the walk
//! calls single rules to learn what is worth trying next.

mod attempt;
pub mod audit;
pub mod cannot_start;
pub mod change;
pub mod containerd;
#[cfg(feature = "node")]
pub mod crio;
pub mod cross_check;
pub mod damage;
pub mod downloads;
pub mod file;
#[cfg(test)]
pub mod fixtures;
pub mod from_caller;
pub mod held;
pub mod hints;
pub mod hosts;
#[cfg(feature = "node")]
pub mod in_probe;
mod judge;
pub mod kubelet_error;
pub mod logins;
pub mod mention;
mod misplaced_logins;
pub mod mistakes;
pub mod origin;
pub mod other_names;
mod outcome;
pub mod pod;
mod program;
pub mod pull_records;
pub mod rehearsal;
pub mod repeats;
pub mod runtime_pull;
pub mod secrets;
mod stages;
pub mod start;
pub mod timing;
pub mod unseen;
mod unseen_settings;
pub mod waiting_pods;
mod warnings;

pub use attempt::{AttemptVerdict, judge_attempt};
pub use judge::{Judgement, judge};
pub use outcome::{Note, Outcome, Problem};
pub use stages::{SkipReason, StageVerdict};
pub use warnings::distinct;
