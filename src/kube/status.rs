//! What a pod is waiting for, by its own status and Events.

use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::{Api, Client, api::ListParams};

use super::{
    client::with_timeout,
    error::quote,
    waiting::{CREATING, is_pull_failure},
};
use crate::model::{ErrorText, PodIdentity, PodStatus, Quoted};

pub const AGENTS_REASON: &str = "ImagePullDiagnosed";
/// These repeat what the containers' states and the probe itself say.
const REDUNDANT_EVENTS: [&str; 5] =
    ["Failed", "BackOff", "FailedToRetrieveImagePullSecret", AGENTS_REASON, "FailedScheduling"];
const EVENTS_SHOWN: usize = 3;

/// The pod's warnings, newest first. There are none if the caller may not read them.
pub async fn warnings(client: &Client, pod: &PodIdentity) -> Vec<Event> {
    let api = Api::<Event>::namespaced(client.clone(), &pod.namespace);
    let selector = format!("involvedObject.uid={},type=Warning", pod.event_uid);
    let list = with_timeout(api.list(&ListParams::default().fields(&selector).limit(200))).await;
    let mut events = list.map(|list| list.items).unwrap_or_default();
    newest_first(&mut events);
    events
}

/// Times are in whole seconds, and within one the API server lists the older first.
pub fn newest_first(events: &mut [Event]) {
    events.sort_by_key(|event| {
        event.last_timestamp.clone().or_else(|| event.metadata.creation_timestamp.clone())
    });
    events.reverse();
}

fn line(subject: &str, reason: Option<&str>, message: Option<&str>) -> Quoted {
    let parts = [Some(subject), reason, message].into_iter().flatten();
    quote(&parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
}

pub fn read(pod: &Pod, warnings: &[Event]) -> PodStatus {
    let mut found = PodStatus::default();
    let of_agent = warnings.iter().filter(|event| event.reason.as_deref() == Some(AGENTS_REASON));
    found.agent_events.extend(of_agent.filter_map(|event| event.message.as_deref()).map(quote));
    let Some(status) = &pod.status else { return found };
    for condition in status
        .conditions
        .iter()
        .flatten()
        .filter(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
    {
        found.waiting.push(line(
            "not scheduled",
            condition.reason.as_deref(),
            condition.message.as_deref(),
        ));
    }
    found.waiting.extend(status.reason.as_deref().map(|reason| {
        line(status.phase.as_deref().unwrap_or_default(), Some(reason), status.message.as_deref())
    }));
    let lists = [
        &status.init_container_statuses,
        &status.container_statuses,
        &status.ephemeral_container_statuses,
    ];
    let mut lacks_sandbox = true;
    for ContainerStatus { name, state, ready, .. } in lists.into_iter().flatten().flatten() {
        let (subject, state) = (format!("container {name}"), state.clone().unwrap_or_default());
        let reason = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
        lacks_sandbox &= reason.is_some_and(|reason| CREATING.contains(&reason));
        let is_pull = state.waiting.as_ref().is_some_and(is_pull_failure);
        found.waiting.extend(match (&state.waiting, &state.terminated) {
            (Some(waiting), _) => {
                Some(line(&subject, reason, waiting.message.as_deref().filter(|_| !is_pull)))
            }
            (_, Some(ended)) if ended.exit_code != 0 => Some(line(
                &subject,
                ended.reason.as_deref(),
                Some(&format!("exit code {}", ended.exit_code)),
            )),
            (_, None) if !ready => Some(line(&subject, Some("running, and not ready"), None)),
            _ => None,
        });
    }
    if found.waiting.is_empty() {
        return found;
    }
    let mut reasons = Vec::from(REDUNDANT_EVENTS);
    for (event, reason) in
        warnings.iter().filter_map(|event| Some((event, event.reason.as_deref()?)))
    {
        if !reasons.contains(&reason) && reasons.len() < REDUNDANT_EVENTS.len() + EVENTS_SHOWN {
            reasons.push(reason);
            found.waiting.push(line("event", Some(reason), event.message.as_deref()));
            if reason == "FailedCreatePodSandBox" && lacks_sandbox {
                found.sandbox_error = event.message.as_deref().map(ErrorText::new);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_explains_a_container_that_is_still_being_created() {
        let container =
            json!({"name": "web", "state": {"waiting": {"reason": "ContainerCreating"}}});
        let pod = serde_json::from_value(
            json!({"metadata": {}, "status": {"containerStatuses": [container]}}),
        )
        .unwrap();
        let event = |reason: &str, message: &str| Event {
            reason: Some(reason.into()),
            message: Some(message.into()),
            ..Event::default()
        };
        let found = read(
            &pod,
            &[
                event("FailedMount", "no \x1bconfigmap"),
                event("FailedMount", "older"),
                event("BackOff", ""),
            ],
        );
        assert_eq!(
            found.waiting.iter().map(Quoted::as_str).collect::<Vec<_>>(),
            ["container web: ContainerCreating", r"event: FailedMount: no \u{1b}configmap"]
        );
    }
}
