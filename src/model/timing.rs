//! The report's account of time: where one pull's went, and how repeated pulls fared.

use serde::{Deserialize, Serialize};

use super::{Cause, Host, Stage};

/// One stretch of a pull. Several may be under way at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimelineSpan {
    pub stage: Stage,
    /// Such as `wait` or `download`. Releases may add others.
    #[serde(default)]
    pub activity: String,
    pub host: Option<Host>,
    /// It counts from 1.
    pub layer: Option<u64>,
    pub start_ms: u64,
    pub duration_ms: u64,
    pub bytes: Option<u64>,
}

/// Where most of the time went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slowest {
    pub stage: Stage,
    pub host: Option<Host>,
    pub summary: String,
    /// Such as `name_server` or `disk`. Releases may add others.
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub duration_ms: u64,
    /// It took long enough to be worth a fix.
    #[serde(default)]
    pub slow: bool,
    /// What would help, if it was slow.
    #[serde(default)]
    pub fix: Option<String>,
}

/// A lower bound for kubelet's pull on a node that has none of the layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullEstimate {
    pub duration_ms: u64,
    /// Always true, except in a report of version 0.1, whose time is a lower bound all the same.
    pub at_least: bool,
}

/// The runs of `--repeat`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repeats {
    /// Those that came to an end, which may be fewer than were asked for.
    pub runs: u32,
    pub failed: u32,
    pub incomplete: u32,
    pub asked: u32,
    pub summary: String,
    /// Why no more were made.
    pub stopped: Option<String>,
    /// Of the failed runs, the commonest first.
    pub causes: Vec<CauseCount>,
    pub addresses: Vec<AddressCount>,
    pub stages: Vec<StageSpread>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CauseCount {
    pub cause: Cause,
    pub failed: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddressCount {
    /// The proxy, where one was used.
    pub host: Option<Host>,
    pub address: String,
    /// The runs that used this address, and those of them that failed at it.
    pub runs: u32,
    pub failed: u32,
}

/// Over the runs that came to this stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageSpread {
    pub stage: Stage,
    pub min_ms: u64,
    pub median_ms: u64,
    pub p95_ms: u64,
    pub max_ms: u64,
}
