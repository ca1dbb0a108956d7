//! One entry for each distinct error, however many nodes, retries and log layers repeat it.

use std::{collections::HashSet, path::PathBuf};

use crate::{
    classify::{self, Message},
    model::{Cause, Host, Redactor, Reference, Stage, StartSymptom, runtime::RuntimeKind},
};

/// Bounds the output, and the comparison of each error with every other.
const MAX_ERRORS: usize = 1000;

#[derive(Clone)]
pub struct PastedError {
    /// As written, without any login.
    pub image: Option<String>,
    pub stage: Option<Stage>,
    pub cause: Option<Cause>,
    pub host: Option<Host>,
    pub mount: Option<PathBuf>,
    /// What kept a container from starting, where the image had been pulled.
    pub start: Option<StartSymptom>,
    pub runtime: RuntimeKind,
    pub is_bare_tail: bool,
    pub is_passed_over: bool,
    pub line: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ErrorKey {
    image: Option<String>,
    stage: Option<Stage>,
    cause: Option<Cause>,
    host: Option<Host>,
    is_final: bool,
}

impl PastedError {
    pub fn new(message: &Message, line: usize) -> Self {
        let classified = message.classified.as_ref();
        Self {
            image: message.image.as_deref().map(safe_name),
            stage: classified.map(|found| found.stage),
            cause: classified.and_then(|found| found.cause),
            host: classified.and_then(|found| found.host.clone()),
            mount: classify::busy_mount(message.text),
            runtime: classify::runtime(message.text),
            start: classify::start_symptom(message.text),
            is_bare_tail: message.is_bare_tail,
            is_passed_over: message.is_passed_over,
            line,
        }
    }

    /// Takes the image from the error just above, if that broke off and this can be its end.
    pub fn continue_from(&mut self, head: &Self) {
        let is_same_step = head.stage.is_none() || head.stage == self.stage;
        if self.image.is_none() && !self.is_passed_over && head.cause.is_none() && is_same_step {
            self.image.clone_from(&head.image);
            self.is_bare_tail &= self.image.is_none();
        }
    }

    fn key(&self) -> ErrorKey {
        // A broken download names only its peer's address, and a CDN has many.
        let is_peer = |host: &Host| self.stage == Some(Stage::Layers) && host.ip().is_some();
        // A runtime that is down is one error, whichever image met it.
        let image = self.image.as_deref().filter(|_| self.stage != Some(Stage::Runtime));
        ErrorKey {
            image: image.map(normalised),
            stage: self.stage,
            cause: self.cause,
            host: self.host.clone().filter(|host| !is_peer(host)),
            is_final: !self.is_passed_over,
        }
    }
}

pub fn normalised(image: &str) -> String {
    image.parse::<Reference>().map_or_else(|_| image.to_owned(), |valid| valid.to_string())
}

fn safe_name(image: &str) -> String {
    if image.parse::<Reference>().is_ok() {
        return image.to_owned();
    }
    let image = match image.rsplit_once('@') {
        Some((_, rest)) if !rest.starts_with("sha") || rest.contains('/') => format!("…@{rest}"),
        _ => image.to_owned(),
    };
    Redactor::default().quote(&image).to_string()
}

impl ErrorKey {
    /// Whether this could be `whole` with its head or its tail cut off.
    fn is_part_of(&self, whole: &Self) -> bool {
        fn within<T: PartialEq>(part: Option<&T>, whole: Option<&T>) -> bool {
            part.is_none() || part == whole
        }
        // A failed unmount is reported as a failed extraction until its last words.
        let stops_early = (self.stage, self.cause, whole.stage)
            == (Some(Stage::Unpack), None, Some(Stage::Unmount));
        within(self.image.as_ref(), whole.image.as_ref())
            && (within(self.stage.as_ref(), whole.stage.as_ref()) || stops_early)
            && within(self.cause.as_ref(), whole.cause.as_ref())
            && within(self.host.as_ref(), whole.host.as_ref())
    }
}

#[derive(Default)]
pub struct DistinctErrors {
    seen: HashSet<ErrorKey>,
    errors: Vec<(ErrorKey, PastedError)>,
    overflowed: bool,
}

impl DistinctErrors {
    pub fn add(&mut self, error: PastedError) {
        let key = error.key();
        if self.errors.len() == MAX_ERRORS {
            self.overflowed |= !self.seen.contains(&key);
        } else if self.seen.insert(key.clone()) {
            self.errors.push((key, error));
        }
    }

    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    /// The errors in order of appearance, less those that are fragments of others.
    pub fn finish(self) -> Vec<PastedError> {
        let is_fragment = |part: &ErrorKey| {
            self.seen.iter().any(|whole| {
                part.is_part_of(whole)
                    && (!whole.is_part_of(part) || whole.is_final && !part.is_final)
            })
        };
        let whole = self.errors.into_iter().filter(|(key, _)| !is_fragment(key));
        whole.map(|(_, error)| error).collect()
    }
}
