//! Why a listing came back empty. The API server lists a mistyped namespace or label without error.

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::{Api, Client};

use super::{
    client::with_timeout,
    error::{ApiError, quote},
};
use crate::model::Quoted;

#[derive(Debug, thiserror::Error)]
pub enum EmptyScope {
    #[error("the namespace {0} does not exist")]
    NoNamespace(Quoted),
    #[error("the selector {0} matches nothing, so nothing was checked")]
    NoMatch(Quoted),
}

/// Fails if nothing was found because of what the user typed. Otherwise it gives the error, if
/// any, that kept it from telling whether the namespace exists.
pub async fn check_empty(
    client: &Client,
    namespace: Option<&str>,
    selector: Option<&str>,
) -> Result<Option<ApiError>, EmptyScope> {
    let mut unseen = None;
    if let Some(namespace) = namespace {
        match exists(client, namespace).await {
            Ok(true) => {}
            Ok(false) => return Err(EmptyScope::NoNamespace(quote(namespace))),
            Err(error) => unseen = Some(error),
        }
    }
    match selector.filter(|selector| !selector.is_empty()) {
        Some(selector) => Err(EmptyScope::NoMatch(quote(selector))),
        None => Ok(unseen),
    }
}

pub(super) async fn exists(client: &Client, name: &str) -> Result<bool, ApiError> {
    match with_timeout(Api::<Namespace>::all(client.clone()).get_opt(name)).await {
        // Every namespace has the service account `default`, which more users may read.
        Err(refusal @ ApiError::Forbidden(_)) => {
            let accounts = Api::<ServiceAccount>::namespaced(client.clone(), name);
            let account = with_timeout(accounts.get_opt("default")).await;
            account.map(|found| found.is_some()).map_err(|_| refusal)
        }
        namespace => Ok(namespace?.is_some()),
    }
}
