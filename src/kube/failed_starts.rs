//! The containers that did not start, where their image may be the reason.
//!
//! A program that the kernel refuses leaves nothing in the pod's status but an exit code. So a
//! container that ends at once is only a suspect, until its last output has been read.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod};
use kube::{Api, Client, api::LogParams};

use super::{
    client::with_timeout,
    waiting::{images, waiting_images},
};
use crate::{
    classify,
    model::{
        ImageUser, Launch, PodIdentity, StartFailure, StartSymptom, TroubledPod, Wait, WaitingImage,
    },
};

/// runc's own, when it cannot execute the program.
const RUNC_EXIT_CODE: i32 = 255;
/// With those of crun, older releases of runc, and shells.
const EXIT_CODES: [i32; 4] = [RUNC_EXIT_CODE, 1, 2, 126];
/// Long enough for a script that does a little before it starts the program.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(10);
const NOT_CREATED: [&str; 3] = ["CreateContainerError", "RunContainerError", "StartError"];
const MAX_WORDS: usize = 8;
const MAX_MOUNTS: usize = 64;
const MAX_WORD_BYTES: usize = 512;
const MAX_LOGS: usize = 200;
const LOGS_AT_ONCE: usize = 16;

/// One for each image of the pod that such a container has.
fn of_pod(pod: &Pod) -> Vec<WaitingImage> {
    let (Some(spec), Some(status), None) =
        (&pod.spec, &pod.status, &pod.metadata.deletion_timestamp)
    else {
        return Vec::new();
    };
    let specs = || spec.init_containers.iter().flatten().chain(&spec.containers);
    let statuses = [&status.init_container_statuses, &status.container_statuses];
    let mut failures: Vec<_> = (statuses.into_iter().flatten().flatten())
        .filter_map(|status| {
            let failure = failure(status)?;
            let launch = launch(specs().find(|spec| spec.name == status.name)?);
            Some(StartFailure { launch, ..failure })
        })
        .collect();
    if failures.is_empty() {
        return Vec::new();
    }
    // Of several containers with one image, the surest counts.
    failures.sort_by_key(|failure| {
        (failure.error.is_none(), failure.exit_code != Some(RUNC_EXIT_CODE))
    });
    let waiting = images(pod).into_iter().filter_map(|image| {
        let uses_it = |failure: &&StartFailure| {
            let users = [ImageUser::Container, ImageUser::InitContainer];
            users.into_iter().any(|user| image.users.contains(&user(failure.container.clone())))
        };
        let wait = Wait::CannotStart(Box::new(failures.iter().find(uses_it)?.clone()));
        Some(WaitingImage { image: image.image, policy: image.pull_policy, wait })
    });
    waiting.collect()
}

/// The images that the pod waits for, and those of which a container did not start.
pub fn with_waiting_images(pod: &Pod) -> Vec<WaitingImage> {
    let mut all = waiting_images(pod);
    add_to(&mut all, pod);
    all
}

/// Adds the pod's failed starts to `pulls`. A pull that fails or is under way comes first.
pub fn add_to(pulls: &mut Vec<WaitingImage>, pod: &Pod) {
    for failed in of_pod(pod) {
        let is_it =
            |pull: &&mut WaitingImage| pull.image == failed.image && pull.policy == failed.policy;
        match pulls.iter_mut().find(is_it) {
            Some(pull) if pull.wait == Wait::Other => *pull = failed,
            Some(_) => {}
            None => pulls.push(failed),
        }
    }
}

fn failure(status: &ContainerStatus) -> Option<StartFailure> {
    let state = status.state.as_ref()?;
    let failure = StartFailure { container: status.name.clone(), ..StartFailure::default() };
    let by_error = |failure: StartFailure, message: &str| {
        let error = classify::start_error(message);
        let is_about_image = error.symptom != StartSymptom::Other;
        is_about_image.then_some(StartFailure { error: Some(error), ..failure })
    };
    let ended = match &state.waiting {
        Some(waiting) if is_not_created(waiting.reason.as_deref()) => {
            return by_error(failure, waiting.message.as_deref()?);
        }
        Some(waiting) if waiting.reason.as_deref() == Some("CrashLoopBackOff") => {
            status.last_state.as_ref()?.terminated.as_ref()?
        }
        _ => state.terminated.as_ref()?,
    };
    if is_not_created(ended.reason.as_deref()) {
        return by_error(failure, ended.message.as_deref()?);
    }
    let id = ended.container_id.as_deref().and_then(|id| id.split_once("://"));
    (EXIT_CODES.contains(&ended.exit_code) && ended_at_once(ended)).then(|| StartFailure {
        container_id: id.map(|(_, id)| bounded(id)),
        exit_code: Some(ended.exit_code),
        // Kubelet puts the last output there if the pod asks for it.
        error: ended.message.as_deref().and_then(classify::exec_error),
        ..failure
    })
}

fn is_not_created(reason: Option<&str>) -> bool {
    reason.is_some_and(|reason| NOT_CREATED.contains(&reason))
}

fn ended_at_once(ended: &ContainerStateTerminated) -> bool {
    let times = ended.started_at.as_ref().zip(ended.finished_at.as_ref());
    times.is_some_and(|(started, finished)| finished.0.duration_since(started.0) <= AT_ONCE)
}

fn launch(container: &Container) -> Launch {
    let words = |all: &Option<Vec<String>>| {
        all.iter().flatten().take(MAX_WORDS).map(|word| bounded(word)).collect()
    };
    let search_path = container.env.iter().flatten().rfind(|variable| variable.name == "PATH");
    let mounts = container.volume_mounts.iter().flatten().take(MAX_MOUNTS);
    Launch {
        command: words(&container.command),
        args: words(&container.args),
        search_path: search_path.map(|path| bounded(path.value.as_deref().unwrap_or_default())),
        working_dir: container.working_dir.as_deref().map(bounded),
        mounts: mounts.map(|mount| bounded(&mount.mount_path)).collect(),
    }
}

fn bounded(word: &str) -> String {
    word[..word.floor_char_boundary(MAX_WORD_BYTES)].into()
}

/// Reads the suspects' last output, and drops those that crashed for a reason of their own. One
/// log speaks for a workload's containers that ended alike. Without it, only runc's exit code
/// keeps a suspect, and the node reads the log.
pub async fn confirm(client: &Client, pods: &mut [TroubledPod]) {
    let likeness = |pod: &TroubledPod, pull: &WaitingImage, failure: &StartFailure| {
        let names = [&pod.identity.namespace, &pod.workload, &pull.image, &failure.container];
        (names.map(String::clone), failure.exit_code)
    };
    let mut wanted = HashMap::new();
    for pod in &*pods {
        for pull in &pod.pulls {
            if let Some(failure) =
                pull.wait.start_failure().filter(|failure| failure.error.is_none())
                && wanted.len() < MAX_LOGS
            {
                wanted.insert(likeness(pod, pull, failure), (&pod.identity, &failure.container));
            }
        }
    }
    let reads = stream::iter(wanted).map(|(key, (pod, container))| async move {
        (key, last_output(client, pod, container).await.map(|text| classify::exec_error(&text)))
    });
    let errors: HashMap<_, _> = reads.buffer_unordered(LOGS_AT_ONCE).collect().await;
    for pod in pods {
        let mut pulls = std::mem::take(&mut pod.pulls);
        pulls.retain_mut(|pull| {
            let key = pull.wait.start_failure().map(|failure| likeness(pod, pull, failure));
            let (Wait::CannotStart(failure), Some(key)) = (&mut pull.wait, key) else {
                return true;
            };
            match errors.get(&key) {
                _ if failure.error.is_some() => true,
                Some(Some(error)) => {
                    failure.error.clone_from(error);
                    error.is_some()
                }
                _ => failure.exit_code == Some(RUNC_EXIT_CODE),
            }
        });
        pod.pulls = pulls;
    }
}

/// None if it cannot be read. It is empty for a moment when the container starts again.
async fn last_output(client: &Client, pod: &PodIdentity, container: &str) -> Option<String> {
    let wanted = LogParams {
        container: Some(container.into()),
        tail_lines: Some(5),
        limit_bytes: Some(8 << 10),
        ..LogParams::default()
    };
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
    let text = with_timeout(api.logs(&pod.name, &wanted)).await.ok()?;
    (!text.is_empty() && !classify::is_log_error(&text)).then_some(text)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Cause;

    #[expect(clippy::option_option, reason = "a container that is taken up may show no symptom")]
    fn found(state: &Value, last: &Value) -> Option<Option<StartSymptom>> {
        let pod = json!({
            "metadata": {},
            "spec": {"containers": [{"name": "web", "image": "app", "command": ["/app"]}]},
            "status": {"containerStatuses": [{"name": "web", "state": state, "lastState": last}]},
        });
        let all = of_pod(&serde_json::from_value(pod).unwrap());
        let failure = all.first()?.wait.start_failure().unwrap();
        assert_eq!(failure.launch.command, ["/app"]);
        Some(failure.symptom())
    }

    #[test]
    fn a_container_is_taken_up_only_if_its_image_may_be_the_reason() {
        let ended = |code: i32, seconds: u8, reason: &str, message: &str| {
            json!({"terminated": {
                "exitCode": code, "reason": reason, "message": message,
                "startedAt": "2026-01-01T00:00:00Z",
                "finishedAt": format!("2026-01-01T00:00:{seconds:02}Z"),
            }})
        };
        let waits =
            |reason: &str, text: &str| json!({"waiting": {"reason": reason, "message": text}});
        let looping = || waits("CrashLoopBackOff", "back-off");
        let none = || json!({});
        let lost = "failed to create containerd container: failed to stat parent: stat \
                    /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/4/fs: no \
                    such file or directory";
        let refused = "exec /app: exec format error";
        let not_created = StartSymptom::NotCreated(Cause::SnapshotterFailed);
        for (state, last, expected) in [
            (looping(), ended(255, 0, "Error", ""), Some(None)),
            (ended(1, 1, "Error", refused), none(), Some(Some(StartSymptom::ExecFormat))),
            (waits("CreateContainerError", lost), none(), Some(Some(not_created))),
            (looping(), ended(255, 40, "Unknown", ""), None),
            (looping(), ended(137, 0, "OOMKilled", ""), None),
            (looping(), ended(128, 0, "StartError", "executable file not found in $PATH"), None),
            (waits("CreateContainerError", "failed to reserve container name"), none(), None),
            (waits("ErrImagePull", ""), ended(255, 0, "Error", ""), None),
            (json!({"running": {}}), ended(255, 0, "Error", ""), None),
        ] {
            assert_eq!(found(&state, &last), expected, "{state} {last}");
        }
    }
}
