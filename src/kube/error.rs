//! Why the API server could not be used. The library's own errors may hold secrets, so their text
//! is kept only as `Quoted`.

use std::{error::Error, io, iter, path::PathBuf, time::Duration};

use crate::model::{Quoted, Redactor};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no kubeconfig was found: give --kubeconfig, or set KUBECONFIG")]
    NoKubeconfig,
    #[error("{}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{} is not a kubeconfig", .0.display())]
    NotKubeconfig(PathBuf),
    #[error("the kubeconfig cannot be used: {0}")]
    Kubeconfig(Quoted),
    #[error("the in-cluster account cannot be used: {0}")]
    InCluster(kube::config::InClusterError),
    #[error("the API server's proxy is {0}://, and only http:// and socks5:// are supported")]
    ProxyScheme(String),
    #[error("the login for the API server's proxy holds a / or a ?: write them as %2F and %3F")]
    ProxyLogin,
    #[error("the Kubernetes credentials cannot be used: {0}")]
    Credentials(ApiError),
}

/// Why one call failed.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server did not answer in {} s", .0.as_secs())]
    Timeout(Duration),
    /// The library's text is dropped, because it holds the plugin's whole output.
    #[error("the kubeconfig's token file or credential plugin failed")]
    Login,
    #[error("{0}")]
    Forbidden(Quoted),
    #[error("{0}")]
    NotFound(Quoted),
    /// The list or watch has to start again.
    #[error("{0}")]
    Expired(Quoted),
    #[error("{0}")]
    Other(Quoted),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        use kube::{
            Error::{Api, Auth, UpgradeConnection},
            client::UpgradeConnectionError::ProtocolSwitch,
        };
        let innermost = || {
            let chain = iter::successors(Some(&error as &dyn Error), |&error| error.source());
            quote(&chain.last().map(ToString::to_string).unwrap_or_default())
        };
        match &error {
            Auth(_) => Self::Login,
            Api(status) if status.code == 403 => Self::Forbidden(quote(&status.message)),
            Api(status) if status.code == 404 => Self::NotFound(quote(&status.message)),
            Api(status) if status.code == 410 => Self::Expired(quote(&status.message)),
            Api(status) => Self::Other(quote(&status.message)),
            UpgradeConnection(ProtocolSwitch(http::StatusCode::FORBIDDEN)) => {
                Self::Forbidden(innermost())
            }
            _ => Self::Other(innermost()),
        }
    }
}

pub fn quote(text: &str) -> Quoted {
    Redactor::default().quote(text)
}
