//! Tags that name one release in two spellings.
//!
//! A tag that is merely near another is usually another release, and that can ruin a database.

const SEPARATORS: [char; 3] = ['.', '-', '_'];

/// Whether `other` differs from `tag` only in a leading `v`, in case, in separators, or in the
/// letter O for a zero. `latest` names no release, so it is never a spelling of one.
pub fn is_respelling(tag: &str, other: &str) -> bool {
    tag != other && !other.eq_ignore_ascii_case("latest") && plain(tag) == plain(other)
}

/// The tag with a leading `v` if it is a version without one, and the other way round.
pub fn with_other_prefix(tag: &str) -> Option<String> {
    let version = without_v(tag);
    let prefix = if version == tag { "v" } else { "" };
    starts_with_digit(version).then(|| format!("{prefix}{version}"))
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn without_v(tag: &str) -> &str {
    tag.strip_prefix(['v', 'V']).filter(|rest| starts_with_digit(rest)).unwrap_or(tag)
}

/// The form that all spellings of a tag share.
fn plain(tag: &str) -> String {
    let written: Vec<char> = without_v(tag).to_ascii_lowercase().chars().collect();
    let letter_as_zero = |(at, &c): (usize, &char)| {
        let is_in_word = neighbours(&written, at).iter().flatten().any(char::is_ascii_alphabetic);
        if c == 'o' && !is_in_word { '0' } else { c }
    };
    let chars: Vec<char> = written.iter().enumerate().map(letter_as_zero).collect();
    // Only a separator between two numbers has a meaning: 1.11 is not 11.1.
    let has_meaning = |&(at, c): &(usize, &char)| {
        let is_digit = |c: &Option<char>| c.is_some_and(|c| c.is_ascii_digit());
        let before = chars[..at].last().copied();
        let after = chars[at..].iter().find(|c| !SEPARATORS.contains(c)).copied();
        !SEPARATORS.contains(c) || [before, after].iter().all(is_digit)
    };
    let kept: String = chars.iter().enumerate().filter(has_meaning).map(|(_, &c)| c).collect();
    // Where there are two kinds, they differ in meaning: 1.2-3 is a rebuild of 1.2, and not 1.2.3.
    let kinds = SEPARATORS.iter().filter(|&&separator| kept.contains(separator)).count();
    if kinds == 1 { kept.replace(SEPARATORS, ".") } else { kept.replace('_', "-") }
}

fn neighbours(chars: &[char], at: usize) -> [Option<char>; 2] {
    [chars[..at].last().copied(), chars.get(at + 1).copied()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_release_is_no_spelling() {
        for (tag, other, expected) in [
            ("1.4.2", "v1.4.2", true),
            ("V1.4.2", "1.4.2", true),
            ("1_4_2", "1.4.2", true),
            ("2025-01-31", "2025.01.31", true),
            ("1.0-RC1", "1.0-rc.1", true),
            ("3.12_Alpine", "3.12-alpine", true),
            ("1.2.3_4", "1.2.3-4", true),
            ("1.O", "1.0", true),
            ("1.4.2", "1.4.2", false),
            ("1.4.2", "v1.4.1", false),
            ("1.4", "1.4.0", false),
            ("1.11", "11.1", false),
            ("1.1", "11", false),
            ("1--1", "11", false),
            ("1.2-3", "1.2.3", false),
            ("1.4.2", "1.4.2-alpine", false),
            ("vault", "ault", false),
            ("Latest", "latest", false),
        ] {
            assert_eq!(is_respelling(tag, other), expected, "{tag} {other}");
        }
    }

    #[test]
    fn only_a_version_gains_or_loses_a_v() {
        let found = ["1.4", "v1.4", "V2", "stable", "v"].map(with_other_prefix);
        let expected = [Some("v1.4"), Some("1.4"), Some("2"), None, None];
        assert_eq!(found.each_ref().map(Option::as_deref), expected);
    }
}
