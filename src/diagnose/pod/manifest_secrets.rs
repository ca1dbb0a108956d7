//! Pull secrets in a file of Kubernetes objects, where the fix is an edit of that file.

use crate::{
    model::{Cause, Finding, ImageResult, PodSecret, PodSecrets, SecretState},
    verdict::secrets,
};

/// `ignored` are the secrets of the image's workloads that kubelet would pass over.
pub fn annotate(result: &mut ImageResult, ignored: &[PodSecret]) {
    let warnings: Vec<_> = ignored.iter().filter_map(wrong_type).collect();
    let leading = secrets::leading(result, &PodSecrets(ignored.to_vec()), &[]);
    let subject = leading.as_ref().and_then(|mistake| Some(mistake.secret()?.to_string()));
    let worded = warnings.iter().find(|warning| warning.subject == subject).cloned();
    if let Some((mistake, worded)) = leading.zip(worded) {
        result.failure = result.failure.take().map(|failure| {
            let worded = Finding { stage: failure.stage, cause: failure.cause, ..worded };
            failure.reworded(worded).with_mistake(mistake)
        });
    }
    result.warnings.extend(warnings);
}

fn wrong_type(secret: &PodSecret) -> Option<Finding> {
    let SecretState::WrongType(kind) = &secret.state else { return None };
    let summary = format!("The pull secret {secret} has the type {kind}, so kubelet ignores it.");
    let fix = "In the manifest, give it the type kubernetes.io/dockerconfigjson, and put the \
               Docker config under the key .dockerconfigjson.";
    Some(Finding::new(Cause::CredentialsUnusable, summary).about(secret).fix(fix))
}
