//! Pull secrets in a file of Kubernetes objects, where the fix is an edit of that file.

use crate::model::{Cause, Finding, PodSecret, SecretState};

pub fn wrong_type(secret: &PodSecret) -> Option<Finding> {
    let SecretState::WrongType(kind) = &secret.state else { return None };
    let summary = format!("The pull secret {secret} has the type {kind}, so kubelet ignores it.");
    let fix = "In the manifest, give it the type kubernetes.io/dockerconfigjson, and put the \
               Docker config under the key .dockerconfigjson.";
    Some(Finding::new(Cause::CredentialsUnusable, summary).about(secret).fix(fix))
}
