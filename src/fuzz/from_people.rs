//! What people type, pipe and paste.

use std::{collections::HashSet, fmt::Debug, str::FromStr};

use super::inert::assert_inert;
use crate::{
    agent::config::{ConfigSource, PartialConfig},
    classify, cli, diagnose, explain,
    fleet::compare::Comparison,
    input,
    kube::{received, selector},
    model::{Digest, FileUrl, Host, Platform, Redactor, Reference, text},
    render,
};

/// What it prints of a selector is a selector.
pub fn selector(text: &str) {
    if let Ok(parsed) = selector::parse(text) {
        assert!(selector::parse(&parsed.to_string()).is_ok());
    }
}

/// Whatever parses is printed in a form that parses to the same.
fn round_trip<T: FromStr + ToString + PartialEq + Debug>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().ok().as_ref(), Some(&value));
    Some(value)
}

pub fn reference(text: &str) {
    let Some(reference) = round_trip::<Reference>(text) else { return };
    // A name cannot steer its request to another path.
    let path = format!("/v2/{}/manifests/{}", reference.repository, reference.object());
    let url = url::Url::parse(&format!("https://{}{path}", reference.registry)).expect("a URL");
    assert_eq!((url.path(), url.query(), url.username()), (&*path, None, ""));
}

pub fn host(text: &str) {
    if let Some(host) = round_trip::<Host>(text) {
        assert!(!host.name().is_empty() && !host.name().contains(['/', '@', ' ']));
    }
}

pub fn platform(text: &str) {
    let Some(platform) = round_trip::<Platform>(text) else { return };
    let all = platform.with_fallbacks();
    assert_eq!(all[0], platform);
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
}

pub fn digest(text: &str) {
    if let Some(digest) = round_trip::<Digest>(text) {
        assert!(text.starts_with(&digest.short()));
        assert_eq!(digest.hasher().finish().to_string().len(), text.len());
    }
}

/// Reads the word back as a shell would.
pub fn shell_word(text: &str) {
    let word = text::shell_word(text);
    let (mut read, mut is_quoted, mut chars) = (String::new(), false, word.chars());
    while let Some(c) = chars.next() {
        match c {
            '\'' => is_quoted = !is_quoted,
            '\\' if !is_quoted => read.extend(chars.next()),
            _ => {
                assert!(is_quoted || (c.is_ascii_graphic() && !"|&;<>()$`\"*?[]{}#~!".contains(c)));
                read.push(c);
            }
        }
    }
    assert!(!is_quoted && (read == text || read == text::printable(text, 4096)));
    assert_inert(&word);
}

pub fn input(data: &[u8]) {
    let mut inputs = input::Inputs::for_release("shop");
    if let Ok(release) = inputs.read(data).and_then(|()| inputs.release()) {
        assert!(!release.pods.is_empty());
        release.pods.iter().for_each(|pod| assert_inert(&pod.name()));
    }
    let mut inputs = input::Inputs::default();
    let wanted = match inputs.read(data).and_then(|()| inputs.wanted()) {
        Ok(wanted) => wanted,
        Err(error) => return assert_inert(&error.to_string()),
    };
    assert!(!wanted.is_empty());
    wanted.iter().flat_map(|one| &one.wanted_by).for_each(|owner| assert_inert(owner));
    wanted.iter().flat_map(|one| &one.sources).for_each(|source| {
        assert!((1..=data.len()).contains(&source.place.line));
    });
    let problems =
        wanted.iter().flat_map(|one| one.secrets.unread.iter().chain(&one.secrets.malformed));
    problems.for_each(|problem| assert_inert(&format!("{} {}", problem.source, problem.why)));
    // Only its secrets can make an image come twice.
    let is_plain = |one: &&input::Wanted| {
        one.secrets.uids.is_empty()
            && one.secrets.malformed.is_none()
            && one.ignored_secrets.is_empty()
    };
    let valid: Vec<Reference> =
        wanted.iter().filter(is_plain).filter_map(|one| one.image.parse().ok()).collect();
    assert_eq!(valid.iter().collect::<HashSet<_>>().len(), valid.len(), "an image comes twice");
}

pub fn saved_report(data: &[u8]) {
    if input::check_json_size(data).is_err() {
        return;
    }
    let Ok(received) = received::read(data) else { return };
    let compared = Comparison::new(Default::default(), [&received.report; 2], &[]);
    assert!(compared.differences.is_empty() && compared.unmatched.is_empty());
}

pub fn url_list(data: &[u8]) {
    match input::read_urls(data) {
        Ok(urls) => assert!(urls.iter().all(|url| !url.is_empty() && !url.expose().contains('\n'))),
        Err(error) => assert_inert(&error.to_string()),
    }
}

pub fn file_url(text: &str) {
    assert_inert(FileUrl::shown(text).as_str());
    if let Ok(parsed) = FileUrl::parse(text) {
        assert!(parsed.url.username().is_empty() && parsed.url.password().is_none());
    }
    if !text.contains("hunter2") {
        let with_login = format!("https://user:hunter2-{text}@files.example.test/x");
        let signed = format!("https://files.example.test/x?{text}&signature=hunter2");
        if let Ok(parsed) = FileUrl::parse(&with_login) {
            assert_eq!(parsed.url.host_str(), Some("files.example.test"));
        }
        let pasted = format!("curl https://files.example.test/x -u user:hunter2-{text}");
        let in_name = format!("user:hunter2-{text}@registry.example.test/app");
        assert!(!diagnose::reference::shown(&in_name, &Redactor::default()).contains("hunter2"));
        for url in [with_login, signed, pasted] {
            assert!(!FileUrl::shown(&url).as_str().contains("hunter2"));
        }
    }
}

pub fn classify(text: &str) {
    if let Some(host) = classify::error(text).and_then(|found| found.host) {
        assert_inert(&host.to_string());
    }
    // kubelet adds the error of each further login, and the first still decides.
    if text.len() < 8 << 10 {
        let joined = format!("{text}, rpc error: code = Unknown desc = 401 Unauthorized");
        assert_eq!(classify::error(&joined), classify::error(text));
    }
    // The probe unmounts this path, so it must be one that containerd named.
    if let Some(mount) = classify::busy_mount(text) {
        assert!(text.contains(&*mount.to_string_lossy()));
    }
    if let Some(digest) = classify::committed_digest(text) {
        assert!(text.contains(&digest.to_string()));
    }
}

pub fn explain(data: &[u8]) {
    // Only the renderer's own styles may be there.
    static STYLE: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new("\x1b\\[[0-9]{1,2}m|\t").expect("valid"));
    let Ok(explanation) = explain::read(data) else { return };
    let (mut full, mut lines) = (Vec::new(), Vec::new());
    render::explanation::render(&explanation, &mut full).expect("writing to memory");
    render::explanation::render_lines(&explanation, &mut lines).expect("writing to memory");
    for shown in [full, lines] {
        let shown = String::from_utf8(shown).expect("text");
        assert_inert(&STYLE.replace_all(&shown, ""));
    }
    assert!(!explanation.is_empty() || explanation.images().is_empty());
}

pub fn agent_config(data: &[u8]) {
    let source = ConfigSource { flags: PartialConfig::default(), file: Some("file".into()) };
    let config = match source.config(&Ok(data.into())) {
        Ok(config) => config,
        Err(problem) => {
            let problem = problem.to_string();
            let line = problem.strip_prefix("file: line ").and_then(|rest| rest.split(':').next());
            let line: usize = line.and_then(|line| line.parse().ok()).expect("a line number");
            assert!((1..=data.split(|&byte| byte == b'\n').count()).contains(&line));
            return assert_eq!(text::printable(&problem, usize::MAX), problem);
        }
    };
    // Metrics show these names.
    assert!(config.images.iter().all(|image| image.parse::<Reference>().is_ok()));
    assert_eq!(config.images.iter().collect::<HashSet<_>>().len(), config.images.len());
    // Jitter and pauses stretch it, and a clock must still hold it.
    assert!(!config.interval.is_zero());
    assert!(std::time::Instant::now().checked_add(config.interval * 2).is_some());
}

pub fn listen_address(text: &str) {
    if let Ok(address) = cli::values::address(text) {
        assert_eq!(cli::values::address(&address.to_string()), Ok(address));
    }
}
