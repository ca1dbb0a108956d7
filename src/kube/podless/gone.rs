//! The pods that failed to pull and are gone, as their Events tell. Events last about an hour.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;

use crate::model::{ErrorText, PullPolicy, Wait, WaitingImage};

/// The reason and the start of each message in which kubelet names an image that it cannot get.
const FAILURES: [(&str, &str); 3] = [
    ("Failed", "Failed to pull image \""),
    ("InspectFailed", "Failed to apply default image tag \""),
    ("ErrImageNeverPull", "Container image \""),
];
const MISSING_SECRETS: &str = "FailedToRetrieveImagePullSecret";

#[derive(Clone, Debug)]
pub struct GonePod {
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    /// The last failure of each image that it never got.
    pub pulls: Vec<WaitingImage>,
    /// The pull secrets that it named, and that did not exist.
    pub missing_secrets: Vec<String>,
    pub first_failure: Timestamp,
    pub last_failure: Timestamp,
}

/// A Job's Event that says that it made a pod.
pub struct Creation {
    pub job: String,
    pub job_uid: String,
    pub pod: String,
    pub time: Timestamp,
}

/// Kubelet's Event that says that a pod got its image.
pub struct Pulled {
    pub pod_uid: String,
    pub image: String,
    pub time: Timestamp,
}

impl Creation {
    pub fn of(event: &Event) -> Option<Self> {
        let (_, pod) = event.message.as_deref()?.rsplit_once("Created pod: ")?;
        Some(Self {
            job: event.involved_object.name.clone()?,
            job_uid: event.involved_object.uid.clone()?,
            pod: pod.into(),
            time: last_time(event),
        })
    }
}

impl Pulled {
    pub fn of(event: &Event) -> Option<Self> {
        Some(Self {
            pod_uid: event.involved_object.uid.clone()?,
            image: event.message.as_deref()?.split('"').nth(1)?.into(),
            time: last_time(event),
        })
    }
}

/// Whether [`pods`] has a use for this warning.
pub fn is_about_pull(event: &Event) -> bool {
    failed_pull(event).is_some() || event.reason.as_deref() == Some(MISSING_SECRETS)
}

/// The pods of these warnings, the newest first, but for those that got their images in the end.
pub fn pods(warnings: &[Event], pulled: &[Pulled]) -> Vec<GonePod> {
    let mut by_pod = BTreeMap::<_, Vec<_>>::new();
    for event in warnings {
        by_pod.entry(event.involved_object.uid.as_deref()).or_default().push(event);
    }
    let pulled: HashMap<_, _> =
        pulled.iter().map(|pull| ((&*pull.pod_uid, &*pull.image), pull.time)).collect();
    let read = |(uid, events): (Option<&str>, Vec<&Event>)| pod(uid?, events, &pulled);
    let mut pods: Vec<_> = by_pod.into_iter().filter_map(read).collect();
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.first_failure));
    pods
}

fn pod(
    uid: &str,
    mut events: Vec<&Event>,
    pulled: &HashMap<(&str, &str), Timestamp>,
) -> Option<GonePod> {
    events.sort_by_key(|event| std::cmp::Reverse(last_time(event)));
    let mut failures = Vec::new();
    let mut pulls = Vec::<WaitingImage>::new();
    for &event in &events {
        let Some(pull) = failed_pull(event) else { continue };
        if pulled.get(&(uid, &*pull.image)).is_some_and(|&time| time >= last_time(event)) {
            continue;
        }
        failures.push(event);
        if !pulls.iter().any(|newer| newer.image == pull.image) {
            pulls.push(pull);
        }
    }
    let newest = failures.first()?;
    let first_time =
        |event: &&Event| event.first_timestamp.as_ref().map_or(last_time(event), |time| time.0);
    let host = newest.source.as_ref().and_then(|source| source.host.clone());
    let missing_secrets = events.iter().find_map(|event| missing_secrets(event));
    Some(GonePod {
        name: newest.involved_object.name.clone()?,
        uid: uid.into(),
        node: host.or_else(|| newest.reporting_instance.clone()).filter(|name| !name.is_empty()),
        pulls,
        missing_secrets: missing_secrets.unwrap_or_default(),
        first_failure: failures.iter().map(first_time).min()?,
        last_failure: last_time(newest),
    })
}

/// The pull policy is a guess, for a pod whose template is not known either.
fn failed_pull(event: &Event) -> Option<WaitingImage> {
    let reason = event.reason.as_deref()?;
    let (_, start) = FAILURES.iter().find(|(known, _)| *known == reason)?;
    let message = event.message.as_deref()?;
    let message = message.trim_start_matches("(combined from similar events): ");
    let (image, _) = message.strip_prefix(start)?.split_once('"')?;
    let is_never = reason == "ErrImageNeverPull";
    Some(WaitingImage {
        image: image.into(),
        policy: if is_never { PullPolicy::Never } else { PullPolicy::IfNotPresent },
        wait: Wait::Failed(Some(ErrorText::new(message))),
    })
}

/// From `Unable to retrieve some image pull secrets (a, b); …`.
fn missing_secrets(event: &Event) -> Option<Vec<String>> {
    let message =
        event.message.as_deref().filter(|_| event.reason.as_deref() == Some(MISSING_SECRETS))?;
    let (names, _) = message.split_once("secrets (")?.1.split_once(')')?;
    Some(names.split(", ").map(Into::into).collect())
}

fn last_time(event: &Event) -> Timestamp {
    let time = event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref());
    time.map_or(Timestamp::UNIX_EPOCH, |time| time.0)
}
