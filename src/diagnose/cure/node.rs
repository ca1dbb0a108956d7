//! Making a node's fix with no SSH.

use super::kubectl::{Kubectl, quoted};
use crate::model::{Cause, Finding, Mistake, Stage};

pub(super) const LEAD: &str = "With no SSH, this opens a root shell on the node. IMAGE is one with \
                               chroot that the node has or can pull, such as busybox:";

/// Whether the fix is made on a node.
pub(super) fn is_for_node(finding: &Finding) -> bool {
    use Cause::{
        CredentialsUnusable, LayerNoSpace, NeverPull, NotSeenFromNode, OtherNode,
        RuntimePullFailed, StoreFailed, UnknownAuthority,
    };
    match finding.mistake.as_deref() {
        Some(
            Mistake::ExpiredLogin { .. }
            | Mistake::ProviderFails { .. }
            | Mistake::MirrorPassword { .. },
        ) => true,
        _ if finding.script.is_some() => true,
        Some(_) => false,
        None => match finding.cause {
            CredentialsUnusable | NeverPull | NotSeenFromNode | OtherNode | RuntimePullFailed => {
                false
            }
            Cause::LayerDamaged | LayerNoSpace | StoreFailed | UnknownAuthority => true,
            _ => matches!(finding.stage, Stage::Runtime | Stage::Config | Stage::Unmount),
        },
    }
}

pub(super) fn shell(node: &str, kubectl: &Kubectl) -> [String; 2] {
    let start = kubectl.in_namespace("kube-system");
    [
        format!("{start} debug {} -it --profile=sysadmin \\", quoted([format!("node/{node}")])),
        "  --image=IMAGE --image-pull-policy=IfNotPresent -- chroot /host sh".into(),
    ]
}

/// Adds the way onto the node to a fix that is made there.
pub fn with_node_shell(finding: Finding, node: &str, kubectl: &Kubectl) -> Finding {
    if is_for_node(&finding) { finding.fix(LEAD).lines(shell(node, kubectl)) } else { finding }
}
