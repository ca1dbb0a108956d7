//! The ConfigMap and the Pod.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{owner, payload::Payload};
use crate::{kube::agents::CONTAINER, model::request::Place};

/// The borrowed image may be a tenant's, so these are hidden, and nothing in them can be run. The
/// probe fills them with links to the node's own, for its credential providers.
pub const SHADOWED: [&str; 10] =
    ["usr", "bin", "etc", "home", "lib", "lib64", "opt", "root", "sbin", "var"];
/// The same directories are here, in the volume that is the probe's working directory.
pub const WORK_DIRECTORY: &str = "shadows";
/// For a probe whose pod is deleted to clean up. The pod ends as soon as it has.
const GRACE_SECONDS: u32 = 30;

/// All that differs between one pod and the next.
pub struct Objects<'a> {
    /// It is random, so no image can have prepared the paths that are made from it.
    pub name: String,
    pub namespace: &'a str,
    pub node: &'a str,
    pub image: &'a str,
    pub payload: &'a Payload,
    /// Kubelet ends the pod after this long, whatever has become of the client.
    pub life: Duration,
    pub is_critical: bool,
    pub resources: &'a Value,
}

pub fn new_name() -> String {
    let letters = std::iter::repeat_with(fastrand::lowercase).take(12);
    "pullprobe-".chars().chain(letters).collect()
}

impl Objects<'_> {
    fn metadata(&self) -> Value {
        json!({"name": self.name, "namespace": self.namespace, "labels": owner::labels()})
    }

    fn loader(&self) -> String {
        format!("/{}-loader/loader", self.name)
    }

    pub fn config_map(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": self.metadata(),
            "immutable": true,
            "binaryData": {"loader": STANDARD.encode(&self.payload.loader)},
        })
    }

    pub fn pod(&self) -> Value {
        let mut metadata = self.metadata();
        // For releases before 1.30, which lack the field.
        let app_armor = format!("container.apparmor.security.beta.kubernetes.io/{CONTAINER}");
        metadata["annotations"] = json!({app_armor: "unconfined"});
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": {
                "nodeName": self.node,
                "hostNetwork": true,
                "hostPID": true,
                "dnsPolicy": "Default",
                "tolerations": [{"operator": "Exists"}],
                "restartPolicy": "Never",
                "activeDeadlineSeconds": self.life.as_secs(),
                "terminationGracePeriodSeconds": GRACE_SECONDS,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "containers": [self.container()],
                "volumes": [
                    {"name": "loader", "configMap": {"name": self.name, "defaultMode": 0o555}},
                    // In memory, so that it starts on a full disk.
                    {"name": "work", "emptyDir": {"medium": "Memory"}},
                ],
            },
        });
        if self.is_critical {
            pod["spec"]["priorityClassName"] = json!("system-node-critical");
        }
        pod
    }

    fn container(&self) -> Value {
        let work = format!("/{}", self.name);
        let shadow = |name| {
            let place = format!("{WORK_DIRECTORY}/{name}");
            json!({"name": "work", "mountPath": format!("/{name}"), "subPath": place})
        };
        let mut mounts = vec![
            json!({"name": "loader", "mountPath": format!("{work}-loader"), "readOnly": true}),
            json!({"name": "work", "mountPath": work}),
        ];
        mounts.extend(SHADOWED.map(shadow));
        json!({
            "name": CONTAINER,
            "image": self.image,
            "imagePullPolicy": "Never",
            "command": [self.loader()],
            "workingDir": work,
            "resources": self.resources,
            "securityContext": {
                "runAsUser": 0,
                "runAsGroup": 0,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": ["SYS_PTRACE", "DAC_READ_SEARCH"]},
                "seccompProfile": {"type": "RuntimeDefault"},
                "appArmorProfile": {"type": "Unconfined"},
                "seLinuxOptions": {"type": "spc_t"},
            },
            "volumeMounts": mounts,
        })
    }

    /// What is run in the pod, with the payload's files and then the request on its input.
    pub fn command(&self) -> Vec<String> {
        let files = self.payload.files.iter().map(|(name, _)| name.clone());
        let loader = [self.loader()].into_iter().chain(files).chain(["--".into()]);
        loader.chain(self.payload.command()).chain(Place::ShortLived.arguments()).collect()
    }
}
