//! Logins that the node has, and that a refused pull did not use.

use crate::{
    diagnose::{context::PullContext, runtime::terms::terms},
    model::{Finding, Host, LoginSource, Quoted, observation::Fault},
};

pub fn other_key(
    finding: Finding,
    source: &LoginSource,
    key: &Quoted,
    needed: &Host,
    pull: &PullContext<'_>,
) -> Finding {
    let rule = if matches!(source, LoginSource::RuntimeConfig(..)) {
        let named_in =
            pull.route.source.as_ref().map(|file| format!(" (named in {})", file.display()));
        format!(
            "{runtime} looks for the host that it contacts, {needed}{}",
            named_in.unwrap_or_default(),
            runtime = terms(pull.node).name
        )
    } else {
        format!("kubelet looks for one that fits the image's name, such as {needed}")
    };
    finding
        .and(format!("There is a login in {source} under the key {key}, but {rule}."))
        .fix(format!("If that login is meant for this pull, add it there under the key {needed}."))
}

pub fn displaced(
    finding: Finding,
    unused: &LoginSource,
    fault: &Fault,
    pull: &PullContext<'_>,
) -> Finding {
    let runtime = terms(pull.node).name;
    let used = fault.registry().and_then(|fault| fault.place.login.as_ref());
    if let (LoginSource::RuntimeConfig(..), Some(used)) = (unused, used) {
        let used = &used.source;
        return finding
            .and(format!(
                "That login displaces the one in {unused}, which {runtime} uses only when kubelet \
                 gives it none."
            ))
            .fix(format!("Or take it out of {used}, so that {runtime} uses its own."));
    }
    let mut sources = pull.logins.searched.iter().map(|list| &list.source);
    let read = sources.find(|source| matches!(source, LoginSource::File(_)));
    let (why, file) = match (read, &pull.node.login_file) {
        (Some(read), _) => (format!("reads only {read}"), read.to_string()),
        (None, Some(file)) => ("does not look there".into(), file.display().to_string()),
        (None, None) => return finding,
    };
    // A login of the node's would serve every pod on it.
    let fix = if pull.is_for_container {
        "If that login is meant for this pod, put it in a pull secret.".into()
    } else {
        format!("If that login is meant for every pod on the node, copy it into {file}.")
    };
    finding.and(format!("{unused} has a login for this image, but kubelet {why}.")).fix(fix)
}
