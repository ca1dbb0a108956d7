//! Finds pull errors in a log record that may hold anything.
//!
//! `error` would diagnose any refused connection. Here a message must first show that it comes
//! from a pull, or be nothing but the tail of a Go error.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    activity::Activity,
    chain::{Chain, MAX_MESSAGE},
    error::error,
    image,
    normalize::normalize,
    pattern::{phrases, regex},
};
use crate::model::{Cause, Classified, Stage};

/// The steps that can open a message, outermost first. One message names each at most once.
const OPENINGS: &[&str] = &[
    r#"failed to "(StartContainer|CreatePodSandbox)" | PullImage (from|")"#,
    "back-off pulling image",
    "failed to get sandbox image",
    "failed to (pull|inspect) image | failed to apply default image tag",
    "failed to pull and unpack | error response from daemon | initializing source",
    "failed to resolve (reference|image) | failed to extract layer",
];

/// These say that a pull failed, even when the reason is cut off.
const FAILED_PULL: &str = "failed to pull (and unpack )?image | failed to get sandbox image \
    | failed to resolve (ref|image) | error pulling (image|candidate|<name>) \
    | failed to get runtime image | failed to do request: head | source image rejected \
    | cannotpull(ecr)?container | pullimage (<name>|from image service) .{0,20} failed";

/// How a tool starts the line with which it gives up. Under a pull command, that is a failed pull.
const FATAL_LINE: &str = "^(docker:)? (error response from daemon: | ctr: | fata\\[ \
    | (unauthorized|denied|unknown): | error: (copying|parsing|choosing|unable to copy))";

/// Links that any program may print, and only a pull prints together. The tables mark the rest.
const OF_A_PULL: &str = "failed to copy: (context|read|write|local error|stream error) \
    | from daemon: (unauthorized|denied|unknown:) | failed to do request: (get|x509|tls|dial) \
    | (from daemon:|desc=) (stat|lstat|open|symlink|mkdir) <snapshot> \
    | server message: (insufficient_scope|invalid_token) | insufficient_scope: auth \
    | unauthorized: (authentication required|incorrect username)";

/// Failures that share a pull's words and are none.
const NOT_A_PULL: &str = "failed to push | error pushing | error logging in | login attempt to \
    | probe (failed|errored) | oci runtime exec failed \
    | unable to connect to the server | skip (loading )?plugin \
    | no plugins registered for | pull qps exceeded";

/// A registry's other clients, whose errors read like a pull's: for charts, scans and admission.
const OTHER_CLIENT: &[&str] = &[
    r"oci://|/tags/list|\bchart (pull|repository)|download chart\b|(installation|upgrade) failed",
    "vulnerability DB|OCI artifact error",
    "admission webhook|image verification|attestors|translating TaskSpec",
];

/// Signs that a nearby network or certificate error is about something else.
const OTHER_SUBJECT: &[&str] = &[
    r"probe (failed|errored)|\bcni\b|webhook|mountvolume",
    r"to the server|kubeconfig|/apis?/|apiserver|\.svc\b|\bkubernetes[.,]|\b10\.(96|43)\.0\.1\b",
    r":(6443|2379|1025[0-9]|8080|3306|5432|6379)\b",
    r"(?m:^\W*go: )|\bgo (get|mod|install)\b|/@v/",
    r"helm repo|index\.yaml|\bapt(-get)? |terraform|\bgit (clone|fetch)",
];

/// How a message starts when only its end was copied.
const TAIL: &str = "^[^a-z<]*(error:|err=)? (x509: | tls: | remote error: tls | net/http: \
    | proxyconnect | dial tcp | lookup [a-z0-9.-]+ (on|:) \
    | certificate (signed by|is valid for|has expired) | (read|write) (tcp|udp) \
    | failed to verify certificate | cannot validate certificate for | certificate relies on \
    | first record does not look | request canceled while waiting | (head|get|post) <token>: \
    | unexpected status(:|code) | proxy authentication required | archive/tar: \
    | device or resource busy: unknown | stopped after 10 redirects \
    | (http: )?server gave http response | (write|mkdir) <snapshot> | <name>: not found$ \
    | <manifest>: \
    | (unexpected eof|no such host|insufficient_scope|toomanyrequests|401 unauthorized|429 too \
    many requests)$)";

#[derive(Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub text: &'a str,
    pub image: Option<String>,
    /// `None` if the text stops before the fault, or gives no stage.
    pub classified: Option<Classified>,
    /// Nothing but its shape ties it to a pull.
    pub is_bare_tail: bool,
    /// containerd logged it and went on to another host.
    pub is_passed_over: bool,
}

/// A line that is no pull error, but says something about one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Context {
    BackOff,
    BadHosts,
    MissingSecret,
    NeverPull,
    Throttled,
}

/// The pull errors in one unescaped log record that was printed during `activity`, in order.
pub fn messages<'a>(record: &'a str, activity: &Activity) -> Vec<Message<'a>> {
    let mut image = image::in_field(record);
    let found = split(record).into_iter().filter_map(|text| {
        let text = &text[..text.floor_char_boundary(MAX_MESSAGE)];
        // In kubelet's `[first, second]`, only the first error may name the image.
        image = image::in_message(text).or(image.take());
        message(text, image.as_deref(), activity)
    });
    let mut found: Vec<_> = found.collect();
    found.dedup_by(|next, first| next.is_blank_login_after(first));
    found
}

impl Message<'_> {
    /// Whether this is only kubelet's try without a login, after one that the registry accepted.
    fn is_blank_login_after(&self, first: &Self) -> bool {
        let is_blank = |it: &Classified| {
            it.stage == Stage::Auth && matches!(it.cause, None | Some(Cause::NoCredentials))
        };
        self.image == first.image
            && first.classified.as_ref().is_some_and(|found| found.stage > Stage::Auth)
            && self.classified.as_ref().is_some_and(is_blank)
    }
}

fn message<'a>(text: &'a str, image: Option<&str>, activity: &Activity) -> Option<Message<'a>> {
    static PATTERNS: LazyLock<[Regex; 5]> =
        LazyLock::new(|| [FAILED_PULL, OF_A_PULL, NOT_A_PULL, TAIL, FATAL_LINE].map(phrases));
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        let lead = r#"(Head|HEAD|Get|Post|request to|status code|content at) ?"?https?://"#;
        let path = r#"(/v2/("|: |\S+/(manifests|blobs)/)|/v1/_ping|\S*(scope=repo|/sha256[:/]))"#;
        regex(&format!(r#"{lead}[^\s/"]+{path}"#))
    });
    static OTHER: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!("(?i){}", OTHER_CLIENT.join("|"))));
    let [failed_pull, of_a_pull, not_a_pull, tail, fatal_line] = &*PATTERNS;
    let words = normalize(text);
    if image.is_none() && (*activity == Activity::Other || OTHER.is_match(text)) {
        return None;
    }
    let is_stated =
        failed_pull.is_match(&words) || activity.image().is_some() && fatal_line.is_match(&words);
    let is_bare_tail = !(is_stated
        || Chain::parse(text).is_of_a_pull
        || of_a_pull.is_match(&words)
        || REQUEST.is_match(text));
    let starts_cut_off = ["…", "..."].iter().any(|gap| text.trim_start().starts_with(gap));
    if not_a_pull.is_match(&words) || is_bare_tail && !starts_cut_off && !tail.is_match(&words) {
        return None;
    }
    let classified = error(text);
    let image = image.or(activity.image()).map(str::to_owned);
    let is_passed_over = words.contains("tryingnexthost");
    (classified.is_some() || is_stated && image.is_some()).then_some(Message {
        text,
        image,
        classified,
        is_bare_tail,
        is_passed_over,
    })
}

/// Cuts between the fields of JSON, between events that were run together, and wherever a chain
/// of steps starts again.
fn split(record: &str) -> Vec<&str> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        let any_spacing = |step: &&str| step.replace(" | ", "|").replace(' ', " ?");
        let steps = OPENINGS.iter().map(any_spacing).map(|step| step.replace('(', "(?:"));
        let groups: Vec<_> = steps.map(|step| format!("({step})")).collect();
        regex(&format!("(?i){}", groups.join("|")))
    });
    static FIELD_END: LazyLock<Regex> =
        LazyLock::new(|| regex(r#""[\]}]*, ?[\[{]*"|', ?u?'| (?:Warning|Normal) [A-Z][A-Za-z]+ "#));

    // In a JSON log, the plugin's name and its failure are in different fields.
    if record.contains(r#""msg":"failed to load plugin""#) {
        return vec![record];
    }
    let mut pieces = Vec::new();
    for field in FIELD_END.split(record) {
        let (mut start, mut depth) = (0, 0);
        for opening in OPENING.captures_iter(field) {
            let rank = (1..opening.len()).find(|&rank| opening.get(rank).is_some()).unwrap_or(0);
            let at = opening.get_match().start();
            if rank <= depth {
                pieces.push(&field[start..at]);
                start = at;
            }
            depth = rank;
        }
        pieces.push(&field[start..]);
    }
    pieces
}

pub fn context(record: &str) -> impl Iterator<Item = Context> {
    static SIGNS: LazyLock<[(Regex, Context); 5]> = LazyLock::new(|| {
        [
            ("ImagePullBackOff|ErrImagePull|Back-off pulling image", Context::BackOff),
            (
                "RetrieveImagePullSecret|to retrieve (some image )?pull secret",
                Context::MissingSecret,
            ),
            ("ErrImageNeverPull|with pull policy of Never", Context::NeverPull),
            ("failed to decode hosts.toml", Context::BadHosts),
            ("pull QPS exceeded", Context::Throttled),
        ]
        .map(|(sign, context)| (regex(sign), context))
    });
    SIGNS.iter().filter(|(sign, _)| sign.is_match(record)).map(|(_, context)| *context)
}

/// Whether the line says that a pull failed, with or without the reason.
pub fn says_pull_failed(line: &str) -> bool {
    static FAILED: LazyLock<Regex> = LazyLock::new(|| phrases(FAILED_PULL));
    FAILED.is_match(&normalize(line))
}

/// Whether the text is about the API server, a health check or the like.
pub fn has_other_subject(text: &str) -> bool {
    static OTHER: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!("(?i){}", OTHER_SUBJECT.join("|"))));
    OTHER.is_match(text)
}

/// Whether a line stops at words with which errors end, so that the next is no part of it.
pub fn ends_message(line: &str) -> bool {
    static END: LazyLock<Regex> = LazyLock::new(|| {
        let ends = "no such host|misbehaving|i/o timeout|handshake timeout|connection refused|\
            by peer|is unreachable|route to host|unknown authority|HTTPS client|IP SANs|\
            : not found|EOF|401 Unauthorized|Forbidden|authorization failed|auth credentials|\
            resource busy|on device|: unknown|manifest unknown|precondition|reference format|\
            deadline exceeded|context canceled|ErrImagePull|ImagePullBackOff";
        regex(&format!(r#"({ends})[\\"'\]}}.\s]*$"#))
    });
    END.is_match(line)
}
