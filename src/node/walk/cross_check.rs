//! Asking the daemon where files cannot tell.
//!
//! It keeps the roots and the config that it loaded, and Go's TLS and resolver are not ours. The
//! one question that it can be asked is a pull of a digest that cannot exist. A mirror's 404 passes
//! that on to upstream, so the probe first walks the same pull, and the two are compared.

use std::sync::Arc;

use super::context::{Context, Target};
use crate::{
    memo::Memo,
    model::{
        Cause, Host, Identity, ImageName, Quoted,
        observation::{
            ConnectionLog, DaemonAnswer, Override, Overrides, Path, PullError, RegistryFault,
        },
        profile::{Address, Endpoint, RouteFor, TlsFiles},
    },
    node::cri::Cri,
    registry::{Resolved, Session},
    verdict::cross_check::{self, HostAnswer},
};

/// With two in three connections reset, all of these fail once in a thousand times.
const TRIES_AFTER_HANG_UP: usize = 16;

/// The registry or repository, its hosts, the identity, and the overrides in force.
type Question = (String, Vec<Address>, Identity, Vec<(Host, Option<Cause>)>);

#[derive(Default)]
pub struct CrossChecker {
    answers: Memo<Question, Option<Arc<DaemonAnswer>>>,
    hosts: Memo<Host, Option<HostAnswer>>,
}

pub fn witness(context: &Context) -> Option<&Cri> {
    let node = context.profile();
    context.cri.as_ref().filter(|_| node.is_daemons_pull() && node.daemon().is_some())
}

impl CrossChecker {
    /// `lead` is the fault that the probe met in resolving the name, if any.
    pub async fn ask(
        &self,
        context: &Context,
        target: &Target<'_>,
        lead: Option<&RegistryFault>,
        overrides: &Overrides,
    ) -> Option<Arc<DaemonAnswer>> {
        let Target { reference, endpoints, identity, .. } = target;
        // A fault before any HTTP is the same for every repository.
        let subject = if lead.is_some_and(|lead| lead.stage().is_transport()) {
            reference.registry.to_string()
        } else {
            reference.name()
        };
        let hosts = endpoints.iter().map(|endpoint| endpoint.address.clone()).collect();
        let question = (subject, hosts, (*identity).clone(), overrides.key());
        let name = target.job.image.parse().ok()?;
        let ask = ask_for_absent_name(context, &name, endpoints, identity, overrides);
        self.answers.get(question, Box::pin(ask)).await
    }

    /// A host whose root was added after the daemon loaded its own, and that has no override yet.
    pub async fn host_with_unloaded_root(
        &self,
        context: &Context,
        connections: &[Arc<ConnectionLog>],
        overrides: &Overrides,
    ) -> Option<(Host, Override)> {
        for ConnectionLog { path, anchor, .. } in connections.iter().map(|log| &**log) {
            if !overrides.covers(&path.target)
                && context.profile().new_root(anchor.as_deref()).is_some()
                && let Some(HostAnswer::Distrusts(said)) = self.ask_about(context, path).await
            {
                return Some((path.target.clone(), Override::Fails(Cause::TrustStale, said)));
            }
        }
        None
    }

    /// The daemon's words, if it reaches a blob store that the probe failed at.
    pub async fn reaches_blob_store(
        &self,
        context: &Context,
        fault: &RegistryFault,
    ) -> Option<Quoted> {
        let path = cross_check::blob_store_to_ask_about(fault, context.profile())?;
        match self.ask_about(context, path).await? {
            HostAnswer::Reaches(said) => Some(said),
            HostAnswer::Distrusts(_) => None,
        }
    }

    /// The usual question never reaches a blob store, and one host's error hides another's. Here
    /// the host is named as a registry of its own, and gets no login.
    async fn ask_about(&self, context: &Context, path: &Path) -> Option<HostAnswer> {
        let ask = async {
            // In upper case the name finds none of the host's settings. DNS and TLS do not mind.
            let alias = Host::new(&path.target.name().to_uppercase(), Some(path.port));
            let name: ImageName = format!("{alias}/pullprobe/absent").parse().ok()?;
            let route = context.route(RouteFor::Registry(&alias)).await;
            let (endpoints, none) = (route.endpoints.as_ref().ok()?, Overrides::default());
            let answer =
                ask_for_absent_name(context, &name, endpoints, &Identity::Anonymous, &none);
            let is_plain = |it: &Endpoint| !it.is_mirror && it.tls.files == TlsFiles::default();
            let is_only_host = matches!(&endpoints[..], [only] if is_plain(only));
            cross_check::read_host_answer(&*answer.await?, &alias, is_only_host)
        };
        witness(context).filter(|_| path.is_tls)?;
        self.hosts.get(path.target.clone(), Box::pin(ask)).await
    }
}

async fn ask_for_absent_name(
    context: &Context,
    like: &ImageName,
    endpoints: &[Arc<Endpoint>],
    identity: &Identity,
    overrides: &Overrides,
) -> Option<Arc<DaemonAnswer>> {
    let cri = witness(context)?;
    let absent = context.runtime.absent_name(like)?;
    let limit = context.client.http.limits().follow_up * 2;
    let session = Session::new(&context.client, endpoints, &absent.reference, identity, overrides);
    // A host that claims to have it would start a real pull, so the daemon is not asked.
    let mut predicted =
        tokio::time::timeout(limit, session.faults_for_absent_name()).await.ok()??;
    if !session.runtime_may_follow() {
        return None;
    }
    let Some(PullError::Failed { said, classified }) =
        context.runtime.ask_for_absent_name(cri, &absent, identity, limit).await
    else {
        return None;
    };
    tracing::debug!("the runtime, asked for an absent name: {said}");
    let classified = classified?;
    // A reset may strike at random, and is then no difference between the probe and the daemon.
    for _ in 0..TRIES_AFTER_HANG_UP {
        if !cross_check::may_differ_by_chance(&predicted, &classified) {
            break;
        }
        predicted = tokio::time::timeout(limit, session.faults_for_absent_name()).await.ok()??;
    }
    let (connections, hosts) = (session.trace.connections(), endpoints.len());
    Some(Arc::new(DaemonAnswer { said, classified, predicted, connections, hosts }))
}

/// Whether only a mirror has the image, by a config that the daemon may not have loaded. Its "not
/// found" could then be upstream's as well as the mirror's.
pub async fn only_new_mirror_has_image(
    context: &Context,
    target: &Target<'_>,
    resolved: &Resolved,
) -> bool {
    let upstream: Vec<_> = target.endpoints.iter().filter(|it| !it.is_mirror).cloned().collect();
    if !resolved.endpoint.is_mirror || !context.profile().has_newer_config() || upstream.is_empty()
    {
        return false;
    }
    let session =
        Target { endpoints: &upstream, ..*target }.session(context, &Overrides::default());
    let resolve = tokio::time::timeout(context.client.http.limits().follow_up, session.resolve());
    let Ok(Err(failures)) = resolve.await else { return false };
    failures.faults.iter().any(|fault| fault.status().is_some())
}
