//! The answers of many nodes, grouped by problem.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Display};

use serde::{Deserialize, Serialize};

use super::problem::{Problem, group_by};
use crate::model::{Finding, ImageResult, Report, SCHEMA_VERSION, Verdict, text};

/// Field for field as `cluster --output json` prints it.
#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterReport {
    schema_version: u32,
    pub images: Vec<ImageGroups>,
    pub unanswered: Vec<Unanswered>,
    /// Each node's own report.
    pub nodes: BTreeMap<String, Report>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ImageGroups {
    pub image: String,
    /// The worst first.
    pub groups: Vec<NodeGroup>,
    #[serde(default)]
    pub warnings: Vec<WarningGroup>,
}

/// Nodes with the same verdict and problem.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeGroup {
    pub verdict: Verdict,
    pub nodes: Vec<String>,
    /// The first node's.
    pub finding: Option<Finding>,
}

/// Nodes with the same warning.
#[derive(Debug, Serialize, Deserialize)]
pub struct WarningGroup {
    pub nodes: Vec<String>,
    /// The first node's.
    pub finding: Finding,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unanswered {
    pub node: String,
    pub reason: String,
}

impl ClusterReport {
    /// Each report has its results in the order of `images`.
    pub fn new(
        images: Vec<String>,
        answers: BTreeMap<String, Result<Report, impl Display>>,
    ) -> Self {
        let (mut nodes, mut unanswered) = (BTreeMap::new(), Vec::new());
        for (node, answer) in answers {
            match answer {
                Ok(report) => drop(nodes.insert(text::printable(&node, 253), report)),
                Err(reason) => {
                    let reason = text::printable(reason.to_string().trim(), 500);
                    unanswered.push(Unanswered { node: text::printable(&node, 253), reason });
                }
            }
        }
        let image = |(at, image)| ImageGroups {
            image,
            groups: groups(&nodes, at),
            warnings: warnings(&nodes, at),
        };
        let images = images.into_iter().enumerate().map(image).collect();
        Self { schema_version: SCHEMA_VERSION, images, unanswered, nodes }
    }

    pub fn verdict(&self) -> Verdict {
        let verdicts = self.images.iter().map(|image| self.verdict_of(image));
        verdicts.max().unwrap_or(Verdict::Incomplete)
    }

    /// A node that did not answer prevents a pass, but hides no other node's failure.
    pub fn verdict_of(&self, image: &ImageGroups) -> Verdict {
        let unanswered = (!self.unanswered.is_empty()).then_some(Verdict::Incomplete);
        let verdicts = image.groups.iter().map(|group| group.verdict);
        verdicts.chain(unanswered).max().unwrap_or(Verdict::Incomplete)
    }

    /// The nodes that did not answer, by reason.
    pub fn unanswered_by_reason(&self) -> BTreeMap<&str, Vec<String>> {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for Unanswered { node, reason } in &self.unanswered {
            nodes.entry(&**reason).or_default().push(node.clone());
        }
        nodes
    }
}

fn results(
    nodes: &BTreeMap<String, Report>,
    image: usize,
) -> impl Iterator<Item = (&String, &ImageResult)> {
    nodes.iter().filter_map(move |(node, report)| Some((node, report.results.get(image)?)))
}

/// Groups the nodes by their result for the image at index `image`.
fn groups(nodes: &BTreeMap<String, Report>, image: usize) -> Vec<NodeGroup> {
    let mut groups =
        group_by(results(nodes, image), |&(_, result)| (result.verdict, Problem::behind(result)));
    groups.sort_by_key(|group| {
        let (_, first) = group[0];
        (Reverse((first.verdict, group.len())), Problem::behind(first))
    });
    let groups = groups.into_iter().map(|group| {
        let (_, first) = group[0];
        NodeGroup {
            verdict: first.verdict,
            nodes: group.iter().map(|&(node, _)| node.clone()).collect(),
            finding: first.reason().cloned(),
        }
    });
    groups.collect()
}

/// Every warning but those that give the reason for an incomplete verdict.
fn warnings(nodes: &BTreeMap<String, Report>, image: usize) -> Vec<WarningGroup> {
    let warnings = results(nodes, image).flat_map(|(node, result)| {
        let warnings = result.warnings.iter().skip((result.verdict == Verdict::Incomplete).into());
        warnings.map(move |warning| (node, warning))
    });
    let groups =
        group_by(warnings, |&(_, warning)| Problem::of(warning)).into_iter().map(|group| {
            let mut nodes: Vec<_> = group.iter().map(|&(node, _)| node.clone()).collect();
            nodes.dedup();
            WarningGroup { nodes, finding: group[0].1.clone() }
        });
    groups.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cause, Node, samples};

    fn cluster(answers: Vec<Option<ImageResult>>) -> ClusterReport {
        let report = |result| Report::new(Node::default(), vec![result]);
        let answers = answers.into_iter().enumerate();
        let answers =
            answers.map(|(n, result)| (format!("n{n}"), result.map(report).ok_or("none")));
        ClusterReport::new(vec!["app".into()], answers.collect())
    }

    #[test]
    fn a_missing_answer_is_no_pass_and_hides_no_failure() {
        let [pass, fail] = [samples::result(None), samples::failure(Cause::Nxdomain)].map(Some);
        let cases = [vec![pass.clone()], vec![pass, None], vec![None], vec![fail, None]];
        assert_eq!(cases.map(|answers| cluster(answers).verdict().exit_code()), [0, 3, 3, 1]);
    }

    #[test]
    fn each_warning_is_given_with_its_nodes_whatever_their_verdicts() {
        let warned = |verdict, causes: &[Cause]| {
            let warnings = causes.iter().copied().map(samples::finding).collect();
            Some(ImageResult { verdict, warnings, ..samples::result(None) })
        };
        let report = cluster(vec![
            warned(Verdict::Pass, &[]),
            warned(Verdict::Pass, &[Cause::NoPlatform]),
            warned(Verdict::Incomplete, &[Cause::Interrupted, Cause::NoPlatform]),
        ]);
        let [only] = &report.images[0].warnings[..] else { panic!("{report:?}") };
        assert_eq!((only.finding.cause, only.nodes.join(" ")), (Cause::NoPlatform, "n1 n2".into()));
    }
}
