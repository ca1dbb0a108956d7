//! Bad image names.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    diagnose::remedy::Command,
    model::{Cause, Finding, InvalidReference as Bad, Mistake, Redactor, Reference, text},
};

const SHOWN_LIMIT: usize = 1024;
/// Stands for the rest of a command.
const ARGUMENTS: &str = " …";

/// The name as it was given, printable and without a login or a command's arguments.
pub fn shown(image: &str, redactor: &Redactor) -> String {
    static SCHEME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\s*[A-Za-z0-9-]+://").expect("valid"));
    static DIGEST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^@sha[0-9]+[^/@]*$").expect("valid"));

    if image.parse::<Reference>().is_ok() {
        return image.to_owned();
    }
    let start = SCHEME.find(image).map_or(0, |scheme| scheme.end());
    let mut at_signs = image.rmatch_indices('@').map(|(at, _)| at);
    let login_end = at_signs.find(|&at| !DIGEST.is_match(&image[at..]));
    if let Some(first_word) = command_word(image) {
        // That word may be the start of a login with a space in it.
        let first_word =
            if first_word.contains(':') && login_end.is_some() { "" } else { first_word };
        return text::printable(&format!("{first_word}{ARGUMENTS}"), SHOWN_LIMIT);
    }
    let image =
        login_end.map_or(image.to_owned(), |end| format!("{}…{}", &image[..start], &image[end..]));
    if image.contains('?') {
        redactor.quote(&image).to_string()
    } else {
        text::printable(&image, SHOWN_LIMIT)
    }
}

/// The first word, if `text` is a line of a script: it has an option, a pipe, an assignment, a
/// header or a login. Any later word may be a password.
fn command_word(text: &str) -> Option<&str> {
    static TEMPLATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{[^{}]*\}\}|\$\{[^{}]*\}").expect("valid"));
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let option = r"^--?[A-Za-z].*\s|\s--?[A-Za-z]";
        let login = r"(?i:authorization:|\slogin\s)";
        Regex::new(&format!(r"{option}|\||^[\w\s-]+=|{login}")).expect("valid")
    });
    let first_word = text.trim_start().split([' ', '\t', '=', '|']).next()?;
    let first_word =
        if first_word.starts_with('-') || first_word.contains('@') { "" } else { first_word };
    COMMAND.is_match(&TEMPLATE.replace_all(text, "")).then_some(first_word)
}

pub fn invalid(image: &str, why: &Bad) -> Finding {
    if image.ends_with(ARGUMENTS) {
        let summary = "This is not an image name: it looks like a command. The rest of it is not \
                       shown, because it may hold a password.";
        return Finding::new(Cause::ReferenceInvalid, summary)
            .with("given", format!("\"{image}\""))
            .fix("Give the image's name alone, or take this line out of the list.");
    }
    // These reasons quote a part of the name, which here may be a password.
    let why =
        if image.contains("…@") && !matches!(why, Bad::Scheme(_)) { &Bad::Login } else { why };
    let finding = Finding::new(
        Cause::ReferenceInvalid,
        format!(
            "This is not an image name: {why}. Kubelet reports InvalidImageName, and starts no \
             pull."
        ),
    );
    let (advice, fixed) = match why {
        Bad::Scheme(_) => (
            "Leave the scheme out. Whether a registry is reached by HTTP or HTTPS is a setting of \
             the node.",
            image.split_once("://").map(|(_, rest)| rest.to_owned()),
        ),
        Bad::Variable(_) => (
            "Expand the variable before the name reaches Kubernetes (envsubst, or a value for the \
             template). Kubernetes expands nothing in image names.",
            None,
        ),
        Bad::Space(_) => (
            "Remove the whitespace; look at the template's quoting and at line endings.",
            Some(
                image
                    .replace(r"\n", "")
                    .replace(r"\r", "")
                    .replace(r"\t", "")
                    .split_whitespace()
                    .collect(),
            ),
        ),
        Bad::UpperCase => {
            let end = image.rfind('/').map_or(0, |slash| slash + 1);
            let (name, tag) = image
                .split_at(image[end..].find([':', '@']).map_or(image.len(), |colon| end + colon));
            (
                "Write the repository in lower case; only the tag may have capitals.",
                Some(name.to_lowercase() + tag),
            )
        }
        Bad::Character('+') => {
            ("Tags cannot hold '+'. Publishers usually write it as '_' or '-'.", None)
        }
        Bad::Login => {
            ("Take the login out of the name, and give it in an image pull secret.", None)
        }
        Bad::Underscore(_) => (
            "Give the registry a DNS name without an underscore, and use that name or the \
             registry's address.",
            None,
        ),
        Bad::ImageId => {
            ("Use the image's name, or NAME@sha256:DIGEST with its manifest's digest.", None)
        }
        Bad::Empty | Bad::EmptyPart | Bad::EmptyTag => {
            ("A template value is probably empty. Fill it in.", None)
        }
        _ => (
            "Write the name as REGISTRY/REPOSITORY:TAG, or REGISTRY/REPOSITORY@sha256:DIGEST.",
            None,
        ),
    };
    let finding = finding.with("given", format!("\"{image}\""));
    match fixed.filter(|name| name.parse::<Reference>().is_ok()) {
        Some(meant) => finding
            .command(advice, Command::UseImageName(&meant))
            .with_mistake(Mistake::InvalidName { meant }),
        None => finding.fix(advice),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnosed(image: &str) -> Finding {
        invalid(&shown(image, &Redactor::default()), &image.parse::<Reference>().unwrap_err())
    }

    #[test]
    fn suggests_the_name_that_was_meant() {
        for (image, meant) in [
            ("https://quay.io/a:1", "quay.io/a:1"),
            ("quay.io/Team/A:V1", "quay.io/team/a:V1"),
            (" nginx: 1\r\n", "nginx:1"),
        ] {
            assert_eq!(diagnosed(image).fix.lines().last().unwrap().trim(), meant);
        }
    }

    #[test]
    fn a_login_in_the_name_is_not_repeated() {
        for image in [
            "me:hunter2@quay.io/a",
            "https://me:hunter2@quay.io/a",
            "me:a$hunter2@quay.io/a@sha256:1",
            "me:hunter2/x@quay.io",
            "me:hunter2://x@quay.io/a",
            "me:hunter2 -x@quay.io/a",
            "me:hunter2@shared.test/a",
            "curl -u me:hunter2 https://quay.io/v2/",
            "docker login -u me -p a@hunter2 quay.io",
            "docker login -u me -p $hunter2",
            "echo hunter2 | docker login --password-stdin",
            "export PASSWORD=hunter2",
            "--password=hunter2",
            "-p hunter2",
            "Authorization: token hunter2",
        ] {
            assert!(!format!("{:?}", diagnosed(image)).contains("hunter2"), "{image}");
        }
    }
}
