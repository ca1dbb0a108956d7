//! A Go error read as its chain: `step: step: …: fault`, from the outermost link to the innermost.
//!
//! Only the first [`MAX_MESSAGE`] bytes are read. A link that no table knows is kept and means
//! nothing, so a new wrapper changes no answer.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    faults::{Conclusion, Fault, Symptom},
    normalize::normalize,
    pattern::{Scope, regex},
    rules::{self, Rules},
    steps::Step,
};

/// Many times the longest real message, signed URL included.
pub const MAX_MESSAGE: usize = 16 << 10;

/// Text within a message that is about something other than its failure.
const ASIDES: &[&str] = &[
    // containers/image puts its mirrors' errors before the one that it stopped on,
    r"\(Mirrors also failed: (?s:.*)\]\)",
    // and the reason why it could not resume after the one why it had to.
    r"\((?:after|while) reconnecting(?s:.*)",
    // CRI-O tries a failed image again as an artifact.
    "; artifact err: (?s:.*)",
    // Docker's own API has a status for each failed pull, whatever the registry said.
    r"[45]0[0-9] (?:Server|Client) Error(?: for http\S+)?: (?:Internal Server Error|Not Found)",
    r"API error \([45]0[0-9]\)|\(HTTP code [45]0[0-9]\)|Status [45]0[0-9]: \{",
];

/// kubelet tries each login in turn, and joins the errors as `[a, b]`.
const NEXT_TRY: &str = concat!(
    ", (?:rpc error: code|failed to pull and unpack|Error response from daemon",
    "|initializing source|unable to (?:try )?pull)"
);

/// The most logins whose errors are read.
const MAX_TRIES: usize = 16;

#[derive(Debug)]
pub struct Link {
    pub steps: Vec<Step>,
    pub fault: Option<Fault>,
    /// Where the link ends in [`Chain::text`].
    pub end: usize,
    is_of_a_pull: bool,
}

#[derive(Debug)]
pub struct Chain {
    /// The error without its asides.
    pub text: String,
    /// What follows from a step that owns its faults, if the chain has one.
    pub owner: Option<Conclusion>,
    pub links: Vec<Link>,
    /// Whether it has a phrase that only a pull prints.
    pub is_of_a_pull: bool,
}

impl Chain {
    pub fn parse(message: &str) -> Self {
        static LINK_END: LazyLock<Regex> =
            LazyLock::new(|| regex(r#"^\[|:[ \t\r\n]+[\[(]?|desc = |(?:err|error|msg)=\\*"|\(""#));
        static ASIDE: LazyLock<Regex> = LazyLock::new(|| regex(&ASIDES.join("|")));
        let text = ASIDE.replace_all(bounded(message), ": ").into_owned();
        let rules = rules::compiled();
        let mut start = 0;
        let ends = LINK_END.find_iter(&text).map(|found| found.end()).chain([text.len()]);
        let links: Vec<_> = ends
            .map(|end| {
                let words = normalize(&text[std::mem::replace(&mut start, end)..end]);
                // A bracket opens kubelet's list of errors, or a quoted one.
                Link::read(words.trim_end_matches(['[', '(']), end, &rules)
            })
            .collect();
        let owner = rules.owners.matches(&normalize(&text)).next();
        let is_of_a_pull = owner.is_some_and(|(_, scope)| scope == Scope::Pull)
            || links.iter().any(|link| link.is_of_a_pull);
        Self { text, owner: owner.map(|(conclusion, _)| conclusion), links, is_of_a_pull }
    }

    /// The same error as met within `step`, which its text does not name.
    pub fn within(mut self, step: Step) -> Self {
        self.links.insert(0, Link { steps: vec![step], fault: None, end: 0, is_of_a_pull: true });
        self
    }

    /// Whether it comes from making a container or a sandbox, with no pull on the way.
    pub fn is_creating_container(&self) -> bool {
        use Step::{
            Blob, Create, Manifest, Ping, PullAndUnpack, Request, Resolve, Signature, Token,
            Wrapper,
        };
        let of_a_pull =
            [Wrapper, PullAndUnpack, Resolve, Ping, Signature, Manifest, Token, Blob, Request];
        let mut steps = self.links.iter().flat_map(|link| &link.steps);
        let innermost = steps.rfind(|&step| *step == Create || of_a_pull.contains(step));
        let has_refusal =
            self.links.iter().any(|link| matches!(link.fault, Some(Fault::Reason(_))));
        innermost == Some(&Create) && !has_refusal
    }

    /// The link after which all is a server's own words. They may quote its own failed requests.
    pub fn answer(&self) -> Option<usize> {
        // After a fault, `unknown:` is containerd's name for its class, and no registry's code.
        let is_fault =
            |link: &Link| matches!(link.fault, Some(Fault::Known(_) | Fault::Symptom(_)));
        let is_answer = |link: &Link| link.steps.contains(&Step::Answer);
        // Docker puts a registry's code before the whole of containerd's error.
        let is_prefix = |at: usize| {
            let next = self.links.get(at + 1).map_or(&[][..], |link| &link.steps);
            next == [Step::Resolve] || next == [Step::Blob]
        };
        let mut links = self.links.iter().enumerate();
        let (at, link) =
            links.find(|&(at, link)| is_answer(link) && !is_prefix(at) || is_fault(link))?;
        is_answer(link).then_some(at)
    }

    /// The text without a server's own words.
    pub fn client_text(&self) -> &str {
        self.answer().map_or(&self.text, |at| &self.text[..self.links[at].end])
    }
}

impl Link {
    fn read(words: &str, end: usize, rules: &Rules) -> Self {
        let (steps, step_scopes): (Vec<_>, Vec<_>) = rules.steps.matches(words).unzip();
        let known = rules.known.matches(words).next();
        let answer = rules.answers.matches(words).next();
        let symptom = rules.symptoms.matches(words).next();
        let symptom = symptom.map(|(symptom, scope)| (Fault::Symptom(symptom), scope));
        let reason = answer.filter(|(fault, _)| matches!(fault, Fault::Reason(_)));
        // A status comes before the phrases, which the body of an error page may hold too.
        let fault = (reason.map(|(fault, _)| fault))
            .or_else(|| in_numbers(words, rules))
            .or_else(|| Some(known.or(answer).or(symptom)?.0));
        let fault_scopes = [known, answer, symptom].into_iter().flatten().map(|(_, scope)| scope);
        let is_of_a_pull = fault_scopes.chain(step_scopes).any(|scope| scope == Scope::Pull);
        Self { steps, fault, end, is_of_a_pull }
    }
}

/// A fault that is told in numbers: two sizes that differ, or an HTTP status.
fn in_numbers(words: &str, rules: &Rules) -> Option<Fault> {
    if let Some(sizes) = rules.sizes.captures(words) {
        let is_short = sizes[1].parse::<u64>().ok()? < sizes[2].parse().ok()?;
        return Some(Fault::Symptom(if is_short {
            Symptom::TooShort
        } else {
            Symptom::WrongBytes
        }));
    }
    Some(Fault::Status(rules.status.captures(words)?[1].parse().ok()?))
}

/// The error of each login that kubelet tried, in order.
pub fn tries(message: &str) -> Vec<&str> {
    static NEXT: LazyLock<Regex> = LazyLock::new(|| regex(NEXT_TRY));
    let message = bounded(message);
    let ends = NEXT.find_iter(message).map(|next| next.start()).chain([message.len()]);
    let mut start = 0;
    ends.take(MAX_TRIES).map(|end| &message[std::mem::replace(&mut start, end)..end]).collect()
}

fn bounded(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_MESSAGE)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_link_has_its_steps_and_its_fault() {
        let chain = Chain::parse(r#"new wrapper: Get "https://r.test/v2/a/blobs/b": EOF"#);
        let links: Vec<_> = chain.links.iter().map(|link| (&link.steps[..], link.fault)).collect();
        let closed = Some(Fault::Symptom(Symptom::Closed));
        assert_eq!(links, [(&[][..], None), (&[Step::Blob, Step::Request], None), (&[], closed)]);
    }

    #[test]
    fn logins_past_the_limit_are_not_read() {
        let errors = vec!["rpc error: code = Unknown desc = EOF"; MAX_TRIES + 1].join(", ");
        assert_eq!(tries(&errors).len(), MAX_TRIES);
    }

    #[test]
    fn text_past_the_limit_is_not_read() {
        let chain = Chain::parse(&format!("a{}: no such host", "é".repeat(MAX_MESSAGE / 2)));
        assert_eq!((chain.text.len(), chain.links.len()), (MAX_MESSAGE - 1, 1));
    }
}
