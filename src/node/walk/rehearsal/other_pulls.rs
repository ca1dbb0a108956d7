//! Asking the node's other registries which hosts their pulls need.
//!
//! It makes anonymous requests for config blobs, so it spends no pull quota and can lock no
//! account.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use crate::{
    model::{
        Digest, Host, Identity, Reference,
        observation::{BlobAnswer, OtherPull, OtherPulls, Overrides},
        profile::{ANY_REGISTRY, Endpoint, RouteFor},
    },
    node::walk::{changed_settings::brief_client, context::Context, runtime::config_digest},
    registry::{RegistryClient, Session},
    verdict::rehearsal::was_reached,
};

const LIST_LIMIT: Duration = Duration::from_secs(3);
/// For one blob, with its token and its redirects.
const BLOB_LIMIT: Duration = Duration::from_secs(10);
const MAX_REGISTRIES: usize = 64;
/// The next image of a registry is tried only if the last one was refused.
const MAX_IMAGES: usize = 3;
const AT_ONCE: usize = 32;

/// An image's name and the digest of its config.
type Image = (Reference, Digest);

/// With the node's own settings, once for each look at the node.
pub async fn survey(context: &Context) -> &OtherPulls {
    context.other_pulls.get_or_init(|| Box::pin(ask_all(context))).await
}

async fn ask_all(context: &Context) -> OtherPulls {
    let listed = match &context.cri {
        Some(cri) => cri.images(LIST_LIMIT).await,
        None => None,
    };
    let configured = context.runtime.configured_registries();
    let mut registries: BTreeMap<_, _> =
        configured.into_iter().map(|registry| (registry, Vec::new())).collect();
    for image in listed.iter().flatten() {
        let images: &mut Vec<Image> = registries.entry(image.0.registry.clone()).or_default();
        let is_new = images.iter().all(|(old, _)| old.repository != image.0.repository);
        if is_new && images.len() < MAX_IMAGES {
            images.push((image.0.clone(), config_digest(context, &image.1).await));
        }
    }
    let mut is_complete = listed.is_some() && registries.len() <= MAX_REGISTRIES;
    let client = brief_client(context, &context.settings.client, &context.client.rules);
    let mut asks = Vec::new();
    for (registry, images) in registries.iter().take(MAX_REGISTRIES) {
        let route = context.route(RouteFor::Registry(registry)).await;
        let endpoints = route.endpoints.iter().flatten();
        for endpoint in endpoints.filter(|to| to.pulls && to.address.host.name() != ANY_REGISTRY) {
            asks.push(Box::pin(ask_host(&client, endpoint.clone(), registry, images)));
        }
    }
    let answers: Vec<_> = stream::iter(asks).buffered(AT_ONCE).collect().await;
    let pulls: Vec<_> = answers.into_iter().flatten().collect();
    is_complete &= !pulls.iter().any(|pull| match &pull.answer {
        BlobAnswer::Failed(fault) => fault.is_probe_limit(),
        BlobAnswer::Served | BlobAnswer::OutOfTime => false,
    });
    OtherPulls { pulls, is_complete }
}

async fn ask_host(
    client: &RegistryClient,
    endpoint: Arc<Endpoint>,
    registry: &Host,
    images: &[Image],
) -> Option<OtherPull> {
    let Some((last, earlier)) = images.split_last() else {
        // A blob that is not there still leads to the token service.
        let mut reference: Reference = "pullprobe/none".parse().ok()?;
        reference.registry = registry.clone();
        let pull = head(client, endpoint, &reference, &Digest::sha256(b"")).await;
        return Some(OtherPull { is_on_node: false, ..pull });
    };
    for (reference, blob) in earlier {
        let pull = head(client, endpoint.clone(), reference, blob).await;
        let may_be_for_this_image = matches!(&pull.answer, BlobAnswer::Failed(fault)
            if fault.status().is_some_and(|status| matches!(status.as_u16(), 401 | 403 | 404)));
        if !may_be_for_this_image {
            return Some(pull);
        }
    }
    Some(head(client, endpoint, &last.0, &last.1).await)
}

/// Each of `pulls` once more, with the settings of `client`.
pub async fn repeat(client: &RegistryClient, pulls: &[&OtherPull]) -> Vec<OtherPull> {
    let mut asks = Vec::new();
    for pull in pulls {
        asks.push(Box::pin(head(client, pull.endpoint.clone(), &pull.reference, &pull.blob)));
    }
    stream::iter(asks).buffered(AT_ONCE).collect().await
}

async fn head(
    client: &RegistryClient,
    endpoint: Arc<Endpoint>,
    reference: &Reference,
    blob: &Digest,
) -> OtherPull {
    // Any configured header may be a login.
    let mut bare = (*endpoint).clone();
    bare.headers.clear();
    bare.token_headers.clear();
    let bare = [Arc::new(bare)];
    let session =
        Session::new(client, &bare, reference, &Identity::Anonymous, &Overrides::default());
    let answer = match timeout(BLOB_LIMIT, session.ask_for_blob(&bare[0], blob)).await {
        Ok(Ok(())) => BlobAnswer::Served,
        Ok(Err(fault)) => BlobAnswer::Failed(fault),
        Err(_) => BlobAnswer::OutOfTime,
    };
    let paths = session.trace.connections().into_iter().map(|log| log.path.clone());
    OtherPull {
        reference: reference.clone(),
        blob: blob.clone(),
        is_on_node: true,
        reached: paths.filter(|path| was_reached(path, &answer)).collect(),
        may_need_login: !(session.log().challenged.is_empty() && endpoint.headers.is_empty()),
        endpoint,
        answer,
    }
}
