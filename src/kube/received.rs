//! Reading another node's report, which is untrusted and may come from a newer release.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    input::{self, InputError},
    model::{ImageResult, Node, Report, SCHEMA_VERSION, request::ReportPart, text},
};

/// Longer than any string of a report that an agent made.
const MAX_TEXT: usize = 16_000;
const MAX_SCRIPT: usize = 64_000;

#[derive(Debug, thiserror::Error)]
pub enum BadReport {
    #[error("it is not a report that this release can read: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    TooLarge(#[from] InputError),
    #[error("its report has schema version {0}")]
    SchemaVersion(u32),
    #[error("it gave {} for {images}", text::count(*.results, "result"))]
    ResultCount { results: usize, images: usize },
}

/// A node's report, as far as its parts have arrived.
pub struct Parts {
    /// The newest word on the node, without results.
    pub report: Report,
    /// One place for each job.
    pub results: Vec<Option<JobResult>>,
    is_whole: bool,
}

#[derive(Clone)]
pub struct JobResult {
    pub result: ImageResult,
    pub lacked_provider: bool,
    /// It came after the request's time had run out.
    pub is_late: bool,
}

impl Parts {
    pub fn new(jobs: usize) -> Self {
        let report = Report::new(Node::default(), Vec::new());
        Self { report, results: vec![None; jobs], is_whole: false }
    }

    /// Takes a line that has arrived `now`.
    pub fn add(&mut self, line: &[u8], now: Timestamp) -> Result<(), BadReport> {
        let ReportPart { mut report, first_job, lacked_provider, is_late, is_last } = read(line)?;
        let images = self.results.len();
        let results = first_job.saturating_add(report.results.len());
        let places = self.results.get_mut(first_job..results);
        let places = places.ok_or(BadReport::ResultCount { results, images })?;
        for (place, result) in places.iter_mut().zip(report.results.drain(..)) {
            *place = Some(JobResult { result, lacked_provider, is_late });
        }
        if let Some(facts) = &mut report.facts {
            facts.clock_ahead_seconds = facts.time.map(|time| time.duration_since(now).as_secs());
        }
        self.report = report;
        if is_last && self.results.iter().any(Option::is_none) {
            let results = self.results.iter().flatten().count();
            return Err(BadReport::ResultCount { results, images });
        }
        self.is_whole = is_last;
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn has_results(&self) -> bool {
        self.results.iter().any(Option::is_some)
    }
}

/// A saved report reads as one part.
pub fn read(bytes: &[u8]) -> Result<ReportPart, BadReport> {
    let part = ReportPart::deserialize(clean(bytes)?)?;
    match part.report.schema_version {
        SCHEMA_VERSION => Ok(part),
        other => Err(BadReport::SchemaVersion(other)),
    }
}

/// Any JSON, within the limits on its size, and with every string made printable.
pub fn clean(bytes: &[u8]) -> Result<Value, BadReport> {
    input::check_json_size(bytes)?;
    Ok(printable(serde_json::from_slice(bytes)?, false))
}

/// A script that had to be cut or escaped might do something else, so it is dropped instead.
fn script(value: Value) -> Value {
    let is_intact = |text: &str| {
        text.len() <= MAX_SCRIPT && text.split('\n').all(|it| text::printable(it, MAX_SCRIPT) == it)
    };
    if value.as_str().is_some_and(is_intact) { value } else { Value::Null }
}

/// Escapes whatever a terminal would act on. Only a fix or a script may have several lines.
fn printable(value: Value, has_lines: bool) -> Value {
    let line = |text: &str| text::printable(text, MAX_TEXT);
    match value {
        Value::String(text) if has_lines => {
            text.split('\n').take(100).map(line).collect::<Vec<_>>().join("\n").into()
        }
        Value::String(text) => line(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| printable(item, false)).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (String, _)| {
                let value =
                    if key == "script" { script(value) } else { printable(value, key == "fix") };
                (text::printable(&key, 100), value)
            };
            Value::Object(fields.into_iter().map(field).collect())
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::samples;

    #[test]
    fn a_valid_report_is_unchanged_and_a_hostile_one_cannot_drive_the_terminal() {
        let json = serde_json::to_string(&samples::report()).unwrap();
        assert_eq!(read(json.as_bytes()).unwrap().report, samples::report());

        let hostile = json.replace("3 days", r"\u001b[2J\n").replace("certbot", r"\r");
        let hostile = hostile.replace("skew", r"\u202e");
        let failure = read(hostile.as_bytes()).unwrap().report.results.remove(0).failure.unwrap();
        assert_eq!(failure.summary, r"The certificate expired \u{1b}[2J\n ago.");
        assert_eq!(failure.fix, "Renew it:\n  \\r renew");
        assert!(failure.evidence.contains_key(r"\u{202e}"));
    }

    #[test]
    fn a_script_arrives_whole_or_not_at_all() {
        let long = "true\n".repeat(500);
        for (sent, is_kept) in [(&*long, true), ("true\n\x1b[2K", false), (&long.repeat(99), false)]
        {
            let mut report = samples::report();
            report.results[0].failure.as_mut().unwrap().script = Some(sent.into());
            let received = read(&serde_json::to_vec(&report).unwrap()).unwrap().report;
            let script = &received.results[0].failure.as_ref().unwrap().script;
            assert_eq!(script.as_deref(), is_kept.then_some(sent));
        }
    }

    #[test]
    fn a_newer_release_may_add_causes_stages_and_fields() {
        let json = serde_json::to_string(&samples::report()).unwrap();
        let json = json.replace("tls", "verify").replace("daemon", "crio");
        let json = json.replace(r#""trail""#, r#""added":1,"trail""#);
        let received = read(json.as_bytes()).unwrap();
        let failure = received.report.results[0].failure.as_ref().unwrap();
        assert_eq!(format!("{} {}", failure.stage, failure.cause), "verify verify.expired");
    }

    #[test]
    fn a_later_result_replaces_an_earlier_one_and_the_last_part_leaves_no_gap() {
        let line = |first_job, lacked_provider, is_last| {
            let part = ReportPart::of(samples::report());
            serde_json::to_vec(&ReportPart { first_job, lacked_provider, is_last, ..part }).unwrap()
        };
        let mut parts = Parts::new(2);
        let mut add =
            |line: &[u8]| parts.add(line, Timestamp::UNIX_EPOCH).map_err(|e| e.to_string());
        assert!(add(&line(0, true, false)[..99]).unwrap_err().contains("not a report"));
        assert_eq!(add(&line(2, true, false)).unwrap_err(), "it gave 3 results for 2");
        assert_eq!(add(&line(1, true, true)).unwrap_err(), "it gave 1 result for 2");
        add(&line(1, false, false)).and(add(&line(0, false, true))).unwrap();
        assert!(parts.is_whole() && !parts.results.iter().flatten().any(|job| job.lacked_provider));
    }
}
