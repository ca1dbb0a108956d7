//! Bytes to text, however an editor, PowerShell or a terminal saved them.

use std::{io::Read, sync::LazyLock};

use regex::Regex;

use super::{error::InputError, patterns::regex};

/// Reads and decodes at most `limit` bytes, and refuses a longer source.
pub fn read_text(source: impl Read, limit: u64) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(InputError::TooLarge(limit));
    }
    decode(&bytes)
}

/// The text, with `\n` for every line ending and without byte-order marks or terminal colours.
/// It is read as UTF-8, or as UTF-16 if it has a byte-order mark. Invalid bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    static UNSEEN: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\x1b\[[0-9;?]*[A-Za-z]|[\u{feff}\u{200b}]"));
    static LINE_END: LazyLock<Regex> = LazyLock::new(|| regex(r"\r+\n|\r"));

    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // DOS ends a file with Ctrl-Z, and a crash can pad a log with zeros.
    let text = text.trim_end_matches(['\x1a', '\0']);
    if text.contains('\0') {
        return Err(InputError::NotText);
    }
    // Compiling the patterns takes longer than reading most files.
    if !text.contains(['\x1b', '\u{feff}', '\u{200b}', '\r']) {
        return Ok(text.to_owned());
    }
    Ok(LINE_END.replace_all(&UNSEEN.replace_all(text, ""), "\n").into_owned())
}
