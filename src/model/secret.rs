//! Secrets, and the one way in which text from a registry or from containerd enters a report.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, HashSet},
    fmt,
    hash::{Hash, Hasher},
    iter,
    ops::Range,
    sync::{Mutex, OnceLock},
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::Regex;
use secrecy::{ExposeSecret, SecretString};

use super::text;

const QUOTE_LIMIT: usize = 600;

/// A password, token or header value. It has no `Display`, and `Debug` hides it.
#[derive(Clone, Debug, Default)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub fn is_empty(&self) -> bool {
        self.expose().is_empty()
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into().into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Eq for Secret {}

impl Hash for Secret {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expose().hash(state);
    }
}

impl<'de> serde::Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // serde's own message would quote the value.
        let text = Option::<String>::deserialize(input)
            .map_err(|_| serde::de::Error::custom("a secret must be a string"))?;
        Ok(text.unwrap_or_default().into())
    }
}

/// Someone else's text: free of secrets, bounded and printable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Quoted(String);

impl Quoted {
    /// For text that was never near a secret in play, such as a name in a file that is being read.
    /// Whatever looks like a secret still goes.
    pub fn of(text: impl fmt::Display) -> Self {
        Redactor::default().quote(&text.to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[must_use]
    pub fn cut_at(&self, characters: usize) -> Self {
        Self(text::printable(&self.0, characters))
    }
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What looks like a secret even if it was never seen: URL queries and logins, tokens and headers.
static SHAPES: [Shape; 8] = [
    Shape::new("?", r#"\?[A-Za-z0-9_.%-]+=[^\s"'<>]*"#, "?…"),
    // A password with a `/` in it, which is told from a port by what is no digit.
    Shape::new("@", r#"://[^\s/":\[]*:[0-9]*[^0-9\s/"][^\s"]*@"#, "://…@"),
    Shape::new("@", r#"://[^\s/"]*@"#, "://…@"),
    Shape::new("@", r#"(://…@[^\s"]*": invalid port )"[^"]*""#, "$1[redacted]"),
    Shape::new("eyJ", r"eyJ[A-Za-z0-9_-]{8,}(\.[A-Za-z0-9_-]*){0,4}", "[redacted]"),
    Shape::new("Bearer", r"Bearer [A-Za-z0-9._~+/-]{16,}=*", "Bearer [redacted]"),
    Shape::new("Basic", r"Basic [A-Za-z0-9._~+/-]{16,}=*", "Basic [redacted]"),
    Shape::new("decoded", r#"(invalid decoded auth: )".*""#, "$1[redacted]"),
];

/// A pattern that is compiled only once a text may match, since most runs meet no such text.
struct Shape {
    /// Part of every match.
    mark: &'static str,
    pattern: &'static str,
    replacement: &'static str,
    regex: OnceLock<Regex>,
}

impl Shape {
    const fn new(mark: &'static str, pattern: &'static str, replacement: &'static str) -> Self {
        Self { mark, pattern, replacement, regex: OnceLock::new() }
    }

    fn hide_in(&self, text: String) -> String {
        if !text.contains(self.mark) {
            return text;
        }
        let regex = self.regex.get_or_init(|| Regex::new(self.pattern).expect("valid"));
        regex.replace_all(&text, self.replacement).into_owned()
    }
}

/// Remembers every secret in play, since a server may echo any of them.
#[derive(Debug, Default)]
pub struct Redactor {
    secrets: Mutex<ByLength>,
}

type ByLength = BTreeMap<usize, HashSet<Known>>;

/// A secret that can be looked up by its text.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Known(Secret);

impl Borrow<str> for Known {
    fn borrow(&self) -> &str {
        self.0.expose()
    }
}

impl Redactor {
    pub fn hide(&self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let in_json = serde_json::Value::from(secret).to_string();
        let forms = [secret, &in_form, &in_json[1..in_json.len() - 1]];
        let mut secrets = self.secrets.lock().expect("not poisoned");
        for form in forms {
            secrets.entry(form.len()).or_default().insert(Known(form.into()));
        }
    }

    pub fn quote(&self, foreign: &str) -> Quoted {
        let foreign = foreign.trim();
        let secrets = self.secrets.lock().expect("not poisoned");
        let mut text = String::new();
        let mut done = 0;
        for span in covered(foreign, &secrets) {
            text.push_str(&foreign[done..span.start]);
            text.push('\u{fffc}');
            done = span.end;
        }
        text.push_str(&foreign[done..]);
        let text = SHAPES.iter().fold(text, |text, shape| shape.hide_in(text));
        Quoted(text::printable(&text.replace('\u{fffc}', "[redacted]"), QUOTE_LIMIT))
    }
}

/// The secrets that `text` holds. A long list brings a token for each image, so where the secrets
/// of one length outnumber the places for them, the places are looked up instead.
fn present<'a>(text: &'a str, secrets: &'a ByLength) -> HashSet<&'a str> {
    let mut found = HashSet::new();
    for (&length, known) in secrets.range(..=text.len()) {
        let places = text.len() - length + 1;
        if known.len() <= places {
            found.extend(known.iter().map(|it| it.0.expose()).filter(|it| text.contains(it)));
        } else {
            let pieces = (0..places).filter_map(|at| text.get(at..at + length));
            found.extend(pieces.filter(|&piece| known.contains(piece)));
        }
    }
    found
}

/// Where `secrets` stand in `text`, in order. Those that overlap are one span: removing them one by
/// one would leave part of the second readable.
fn covered(text: &str, secrets: &ByLength) -> Vec<Range<usize>> {
    let present = present(text, secrets);
    if present.is_empty() {
        return Vec::new();
    }
    // This kind is built in linear time, however long a registry makes its token.
    let finder =
        AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(present);
    let Ok(finder) = finder else { return iter::once(0..text.len()).collect() };
    let mut spans: Vec<Range<usize>> = Vec::new();
    // They come in the order of their ends.
    for found in finder.find_overlapping_iter(text) {
        let mut span = found.range();
        while let Some(earlier) = spans.pop_if(|earlier| earlier.end > span.start) {
            span.start = span.start.min(earlier.start);
        }
        spans.push(span);
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_is_hidden_without_having_been_seen() {
        for (text, shown) in [
            ("GET /blob?sig=hush", "GET /blob?…"),
            ("http://me:hu/sh@proxy", "http://…@proxy"),
            ("http://hush@proxy", "http://…@proxy"),
            (r#""http://me@p": invalid port ":hush""#, r#""http://…@p": invalid port [redacted]"#),
            ("eyJhushhushhush.a.b", "[redacted]"),
            ("Bearer hushhushhushhush", "Bearer [redacted]"),
            ("Basic hushhushhushhush==", "Basic [redacted]"),
            (r#"invalid decoded auth: "hush""#, "invalid decoded auth: [redacted]"),
        ] {
            assert_eq!(Redactor::default().quote(text).as_str(), shown);
        }
    }

    #[test]
    fn secrets_that_overlap_leave_nothing_of_either() {
        let redactor = Redactor::default();
        for secret in ["one-two", "two-three", "w", "six-s"] {
            redactor.hide(secret);
        }
        let quoted = redactor.quote("é one-two-three, six-six-s, one-twoone-two é");
        assert_eq!(quoted.as_str(), "é [redacted], [redacted], [redacted][redacted] é");
    }

    #[test]
    fn one_secret_of_many_is_found_at_either_end() {
        let redactor = Redactor::default();
        (1000..2000).for_each(|number| redactor.hide(&format!("t{number}")));
        let quoted = redactor.quote("t1000 é t2000 t1999");
        assert_eq!(quoted.as_str(), "[redacted] é t2000 [redacted]");
    }

    #[test]
    fn a_known_secret_goes_in_every_spelling() {
        let redactor = Redactor::default();
        redactor.hide("p\"w d");
        let quoted = redactor.quote(r#"got p"w d, p%22w+d and p\"w d"#);
        assert_eq!(quoted.as_str(), "got [redacted], [redacted] and [redacted]");
    }

    #[test]
    fn signed_urls_and_logins_go_unseen() {
        let quoted = Redactor::default()
            .quote(r#"Get "https://u:pw@cdn.test/b?X-Amz-Signature=abc&x=1": EOF"#);
        assert_eq!(quoted.as_str(), r#"Get "https://…@cdn.test/b?…": EOF"#);
    }

    #[test]
    fn a_password_with_a_slash_goes_and_a_digest_stays() {
        let quoted =
            Quoted::of(r#"parse "https://u:Xq7/9z@m.test": invalid port ":Xq7" after host"#);
        assert_eq!(
            quoted.as_str(),
            r#"parse "https://…@m.test": invalid port [redacted] after host"#
        );
        let plain = "docker://m.test:5000/app@sha256:12";
        assert_eq!(Quoted::of(plain).as_str(), plain);
    }

    #[test]
    fn debug_hides_it() {
        assert!(!format!("{:?}", Secret::from("hunter2")).contains("hunter2"));
    }
}
