//! Whether the scheduler would let a workload onto a node, leaving aside how full that is.

use crate::model::inventory::{ClusterNode, Operator, Placement, Requirement, Taint};

const OS_LABELS: [&str; 3] =
    ["kubernetes.io/os", "beta.kubernetes.io/os", "node.kubernetes.io/windows-build"];
pub const ARCHITECTURE_LABELS: [&str; 2] = ["kubernetes.io/arch", "beta.kubernetes.io/arch"];
/// These tell of a node's state, which a fresh one does not share.
const PASSING_TAINTS: [&str; 4] =
    ["node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/", "node.cilium.io/"];

pub fn fits(placement: &Placement, node: &ClusterNode) -> bool {
    let tolerates = |taint: &Taint| {
        let is = |wanted: &Option<String>, own: &str| wanted.as_ref().is_none_or(|it| it == own);
        let mut all = placement.tolerations.iter();
        taint.effect == "PreferNoSchedule"
            || PASSING_TAINTS.iter().any(|start| taint.key.starts_with(start))
            || all.any(|it| {
                is(&it.key, &taint.key)
                    && is(&it.value, &taint.value)
                    && is(&it.effect, &taint.effect)
            })
    };
    meets(placement, node, |_| true) && node.taints.iter().all(tolerates)
}

/// For a workload whose own pool has no node at present.
pub fn fits_platform(placement: &Placement, node: &ClusterNode) -> bool {
    meets(placement, node, |it| is_about(it, &OS_LABELS) || is_about(it, &ARCHITECTURE_LABELS))
}

pub fn is_for_linux(placement: &Placement) -> bool {
    let labels = OS_LABELS[..2].iter().map(|&label| (label.into(), "linux".into())).collect();
    meets(placement, &ClusterNode { labels, ..ClusterNode::default() }, |it| {
        is_about(it, &OS_LABELS)
    })
}

fn is_about(rule: &Requirement, labels: &[&str]) -> bool {
    rule.label.as_deref().is_some_and(|label| labels.contains(&label))
}

fn meets(placement: &Placement, node: &ClusterNode, counts: impl Fn(&Requirement) -> bool) -> bool {
    let all_hold = |rules: &Vec<Requirement>| rules.iter().all(|it| !counts(it) || holds(it, node));
    all_hold(&placement.required)
        && (placement.alternatives.is_empty() || placement.alternatives.iter().any(all_hold))
}

fn holds(Requirement { label, operator, values }: &Requirement, node: &ClusterNode) -> bool {
    let own = label.as_ref().map_or(Some(&node.name), |label| node.labels.get(label));
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = || number(own).zip(number(values.first()));
    match operator {
        Operator::In => own.is_some_and(|own| values.contains(own)),
        Operator::NotIn => own.is_none_or(|own| !values.contains(own)),
        Operator::Exists => own.is_some(),
        Operator::DoesNotExist => own.is_none(),
        Operator::Gt => numbers().is_some_and(|(own, bound)| own > bound),
        Operator::Lt => numbers().is_some_and(|(own, bound)| own < bound),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::inventory::Toleration;

    #[test]
    fn labels_and_lasting_taints_decide() {
        let rule = |operator, value: &str| Requirement {
            label: Some("size".into()),
            operator,
            values: vec![value.into()],
        };
        let any_of = |rules: &[Requirement]| Placement {
            alternatives: rules.iter().map(|rule| vec![rule.clone()]).collect(),
            ..Placement::default()
        };
        let tolerating = |key: &str| Placement {
            tolerations: vec![Toleration { key: Some(key.into()), ..Toleration::default() }],
            ..Placement::default()
        };
        for (placement, taint, expected) in [
            (any_of(&[]), "node.kubernetes.io/unschedulable", true),
            (any_of(&[]), "gpu", false),
            (tolerating("gpu"), "gpu", true),
            (tolerating("spot"), "gpu", false),
            (any_of(&[rule(Operator::In, "9"), rule(Operator::Gt, "3")]), "karpenter.sh/x", true),
            (
                any_of(&[rule(Operator::NotIn, "4"), rule(Operator::Lt, "3")]),
                "karpenter.sh/x",
                false,
            ),
        ] {
            let taint = Taint { key: taint.into(), value: "1".into(), effect: "NoSchedule".into() };
            let labels = [("size".into(), "4".into())].into();
            let node = ClusterNode { labels, taints: vec![taint], ..ClusterNode::default() };
            assert_eq!(fits(&placement, &node), expected, "{placement:?}");
        }
    }
}
