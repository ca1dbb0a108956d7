//! Many agents with the real schedule and claims, against Leases in memory and a simulated clock.
//! `cargo test --lib simulation -- --nocapture` prints the load.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    ops::Range,
    time::{Duration, Instant},
};

use super::{
    claim::{Reply, Request, Step},
    schedule::{Schedule, Subject},
};
use crate::{kube::running::RunningPod, model::PodIdentity};

const INTERVAL: Duration = Duration::from_mins(5);
/// On every node, as DaemonSets are.
const COMMON_IMAGES: usize = 5;
const OTHER_IMAGES: usize = 495;
const NODE_IMAGES: usize = 20;

#[derive(Default)]
struct ApiServer {
    /// The holder and the version.
    leases: HashMap<Subject, (usize, String)>,
    is_down: bool,
    reads: usize,
    writes: usize,
}

impl ApiServer {
    fn answer(&mut self, node: usize, subject: &Subject, request: Request) -> Reply {
        let lease = self.leases.get(subject).cloned();
        match request {
            _ if self.is_down => Reply::Failed,
            Request::Read => {
                self.reads += 1;
                let found = |(holder, version)| Reply::Found { is_own: holder == node, version };
                lease.map_or(Reply::Absent, found)
            }
            Request::Write(over) => {
                self.writes += 1;
                if over != lease.map(|(_, version)| version) {
                    return Reply::Overtaken;
                }
                let version = self.writes.to_string();
                self.leases.insert(subject.clone(), (node, version.clone()));
                Reply::Written { version }
            }
        }
    }
}

struct Cluster {
    now: Instant,
    agents: Vec<Option<Schedule>>,
    looks: BinaryHeap<Reverse<(Instant, usize)>>,
    api: ApiServer,
    last_probes: HashMap<String, Instant>,
    probes: usize,
}

fn images(node: usize) -> impl Iterator<Item = usize> {
    let own = NODE_IMAGES - COMMON_IMAGES;
    let others = (0..own).map(move |n| COMMON_IMAGES + (node * own + n) % OTHER_IMAGES);
    (0..COMMON_IMAGES).chain(others)
}

impl Cluster {
    /// All of its agents start at the same moment.
    fn new(nodes: usize) -> Self {
        let mut cluster = Self {
            now: Instant::now(),
            agents: Vec::new(),
            looks: BinaryHeap::new(),
            api: ApiServer::default(),
            last_probes: HashMap::new(),
            probes: 0,
        };
        cluster.add(nodes);
        cluster
    }

    fn add(&mut self, nodes: usize) {
        for node in self.agents.len()..self.agents.len() + nodes {
            let mut schedule = Schedule::new(node as u64);
            schedule.set_node_kind(Some(crate::model::KindKey::default()));
            for image in images(node) {
                let (namespace, uid) = (format!("team-{}", image % 4), image.to_string());
                let running = RunningPod { workload: "pod/web".into(), images: vec![uid.clone()] };
                schedule.update(&PodIdentity { namespace, uid, ..<_>::default() }, Some(running));
            }
            self.agents.push(Some(schedule));
            self.looks.push(Reverse((self.now, node)));
        }
    }

    /// They release nothing.
    fn kill(&mut self, nodes: Range<usize>) {
        self.agents[nodes].fill_with(|| None);
    }

    /// Gives the number of images that were probed. None may be probed twice within an interval.
    fn run(&mut self, intervals: u32) -> usize {
        let (began, end) = (self.now, self.now + INTERVAL * intervals);
        while let Some(&Reverse((now, node))) = self.looks.peek().filter(|it| it.0.0 < end) {
            self.looks.pop();
            let Some(agent) = &mut self.agents[node] else { continue };
            while let Some(mut turn) = agent.start(now, INTERVAL) {
                let mut step = Step::Ask(turn.claim.begin());
                while let Step::Ask(request) = step {
                    let reply = self.api.answer(node, &turn.subject, request);
                    step = turn.claim.advance(reply, now, INTERVAL);
                }
                if step == Step::Probe {
                    self.probes += 1;
                    let last = self.last_probes.insert(turn.subject.image.clone(), now);
                    assert!(last.is_none_or(|last| now - last >= INTERVAL), "{}", turn.subject);
                }
                agent.finish(turn, now, INTERVAL);
            }
            self.looks.push(Reverse((agent.next_look(now, INTERVAL), node)));
        }
        self.now = end;
        self.last_probes.values().filter(|&&at| at >= began).count()
    }
}

#[test]
fn probes_grow_with_the_images_and_not_with_the_nodes() {
    const INTERVALS: u32 = 7;
    let all = COMMON_IMAGES + OTHER_IMAGES;
    for nodes in [100, 1000] {
        let mut cluster = Cluster::new(nodes);
        let counts = |it: &Cluster| [it.probes, it.api.reads, it.api.writes];
        assert_eq!(cluster.run(1), all);
        let first = counts(&cluster);
        assert_eq!(cluster.run(INTERVALS), all);
        let later = counts(&cluster);
        let [probes, reads, writes] =
            [0, 1, 2].map(|at| (later[at] - first[at]) / INTERVALS as usize);
        println!(
            "{nodes} nodes, {all} images: probes, reads and writes are {first:?} in the first \
             interval, and then {:?} in each",
            [probes, reads, writes]
        );
        assert!((all * 3 / 4..=all).contains(&probes), "{probes}");
        assert!(writes <= all && reads <= nodes * NODE_IMAGES / 3, "{writes} and {reads}");
    }
}

#[test]
fn the_images_of_agents_that_die_pass_to_others() {
    let mut cluster = Cluster::new(100);
    let all = cluster.run(2);
    cluster.kill(0..50);
    cluster.add(10);
    assert!(cluster.run(2) < all);
    // One term to see the last renewal, and one to see no other.
    cluster.run(5);
    assert_eq!(cluster.run(2), all);
}

#[test]
fn an_outage_of_the_api_server_changes_nothing_for_a_registry() {
    let mut cluster = Cluster::new(100);
    let all = cluster.run(2);
    cluster.api.is_down = true;
    cluster.add(50);
    cluster.run(6);
    assert_eq!(cluster.run(2), all);
}
