//! Going through pasted text, record by record.

use std::{collections::BTreeSet, io::Read};

use super::{
    distinct::{DistinctErrors, PastedError},
    explanation::{Explained, Explanation},
    records,
};
use crate::{
    classify::{self, Activity},
    diagnose::pasted,
    input::{self, InputError},
    model::SCHEMA_VERSION,
};

const MAX_TEXT: u64 = 16 << 20;

/// Explains a file or a pipe, in any encoding, unless it is too large.
pub fn read(source: impl Read) -> Result<Explanation, InputError> {
    Ok(explain(&input::read_text(source, MAX_TEXT)?))
}

pub fn explain(text: &str) -> Explanation {
    // An argument can hold colours and carriage returns as well as a file can.
    let text = input::decode(text.as_bytes()).unwrap_or_else(|_| text.to_owned());
    // A byte that was not UTF-8 is a gap in the text. Most often it is Windows-1252's ellipsis.
    let text = text.replace(char::REPLACEMENT_CHARACTER, "…");
    let trust_tails = !classify::has_other_subject(&text);
    let mut distinct = DistinctErrors::default();
    let mut context = BTreeSet::new();
    let mut activity = Activity::Unknown;
    let mut above: Option<PastedError> = None;
    for (line, record) in records::of(&text).filter(|(_, record)| !record.trim().is_empty()) {
        context.extend(classify::context(&record));
        if let Some(announced) = Activity::announced(&record) {
            activity = announced;
        } else if records::starts_command(&record) {
            activity = Activity::Unknown;
        }
        let head = above.take().filter(|_| !records::starts_record(record.trim_start_matches('#')));
        for message in classify::messages(&record, &activity) {
            let mut error = PastedError::new(&message, line);
            if let Some(head) = &head {
                error.continue_from(head);
            }
            if trust_tails || !error.is_bare_tail {
                above = Some(error.clone());
                distinct.add(error);
            }
        }
    }
    let overflow = distinct.overflowed().then_some(pasted::TOO_MANY_ERRORS);
    let errors: Vec<_> = distinct.finish().into_iter().map(Explained::from).collect();
    let causes: Vec<_> = errors.iter().map(|error| (error.stage, error.cause)).collect();
    let notes = context.into_iter().filter_map(|context| pasted::note(context, &causes));
    Explanation {
        schema_version: SCHEMA_VERSION,
        errors,
        notes: notes.chain(overflow).map(Into::into).collect(),
    }
}
