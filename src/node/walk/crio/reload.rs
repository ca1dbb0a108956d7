//! Which sources the running CRI-O has loaded, where its files have changed since it started.
//!
//! A reload leaves no trace, and no call returns the loaded copy. But its error for a name that
//! does not exist lists every source that it tried.

use std::{path::PathBuf, sync::Arc};

use tokio::time::timeout;

use crate::{
    model::{
        Digest, Identity, ImageName,
        crio::{CrioFault, CrioNotice, CrioRoute},
        observation::Overrides,
        profile::{PendingRoute, PullRequest, Route, RouteFault},
        runtime::RouteFiles,
    },
    node::{
        crio::{Runtime, absent_name, sources_tried},
        walk::{context::Context, cross_check::witness},
    },
    registry::Session,
    verdict::crio::{self, Loaded},
};

/// `written` is the route by the files.
pub async fn as_loaded(
    context: &Context,
    runtime: &Runtime,
    name: &ImageName,
    request: &PullRequest<'_>,
    written: Arc<Route>,
) -> Arc<Route> {
    let edited = &runtime.routes.profile.edited;
    let (RouteFiles::Crio(files), Some(last_edited), Some(_)) =
        (&written.files, edited.last(), witness(context))
    else {
        return written;
    };
    if written.endpoints.as_ref().is_err_and(|fault| !crio::may_end_with_a_reload(fault)) {
        return written;
    }
    // One answer that fits the files speaks for every image under the same table.
    let mut own_answer = None;
    let confirm = async {
        own_answer = Some(ask(context, name, &written, files).await);
        own_answer == Some(Loaded::AsWritten)
    };
    if Box::pin(runtime.confirmed_tables.get(table_key(name, files), confirm)).await {
        return written;
    }
    let loaded = match own_answer {
        Some(loaded) => loaded,
        None => ask(context, name, &written, files).await,
    };
    let with_sources =
        |sources| runtime.routes.for_image(name, request, Some(sources), &context.client.http);
    // Now that there are hosts to try first, a tag can be asked for too.
    let loaded = match loaded {
        Loaded::OtherForDigests(sources) => {
            Box::pin(ask(context, name, &with_sources(sources).await, files)).await
        }
        loaded => loaded,
    };
    let edited_source = written.source.as_ref().filter(|file| edited.contains(file));
    let is_file = |path: &&PathBuf| runtime.routes.profile.registries.files.contains(path);
    let file = edited_source.or(edited.iter().rfind(is_file)).unwrap_or(last_edited).clone();
    let mut route = (*written).clone();
    match loaded {
        Loaded::AsWritten => return written,
        Loaded::Other(sources) => {
            route = with_sources(sources).await;
            route.source = None;
        }
        Loaded::RefusesName => {
            route.endpoints = refusal(CrioFault::ShortNameAsLoaded { name: name.written.clone() });
        }
        Loaded::Unknown | Loaded::OtherForDigests(_) if written.endpoints.is_err() => {
            route.endpoints = refusal(CrioFault::EditInDoubt(file));
            return Arc::new(route);
        }
        Loaded::Unknown | Loaded::OtherForDigests(_) => {
            route.notices.extend(edited_source.map(|_| CrioNotice::EditInDoubt(file).into()));
            return Arc::new(route);
        }
    }
    let endpoints = written.endpoints.clone().unwrap_or_default();
    Arc::new(Route { after_reload: Some(PendingRoute { file, endpoints }), ..route })
}

fn refusal<T>(fault: CrioFault) -> Result<T, RouteFault> {
    Err(RouteFault::Runtime(fault.into()))
}

/// A table that is gone may have been for any path, so names share a key only under one that is
/// there.
fn table_key(name: &ImageName, files: &CrioRoute) -> String {
    let table = files.names.first().and_then(|full_name| full_name.table.as_ref());
    let shared = table.filter(|_| name.short_name().is_none()).map(|table| table.prefix.clone());
    let scope =
        shared.unwrap_or_else(|| format!("{} {:?}", name.reference.name(), name.short_name()));
    format!("{} {scope} {}", name.reference.registry, name.reference.tag().is_some())
}

async fn ask(context: &Context, name: &ImageName, written: &Route, files: &CrioRoute) -> Loaded {
    let limit = context.client.http.limits().follow_up * 2;
    let ask = async {
        let absent = match &written.endpoints {
            Ok(endpoints) => {
                let absent = absent_name(name)?;
                let session = Session::new(
                    &context.client,
                    endpoints,
                    &absent.reference,
                    &Identity::Runtime,
                    &Overrides::default(),
                );
                // A host that claims to have any tag would start a real pull.
                timeout(limit, session.faults_for_absent_name()).await.ok()??;
                session.runtime_may_follow().then(|| absent.clone())?
            }
            // No host has been tried, and no content can have this digest.
            Err(_) => name.with_suffix(&format!("@{}", Digest::zero()))?,
        };
        let tried = sources_tried(witness(context)?, &absent, &Identity::Runtime, limit).await?;
        if written
            .endpoints
            .as_ref()
            .is_err_and(|it| crio::confirms_bad_location(it, &tried.sources))
        {
            return Some(Loaded::AsWritten);
        }
        let cause = tried.classified.and_then(|found| found.cause);
        Some(crio::loaded(files, &tried.sources, cause, absent.reference.digest().is_some()))
    };
    ask.await.unwrap_or(Loaded::Unknown)
}
