//! YAML and JSON, parsed into only the parts that can lead to an image or to its pull secret.
//!
//! A whole cluster's pods are mostly status and annotations, which are dropped as they are read.

use std::{borrow::Cow, fmt, sync::LazyLock, thread};

use regex::Regex;
use serde::de::{
    self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess,
};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::{
    error::InputError,
    full_names,
    lines::{self, CountingReader},
    patterns::{is_noise, regex},
};
use crate::model::text;

/// The same as `serde_json`'s own limit.
const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 4_000_000;
const MAX_FROM_ALIASES: usize = 250_000;
pub const MAX_ITEMS: usize = 100_000;

const IMAGE_KEYS: &[&str] = &["image", "images", "reference", "repoTags"];
const SECRET_KEYS: &[&str] = &[SECRET_NAMES, ".dockerconfigjson", ".dockercfg"];
pub const SECRET_NAMES: &str = "imagePullSecrets";
/// These matter only in a map that is kept for another reason, and only as text.
const DETAIL_KEYS: &[&str] = &["type", "uid", "serviceAccountName", "serviceAccount"];
/// These tell of the past, such as the image that was last applied.
const DROPPED_KEYS: &[&str] = &["status", "annotations"];
const NAME_KEYS: &[&str] = &["apiVersion", "kind", "metadata", "name", "generateName", "namespace"];

/// No `Debug`: it may hold a pull secret.
pub enum Node {
    Text(String, Spot),
    /// A number or a boolean, as text.
    Literal(String, Spot),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// What is noted of a scalar as it is read.
#[derive(Clone, Copy, Default)]
pub struct Spot {
    /// 0 if it is not known.
    pub line: usize,
    pub may_name_image: bool,
}

impl Spot {
    fn here(text: &str) -> Self {
        Self { line: lines::in_json().unwrap_or(0), may_name_image: full_names::may_hold_one(text) }
    }
}

impl Node {
    /// 0 for a list or a map.
    pub fn line(&self) -> usize {
        if let Self::Text(_, spot) | Self::Literal(_, spot) = self { spot.line } else { 0 }
    }

    fn may_name_image(&self) -> bool {
        matches!(self, Self::Text(_, spot) if spot.may_name_image)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().rev().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text, _) | Self::Literal(text, _) = self { Some(text) } else { None }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    fn leads_to_image(&self) -> bool {
        let is_lead = |(key, value): &(String, Self)| {
            !NAME_KEYS.contains(&key.as_str()) && !is_detail(key, value)
        };
        // That one of these holds no login is worth knowing too.
        let may_give_logins = matches!(self.text("kind"), Some("Secret" | "ServiceAccount"))
            && self.get("metadata").is_some();
        may_give_logins
            || self.entries().iter().any(is_lead)
            || self.items().iter().any(|item| item.as_text().is_none() || item.may_name_image())
    }
}

fn is_detail(key: &str, value: &Node) -> bool {
    DETAIL_KEYS.contains(&key) && value.as_text().is_some()
}

/// Keeps everything, for an object that is already in memory.
impl From<serde_json::Value> for Node {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value;
        match value {
            Value::Null => Self::Text(String::new(), Spot::default()),
            Value::String(text) => Self::Text(text, Spot::default()),
            Value::Bool(_) | Value::Number(_) => Self::Literal(value.to_string(), Spot::default()),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(fields) => {
                Self::Map(fields.into_iter().map(|(key, value)| (key, value.into())).collect())
            }
        }
    }
}

/// What a document is read into.
pub trait Document: DeserializeOwned + Send {
    fn is_useful(&self) -> bool;
}

impl Document for Node {
    fn is_useful(&self) -> bool {
        self.leads_to_image()
    }
}

/// The documents in `text`, or `None` if it is not YAML or JSON that could hold objects.
pub fn parse<T: Document>(text: &str) -> Result<Option<Vec<T>>, InputError> {
    static OBJECT: LazyLock<Regex> = LazyLock::new(|| {
        let key = r#"[ \t{-]*["']?(apiVersion|kind|containers|repoTags)["']?:[[:space:]"\[]"#;
        let compose = r"services:[[:space:]]+[[:word:].-]+: *\n";
        regex(&format!("(?m)^({key}|{compose})"))
    });
    let text = without_noise(text);
    // Any other array of strings is a list, but one that was cut short must not pass for whole.
    let items = text.trim_start().strip_prefix('[').map(str::trim_start);
    let is_open_array = items.is_some_and(|items| items.starts_with('"') && !items.contains(']'));
    // Two braces begin a template.
    let fields = items.unwrap_or(text.trim_start()).strip_prefix('{');
    if fields.is_some_and(|fields| fields.starts_with(|first| first != '{')) || is_open_array {
        // YAML also reads JSON with comments, trailing commas and `---` between documents.
        json(&text).or_else(|error| yaml(&text).map_err(|_| error)).map(Some)
    } else if OBJECT.is_match(&text) {
        yaml(&text).map(Some)
    } else {
        Ok(None)
    }
}

/// Blanks what Helm and shells print around the documents, so that line numbers stay true.
fn without_noise(text: &str) -> Cow<'_, str> {
    static RELEASE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?ms)\A(.*?^(?:HOOKS|MANIFEST):\n)(.*?)(?:^NOTES:\n.*)?\z"));
    let is_release = text.contains("\nREVISION: ");
    let (skipped, body) = match is_release.then(|| RELEASE.captures(text)).flatten() {
        Some(parts) => (parts[1].lines().count(), parts.get(2).map_or(text, |body| body.as_str())),
        None if text.lines().any(is_noise) => (0, text),
        None => return text.into(),
    };
    let lines = body.split_inclusive('\n').map(|line| if is_noise(line) { "\n" } else { line });
    std::iter::repeat_n("\n", skipped).chain(lines).collect::<String>().into()
}

fn json<T: Document>(text: &str) -> Result<Vec<T>, InputError> {
    KEPT.set(0);
    let documents =
        serde_json::Deserializer::from_reader(CountingReader::new(text)).into_iter::<T>();
    let useful = documents.filter(|document| document.as_ref().map_or(true, T::is_useful));
    useful.collect::<Result<_, _>>().map_err(|e| invalid("JSON", e.line(), &e.to_string()))
}

/// The YAML parser's frames are large: at the nesting limit they overflow a default stack.
fn yaml<T: Document>(text: &str) -> Result<Vec<T>, InputError> {
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(32 << 20);
        let outcome = parser.spawn_scoped(scope, || yaml_on_this_thread(text))?.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn yaml_on_this_thread<T: Document>(text: &str) -> Result<Vec<T>, InputError> {
    // Unquoted, a template expression would be read as a mapping and not as a bad name.
    static TEMPLATE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?m)^([ -]*image: +)(\{\{[^'\n]*?) *$"));
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: MAX_ITEMS,
            max_recorded_anchor_events: MAX_FROM_ALIASES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_FROM_ALIASES },
        // Charts often repeat a label, and Kubernetes takes that.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        // As Kubernetes reads a file's mode.
        legacy_octal_numbers: true,
        ignore_binary_tag_for_string: true,
        // A snippet could show the Secret next door.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(&TEMPLATE.replace_all(text, "$1'$2'"), options)
        .map_err(|error| {
            let line = error.location().and_then(|at| at.line().try_into().ok()).unwrap_or(1_usize);
            let message = error.render_with_formatter(&UserMessageFormatter);
            if text.lines().nth(line.saturating_sub(1)).is_some_and(|line| line.contains("{{")) {
                invalid("YAML", line, "it is an unrendered template; run `helm template` first")
            } else {
                invalid("YAML", line, &message)
            }
        })
}

fn invalid(format: &str, line: usize, message: &str) -> InputError {
    let message = message.split(" at line ").next().unwrap_or(message);
    InputError::Line {
        line,
        cause: format!("cannot read it as {format}: {}", text::printable(message, 200)),
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Pruner { keeps_every_item: false }.deserialize(input)
    }
}

/// A node that knows its line, if it is a scalar. In JSON any node does.
struct Located(Node);

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if lines::in_json().is_some() {
            return Node::deserialize(input).map(Self);
        }
        let Spanned { mut value, defined, .. } = Spanned::<Node>::deserialize(input)?;
        if let Node::Text(_, spot) | Node::Literal(_, spot) = &mut value {
            spot.line = defined.line().try_into().unwrap_or(0);
        }
        Ok(Self(value))
    }
}

struct Pruner {
    /// For a list whose items have only a name.
    keeps_every_item: bool,
}

impl<'de> DeserializeSeed<'de> for Pruner {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! literals {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Literal(value.to_string(), Spot::here("")))
        }
    )*};
}

impl<'de> de::Visitor<'de> for Pruner {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    literals!(visit_bool: bool, visit_f64: f64);
    literals!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Text(value.to_owned(), Spot::here(value)))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Text(String::new(), Spot::here("")))
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(Located(item)) = access.next_element()? {
            if item.as_text().is_some() || item.leads_to_image() || self.keeps_every_item {
                count_kept(self.keeps_every_item || item.leads_to_image())?;
                items.push(item);
            }
            within_limit(items.len())?;
        }
        items.shrink_to_fit();
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        let mut has_kind = false;
        while let Some(key) = access.next_key::<Node>()? {
            let value = if key.as_text() == Some(SECRET_NAMES) {
                access.next_value_seed(Self { keeps_every_item: true })?
            } else {
                access.next_value::<Located>()?.0
            };
            let (Node::Text(key, _) | Node::Literal(key, _)) = key else { continue };
            if key == "kind" && std::mem::replace(&mut has_kind, true) {
                return Err(de::Error::custom("a second `kind`, so a `---` is missing above"));
            }
            let is_known = [IMAGE_KEYS, SECRET_KEYS, NAME_KEYS]
                .iter()
                .any(|keys| keys.contains(&key.as_str()));
            let is_lead = value.leads_to_image() || value.may_name_image();
            if is_known || is_detail(&key, &value) || is_lead && !DROPPED_KEYS.contains(&&*key) {
                count_kept(value.leads_to_image())?;
                entries.push((key, value));
            }
            within_limit(entries.len())?;
        }
        entries.shrink_to_fit();
        Ok(Node::Map(entries))
    }
}

thread_local! {
    /// `Deserialize` carries no state. YAML is read on a new thread, and JSON resets this.
    static KEPT: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Bounds the lists and maps that stay in memory, which cost far more than their text.
fn count_kept<E: de::Error>(counts: bool) -> Result<(), E> {
    const MAX_KEPT: usize = 300_000;
    KEPT.set(KEPT.get() + usize::from(counts));
    if KEPT.get() > MAX_KEPT {
        return Err(E::custom(format_args!(
            "more than the limit of {MAX_KEPT} parts that lead to images"
        )));
    }
    Ok(())
}

fn within_limit<E: de::Error>(items: usize) -> Result<(), E> {
    if items > MAX_ITEMS {
        return Err(E::custom(format_args!(
            "more than the limit of {MAX_ITEMS} items in one place"
        )));
    }
    Ok(())
}
