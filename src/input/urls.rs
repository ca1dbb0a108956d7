//! A list of URLs: one a line, with blank lines and `#` comments.

use std::io::Read;

use super::{InputError, read_text};
use crate::model::Secret;

const MAX_BYTES: u64 = 1 << 20;
/// A result takes far more memory than its line.
const MAX_URLS: usize = 10_000;

/// A line that is no URL is kept, so that its own result says why.
pub fn read_urls(source: impl Read) -> Result<Vec<Secret>, InputError> {
    let text = read_text(source, MAX_BYTES)?;
    let lines = text.lines().map(|line| without_comment(line).trim());
    let urls: Vec<_> =
        lines.filter(|url| !url.is_empty()).take(MAX_URLS + 1).map(Secret::from).collect();
    match urls.len() {
        0 => Err(InputError::NoUrl),
        1..=MAX_URLS => Ok(urls),
        _ => Err(InputError::TooMany(MAX_URLS, "URLs")),
    }
}

fn without_comment(line: &str) -> &str {
    let starts_word = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    let Some(at) = line.match_indices('#').map(|(at, _)| at).find(starts_word) else { return line };
    let (url, comment) = line.split_at(at);
    // A `#` before the path may be part of a password, whose start must not pass for a host.
    let has_no_path = url.split_once("://").is_some_and(|(_, rest)| !rest.contains('/'));
    if has_no_path && comment.contains('@') { line } else { url }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let saved = "\u{feff}# files\r\n\r\n  https://a.test/x#y \t# why\r\nhttps://a.test/z";
        let wide: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [saved.as_bytes(), &wide] {
            let urls = read_urls(bytes).unwrap();
            assert_eq!(urls, ["https://a.test/x#y", "https://a.test/z"].map(Secret::from));
        }
        assert_eq!(read_urls(&b"# none\n"[..]).unwrap_err().to_string(), "it names no URL");
    }

    #[test]
    fn a_password_starts_no_comment() {
        let url = "https://ci:2024 #x@a.test/z";
        assert_eq!(read_urls(url.as_bytes()).unwrap(), [url.into()]);
    }
}
