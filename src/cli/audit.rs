//! `pullprobe audit`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::core::SelectorExt;

use super::{
    args::ViewArg,
    audit_cures,
    caller::Caller,
    cluster_args::AuditArgs,
    error::{Outcome, UsageError},
    files, log,
    nodes::{Nodes, Requests},
    output,
};
use crate::{
    fleet::audit::{
        self, Answer, Answers, AuditReport, Cures, Fallback, NotChecked, Plan, Pools, Surveyed,
    },
    input::{Inputs, Release},
    kube::{
        ApiError, Client, agents, client,
        inventory::{Gap, Inventory, Lister},
        placement,
        probe_pod::NoPod,
        release::Preview,
        scope::EmptyScope,
        secrets::SecretCache,
        selector,
    },
    model::{FetchedSecret, Quoted, inventory::Workload, request::Request, text},
    render,
};

/// By node.
type Agents = BTreeMap<String, Pod>;

/// From where the images are probed.
enum Vantage {
    /// The nodes, and the caller in place of each that gives no answer.
    Nodes(Agents),
    /// It says why, unless the user asked for this view.
    Caller(Option<Quoted>),
}

/// What is audited.
struct Subject {
    workloads: Vec<Workload>,
    /// Of each workload.
    secrets: Vec<Vec<FetchedSecret>>,
    not_checked: Vec<NotChecked>,
}

pub async fn run(args: AuditArgs) -> Outcome {
    output::refuse_script(args.output)?;
    log::for_command(args.output.verbose);
    let (scope, reach) = (&args.scope, &args.reach);
    let (client, cluster) = client::connect_to(&reach.connect).await?;
    let namespace = scope.namespace.as_deref().unwrap_or(client.default_namespace());
    let release = read_release(&args, namespace)?;
    let nodes = Nodes::new(&client, reach, namespace)?;
    let find_agents = async {
        if args.view == ViewArg::Caller {
            return None;
        }
        Some(tokio::join!(agents::running_in(&client, &scope.agent_namespace), nodes.sweep()).0)
    };
    let (subject, listed, agents) = tokio::join!(
        Box::pin(subject(&client, &args, namespace, release.as_ref())),
        placement::nodes(&client),
        find_agents,
    );
    let Subject { mut workloads, secrets, mut not_checked } = subject?;
    let knows_platforms = listed.is_ok() || !args.platforms.is_empty();
    let (all_nodes, vantage) = match listed {
        Ok(listed) => (listed, agents.map_or(Vantage::Caller(None), Vantage::Nodes)),
        Err(ApiError::Forbidden(_)) => {
            let why = agents.map(|_| Quoted::of(NoPod::Permission("list nodes".into())));
            (audit::assume_nodes(&mut workloads, &args.platforms), Vantage::Caller(why))
        }
        Err(error) => return Err(UsageError::List("nodes", error)),
    };

    let with_agent: BTreeSet<_> =
        vantage.agents().into_iter().flat_map(BTreeMap::keys).cloned().collect();
    let pools = Pools::new(all_nodes, &with_agent);
    let uses_nodes = vantage.agents().is_some();
    let mut to_survey = pools.to_survey(&with_agent, args.survey_nodes.into());
    to_survey.retain(|_| scope.all_namespaces || !workloads.is_empty());
    if reach.dry_run {
        let all: BTreeSet<_> = to_survey.iter().chain(pools.firsts()).collect();
        let without_agent =
            all.into_iter().filter(|node| uses_nodes && !with_agent.contains(*node));
        return nodes.dry_run(without_agent.collect(), &BTreeSet::new()).await;
    }
    let surveyed = match vantage.agents() {
        Some(agents) => survey(&nodes, to_survey, agents).await,
        None => Surveyed::new(),
    };
    if scope.all_namespaces {
        not_checked.extend(sandbox_note(&args, uses_nodes));
    }
    let workloads = workloads.into_iter().zip(secrets).collect();
    let mut plan = Plan::new(workloads, pools, &surveyed, scope.all_namespaces && uses_nodes);
    plan.knows_platforms = knows_platforms;
    for request in plan.requests.values_mut() {
        request.seconds = nodes.seconds();
    }

    let (mut answers, unseen) = ask_nodes(&nodes, &plan, &vantage).await;
    let caller = nodes.caller();
    answers.extend(ask_from_here(&caller, Fallback::new(&plan, &unseen)).await);
    let cures = match &release {
        Some(release) => {
            audit_cures::find(&client, &caller, release, audit::failures(&plan, &answers)).await
        }
        None => Cures::default(),
    };
    let mut report = AuditReport::new(&plan, &answers, &cures, not_checked);
    report.strict = args.strict;
    let code = report.verdict().exit_code();
    let answer = render::Answer::Audit(report);
    output::print_from_cluster(code, &answer, &client, cluster, args.output).await
}

impl Vantage {
    fn agents(&self) -> Option<&Agents> {
        if let Self::Nodes(agents) = self { Some(agents) } else { None }
    }
}

/// None without `-f`. As for `kubectl apply`, the selector is for each object's own labels.
fn read_release(args: &AuditArgs, namespace: &str) -> Result<Option<Release>, UsageError> {
    if args.files.is_empty() {
        return Ok(None);
    }
    let mut inputs = Inputs::for_release(namespace);
    files::read(&args.files, &mut inputs)?;
    let name = text::list(args.files.iter().map(|path| files::name_of(path)));
    let mut release = inputs.release().map_err(|source| UsageError::Input { name, source })?;
    if let Some(typed) = &args.scope.selector {
        let selector = selector::parse(typed)?;
        release.pods.retain(|pod| selector.matches(&pod.labels));
        if release.pods.is_empty() {
            return Err(UsageError::Inventory(EmptyScope::NoMatch(Quoted::of(typed)).into()));
        }
    }
    Ok(Some(release))
}

/// The release's workloads, or else the cluster's, under the names that they are to have.
async fn subject(
    client: &Client,
    args: &AuditArgs,
    namespace: &str,
    release: Option<&Release>,
) -> Result<Subject, UsageError> {
    let preview = match release {
        Some(release) => Some(Preview::new(client, release).await),
        None => None,
    };
    let Inventory { mut workloads, gaps, notes } = if let Some(preview) = &preview {
        preview.inventory().await
    } else {
        let namespace = (!args.scope.all_namespaces).then_some(namespace);
        Box::pin(Lister { client, namespace, selector: args.scope.selector.as_deref() }.run())
            .await?
    };
    let entry = |gap: Gap, is_a_gap| NotChecked { what: gap.what, reason: gap.why, is_a_gap };
    let gaps = gaps.into_iter().map(|gap| entry(gap, true));
    let mut not_checked: Vec<_> =
        gaps.chain(notes.into_iter().map(|note| entry(note, false))).collect();
    let unused = audit::rewrite(&mut workloads, &args.rewrites, &args.pull_secrets);
    // If no rule applies, one is probably mistyped, and nothing of the move was checked.
    let is_a_gap = unused.len() == args.rewrites.len();
    not_checked.extend(unused.into_iter().map(|rule| NotChecked {
        what: format!("--rewrite {rule}"),
        reason: "no image has that name".into(),
        is_a_gap,
    }));
    let secrets = match &preview {
        Some(preview) => preview.secrets(&workloads).await,
        None => SecretCache::default().of_workloads(client, &workloads).await,
    };
    Ok(Subject { workloads, secrets, not_checked })
}

fn sandbox_note(args: &AuditArgs, uses_nodes: bool) -> Option<NotChecked> {
    let reason = if !uses_nodes {
        "only a node knows its own"
    } else if !args.rewrites.is_empty() {
        "each node's own setting names it, so it was checked under that name"
    } else {
        return None;
    };
    Some(NotChecked { what: "the sandbox image".into(), reason: reason.into(), is_a_gap: false })
}

async fn survey(nodes: &Nodes<'_>, chosen: BTreeSet<String>, agents: &Agents) -> Surveyed {
    let request = Request { seconds: nodes.seconds(), wants_facts: true, ..Request::default() };
    let requests: Requests = chosen.into_iter().map(|node| (node, request.clone())).collect();
    let answers = nodes.ask(&requests, agents, &BTreeSet::new()).await.into_iter();
    answers
        .map(|(node, answer)| (node, answer.ok().and_then(|own| Some(*own.report.facts?))))
        .collect()
}

/// Also gives the nodes that the caller is to stand in for, each with the reason.
async fn ask_nodes(
    nodes: &Nodes<'_>,
    plan: &Plan,
    vantage: &Vantage,
) -> (Answers, BTreeMap<String, Option<Quoted>>) {
    let mut answers = Answers::new();
    let mut unseen = BTreeMap::new();
    match vantage {
        Vantage::Caller(why) => {
            unseen.extend(plan.requests.keys().map(|node| (node.clone(), why.clone())));
        }
        Vantage::Nodes(agents) => {
            for (node, answer) in nodes.ask(&plan.requests, agents, &BTreeSet::new()).await {
                match answer {
                    Ok(own) => drop(answers.insert(node, Answer::FromNode(own.report.results))),
                    Err(why) => drop(unseen.insert(node, Some(Quoted::of(why)))),
                }
            }
        }
    }
    (answers, unseen)
}

async fn ask_from_here(caller: &Caller, fallback: Fallback) -> Answers {
    let mut results = BTreeMap::new();
    for (platform, request) in &fallback.requests {
        let report = caller.ask(request, platform.parse().ok().as_ref()).await;
        results.insert(platform.clone(), report.results);
    }
    fallback.answers(&results)
}
