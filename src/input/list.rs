//! Image lists as people type them and as tools print them.
//!
//! Nearly any lower case word is a valid image name, so prose has to be told apart by its shape.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    error::InputError,
    file::InputFile,
    images::{Images, User},
    patterns::{is_noise, regex},
    table::{self, Table},
};
use crate::{
    classify,
    model::{Digest, InvalidReference, Reference},
};

static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(^|\s)(#|//\s).*|^\s*(//|;).*"));
/// Rules, document markers, brackets and empty spreadsheet rows.
static DECORATION: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^([-=_*.,;:|+"\[\]\s]*|sep=.|(?i:images?):?)$"#));
/// What `grep -i image` finds beside the images, and a container's name above its image.
static NEIGHBOUR: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"^(\S+:)?[\s-]*"?(imagePull[A-Za-z]+|imageID|Image ID|name)"?:(\s|$)"#)
});
/// A bullet or a count from `uniq -c`, then a key or a command.
static LEAD: LazyLock<Regex> = LazyLock::new(|| {
    let key = r#"(\S+:[\s-]*)?"?(?i:image)"?:\s+|\[config/images\] Pulled\s+"#;
    let command = r"(sudo )?(docker|podman|nerdctl|crictl) pull\s+";
    regex(&format!(r"^([-*+•–]\s+|[0-9]+[.)]?\s+)?({key}|{command})?"))
});
/// What `jsonpath` and `custom-columns` print before a pod's images: its namespace and name.
static OWNER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:(\S+):\t|((?:[a-z0-9.-]+(?::? *\t+|: +| {3,})){1,2}))\s*(\S.*)"));
/// A quoted string, or a word in which template expressions stay whole. Each form stops at the
/// next opener, or a line of unclosed ones would take quadratic time.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""([^"]*)"|'([^']*)'|`([^`]*)`|[“‘]([^“‘”’]*)[”’]"#;
    regex(&format!(r"{quoted}|((?:\{{\{{[^{{}}]*\}}\}}|\$\([^()]*\)|<no value>|[^\s,;])+)"))
});

const PROSE: &[&str] = &[
    "a", "an", "and", "are", "at", "for", "from", "in", "is", "no", "not", "of", "on", "or", "the",
    "this", "to", "was", "with",
];

/// Such a list, the usual kind, needs none of the patterns, which are slow to compile.
pub fn is_only_full_names(text: &str) -> bool {
    !text.is_empty()
        && text.lines().all(|line| line.contains('/') && line.parse::<Reference>().is_ok())
}

pub fn collect_full_names(
    text: &str,
    file: &InputFile,
    images: &mut Images,
) -> Result<(), InputError> {
    (1..).zip(text.lines()).try_for_each(|(line, name)| {
        let added = images.add(name, User { place: file.place(line), ..User::default() });
        added.map_err(|limit| InputError::Line { line, cause: limit.to_string() })
    })
}

pub fn collect(text: &str, file: &InputFile, images: &mut Images) -> Result<(), InputError> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !is_noise(line));
    let lines = lines
        .map(|(number, line)| (number, COMMENT.find(line).map_or(line, |c| &line[..c.start()])))
        .filter(|(_, line)| !DECORATION.is_match(line.trim()) && !NEIGHBOUR.is_match(line));
    let is_one_line = lines.clone().nth(1).is_none();
    // A title above a table's header is no image.
    let top = lines.clone().take(5).map(|(_, line)| (line, Table::with_header(line).is_some()));
    let title_lines = top
        .take_while(|&(line, is_header)| is_header || !names_an_image(line))
        .position(|(_, is_header)| is_header);
    let mut lines = lines.skip(title_lines.unwrap_or(0)).peekable();
    let mut table: Option<Table> = None;
    let mut tally = Tally::default();
    while let Some((number, line)) = lines.next() {
        if let Some(header) = Table::with_header(line) {
            table = Some(header);
            continue;
        }
        if lines.peek().is_some_and(|(_, next)| is_heading(line, next)) {
            continue;
        }
        let cell = table::ctr_row(line)
            .or_else(|| table.as_ref()?.images(line))
            .or_else(|| table::bare_row(line))
            .or_else(|| only_pulled(line));
        // zsh marks output that has no final newline, as `jsonpath`'s has not.
        let line = line.trim().trim_end_matches('%');
        let (owner, line) = match &cell {
            Some(cell) => (None, cell.as_str()),
            // On a single line, a run of spaces is `jsonpath` printing nothing for some pods.
            None if is_one_line && !line.contains('\t') => (None, line),
            None if without_lead(line) != line => (None, line),
            None => split_owner(line),
        };
        let line = without_lead(line);
        // A line that is no list of names stays whole, to fail as one bad name.
        for name in names(line).unwrap_or_else(|| vec![line]) {
            if !is_placeholder(name) {
                tally.count(number, name);
                images
                    .add(
                        name,
                        User { owner: owner.clone(), place: file.place(number), ..User::default() },
                    )
                    .map_err(|error| tally.or(number, &error))?;
            }
        }
    }
    tally.verdict()
}

/// The image of a pull command that names no other.
fn only_pulled(line: &str) -> Option<String> {
    let last_word = line.split_whitespace().last()?;
    classify::pulled_by(line).filter(|image| *image == last_word).map(str::to_owned)
}

fn without_lead(line: &str) -> &str {
    &line[LEAD.find(line).map_or(0, |lead| lead.end())..]
}

/// An image ID, or what tools print for no image. Most would pass for a name on Docker Hub.
fn is_placeholder(name: &str) -> bool {
    let is_id = matches!(name.len(), 12 | 13 | 64) && name.bytes().all(|b| b.is_ascii_hexdigit());
    is_id || matches!(name, "<none>" | "<untagged>" | "null") || name.parse::<Digest>().is_ok()
}

fn names_an_image(line: &str) -> bool {
    names(line).unwrap_or_default().iter().any(|name| name.parse::<Reference>().is_ok())
}

/// `control plane:` above a bulleted or indented list, unlike `nginx:`, whose tag is missing.
fn is_heading(line: &str, next: &str) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_item = |line: &str| line.trim_start().starts_with(['-', '*']);
    line.trim_end().ends_with(':')
        && (indent(next) > indent(line) || is_item(next) && !is_item(line))
}

fn split_owner(line: &str) -> (Option<String>, &str) {
    let Some(parts) = OWNER.captures(line) else { return (None, line) };
    let rest = parts.get(3).map_or(line, |rest| rest.as_str());
    match (parts.get(1), parts.get(2)) {
        (Some(pod), _) => (Some(pod.as_str().to_owned()), rest),
        (_, Some(columns)) if is_qualified(rest) => {
            let columns = columns.as_str().split_whitespace().map(|c| c.trim_end_matches(':'));
            (Some(columns.collect::<Vec<_>>().join("/")), rest)
        }
        _ => (None, line),
    }
}

/// The names on a line, or `None` if it reads as prose or as one name with a stray space.
fn names(line: &str) -> Option<Vec<&str>> {
    let within = |open, close| line.strip_prefix(open)?.strip_suffix(close);
    // cmd.exe leaves the quotes of a `jsonpath` template around the whole output.
    let quoted = within('\'', '\'').filter(|inner| !inner.contains('\''));
    if let Some(names) = quoted.and_then(names) {
        return Some(names);
    }
    let line = within('[', ']').unwrap_or(line);
    let words = WORD.captures_iter(line).filter_map(|word| word.iter().skip(1).flatten().next());
    let words = words.map(|word| word.as_str().trim());
    // Between `["a"] ["b"]` the brackets are words of their own, or cling to a quoted one.
    let words: Vec<_> = words
        .map(|word| word.strip_prefix("[\"").map_or(word, |rest| rest.trim_end_matches(['"', ']'])))
        .filter(|word| !matches!(*word, "" | "[" | "]" | "\\"))
        .collect();
    let is_delimited = line.contains([',', ';', '"', '\''])
        && words.len() <= line.split([',', ';']).count().max(line.matches(['"', '\'']).count() / 2);
    let is_list = (is_delimited || words.iter().any(|word| is_qualified(word)))
        && words.iter().all(|word| stands_alone(word))
        && !words.windows(2).any(|pair| pair[0].ends_with(':') && !is_qualified(pair[1]));
    // Split at a comma, the start of a password would be probed as an image.
    let has_login =
        words.iter().any(|word| word.parse::<Reference>() == Err(InvalidReference::Login));
    (words.len() <= 1 || is_list && !has_login).then_some(words)
}

fn is_qualified(word: &str) -> bool {
    word.contains(['/', ':', '@', '$', '{'])
}

fn stands_alone(word: &str) -> bool {
    if is_qualified(word) {
        // `app: 1` and `quay.io /app` are one name each, but `quay.io/app:` lacks only its tag.
        return !word.starts_with([':', '/', '@'])
            && !word.ends_with('/')
            && (!word.ends_with(':') || word.contains('/'));
    }
    let is_version =
        word == "latest" || word.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    word == "<none>" || !is_version && !PROSE.contains(&word) && word.parse::<Reference>().is_ok()
}

/// Tells a list with some bad names from a file that is no list at all.
#[derive(Default)]
struct Tally {
    names: usize,
    others: usize,
    first_other: Option<usize>,
}

impl Tally {
    fn count(&mut self, line: usize, name: &str) {
        let is_word = !name.contains(char::is_whitespace);
        let is_meant_as_name = match name.parse::<Reference>() {
            Ok(_) => true,
            Err(InvalidReference::Variable(_)) => is_word || name.contains("{{"),
            Err(InvalidReference::Space(_)) => {
                name.contains('/') && name.replacen(' ', "", 1).parse::<Reference>().is_ok()
            }
            Err(InvalidReference::Character(_) | InvalidReference::Registry(_)) => false,
            Err(_) => is_word && is_qualified(name),
        };
        if is_meant_as_name {
            self.names += 1;
        } else {
            self.others += 1;
            self.first_other.get_or_insert(line);
        }
    }

    fn verdict(&self) -> Result<(), InputError> {
        match self.first_other {
            Some(line) if self.names == 0 || self.others > self.names.max(2) => {
                // The line is not quoted: a file given by mistake may hold secrets.
                let cause = "expected an image name, or Kubernetes YAML or JSON".to_owned();
                Err(InputError::Line { line, cause })
            }
            _ => Ok(()),
        }
    }

    /// If the file is no list at all, that explains more than the limit that it broke.
    fn or(&self, line: usize, limit: &InputError) -> InputError {
        self.verdict().err().unwrap_or_else(|| InputError::Line { line, cause: limit.to_string() })
    }
}
