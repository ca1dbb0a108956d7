//! Image names, normalised as kubelet does.
//!
//! `oci_spec`'s parser is not used: it splits some names differently from kubelet (an upper-case
//! first part, an IPv6 registry), and it cannot say why a name is bad.

use std::{fmt, net::IpAddr, str::FromStr, sync::LazyLock};

use regex::Regex;

use super::{Digest, Host};

const MAX_PATH: usize = 255;
const MAX_TAG: usize = 128;

static SEGMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^[a-z0-9]+((\\.|__?|-+)[a-z0-9]+)*$").expect("valid"));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub registry: Host,
    pub repository: String,
    target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Target {
    Tag(String),
    Digest(Digest),
}

/// An image's name as it was written, and as kubelet reads it. The runtime gets the first, and may
/// read it in another way.
#[derive(Clone, Debug)]
pub struct ImageName {
    /// With `:latest` if it had neither a tag nor a digest, as kubelet passes it on.
    pub written: String,
    pub reference: Reference,
}

impl FromStr for ImageName {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, InvalidReference> {
        let has_target = text.rsplit('/').next().is_some_and(|last| last.contains(':'));
        let written = if has_target { text.to_owned() } else { format!("{text}:latest") };
        Ok(Self { written, reference: text.parse()? })
    }
}

impl ImageName {
    /// As written, without its tag and digest.
    fn written_name(&self) -> &str {
        let named = self.written.split('@').next().unwrap_or_default();
        named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(name, _)| name)
    }

    /// The same, if it names no registry. Kubelet then means Docker Hub, and a runtime may not.
    pub fn short_name(&self) -> Option<&str> {
        let name = self.written_name();
        name.split_once('/').is_none_or(|(first, _)| !is_registry(first)).then_some(name)
    }

    /// The same spelling, with another `:tag` or `@digest`.
    pub fn with_suffix(&self, suffix: &str) -> Option<Self> {
        format!("{}{suffix}", self.written_name()).parse().ok()
    }
}

impl From<Reference> for ImageName {
    fn from(reference: Reference) -> Self {
        Self { written: reference.to_string(), reference }
    }
}

/// Why a name is not a reference, most telling reason first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidReference {
    #[error("the name is empty")]
    Empty,
    #[error("it holds the unexpanded variable {0}")]
    Variable(String),
    #[error("it starts with the URL scheme {0}")]
    Scheme(String),
    #[error("it has a stray space or line break at character {0}")]
    Space(usize),
    #[error("it has the character {0:?}, which no image name may hold")]
    Character(char),
    #[error("it holds a login before the registry")]
    Login,
    #[error("its repository has upper case letters")]
    UpperCase,
    #[error("it is an image ID, not a name")]
    ImageId,
    #[error("its registry {0:?} is not a host name with an optional port")]
    Registry(String),
    #[error("its registry {0:?} has an underscore, which a registry's name may not hold")]
    Underscore(String),
    #[error("a part of its path is empty")]
    EmptyPart,
    #[error("{0:?} is not lower case letters and digits joined by '.', '_' or '-'")]
    Part(String),
    #[error("its path is longer than {MAX_PATH} characters")]
    TooLong,
    #[error("nothing follows the colon, so the tag is empty")]
    EmptyTag,
    #[error(
        "its tag {0:?} is not up to {MAX_TAG} letters, digits, '_', '.' and '-', led by neither \
         '.' nor '-'"
    )]
    Tag(String),
    #[error("its digest is not sha256: and 64 lower case hexadecimal digits")]
    Digest,
}

impl Reference {
    /// `localhost/…` is the usual name for an image that is loaded from a file, as the agent's is.
    pub(crate) fn is_loaded_by_hand(&self) -> bool {
        self.registry.to_string() == "localhost"
    }

    /// The name without tag or digest.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    pub fn tag(&self) -> Option<&str> {
        match &self.target {
            Target::Tag(tag) => Some(tag),
            Target::Digest(_) => None,
        }
    }

    pub fn digest(&self) -> Option<&Digest> {
        match &self.target {
            Target::Tag(_) => None,
            Target::Digest(digest) => Some(digest),
        }
    }

    /// The tag or digest, as it ends a manifest's URL.
    pub fn object(&self) -> String {
        match &self.target {
            Target::Tag(tag) => tag.clone(),
            Target::Digest(digest) => digest.to_string(),
        }
    }

    /// `:tag` or `@digest`.
    pub fn suffix(&self) -> String {
        format!("{}{}", if self.tag().is_some() { ':' } else { '@' }, self.object())
    }

    pub fn at(&self, digest: Digest) -> Self {
        Self { target: Target::Digest(digest), ..self.clone() }
    }

    pub fn is_docker_hub(&self) -> bool {
        self.registry == Host::new("docker.io", None)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name(), self.suffix())
    }
}

impl FromStr for Reference {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, InvalidReference> {
        check_for_slips(text)?;
        let (named, digest) = match text.split_once('@') {
            Some((_, rest)) if rest.contains('/') => return Err(InvalidReference::Login),
            Some((named, digest)) => {
                (named, Some(digest.parse().map_err(|_| InvalidReference::Digest)?))
            }
            None => (text, None),
        };

        let (registry, rest) = match named.split_once('/') {
            Some(("index.docker.io", rest)) => ("docker.io", rest),
            Some((first, rest)) if is_registry(first) => (first, rest),
            _ => ("docker.io", named),
        };
        let (path, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
        let repository = format!("{library}{path}");
        check_path(&repository)?;
        check_tag(tag)?;
        let target = digest.map_or_else(|| Target::Tag(tag.to_owned()), Target::Digest);
        Ok(Self { registry: parse_registry(registry)?, repository, target })
    }
}

super::serde_as_text!(Reference);

fn is_registry(first_part: &str) -> bool {
    first_part == "localhost" || first_part.contains(['.', ':']) || has_upper_case(first_part)
}

fn has_upper_case(text: &str) -> bool {
    text.bytes().any(|b| b.is_ascii_uppercase())
}

/// The mistakes that templates and copying make, which the grammar would report obscurely.
fn check_for_slips(text: &str) -> Result<(), InvalidReference> {
    if text.trim().is_empty() {
        return Err(InvalidReference::Empty);
    }
    let forms =
        [("${", "}"), ("$(", ")"), ("{{", "}}"), ("<no value", ">"), ("%!", ")"), ("$", "")];
    if let Some((at, close)) =
        forms.iter().find_map(|(open, close)| Some((text.find(open)?, *close)))
    {
        let rest = &text[at..];
        let end = match close {
            "" => rest.find(['/', ':', '@']),
            close => rest.find(close).map(|end| end + close.len()),
        };
        return Err(InvalidReference::Variable(rest[..end.unwrap_or(rest.len())].to_owned()));
    }
    if let Some((scheme, _)) = text.trim_start().split_once("://")
        && scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    {
        return Err(InvalidReference::Scheme(format!("{scheme}://")));
    }
    if let Some(at) = text.chars().position(char::is_whitespace) {
        return Err(InvalidReference::Space(at + 1));
    }
    if let Some(odd) = text.chars().find(|&c| !c.is_ascii_alphanumeric() && !"._-/:@[]".contains(c))
    {
        return Err(InvalidReference::Character(odd));
    }
    if text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')) {
        return Err(InvalidReference::ImageId);
    }
    Ok(())
}

fn parse_registry(text: &str) -> Result<Host, InvalidReference> {
    let invalid = || InvalidReference::Registry(text.to_owned());
    let host: Host = text.parse().map_err(|_| invalid())?;
    let sound = |label: &str| !label.is_empty() && !label.starts_with('-') && !label.ends_with('-');
    let is_sound = match host.ip() {
        Some(IpAddr::V6(_)) => !text.contains('.'),
        _ => host.name().split('.').all(sound),
    };
    // Kubelet's grammar has no underscore in a host. It lets one pass only where the host also
    // reads as a part of the path, which has no port and no upper case.
    if text.contains('_') && !SEGMENT.is_match(text) {
        return Err(InvalidReference::Underscore(text.to_owned()));
    }
    if is_sound { Ok(host) } else { Err(invalid()) }
}

fn check_path(path: &str) -> Result<(), InvalidReference> {
    if has_upper_case(path) {
        return Err(InvalidReference::UpperCase);
    }
    if path.len() > MAX_PATH {
        return Err(InvalidReference::TooLong);
    }
    match path.split('/').find(|part| !SEGMENT.is_match(part)) {
        Some("") => Err(InvalidReference::EmptyPart),
        Some(part) => Err(InvalidReference::Part(part.to_owned())),
        None => Ok(()),
    }
}

fn check_tag(tag: &str) -> Result<(), InvalidReference> {
    let allowed = |b: u8| b.is_ascii_alphanumeric() || b"_.-".contains(&b);
    if tag.is_empty() {
        Err(InvalidReference::EmptyTag)
    } else if tag.len() > MAX_TAG || tag.starts_with(['.', '-']) || !tag.bytes().all(allowed) {
        Err(InvalidReference::Tag(tag.to_owned()))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{InvalidReference as Bad, *};

    #[test]
    fn normalises_as_kubelet_does() {
        let digest = Digest::zero();
        let (pinned, expanded) =
            (format!("nginx:1@{digest}"), format!("docker.io/library/nginx@{digest}"));
        for (text, expected) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("team/app:V1", "docker.io/team/app:V1"),
            ("index.docker.io/nginx:1.27", "docker.io/library/nginx:1.27"),
            ("registry-1.docker.io/nginx", "registry-1.docker.io/nginx:latest"),
            ("localhost/app", "localhost/app:latest"),
            ("localhost:5000", "docker.io/library/localhost:5000"),
            ("Team/app", "Team/app:latest"),
            ("my_registry.test/app", "my_registry.test/app:latest"),
            ("[fd00::2]:5000/a__b/c--d:_x", "[fd00::2]:5000/a__b/c--d:_x"),
            (&pinned, &expanded),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_bad_name_gets_its_real_reason() {
        for (text, reason) in [
            ("", Bad::Empty),
            ("https://quay.io/a", Bad::Scheme("https://".into())),
            ("${REGISTRY}/a:1", Bad::Variable("${REGISTRY}".into())),
            ("a:$TAG", Bad::Variable("$TAG".into())),
            ("a:{{ .Values.tag }}", Bad::Variable("{{ .Values.tag }}".into())),
            ("quay.io/Team/a", Bad::UpperCase),
            ("nginx: 1", Bad::Space(7)),
            ("nginx:1\n", Bad::Space(8)),
            ("nginx:1+build", Bad::Character('+')),
            ("nginx:", Bad::EmptyTag),
            ("a:1:2", Bad::Tag("1:2".into())),
            ("/app", Bad::EmptyPart),
            ("quay.io//app", Bad::EmptyPart),
            ("a-/b", Bad::Part("a-".into())),
            ("quay.io:http/a", Bad::Registry("quay.io:http".into())),
            ("my_registry:5000/app", Bad::Underscore("my_registry:5000".into())),
            ("My_Registry.test/app", Bad::Underscore("My_Registry.test".into())),
            ("_a.test/app", Bad::Underscore("_a.test".into())),
            ("[::ffff:10.0.0.1]/app", Bad::Registry("[::ffff:10.0.0.1]".into())),
            ("me:pw@quay.io/a", Bad::Login),
            ("me:p://w@quay.io/a", Bad::Login),
            ("a@sha256:12", Bad::Digest),
            (&"a".repeat(64), Bad::ImageId),
            (&"x".repeat(250), Bad::TooLong),
        ] {
            assert_eq!(text.parse::<Reference>().unwrap_err(), reason, "{text:?}");
        }
    }

    #[test]
    fn the_runtime_gets_the_name_as_written_with_a_default_tag() {
        let by_digest = format!("app@{}", Digest::zero());
        for (text, written) in [
            ("nginx", "nginx:latest"),
            ("nginx:1", "nginx:1"),
            ("host:5000/app", "host:5000/app:latest"),
            (&by_digest, &by_digest),
        ] {
            assert_eq!(text.parse::<ImageName>().unwrap().written, written);
        }
    }
}
