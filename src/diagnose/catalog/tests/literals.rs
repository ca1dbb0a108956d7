//! The error texts that people search for, as `literals.txt` lists them.

use std::fs;

use crate::{classify::kubelet_error, model::ErrorText};

pub struct Literal {
    /// The name of a cause, or of a stage.
    pub subject: String,
    /// A whole message, with the parts to show in `«»`.
    marked: String,
}

impl Literal {
    /// The parts that are the same in everyone's message.
    pub fn shown(&self) -> String {
        let parts = self.marked.split(['«', '»']).skip(1).step_by(2);
        parts.collect::<Vec<_>>().join(" … ")
    }

    /// The cause that pullprobe reads in the message, or else the stage.
    fn classified(&self) -> Option<String> {
        let message = ErrorText::new(&self.marked.replace(['«', '»'], ""));
        let found = kubelet_error(Some(&message)).classified?;
        Some(found.cause.map_or(found.stage.to_string(), |cause| cause.to_string()))
    }
}

pub fn all() -> Vec<Literal> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/diagnose/catalog/tests/literals.txt");
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let fields = lines.map(|line| line.split_once(' ').unwrap());
    fields
        .map(|(subject, marked)| Literal { subject: subject.into(), marked: marked.into() })
        .collect()
}

#[test]
fn each_text_is_classified_as_the_page_says() {
    let mut wrong = Vec::new();
    for literal in all() {
        assert!(!literal.shown().is_empty(), "nothing is marked in {}", literal.marked);
        let found = literal.classified();
        if found.as_ref() != Some(&literal.subject) {
            wrong.push(format!("{found:?}, not {}: {}", literal.subject, literal.marked));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
