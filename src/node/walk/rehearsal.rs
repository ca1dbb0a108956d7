//! Walking a failed pull again, with a fix made to the probe's own copy of the settings.
//!
//! It only speaks to registries: it stores nothing, and never asks the daemon, which does not have
//! the change.

pub mod other_pulls;

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{changed_settings::ChangedSettings, context::Context, fetch::Fetch};
use crate::{
    memo::Memo,
    model::{
        Cause, Depth, Host, Identity, Job, Reference,
        observation::{
            AttemptFailure, Change, Fault, Pull, PullAttempt, Rehearsal, RehearsalWalk, Risk,
        },
    },
    registry::Session,
    verdict::{
        self,
        rehearsal::{Effect, effect, is_rerouted},
    },
};

/// For one whole walk. The operator already has a verdict, and is waiting for it.
const LIMIT: Duration = Duration::from_secs(10);
/// Enough to see that a layer's host serves it.
const SAMPLE_BYTES: u64 = 4 << 10;

/// The change, the registry, the fault's cause and host, and who pulls how deep.
type Question = (Change, Host, Cause, Host, Vec<Identity>, Depth);

#[derive(Default)]
pub struct Rehearser {
    walks: Memo<Question, Option<Arc<RehearsalWalk>>>,
    risks: Memo<Change, Option<Risk>>,
}

impl Rehearser {
    /// Tries the fixes in turn, until one ends the failure.
    pub async fn rehearse(
        &self,
        context: &Context,
        job: &Job,
        pull: &Pull,
        identities: &[Identity],
    ) -> Vec<Rehearsal> {
        let (node, mut rehearsals) = (context.profile(), Vec::new());
        let judgement = verdict::judge(pull, node);
        let (Ok(reference), Some(walk), Some(at)) =
            (&pull.reference, &pull.registry, judgement.leading)
        else {
            return rehearsals;
        };
        let (depth, overrides) =
            (job.depth.min(Depth::Sample), &walk.attempts[at].cross_check.overrides);
        let changed = |change: &Change| {
            ChangedSettings::of(context, &walk.route, identities, overrides)?
                .with(change, context, job)
        };
        for proposal in verdict::rehearsal::proposals(walk, &judgement, node) {
            let (change, fault) = (&proposal.change, &proposal.fault);
            let walked = if let Some(objection) = proposal.objection {
                Err(objection)
            } else {
                let (registry, host) = (reference.registry.clone(), fault.place.host.clone());
                let question =
                    (change.clone(), registry, fault.cause, host, identities.to_vec(), depth);
                let again = async {
                    let settings = changed(change)?;
                    Some(Arc::new(walk_again(context, settings, reference, depth).await))
                };
                match context.unless_stopped(self.walks.get(question, Box::pin(again))).await {
                    Ok(Some(walked)) => Ok(walked),
                    Ok(None) => continue,
                    Err(_) => break,
                }
            };
            let mut rehearsal = Rehearsal { proposal, walk: walked };
            let shown = effect(&rehearsal, &judgement.attempts[at], node);
            let change = &rehearsal.proposal.change;
            if change.reroutes() && !matches!(shown, Effect::Fails(_)) {
                let Some(settings) = changed(change) else { continue };
                let risk =
                    self.risks.get(change.clone(), Box::pin(risk(context, change, settings)));
                let Ok(risk) = context.unless_stopped(risk).await else { break };
                rehearsal.proposal.risk = risk;
            }
            rehearsals.push(rehearsal);
            if shown.ends_failure() {
                break;
            }
        }
        rehearsals
    }
}

/// Asks once more for each of the node's other pulls that `change` sends another way.
async fn risk(context: &Context, change: &Change, settings: ChangedSettings) -> Option<Risk> {
    let today = other_pulls::survey(context).await;
    let rerouted: Vec<_> =
        today.pulls.iter().filter(|pull| is_rerouted(pull, settings.proxy())).collect();
    let (client, _) = settings.client(context);
    let after = other_pulls::repeat(&client, &rerouted).await;
    let repeated: Vec<_> = rerouted.into_iter().zip(after).collect();
    verdict::rehearsal::risk(change, today, &repeated)
}

/// Tries each identity, as kubelet does.
async fn walk_again(
    context: &Context,
    mut settings: ChangedSettings,
    reference: &Reference,
    depth: Depth,
) -> RehearsalWalk {
    let (deadline, has_login) = (Instant::now() + LIMIT, settings.has_login());
    let is_guarded = settings.keep_logins_from_unverified_hosts();
    let (client, shortened_wait) = settings.client(context);
    let (mut attempts, mut verdicts) = (Vec::new(), Vec::new());
    for identity in &settings.identities {
        let (endpoints, overrides) = (&settings.endpoints, &settings.overrides);
        let session = Session::new(&client, endpoints, reference, identity, overrides);
        let attempt = Box::pin(attempt(&Fetch::new(context, session), depth, deadline)).await;
        let judged = verdict::judge_attempt(&attempt, context.profile());
        let goes_on = verdict::logins::next_login_may_differ(&judged);
        attempts.push(attempt);
        verdicts.push(judged);
        if !goes_on {
            break;
        }
    }
    let attempt = attempts.swap_remove(verdict::logins::furthest(&verdicts).unwrap_or_default());
    let met_plain_http = attempt.connections.iter().any(|log| !log.path.is_tls);
    RehearsalWalk {
        reference: reference.clone(),
        depth,
        attempt,
        withheld_login: has_login && (is_guarded || met_plain_http),
        withheld_proxy_login: settings.withheld_proxy_login,
        shortened_wait,
    }
}

async fn attempt(fetch: &Fetch<'_>, depth: Depth, deadline: Instant) -> PullAttempt {
    let (session, mut digest) = (&fetch.session, None);
    let steps = async {
        let root = session.resolve().await?.descriptor;
        digest = Some(root.digest.clone());
        if depth > Depth::Manifest {
            let plan = session.plan(&root, &fetch.context.profile().platform).await?;
            fetch.read_diff_ids(&plan).await?;
            fetch.read_layers(&plan, Some(SAMPLE_BYTES)).await?;
        }
        Ok::<_, AttemptFailure>(())
    };
    let outcome = timeout_at(deadline, steps).await.unwrap_or(Err(Fault::Interrupted.into()));
    let log = session.log();
    PullAttempt {
        gave_login: log.login_used.is_some(),
        login: log.login_used,
        challenged: log.challenged,
        digest,
        failure: outcome.err(),
        survived: log.survived,
        connections: session.trace.connections(),
        hosts: log.hosts,
        ..PullAttempt::default()
    }
}
