//! Building a finding. The methods are private to `diagnose`, so no other code can word one.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::model::{Cause, Finding, text};

const TEXT_LIMIT: usize = 2000;
const LIST_LIMIT: usize = 64;

impl Finding {
    pub(super) fn new(cause: Cause, summary: impl AsRef<str>) -> Self {
        Self {
            stage: cause.stage(),
            cause,
            host: None,
            subject: None,
            summary: text::printable(summary.as_ref(), TEXT_LIMIT),
            evidence: Map::new(),
            fix: String::new(),
            script: None,
            rehearsed: false,
            is_unrelated: false,
            has_steps: false,
            did_not_recur: false,
            last_edit: None,
            push_to: None,
            mistake: None,
        }
    }

    /// Sets the subject.
    pub(super) fn about(mut self, subject: impl std::fmt::Display) -> Self {
        self.subject = Some(text::printable(&subject.to_string(), TEXT_LIMIT));
        self
    }

    /// Says whether a warning explains the failure.
    pub(super) fn blamed(self, is_the_cause: bool) -> Self {
        Self { is_unrelated: !is_the_cause, ..self }.with("is_the_cause", is_the_cause)
    }

    /// Adds a sentence to the summary.
    pub(super) fn and(mut self, sentence: impl AsRef<str>) -> Self {
        self.summary.push(' ');
        self.summary.push_str(&text::printable(sentence.as_ref(), TEXT_LIMIT));
        self
    }

    /// Adds evidence, unless it is absent or empty.
    pub(super) fn with(mut self, key: &str, value: impl Serialize) -> Self {
        match serde_json::to_value(value).unwrap_or_default() {
            Value::Null => {}
            Value::String(text) if text.is_empty() => {}
            Value::Array(items) if items.is_empty() => {}
            value => drop(self.evidence.insert(key.to_owned(), printable(value))),
        }
        self
    }

    /// Adds a paragraph to the fix.
    pub(super) fn fix(mut self, paragraph: impl AsRef<str>) -> Self {
        if !self.fix.is_empty() {
            self.fix.push('\n');
        }
        self.fix.push_str(&text::printable(paragraph.as_ref(), TEXT_LIMIT));
        self
    }
}

fn printable(value: Value) -> Value {
    match value {
        Value::String(text) => text::printable(&text, TEXT_LIMIT).into(),
        Value::Array(items) => {
            let more = items.len().checked_sub(LIST_LIMIT).filter(|&more| more > 0);
            let shown = items.into_iter().take(LIST_LIMIT).map(printable);
            shown.chain(more.map(|more| format!("and {more} more").into())).collect()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_add_a_line_or_a_command() {
        let finding = Finding::new(Cause::Busy, "a\nb")
            .with("names", ["\x1b[2J"])
            .with("none", None::<u8>)
            .fix("c\n  rm -rf /");
        assert_eq!(finding.summary, r"a\nb");
        assert_eq!(Value::Object(finding.evidence), serde_json::json!({"names": [r"\u{1b}[2J"]}));
        assert_eq!(finding.fix.lines().count(), 1);
    }
}
