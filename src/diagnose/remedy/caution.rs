//! Why a plan may do harm on this node. A plan with a caution has no script.

use super::{
    place,
    plan::{Edit, JsonAddition, Plan, Step},
};
use crate::{
    diagnose::runtime::terms::broken_config,
    model::{
        Cause,
        profile::{NodeProfile, Notice},
        text,
    },
};

/// Paragraphs for a person to read before the steps. `cause` is what the plan is to cure.
pub fn cautions(plan: &Plan, cause: Cause, node: &NodeProfile) -> Vec<String> {
    let mut cautions: Vec<_> = plan.steps.iter().filter_map(linked_file).collect();
    if plan.restarts() && place::restart(node).is_some() {
        cautions.extend(broken_config(node).or_else(|| pending_config(plan, cause, node)));
        cautions.extend(pending_variables(node).filter(|_| !plan.is_pending_edit));
    } else if plan.loads_config() {
        cautions.extend(broken_config(node));
    }
    cautions
}

fn linked_file(step: &Step) -> Option<String> {
    let (Step::Edit(Edit { file, save_as: None, .. })
    | Step::AddToJson(JsonAddition { at: Some((file, _)), .. })) = step
    else {
        return None;
    };
    file.is_linked.then(|| {
        format!(
            "{} is a link, or has a hard link. Check what else reads that file before you edit it.",
            file.path.display()
        )
    })
}

/// A restart also loads whatever else has changed since the last one, which may be half done.
fn pending_config(plan: &Plan, cause: Cause, node: &NodeProfile) -> Option<String> {
    let is_the_fix = plan.only_restarts() && !matches!(cause, Cause::TrustStale | Cause::Leaked);
    node.notices.iter().find_map(|notice| match notice {
        Notice::Stale { file, .. } if !is_the_fix => Some(format!(
            "{} has an edit that is not loaded yet, and a restart would load it too. First load or \
             revert that edit, and run pullprobe again.",
            file.display()
        )),
        _ => None,
    })
}

fn pending_variables(node: &NodeProfile) -> Option<String> {
    let pending = &node.daemon()?.service.pending;
    let (_, file) = pending.first()?;
    let names = pending.iter().filter(|(_, source)| source == file).map(|(name, _)| name);
    Some(format!(
        "{} has an edit to {} that is not loaded yet. This fix would load it or override it. First \
         load or revert that edit, and run pullprobe again.",
        file.display(),
        text::list(names)
    ))
}
