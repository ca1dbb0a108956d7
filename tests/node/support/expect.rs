//! What a scenario expects of the report: its verdict, cause, host and key facts, never its sentences.

use serde_json::{Value, json};

use super::{Run, items};

const STAGES: [&str; 11] = [
    "reference",
    "runtime",
    "config",
    "dns",
    "connect",
    "tls",
    "auth",
    "manifest",
    "layers",
    "unpack",
    "unmount",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Pass,
    Fail,
    Incomplete,
}

#[derive(Clone, Default)]
#[must_use]
pub struct Expect {
    /// Absent where the real pull alone decides.
    pub(super) verdict: Option<Verdict>,
    /// Absent for a pass, and where the real pull alone decides.
    cause: Option<&'static str>,
    host: Option<String>,
    warnings: Vec<&'static str>,
    other_warnings: bool,
    facts: Vec<String>,
    pub(super) args: Vec<String>,
    pub(super) pull_says: Option<&'static str>,
    pub(super) hangs: bool,
}

/// The pull works, and the probe passes with no warning beyond those named by [`Expect::warns`].
pub fn passes() -> Expect {
    Expect { verdict: Some(Verdict::Pass), ..Expect::default() }
}

/// The pull fails, and the probe blames `cause`: a `stage.cause`, or a whole `stage`.
#[track_caller]
pub fn fails(cause: &'static str) -> Expect {
    blames(Verdict::Fail, cause)
}

/// The pull fails, and so does the probe, where more than one cause would be right.
pub fn fails_somehow() -> Expect {
    Expect { verdict: Some(Verdict::Fail), ..agrees() }
}

/// The probe cannot tell, and its first warning has `cause`. The pull may go either way.
#[track_caller]
pub fn incomplete(cause: &'static str) -> Expect {
    blames(Verdict::Incomplete, cause)
}

#[track_caller]
fn blames(verdict: Verdict, cause: &'static str) -> Expect {
    let stage = cause.split_once('.').map_or(cause, |(stage, _)| stage);
    assert!(STAGES.contains(&stage), "{cause:?} is neither a stage nor a cause");
    Expect { verdict: Some(verdict), cause: Some(cause), ..agrees() }
}

/// The probe's verdict is the pull's, where that differs between releases of containerd.
pub fn agrees() -> Expect {
    Expect { other_warnings: true, ..Expect::default() }
}

impl Expect {
    /// The host that the failure names.
    pub fn at(self, host: &str) -> Self {
        Self { host: Some(host.to_owned()), ..self }
    }

    pub fn warns(mut self, cause: &'static str) -> Self {
        self.warnings.push(cause);
        self
    }

    /// Allows warnings on a pass, without asking for any.
    pub fn may_warn(self) -> Self {
        Self { other_warnings: true, ..self }
    }

    /// Terms that the failure or a warning must hold. `a|b` is met by either.
    pub fn mentions(mut self, facts: &[&str]) -> Self {
        self.facts.extend(facts.iter().map(|&fact| fact.to_owned()));
        self
    }

    /// More arguments for the probe.
    pub fn given(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    /// Part of the real pull's error, to show that the scenario is the one intended.
    pub fn pull_says(self, text: &'static str) -> Self {
        Self { pull_says: Some(text), ..self }
    }

    /// As [`Self::pull_says`], in words that are containerd's.
    pub fn containerd_says(self, text: &'static str) -> Self {
        self.pull_says(text)
    }

    /// The real pull would wait for minutes: a few silent seconds count as failure on both sides.
    pub fn hangs(self) -> Self {
        self.pull_hangs().given(&["--timeout", "2s"])
    }

    /// As [`Self::hangs`], but the probe keeps its own limits.
    pub fn pull_hangs(self) -> Self {
        Self { hangs: true, ..self }
    }

    /// Everything that is wrong with `run`.
    pub(super) fn faults(self, verdict: Verdict, run: &Run) -> Vec<String> {
        let result = run.result();
        let (name, code, reason) = match verdict {
            Verdict::Pass => ("pass", 0, &Value::Null),
            Verdict::Fail => ("fail", 1, &result["failure"]),
            Verdict::Incomplete => ("incomplete", 3, &result["warnings"][0]),
        };
        if result["verdict"] != name || run.code != Some(code) {
            let cause = self.cause.unwrap_or_default();
            return vec![format!("wanted {name} {cause} and exit code {code}")];
        }
        let mut faults = shape_faults(verdict, run, reason);
        if let Some(cause) = self.cause.filter(|cause| !has_cause(reason, cause)) {
            faults.push(format!("blamed {}, wanted {cause}", reason["cause"]));
        }
        if let Some(host) = self.host.as_ref().filter(|&host| reason["host"] != **host) {
            faults.push(format!("blamed host {}, wanted {host}", reason["host"]));
        }
        let warnings = items(&result["warnings"]);
        for cause in &self.warnings {
            if !warnings.iter().any(|warning| has_cause(warning, cause)) {
                faults.push(format!("no warning {cause}"));
            }
        }
        for warning in warnings {
            if !self.other_warnings && !self.warnings.iter().any(|cause| has_cause(warning, cause))
            {
                faults.push(format!("false alarm {}", warning["cause"]));
            }
        }
        let told = json!([result["failure"], warnings]).to_string();
        let untold =
            self.facts.iter().filter(|fact| !fact.split('|').any(|term| told.contains(term)));
        faults.extend(untold.map(|fact| format!("never mentions {fact:?}")));
        faults
    }
}

fn has_cause(finding: &Value, cause: &str) -> bool {
    finding["cause"] == cause || finding["stage"] == cause
}

/// Breaches of what every report promises.
fn shape_faults(verdict: Verdict, run: &Run, reason: &Value) -> Vec<String> {
    let result = run.result();
    let is_blank = |field: &str| reason[field].as_str().is_none_or(str::is_empty);
    let failed: Vec<_> = STAGES.into_iter().filter(|stage| run.stage(stage) == "fail").collect();
    let promises = [
        (run.report()["schema_version"] == 1, "schema_version is 1"),
        (
            items(&result["stages"]).iter().map(|stage| &stage["stage"]).eq(STAGES),
            "all stages, in order",
        ),
        (result["failure"].is_null() != (verdict == Verdict::Fail), "a failure only with `fail`"),
        (
            verdict == Verdict::Pass || !(is_blank("summary") || is_blank("fix")),
            "a summary and a fix",
        ),
        (verdict == Verdict::Fail || failed.is_empty(), "no failed stage without `fail`"),
        (
            verdict != Verdict::Fail || failed.iter().any(|&stage| reason["stage"] == stage),
            "the failure's stage is marked as failed",
        ),
    ];
    let broken = promises.into_iter().filter(|(kept, _)| !kept);
    broken.map(|(_, promise)| format!("the report breaks a promise: {promise}")).collect()
}
