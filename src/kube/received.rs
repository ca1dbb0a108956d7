//! Reading another node's report, which is untrusted and may come from a newer release.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    input::{self, InputError},
    model::{ReceivedReport, SCHEMA_VERSION, text},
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

/// `images` is the number of images that the node was asked about.
pub fn parse(bytes: &[u8], images: usize) -> Result<ReceivedReport, BadReport> {
    let received = read(bytes)?;
    match received.report.results.len() {
        results if results == images => Ok(received),
        results => Err(BadReport::ResultCount { results, images }),
    }
}

pub fn read(bytes: &[u8]) -> Result<ReceivedReport, BadReport> {
    let received = ReceivedReport::deserialize(clean(bytes)?)?;
    let report = &received.report;
    if report.schema_version != SCHEMA_VERSION {
        return Err(BadReport::SchemaVersion(report.schema_version));
    }
    Ok(received)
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
        assert_eq!(parse(json.as_bytes(), 1).unwrap().report, samples::report());

        let hostile = json.replace("3 days", r"\u001b[2J\n").replace("certbot", r"\r");
        let hostile = hostile.replace("skew", r"\u202e");
        let failure =
            parse(hostile.as_bytes(), 1).unwrap().report.results.remove(0).failure.unwrap();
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
            let received = parse(&serde_json::to_vec(&report).unwrap(), 1).unwrap().report;
            let script = &received.results[0].failure.as_ref().unwrap().script;
            assert_eq!(script.as_deref(), is_kept.then_some(sent));
        }
    }

    #[test]
    fn a_newer_release_may_add_causes_stages_and_fields() {
        let json = serde_json::to_string(&samples::report()).unwrap();
        let json = json.replace("tls", "verify").replace("daemon", "crio");
        let json = json.replace(r#""trail""#, r#""added":1,"trail""#);
        let received = parse(json.as_bytes(), 1).unwrap();
        let failure = received.report.results[0].failure.as_ref().unwrap();
        assert_eq!(format!("{} {}", failure.stage, failure.cause), "verify verify.expired");
    }

    #[test]
    fn half_an_answer_is_no_answer() {
        let json = serde_json::to_vec(&samples::report()).unwrap();
        assert_eq!(parse(&json, 2).unwrap_err().to_string(), "it gave 1 result for 2");
        assert!(parse(&json[..99], 1).unwrap_err().to_string().contains("not a report"));
    }
}
