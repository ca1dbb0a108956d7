//! Why an input cannot be used.

use std::io;

use crate::model::text;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("it is larger than the limit of {}", text::bytes(*.0))]
    TooLarge(u64),
    #[error("it is binary data, not text (for a chart's archive, run `helm template` first)")]
    NotText,
    #[error("line {line}: {cause}")]
    Line { line: usize, cause: String },
    #[error("it names no image: {0}")]
    NoImage(&'static str),
    #[error("a pull secret in it has the kind \"{0}\", and Kubernetes takes only \"Secret\"")]
    MisspeltSecret(String),
    #[error("it names no URL")]
    NoUrl,
    #[error("it has more than the limit of {0} {1}")]
    TooMany(usize, &'static str),
    #[error("its images use more than the limit of {} of pull secrets", text::bytes(*.0))]
    TooMuchSecretData(u64),
    #[error("it has an image name longer than the limit of {0} bytes")]
    NameTooLong(usize),
}
