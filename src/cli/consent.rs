//! Asking before a pod is started on a node.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Write},
};

use tokio_util::sync::CancellationToken;

use super::output;
use crate::{kube::probe_pod::Plan, model::text};

const NODES_NAMED: usize = 8;

/// Says what will be created. Unless `is_agreed`, it asks whoever has the controlling terminal,
/// wherever the standard streams go. With no such terminal there is nobody to ask.
pub async fn ask(plans: &[Plan], is_agreed: bool, stop: &CancellationToken) -> bool {
    let Some(notice) = notice(plans) else { return true };
    output::to_stderr(&notice);
    if is_agreed {
        return true;
    }
    let Ok(mut terminal) = File::options().read(true).write(true).open("/dev/tty") else {
        return true;
    };
    // A pipe may hold the notice back until the command ends.
    let unseen = if io::stderr().is_terminal() { String::new() } else { notice + "\n" };
    let reply = tokio::task::spawn_blocking(move || {
        write!(terminal, "{unseen}Go on? [y/N] ").ok()?;
        BufReader::new(terminal).lines().next()?.ok()
    });
    let reply = stop.run_until_cancelled(reply).await.and_then(|reply| reply.ok()?);
    reply.is_some_and(|reply| ["y", "yes"].contains(&&*reply.trim().to_lowercase()))
}

fn notice(plans: &[Plan]) -> Option<String> {
    let names = plans.iter().take(NODES_NAMED).map(|plan| plan.node.clone());
    let more =
        (plans.len() > NODES_NAMED).then(|| format!("and {} more", plans.len() - NODES_NAMED));
    let namespaces: BTreeSet<_> = plans.iter().map(|plan| &plan.namespace).collect();
    let pulls = if plans.iter().any(|plan| plan.must_pull) {
        "pulls again an image that the node has, as AlwaysPullImages demands"
    } else {
        "pulls no image"
    };
    let notice = format!(
        "pullprobe will start a pod on {}, with a ConfigMap, in namespace {}, and remove them \
         afterwards. Such a pod runs as root with hostPID, hostNetwork, SYS_PTRACE and \
         DAC_READ_SEARCH, {pulls}, and is sent the probe ({} before compression). \
         --dry-run shows it.",
        text::list(names.chain(more)),
        text::list(namespaces),
        text::bytes(plans.first()?.payload.bytes()),
    );
    Some(textwrap::fill(&text::printable(&notice, 4000), 100))
}
