//! The identities under which one image is pulled, and whether a pod must show one at all.

use super::context::Context;
use crate::{
    model::{
        Identity, ImageName, Job, LoginList, Quoted, Reference,
        observation::LoginSearch,
        profile::{PullRequest, Puller, Route},
    },
    node::credentials::records::{Claim, pull_record},
    verdict::pull_records,
};

/// Whether kubelet makes this job's pod pull an image that the node has.
pub async fn is_withheld(context: &Context, job: &Job, name: &ImageName) -> bool {
    let reference = &name.reference;
    let (Some(kubelet), Some(cri), true) =
        (&context.settings.kubelet, &context.cri, job.is_for_container)
    else {
        return false;
    };
    let Some(image_id) = &cri.image_id(name).await else { return false };
    let claim = Claim { image: &job.image, reference, image_id, secrets: &job.secrets };
    pull_record(&kubelet.root, &kubelet.root_dir, &claim).is_some_and(|record| {
        let verification = kubelet.pulling.verification(reference);
        pull_records::is_withheld(verification, record, job.kubelet_error.is_some())
    })
}

/// There is at least one.
pub async fn find(
    context: &Context,
    job: &Job,
    reference: &Reference,
) -> (Vec<Identity>, LoginSearch) {
    let profile = context.profile();
    let sandbox = profile.sandbox_image();
    let is_sandbox = profile.puller == Puller::Runtime
        && context.runtime.has_own_logins()
        && !job.is_for_container
        && sandbox.parse().is_ok_and(|sandbox: Reference| sandbox == *reference);
    let (identities, search) = if is_sandbox {
        (vec![Identity::Runtime], LoginSearch::default())
    } else {
        context.settings.credentials.for_image(reference, &job.secrets, job.is_for_container).await
    };
    let keys: Vec<_> = context.client.rules.logins.keys().map(Quoted::of).collect();
    let source = context.client.rules.logins_source.clone().filter(|_| !keys.is_empty());
    let of_runtime = source.map(|source| LoginList { source, keys, has_helpers: false });
    (identities, LoginSearch { of_runtime, is_sandbox, ..search })
}

/// What the runtime is told with a pull under these identities.
pub fn request<'a>(job: &'a Job, identities: &[Identity], search: &LoginSearch) -> PullRequest<'a> {
    let is_login =
        |it: &Identity| matches!(it, Identity::Kubelet(login) if !login.secret.is_empty());
    PullRequest {
        namespaces: &job.namespaces,
        is_sandbox: search.is_sandbox,
        has_login: identities.iter().any(is_login),
    }
}

/// Adds the runtime's own credentials, where it chooses them with the route.
pub fn add_those_of(route: &Route, search: &mut LoginSearch) {
    let (lists, unread) = route.files.logins();
    search.of_runtime = search.of_runtime.take().or(lists.first().cloned());
    search.unread.extend_from_slice(unread);
}
