//! Whether kubelet is pulling an image, by a pod's Events and its containers' states.
//!
//! Kubelet may write only so many Events for a pod. In a crash loop only `Pulling` gets through
//! after some minutes, so the lack of a later `Pulled` does not show a pull under way.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};

/// Kubelet gives these reasons when it has the image, and then tries again from the pull.
const AFTER_THE_PULL: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];

/// None if kubelet has said nothing of the image. `events` has the newest first.
pub fn is_pulling(pod: &Pod, image: &str, events: &[Event]) -> Option<bool> {
    let name = format!("\"{image}\"");
    let names_image =
        |event: &&Event| event.message.as_ref().is_some_and(|text| text.contains(&name));
    events.iter().filter(names_image).find_map(|event| match event.reason.as_deref()? {
        "Pulling" => Some(!containers(pod).any(|container| shows_the_end_of(event, container))),
        "Pulled" => Some(false),
        _ => None,
    })
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| {
        [
            &status.init_container_statuses,
            &status.container_statuses,
            &status.ephemeral_container_statuses,
        ]
    });
    lists.flatten().flatten()
}

/// Kubelet starts none of a pod's containers while it pulls for one of them.
fn shows_the_end_of(pulling: &Event, container: &ContainerStatus) -> bool {
    let path = pulling.involved_object.field_path.as_ref();
    let is_its_pull = path.is_none_or(|path| path.ends_with(&format!("{{{}}}", container.name)));
    let reason =
        container.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
    if is_its_pull && reason.is_some_and(|reason| AFTER_THE_PULL.contains(&reason)) {
        return true;
    }
    // Times are in whole seconds. The pull for a first restart may begin in the second of the
    // first start, but later restarts back off.
    let wins_a_tie = is_its_pull && container.restart_count > 0;
    let times = last_start(container).zip(pulling.last_timestamp.as_ref());
    times.is_some_and(|(started, began)| started > began.0 || (started == began.0 && wins_a_tie))
}

fn last_start(container: &ContainerStatus) -> Option<Timestamp> {
    let states = container.state.iter().chain(&container.last_state);
    let starts = states.filter_map(|state| {
        let Some(ended) = &state.terminated else {
            return state.running.as_ref()?.started_at.as_ref();
        };
        // A start that failed has only the time of its end.
        let started = ended.started_at.as_ref().filter(|time| time.0 > Timestamp::UNIX_EPOCH);
        started.or(ended.finished_at.as_ref())
    });
    starts.map(|time| time.0).max()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pull_is_over_once_a_container_has_started_after_it() {
        let time = |second| Timestamp::from_second(second).unwrap().to_string();
        let ran = |from, to| json!({"terminated": {"exitCode": 1, "startedAt": time(from), "finishedAt": time(to)}});
        let pulling = json!({
            "metadata": {},
            "involvedObject": {"fieldPath": "spec.containers{web}"},
            "reason": "Pulling",
            "message": "Pulling image \"app\"",
            "lastTimestamp": time(100),
        });
        let events = [from_value(pulling).unwrap()];
        for (name, reason, last_state, restarts, expected) in [
            ("web", "CrashLoopBackOff", ran(101, 102), 9, false),
            ("web", "CrashLoopBackOff", ran(100, 100), 9, false),
            ("web", "RunContainerError", ran(0, 101), 9, false),
            ("web", "CreateContainerConfigError", json!({}), 0, false),
            ("side", "CrashLoopBackOff", ran(101, 102), 0, false),
            ("web", "CrashLoopBackOff", ran(80, 90), 9, true),
            ("web", "CrashLoopBackOff", ran(80, 100), 9, true),
            ("web", "CrashLoopBackOff", ran(100, 100), 0, true),
            ("web", "ContainerCreating", json!({}), 0, true),
            ("side", "CrashLoopBackOff", ran(100, 100), 9, true),
            ("side", "CreateContainerConfigError", json!({}), 0, true),
        ] {
            let state = json!({"waiting": {"reason": reason}});
            let status = json!({"name": name, "state": state, "lastState": last_state, "restartCount": restarts});
            let pod = json!({"metadata": {}, "status": {"containerStatuses": [status]}});
            let found = is_pulling(&from_value(pod).unwrap(), "app", &events);
            assert_eq!(found, Some(expected), "{status}");
        }
    }
}
