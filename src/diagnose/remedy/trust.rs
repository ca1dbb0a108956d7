//! Adding a CA to the node's own roots.

use std::path::Path;

use super::{
    change::Ca,
    plan::{Input, Plan, Step},
};
use crate::model::profile::{NodeProfile, Puller};

pub fn copy(ca: &Ca<'_>, to: &Path) -> Step {
    Step::Copy { from: ca.file.map_or(Input::Ca, |it| Input::CaAt(it.into())), to: to.into() }
}

pub fn system_wide(ca: &Ca<'_>, node: &NodeProfile) -> Plan {
    let store = &node.trust_store;
    // Go loads every file in these directories, beside the bundle. OpenSSL does not.
    let mut directories = node.roots.sources.iter().skip(1).map(|(directory, _)| directory);
    let loaded = directories.next().filter(|_| node.puller != Puller::GetUrl);
    let loaded = loaded.map(|directory| directory.join(format!("{}.pem", ca.name)));
    let anchor = |directory: &str| Path::new(directory).join(format!("{}.crt", ca.name));
    let plan = match (store.tool, loaded) {
        (Some(tool), _) if !store.has_hand_added_roots.wait() => {
            Plan::of([copy(ca, &anchor(tool.directory())), Step::RebuildBundle(tool)])
        }
        (Some(tool), Some(link)) => {
            let target = anchor(tool.directory());
            Plan::of([copy(ca, &target), Step::Link { target, link }]).note(format!(
                "Do not run {} on this node: its bundle has a CA that was added by hand, and that \
                 would drop it.",
                tool.command()
            ))
        }
        (None, Some(file)) => Plan::of([copy(ca, &file)]),
        (_, None) => {
            let bundle = node.roots.sources.first().map(|(file, _)| file.display().to_string());
            let bundle = bundle.unwrap_or_else(|| "the node's bundle".into());
            let advice = format!("Add the text of {} to {bundle}.", ca.shown().display());
            Plan::of([Step::by_hand(advice, [])])
        }
    };
    plan.then(Plan::of([Step::Restart]))
}
