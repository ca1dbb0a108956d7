//! Asking for an image under another name: its tag in another spelling, or its publisher's new one.
//!
//! Each name is only resolved. That spends no pull quota where the registry answers a HEAD.

use std::sync::Arc;

use tokio::time::timeout;

use super::{
    context::{Context, Target},
    logins,
};
use crate::{
    model::{
        ImageName, Move, Reference,
        observation::{Fault, Forecast, OtherName, Overrides},
        profile::{Endpoint, RouteFor},
    },
    verdict::{self, AttemptVerdict},
};

/// The first name that resolves where `attempt` found no image. `target` is that attempt's.
pub async fn find(
    context: &Context,
    target: &Target<'_>,
    attempt: &AttemptVerdict,
) -> Option<OtherName> {
    // A host that is down, or that refuses the login, would only do so again.
    let has_answered = |endpoint: &&Arc<Endpoint>| {
        let mut misses = attempt.faults.iter().filter(|fault| fault.is_not_found());
        misses.any(|fault| fault.place.endpoint.address == endpoint.address)
    };
    let endpoints: Vec<_> = target.endpoints.iter().filter(has_answered).cloned().collect();
    for name in verdict::other_names::candidates(target.reference, attempt) {
        let image = name.image();
        let is_there = match &name {
            OtherName::Moved(_) => resolves_elsewhere(context, target, image).await,
            OtherName::Respelled { .. } => {
                let respelled = Target { reference: image, endpoints: &endpoints, ..*target };
                !endpoints.is_empty() && resolves(context, &respelled).await
            }
        };
        if is_there {
            return Some(name);
        }
    }
    None
}

/// An audit's warning, for a name that still resolves though its publisher has moved it.
pub async fn old_name(context: &Context, target: &Target<'_>) -> Option<Fault> {
    let (moved, new) = Move::of(target.reference)?;
    let is_there = resolves_elsewhere(context, target, &new).await;
    let old = Box::new(target.reference.clone());
    let new = is_there.then(|| Box::new(new));
    Some(Fault::Forecast(Forecast::NameMoved { old, moved, new }))
}

/// By the route and with the logins that kubelet would use for `reference`.
async fn resolves_elsewhere(context: &Context, old: &Target<'_>, reference: &Reference) -> bool {
    let (identities, search) = logins::find(context, old.job, reference).await;
    let request = logins::request(old.job, &identities, &search);
    let route = context.route(RouteFor::Image(&ImageName::from(reference.clone()), &request)).await;
    let Ok(endpoints) = &route.endpoints else { return false };
    for identity in &identities {
        let target = Target { reference, route: &route, endpoints, identity, ..*old };
        if resolves(context, &target).await {
            return true;
        }
    }
    false
}

async fn resolves(context: &Context, target: &Target<'_>) -> bool {
    let session = target.session(context, &Overrides::default());
    let answer = timeout(context.client.http.limits().follow_up, Box::pin(session.resolve())).await;
    matches!(answer, Ok(Ok(_)))
}
