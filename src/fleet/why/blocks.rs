//! The answer of `why` by mistake: the results that one row and one fix stand for.

use std::{cmp::Reverse, collections::HashMap, mem::discriminant};

use super::report::{PodAnswer, WhyReport};
use crate::{
    fleet::problem::{Problem, group_by},
    model::{
        Finding, ImageResult, Mistake, Verdict,
        cure::{Change, Cure},
    },
};

/// One image of one pod.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub pod: &'a PodAnswer,
    pub result: &'a ImageResult,
    /// The reason for its verdict. If it passes, this says what has been fixed.
    pub finding: &'a Finding,
    pub cure: Option<&'a Cure>,
}

/// The entries that have one mistake. There is at least one, and the first is the best seen.
pub type Block<'a> = Vec<Entry<'a>>;

#[derive(PartialEq, Eq, Hash)]
enum Likeness<'a> {
    Mistake(Mistake),
    Problem(Problem<'a>),
}

impl<'a> Entry<'a> {
    /// One wrong tag in all the images of a release is one mistake.
    fn likeness(&self) -> Likeness<'a> {
        Likeness::Mistake(match self.finding.mistake.as_deref() {
            None | Some(Mistake::Unknown) => {
                let problem = Problem::behind(self.result);
                return Likeness::Problem(problem.unwrap_or_else(|| Problem::of(self.finding)));
            }
            Some(Mistake::NoSuchTag { tag, .. }) => {
                Mistake::NoSuchTag { repository: String::new(), tag: tag.clone() }
            }
            Some(Mistake::TagSpelling { tag, image }) => {
                let spelled = image.rsplit(':').next().unwrap_or_default();
                Mistake::TagSpelling { tag: tag.clone(), image: spelled.into() }
            }
            Some(mistake) => mistake.clone(),
        })
    }
}

impl WhyReport {
    /// Failures first, and of those the one that stops the most pods.
    pub fn blocks(&self) -> Vec<Block<'_>> {
        let mut blocks = group_by(self.entries(), |entry| {
            let proposal = entry.cure.map(|cure| &cure.proposal);
            let change = proposal.and_then(|proposal| proposal.changes.first());
            let added = match change {
                Some(Change::AddSecret { name }) => Some(name),
                _ => None,
            };
            let changes = proposal.iter().flat_map(|proposal| &proposal.changes);
            let kinds: Vec<_> = changes.map(discriminant).collect();
            let restart = proposal.and_then(|proposal| proposal.restart_reason());
            (entry.result.verdict, entry.likeness(), kinds, added, restart)
        });
        for block in &mut blocks {
            block.sort_by_key(|entry| !entry.pod.seen_from_node);
        }
        blocks.sort_by_key(|block| Reverse((block[0].result.verdict, block.len())));
        blocks
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        let mut cures = HashMap::<_, Vec<_>>::new();
        for cure in &self.cures {
            let workload = format!("{}/{}", cure.target.namespace, cure.target.workload);
            cures.entry((workload, cure.image.clone())).or_default().push(cure);
        }
        let mut entries = Vec::new();
        for pod in &self.pods {
            let name = pod.name.rsplit('/').next().unwrap_or_default();
            let is_for_pod = |cure: &&Cure| {
                cure.target.pods.is_empty() || cure.target.pods.iter().any(|own| own.name == name)
            };
            for result in &pod.results {
                let is_fixed =
                    |first: &&Finding| result.verdict == Verdict::Pass && first.did_not_recur;
                let finding = result.reason().or(result.warnings.first().filter(is_fixed));
                let of_workload = cures.get(&(pod.workload.clone(), result.image.clone()));
                let cure = of_workload.and_then(|all| all.iter().copied().find(is_for_pod));
                entries.extend(finding.map(|finding| Entry { pod, result, finding, cure }));
            }
        }
        entries
    }
}
