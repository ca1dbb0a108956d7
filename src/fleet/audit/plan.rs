//! One probe for each distinct image and login, on each kind of node that may need it.

use std::collections::{BTreeMap, HashMap};

use super::{
    kinds::{NodeKind, Pools, Surveyed, keep_secrets_apart},
    placement::{fits, fits_platform},
};
use crate::model::{
    Audit, Depth, FetchedSecret, PodImage, PodSecret, PodSecrets, PullPolicy, Reference, Secret,
    SecretState,
    inventory::{ClusterNode, Placement, Running, Workload},
    request::{Request, RequestedJob},
    text,
};

/// One image of one workload.
pub(super) struct Need {
    pub workload: usize,
    pub image: PodImage,
    /// One for each kind of node.
    pub probes: Vec<Probe>,
    /// In a move to another registry, the look-up of its old name's digest.
    pub original: Option<Probe>,
}

/// The index of a kind of node, and of a job in its request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Probe {
    pub kind: usize,
    pub job: usize,
}

pub(super) struct Planned {
    pub workload: Workload,
    pub secrets: PodSecrets,
    pub fetched: Vec<FetchedSecret>,
}

impl Planned {
    /// `NAMESPACE/KIND/NAME`.
    pub fn name(&self) -> String {
        text::printable(&format!("{}/{}", self.workload.namespace, self.workload.name), 600)
    }
}

pub struct Plan {
    pub(super) workloads: Vec<Planned>,
    pub(super) kinds: Vec<NodeKind>,
    pub(super) needs: Vec<Need>,
    /// The workloads that no Linux node of the cluster could run.
    pub(super) unplaced: Vec<usize>,
    /// Nodes whose settings differ from those of every kind.
    pub(super) odd_nodes: Vec<String>,
    /// If so, the first job of each request is the node's sandbox image.
    pub(super) has_sandbox: bool,
    /// False where the nodes cannot be listed, and the user has not given their platforms.
    pub knows_platforms: bool,
    /// By node.
    pub requests: BTreeMap<String, Request>,
}

/// What of a secret bears on one image. Copies of a secret in many namespaces are one login.
#[derive(Clone, PartialEq, Eq, Hash)]
enum RelevantLogins {
    Logins(Vec<(String, Secret)>),
    /// It cannot be read or parsed. This is its `NAMESPACE/NAME`.
    Unusable(String),
}

impl Plan {
    pub fn new(
        workloads: Vec<(Workload, Vec<FetchedSecret>)>,
        pools: Pools,
        surveyed: &Surveyed,
        has_sandbox: bool,
    ) -> Self {
        let (mut kinds, odd_nodes) = pools.into_kinds(surveyed);
        let with_secrets = workloads.iter().filter(|(_, secrets)| !secrets.is_empty());
        keep_secrets_apart(&mut kinds, &with_secrets.map(|it| &it.0).collect::<Vec<_>>());
        let sandbox = RequestedJob { is_sandbox_image: true, ..job(String::new()) };
        let jobs = Vec::from_iter(has_sandbox.then_some(sandbox));
        let requests = vec![Request { jobs, ..Request::default() }; kinds.len()];
        let mut jobs = Jobs { requests, known: HashMap::new() };
        let mut kind_of = HashMap::new();
        for (at, kind) in kinds.iter().enumerate() {
            kind_of.extend(kind.members.iter().map(|node| (&*node.name, at)));
        }
        let parse = |(workload, fetched): (Workload, Vec<FetchedSecret>)| {
            let secrets = PodSecrets(fetched.iter().map(FetchedSecret::parse).collect());
            Planned { workload, secrets, fetched }
        };
        let workloads: Vec<_> = workloads.into_iter().map(parse).collect();
        let mut needs = Vec::new();
        let mut unplaced = Vec::new();
        for (at, planned) in workloads.iter().enumerate() {
            let workload = &planned.workload;
            let own = kinds_for(workload, !planned.fetched.is_empty(), &kinds, &kind_of);
            unplaced.extend(own.is_empty().then_some(at));
            for image in workload.images.iter().filter(|_| !own.is_empty()) {
                let reference = image.image.parse::<Reference>().ok();
                let is_pulled = image.pull_policy != PullPolicy::Never
                    && !reference.as_ref().is_some_and(Reference::is_loaded_by_hand);
                let mut probes = Vec::new();
                for &kind in own.iter().filter(|_| is_pulled) {
                    let probe = jobs.add(kind, &image.image, Depth::Sample, planned);
                    // Another platform's child is another digest, though the tag has not moved.
                    let is_alike = |running: &&Running| {
                        let own_kind = kind_of.get(&*running.node);
                        running.image == image.image
                            && own_kind
                                .is_some_and(|&own| kinds[own].platform == kinds[kind].platform)
                    };
                    jobs.compare_with(probe, workload.running.iter().filter(is_alike));
                    probes.push(probe);
                }
                let has_tag = reference.is_some_and(|reference| reference.tag().is_some());
                let old_name =
                    workload.originals.get(&image.image).filter(|_| is_pulled && has_tag);
                let original = old_name.map(|old| jobs.add(own[0], old, Depth::Manifest, planned));
                needs.push(Need { workload: at, image: image.clone(), probes, original });
            }
        }
        let requests = kinds.iter().map(|kind| kind.node.clone()).zip(jobs.requests);
        let requests = requests.filter(|(_, request)| !request.jobs.is_empty()).collect();
        let knows_platforms = true;
        Self {
            workloads,
            kinds,
            needs,
            unplaced,
            odd_nodes,
            has_sandbox,
            knows_platforms,
            requests,
        }
    }
}

/// The request of each kind of node, in which equal pulls share a job.
struct Jobs {
    requests: Vec<Request>,
    known: HashMap<(usize, String, Depth, Vec<RelevantLogins>), usize>,
}

impl Jobs {
    fn add(&mut self, kind: usize, image: &str, depth: Depth, planned: &Planned) -> Probe {
        let reference = image.parse::<Reference>().ok();
        let (bearings, used) = bearings(reference.as_ref(), &planned.secrets, &planned.fetched);
        let name = reference.map_or_else(|| image.into(), |reference| reference.to_string());
        let request = &mut self.requests[kind];
        let at = *self.known.entry((kind, name, depth, bearings)).or_insert_with(|| {
            let secrets = used.iter().map(|secret| request.add_secret(secret)).collect();
            request.jobs.push(RequestedJob {
                is_for_container: true,
                secrets,
                depth: Some(depth),
                ..job(image.into())
            });
            request.jobs.len() - 1
        });
        let namespaces = &mut request.jobs[at].namespaces;
        if !namespaces.contains(&planned.workload.namespace) {
            namespaces.push(planned.workload.namespace.clone());
        }
        Probe { kind, job: at }
    }

    fn compare_with<'a>(&mut self, probe: Probe, running: impl Iterator<Item = &'a Running>) {
        let audit = self.requests[probe.kind].jobs[probe.job].audit.get_or_insert_default();
        for digest in running.filter_map(Running::digest) {
            if !audit.running.contains(&digest) {
                audit.running.push(digest);
            }
        }
    }
}

fn job(image: String) -> RequestedJob {
    let (depth, audit) = (Some(Depth::Sample), Some(Audit::default()));
    RequestedJob { image, audit, depth, ..RequestedJob::default() }
}

fn kinds_for(
    workload: &Workload,
    has_secrets: bool,
    kinds: &[NodeKind],
    kind_of: &HashMap<&str, usize>,
) -> Vec<usize> {
    let fitting = |fits: fn(&Placement, &ClusterNode) -> bool| {
        let placement = workload.placement.as_ref();
        let has_room = move |at: &usize| {
            placement
                .is_some_and(|placement| kinds[*at].members.iter().any(|it| fits(placement, it)))
        };
        (0..kinds.len()).filter(has_room)
    };
    let present = workload.nodes.iter().filter_map(|node| kind_of.get(&**node).copied());
    let mut own: Vec<_> = fitting(fits).chain(present).collect();
    if own.is_empty()
        && !has_secrets
        && workload.placement.as_ref().is_some_and(|it| !it.is_per_node)
    {
        own.extend(fitting(fits_platform).next());
    }
    own.sort_unstable();
    own.dedup();
    own
}

/// Also gives those secrets, which are all that the node is sent for this image.
fn bearings<'a>(
    image: Option<&Reference>,
    secrets: &PodSecrets,
    fetched: &'a [FetchedSecret],
) -> (Vec<RelevantLogins>, Vec<&'a FetchedSecret>) {
    let bearing = |(secret, fetched): (&PodSecret, _)| match &secret.state {
        SecretState::Usable(keyring) => {
            let logins = keyring.lookup(image?).into_iter().map(|it| (it.username, it.secret));
            let logins = Some(logins.collect::<Vec<_>>()).filter(|logins| !logins.is_empty())?;
            Some((RelevantLogins::Logins(logins), fetched))
        }
        SecretState::Unread(_) | SecretState::Malformed(_) => {
            Some((RelevantLogins::Unusable(secret.to_string()), fetched))
        }
        SecretState::Missing | SecretState::WrongType(_) => None,
    };
    secrets.0.iter().zip(fetched).filter_map(bearing).unzip()
}
