//! One run over many nodes: who may be asked next, and what each is told of the others.
//!
//! Between them the nodes may spend only half of a pull quota, and send a refused login only a few
//! times. So two nodes try each login first, and more follow as answers come.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Host, Reference, RunUsage, Share, SharedRun, request::Request};

/// One node's refusal may be that node's own fault, such as a proxy that drops the header.
const FIRST_NODES: usize = 2;

/// A registry, with one of the pull secrets for it or else with the nodes' own logins.
type Logins = (Option<Host>, Option<(String, String)>);

#[derive(Default)]
pub struct Run {
    key: String,
    nodes: BTreeMap<String, Member>,
    tries: BTreeMap<Logins, Tries>,
    /// By the login's id, the nodes on which it was refused.
    refused: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Default)]
struct Member {
    logins: BTreeSet<Logins>,
    share: Share,
    registry_shares: BTreeMap<String, Share>,
    spent: u64,
}

#[derive(Clone, Copy, Default)]
struct Tries {
    under_way: usize,
    ended: usize,
}

impl Run {
    /// `key` must be random.
    pub fn new(requests: &BTreeMap<String, Request>, key: String) -> Self {
        let member = |request| Member { logins: logins_of(request), ..Member::default() };
        let mut members: Vec<_> = requests.values().map(member).collect();
        let registries = members.iter().flat_map(|member| &member.logins);
        let registries: BTreeSet<_> = registries.map(|(registry, _)| registry.clone()).collect();
        share_out(&mut members, |_| true, |member, share| member.share = share);
        // A sandbox image may be on any of them.
        if !registries.contains(&None) {
            for registry in registries.iter().flatten() {
                let asks_it = |(known, _): &Logins| known.as_ref() == Some(registry);
                share_out(&mut members, asks_it, |member, share| {
                    member.registry_shares.insert(registry.to_string(), share);
                });
            }
        }
        Self { key, nodes: requests.keys().cloned().zip(members).collect(), ..Self::default() }
    }

    pub fn may_start(&self, node: &str) -> bool {
        self.nodes[node].logins.iter().all(|logins| {
            let Tries { under_way, ended } = self.tries.get(logins).copied().unwrap_or_default();
            under_way < FIRST_NODES.max(2 * ended)
        })
    }

    /// What to tell the node.
    pub fn start(&mut self, node: &str) -> SharedRun {
        let member = &self.nodes[node];
        for logins in &member.logins {
            self.tries.entry(logins.clone()).or_default().under_way += 1;
        }
        let refused = self.refused.iter();
        let refused = refused.filter(|(_, on)| on.len() >= FIRST_NODES || on.contains(node));
        SharedRun {
            key: self.key.clone(),
            share: member.share,
            registry_shares: member.registry_shares.clone(),
            spent: member.spent,
            refused_logins: refused.map(|(id, _)| id.clone()).collect(),
        }
    }

    /// `usage` is None if the node gave no answer.
    pub fn end(&mut self, node: &str, usage: Option<RunUsage>) {
        let Some(member) = self.nodes.get_mut(node) else { return };
        for logins in &member.logins {
            let tries = self.tries.entry(logins.clone()).or_default();
            tries.under_way -= 1;
            tries.ended += 1;
        }
        let Some(usage) = usage else { return };
        member.spent = usage.spent;
        for id in usage.refused_logins {
            self.refused.entry(id).or_default().insert(node.into());
        }
    }

    /// What the machine that runs the command is told, if it asks the registries after the nodes.
    pub fn for_caller(&self) -> SharedRun {
        SharedRun {
            key: self.key.clone(),
            spent: self.nodes.values().map(|member| member.spent).sum(),
            refused_logins: self.refused.keys().cloned().collect(),
            ..SharedRun::default()
        }
    }

    /// For another round, in which nodes that gave no answer are asked in another way.
    pub fn forget_tries(&mut self) {
        self.tries.clear();
    }
}

fn logins_of(request: &Request) -> BTreeSet<Logins> {
    let mut all = BTreeSet::new();
    for job in &request.jobs {
        let registry = job.image.parse::<Reference>().ok().map(|name| name.registry);
        if registry.is_none() && !job.is_sandbox_image {
            continue;
        }
        let secrets = job.secrets.iter().filter_map(|&at| request.secrets.get(at));
        let secrets = secrets.map(|secret| Some((secret.namespace.clone(), secret.name.clone())));
        all.extend(secrets.chain([None]).map(|secret| (registry.clone(), secret)));
    }
    all
}

/// Gives a share to each member that has such logins.
fn share_out(
    members: &mut [Member],
    counts: impl Fn(&Logins) -> bool,
    give: impl Fn(&mut Member, Share),
) {
    let sharers: Vec<_> = members.iter_mut().filter(|it| it.logins.iter().any(&counts)).collect();
    let of = sharers.len() as u64;
    for (index, member) in (0..).zip(sharers) {
        give(member, Share { index, of });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::request::RequestedJob;

    /// A node for each image, named `n00` and so on.
    fn run(images: &[&str]) -> Run {
        let request = |(at, image): (usize, &&str)| {
            let job = RequestedJob { image: (*image).into(), ..RequestedJob::default() };
            (format!("n{at:02}"), Request { jobs: vec![job], ..Request::default() })
        };
        Run::new(&images.iter().enumerate().map(request).collect(), "key".into())
    }

    #[test]
    fn a_quota_is_shared_only_among_the_nodes_that_ask_its_registry() {
        let mut run = run(&["quay.io/a", "nginx", "quay.io/b", "not a name"]);
        assert_eq!(run.start("n01").registry_shares["docker.io"], Share { index: 0, of: 1 });
        assert_eq!(run.start("n02").registry_shares["quay.io"], Share { index: 1, of: 2 });
    }

    #[test]
    fn two_nodes_try_a_login_before_the_others_do() {
        let mut run = run(&["quay.io/a", "quay.io/a", "quay.io/a", "nginx"]);
        run.start("n00");
        run.start("n01");
        assert_eq!(["n02", "n03"].map(|node| run.may_start(node)), [false, true]);
        run.end("n00", None);
        assert!(run.may_start("n02"));
    }

    #[test]
    fn a_login_is_withheld_once_two_nodes_have_had_it_refused() {
        let mut run = run(&["quay.io/a"; 3]);
        let mut told = Vec::new();
        for node in ["n00", "n00", "n01", "n02"] {
            let shared = run.start(node);
            told.push((shared.refused_logins.len(), shared.spent));
            run.end(node, Some(RunUsage { refused_logins: ["id".into()].into(), spent: 3 }));
        }
        assert_eq!(told, [(0, 0), (1, 3), (0, 0), (1, 0)]);
    }
}
