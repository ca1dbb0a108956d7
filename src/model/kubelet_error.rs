//! Kubelet's last error for a pod's image, which is a witness of the real pull.

use super::{Cause, Classified, Digest, RefusalReason, Stage};

/// Longer than an error that quotes two signed URLs.
const MAX_TEXT: usize = 16 << 10;

/// The error as kubelet wrote it. It is not redacted, so it may be classified and never shown.
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ErrorText(String);

impl ErrorText {
    pub fn new(text: &str) -> Self {
        Self(text[..text.floor_char_boundary(MAX_TEXT)].into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for ErrorText {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ErrorText")
    }
}

/// What that text says. The default is a failure of which nothing more is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KubeletError {
    pub classified: Option<Classified>,
    /// The blobs and diff IDs that it names.
    pub digests: Vec<Digest>,
    /// The size of a blob that ended early, which is all that containerd says of which it was.
    pub size: Option<u64>,
    pub refusal: Option<RefusalReason>,
}

impl KubeletError {
    pub fn stage(&self) -> Option<Stage> {
        Some(self.classified.as_ref()?.stage)
    }

    pub fn cause(&self) -> Option<Cause> {
        self.classified.as_ref()?.cause
    }
}
