//! A pod's images, and those that it is waiting for by its containers' statuses.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{ContainerStateWaiting, ContainerStatus, Pod, PodSpec};

use crate::{
    input,
    model::{ErrorText, ImageUser, PodImage, Reference, Wait, WaitingImage},
};

/// The reasons that kubelet gives for an image that it cannot get.
const PULL_FAILURES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
pub const CREATING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Whether the container waits because kubelet could not get an image.
pub fn is_pull_failure(state: &ContainerStateWaiting) -> bool {
    // Kubelet has no reason for a pull secret that it cannot parse. It gives the parser's error
    // as both the reason and the message.
    let is_bare_error = |reason: &str| reason.contains(' ') && state.message == state.reason;
    let reason = state.reason.as_deref();
    reason.is_some_and(|reason| PULL_FAILURES.contains(&reason) || is_bare_error(reason))
}

pub fn images(pod: &Pod) -> Vec<PodImage> {
    input::pod_images(serde_json::to_value(&pod.spec).unwrap_or_default())
}

/// The names come from the spec, because a status may hold the image that a container ran before.
pub fn waiting_images(pod: &Pod) -> Vec<WaitingImage> {
    let (Some(spec), None) = (&pod.spec, &pod.metadata.deletion_timestamp) else {
        return Vec::new();
    };
    let containers = waiting_containers(pod);
    if containers.is_empty() {
        return Vec::new();
    }
    let (images, mounts) = (images(pod), mounts(spec));
    let users = images.iter().enumerate();
    let places: HashMap<_, _> =
        users.flat_map(|(at, image)| image.users.iter().map(move |user| (user, at))).collect();
    let mut waits = vec![None; images.len()];
    for (name, user, wait) in containers {
        let volumes =
            mounts.get(name).into_iter().flatten().map(|&it| ImageUser::Volume(it.into()));
        let needed: Vec<_> =
            volumes.chain([user]).filter_map(|user| places.get(&user).copied()).collect();
        // Kubelet puts the failure of an image volume on the containers that mount it.
        let is_named = |&at: &usize| needed.len() > 1 && wait.names(&images[at]);
        let named = needed.iter().copied().find(is_named);
        for &at in &needed {
            let wait = match &wait.wait {
                Wait::Failed(_) if named.is_some_and(|named| named != at) => Wait::Other,
                wait => wait.clone(),
            };
            if waits[at].as_ref().is_none_or(|old| rank(old) < rank(&wait)) {
                waits[at] = Some(wait);
            }
        }
    }
    let if_waiting = |(it, wait): (PodImage, Option<Wait>)| {
        Some(WaitingImage { image: it.image, policy: it.pull_policy, wait: wait? })
    };
    images.into_iter().zip(waits).filter_map(if_waiting).collect()
}

/// Of several containers with one image, the one that tells the most counts.
fn rank(wait: &Wait) -> u8 {
    match wait {
        Wait::Other | Wait::CannotStart(_) => 0,
        Wait::Creating => 1,
        Wait::Failed(None) => 2,
        Wait::Failed(Some(_)) => 3,
    }
}

/// Each container's volumes.
fn mounts(spec: &PodSpec) -> HashMap<&str, Vec<&str>> {
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    containers
        .map(|it| (&*it.name, it.volume_mounts.iter().flatten().map(|it| &*it.name).collect()))
        .collect()
}

struct ContainerWait<'a> {
    wait: Wait,
    message: &'a str,
}

impl<'a> ContainerWait<'a> {
    fn new(state: &'a ContainerStateWaiting, is_next: bool) -> Self {
        let reason = state.reason.as_deref().unwrap_or_default();
        let message = state.message.as_deref().unwrap_or_default();
        // `Back-off pulling image "NAME"`, and no more.
        let is_bare =
            message.is_empty() || (reason == "ImagePullBackOff" && !message.contains("\": "));
        let wait = if is_pull_failure(state) {
            Wait::Failed((!is_bare).then(|| ErrorText::new(message)))
        } else if is_next && CREATING.contains(&reason) {
            Wait::Creating
        } else {
            Wait::Other
        };
        Self { wait, message }
    }

    /// Kubelet quotes the name as the pod has it, and containerd in full.
    fn names(&self, image: &PodImage) -> bool {
        let in_full = image.image.parse().ok().map(|it: Reference| it.to_string());
        let mut names = [&image.image].into_iter().chain(&in_full);
        names.any(|name| self.message.contains(&format!("\"{name}\"")))
    }
}

fn waiting_containers(pod: &Pod) -> Vec<(&str, ImageUser, ContainerWait<'_>)> {
    let Some(status) = &pod.status else { return Vec::new() };
    let inits = status.init_container_statuses.as_deref().unwrap_or_default();
    let specs = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let sidecars: Vec<_> =
        specs.filter(|it| it.restart_policy.is_some()).map(|it| &it.name).collect();
    let lets_next_start = |it: &&ContainerStatus| {
        let ended = it.state.as_ref().and_then(|state| state.terminated.as_ref());
        ended.is_some_and(|ended| ended.exit_code == 0)
            || (it.started == Some(true) && sidecars.contains(&&it.name))
    };
    let done = inits.iter().take_while(lets_next_start).count();
    let containers = status.container_statuses.iter().flatten();
    let ephemeral = status.ephemeral_container_statuses.iter().flatten();
    let user = |kind: fn(String) -> ImageUser, it: &ContainerStatus| kind(it.name.clone());
    let all = (inits.iter().enumerate())
        .map(|(at, it)| (it, user(ImageUser::InitContainer, it), at == done))
        .chain(containers.map(|it| (it, user(ImageUser::Container, it), done == inits.len())))
        .chain(ephemeral.map(|it| (it, user(ImageUser::EphemeralContainer, it), true)));
    all.filter_map(|(it, user, is_next)| {
        let state = it.state.as_ref()?.waiting.as_ref()?;
        Some((&*it.name, user, ContainerWait::new(state, is_next)))
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn waiting(reason: &str, message: &str) -> Value {
        json!({"waiting": {"reason": reason, "message": message}})
    }

    /// The rank of each image's wait, given the states of `setup` and of `web`.
    fn waits(setup: &Value, web: &Value) -> String {
        let status = |name, state| json!({"name": name, "image": "old", "state": state});
        let mounts = json!([{"name": "model", "mountPath": "/m"}]);
        let pod = json!({
            "metadata": {},
            "spec": {
                "volumes": [{"name": "model", "image": {"reference": "weights"}}],
                "initContainers": [{"name": "setup", "image": "init"}],
                "containers": [{"name": "web", "image": "app", "volumeMounts": mounts}],
            },
            "status": {
                "initContainerStatuses": [status("setup", setup)],
                "containerStatuses": [status("web", web)],
            },
        });
        let found = waiting_images(&serde_json::from_value(pod).unwrap());
        let found = found.iter().map(|it| format!("{} {}", it.image, rank(&it.wait)));
        crate::model::text::list(found)
    }

    #[test]
    fn only_the_next_container_waits_for_a_pull() {
        let (starting, running) = (waiting("PodInitializing", ""), json!({"running": {}}));
        let done = json!({"terminated": {"exitCode": 0}});
        for (setup, web, expected) in [
            (&starting, &starting, "weights 0, init 1, app 0"),
            (&running, &starting, "weights 0, app 0"),
            (&done, &starting, "weights 1, app 1"),
            (&done, &waiting("CrashLoopBackOff", ""), "weights 0, app 0"),
            (&done, &running, ""),
        ] {
            assert_eq!(waits(setup, web), expected);
        }
    }

    #[test]
    fn an_error_is_put_on_the_image_that_it_names() {
        let done = json!({"terminated": {"exitCode": 0}});
        for (reason, message, expected) in [
            ("ErrImagePull", r#"unpack image "docker.io/library/weights:latest": x"#, [3, 0]),
            ("ImagePullBackOff", r#"Back-off pulling image "app": ErrImagePull: x"#, [0, 3]),
            ("ImagePullBackOff", r#"Back-off pulling image "weights""#, [2, 0]),
            ("ErrImageNeverPull", r#"Container image "app" is not present"#, [0, 3]),
            ("ErrImagePull", "pull QPS exceeded", [3, 3]),
        ] {
            let [weights, app] = expected;
            let found = waits(&done, &waiting(reason, message));
            assert_eq!(found, format!("weights {weights}, app {app}"), "{message}");
        }
    }

    #[test]
    fn a_parsers_error_in_place_of_a_reason_is_a_failed_pull() {
        let done = json!({"terminated": {"exitCode": 0}});
        let error = "illegal base64 data at input byte 4";
        assert_eq!(waits(&done, &waiting(error, error)), "weights 3, app 3");
        assert_eq!(waits(&done, &waiting("CreateContainerConfigError", error)), "weights 0, app 0");
    }
}
