//! Why the API server could not be used. The library's own errors may hold secrets, so their text
//! is kept only as `Quoted`.

use std::{error::Error, io, iter, path::PathBuf, process::ExitStatus, time::Duration};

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
    #[error("the kubeconfig has no {0} named {1}")]
    NotInKubeconfig(&'static str, Quoted),
    #[error("the kubeconfig names no server: choose a context with --context, or give --server")]
    NoServer,
    #[error("the server {0} is no URL such as https://HOST:6443")]
    ServerUrl(Quoted),
    #[error("the context's namespace {0} is no namespace's name")]
    Namespace(Quoted),
    #[error(
        "{0} is no proxy's URL: write http://HOST:PORT, without quotes or spaces, and \
         percent-encode special characters in a password, such as %2F for /"
    )]
    ProxyUrl(&'static str),
    #[error("the kubeconfig's {0} is not base64")]
    NotBase64(&'static str),
    #[error("the certificate authority holds no certificate in PEM form")]
    NoCa,
    #[error("the token holds a line break or another control character")]
    BadToken,
    #[error("the token file {} is empty", .0.display())]
    EmptyTokenFile(PathBuf),
    #[error("the credential plugin {0} {1}")]
    Plugin(Quoted, PluginError),
    #[error("kubectl no longer has the auth-provider {0}; use your cloud's credential plugin")]
    AuthProvider(Quoted),
    #[error("the kubeconfig's OIDC token has expired, and kubectl did not renew it: {0}")]
    Oidc(Quoted),
}

/// Why a kubeconfig's credential plugin gave nothing. What it had to say is on standard error.
#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    /// With the kubeconfig's `installHint`.
    #[error("is not installed. {0}")]
    NotFound(Quoted),
    #[error("needs a terminal on standard input")]
    NoTerminal,
    #[error("cannot be run: {0}")]
    Run(#[from] io::Error),
    #[error("failed ({0})")]
    Exit(ExitStatus),
    #[error("printed no ExecCredential with a token or a certificate")]
    BadReply,
}

/// Why one call failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server did not answer in {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("{0}")]
    Forbidden(Quoted),
    /// Another refusal that will last, such as that of an admission policy or a webhook.
    #[error("{0}")]
    Refused(Quoted),
    #[error("{0}")]
    NotFound(Quoted),
    /// The list or watch has to start again.
    #[error("{0}")]
    Expired(Quoted),
    #[error("{0}")]
    Other(Quoted),
}

impl ApiError {
    /// Whether the same request would be refused again.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Forbidden(_) | Self::Refused(_) | Self::NotFound(_))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let Some(own) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return own.clone();
        }
        let kube::Error::Api(status) = &error else { return Self::Other(innermost(&error)) };
        let message = quote(&status.message);
        match status.code {
            403 => Self::Forbidden(message),
            _ if is_denial(&status.message) => Self::Refused(message),
            400 | 422 => Self::Refused(message),
            404 => Self::NotFound(message),
            410 => Self::Expired(message),
            _ => Self::Other(message),
        }
    }
}

/// Whether an admission webhook or policy has said no. Either may choose any status code.
pub fn is_denial(message: &str) -> bool {
    message.contains("denied the request") || message.contains("denied request")
}

fn causes(error: &kube::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source())
}

pub fn innermost(error: &kube::Error) -> Quoted {
    quote(&causes(error).last().map(ToString::to_string).unwrap_or_default())
}

pub fn quote(text: &str) -> Quoted {
    Redactor::default().quote(text)
}
