//! Connecting to the API server wherever kubectl can.
//!
//! The client is the library's stock one. Each file here holds a point on which the two differ.

mod calls;
mod config;
mod credentials;
mod options;
mod plugin;
#[cfg(test)]
mod tests;
mod tls;
mod transport;

use std::{env::consts, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, header::USER_AGENT};
use kube::{
    Client, Config,
    config::{AuthInfo, ExecAuthCluster},
};
pub use options::ConnectOptions;
use url::Url;

use self::{calls::Calls, config::Target, credentials::Credentials};
use super::error::{ApiError, ConnectError, quote};
use crate::{
    model::{Cluster, Host, text},
    net::tls::pem,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The API server itself gives up on a request after a minute, and says why.
const SILENCE: Duration = Duration::from_secs(65);
/// For a call with all its retries, however slowly its answer trickles in.
const CALL_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_SERVER_URL: usize = 2048;

pub async fn connect(options: &ConnectOptions) -> Result<Client, ConnectError> {
    Ok(connect_to(options).await?.0)
}

/// Also says which cluster that is.
pub async fn connect_to(options: &ConnectOptions) -> Result<(Client, Cluster), ConnectError> {
    let mut target = config::load(options)?;
    let server = server_url(target.cluster.server.as_deref().ok_or(ConnectError::NoServer)?)?;
    let proxy = transport::choose_proxy(&target, &server)?;
    let inline = target.cluster.certificate_authority_data.as_deref();
    let file = target.cluster.certificate_authority.as_deref();
    let ca = config::read_pem("certificate-authority-data", inline, file)?;
    // The library then reads no file.
    target.cluster.certificate_authority_data = ca.as_ref().map(|pem| STANDARD.encode(pem));
    if let Some(plugin) = target.user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = ExecAuthCluster::try_from(&target.cluster).ok();
    }
    // As with kubectl, none go over plain HTTP.
    let credentials = match server.scheme() {
        "https" => Box::pin(Credentials::of(&target.user, options)).await?,
        _ => Credentials::default(),
    };

    let mut config = stock_config(&target, &server, ca.as_deref(), &credentials)?;
    config.connect_timeout = options.request_timeout.is_none().then_some(CONNECT_TIMEOUT);
    let host = Host::of(&server);
    tls::install_provider();
    let stock = transport::client(config, &host, proxy.as_ref())
        .map_err(|error| ConnectError::Kubeconfig(quote(&error.to_string())))?;
    let through = proxy.map(|proxy| format!(" through the proxy {proxy} ({})", proxy.variable));
    let address = server.as_str().trim_end_matches('/');
    let calls = Calls {
        stock,
        credentials,
        route: format!("the API server {address}{}", through.unwrap_or_default()),
        silence: match options.request_timeout {
            Some(Duration::ZERO) => Duration::MAX,
            given => given.unwrap_or(SILENCE),
        },
        should_retry: !options.has_own_retries,
    };
    let cluster = Cluster {
        context: target.context.map(|name| text::printable(&name, 600)),
        server: Some(host.to_string()),
        ..Cluster::default()
    };
    Ok((calls.into_client(), cluster))
}

/// As for kubectl, one with no scheme is plain HTTP, such as that of `kubectl proxy`.
fn server_url(written: &str) -> Result<Url, ConnectError> {
    let scheme = if written.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{written}")).ok();
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.filter(|url| url.as_str().len() <= MAX_SERVER_URL);
    // Without the login that may stand before the host.
    let url = url.and_then(|url| {
        Url::parse(&format!("{}{}", url.origin().ascii_serialization(), url.path())).ok()
    });
    url.ok_or_else(|| ConnectError::ServerUrl(quote(&format!("{scheme}{written}"))))
}

fn stock_config(
    Target { cluster, user, namespace, .. }: &Target,
    server: &Url,
    ca: Option<&[u8]>,
    credentials: &Credentials,
) -> Result<Config, ConnectError> {
    let uri = server.as_str().parse();
    let mut config = Config::new(uri.map_err(|_| ConnectError::ServerUrl(quote(server.as_str())))?);
    if let Some(namespace) = namespace {
        // It becomes a part of each request's path.
        if !namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(ConnectError::Namespace(quote(namespace)));
        }
        config.default_namespace.clone_from(namespace);
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.root_cert = ca.map(|ca| pem::certificate_blocks(ca).map(|der| der.to_vec()).collect());
    if config.accept_invalid_certs || server.scheme() == "http" {
        // With none at all the library wants the system's, which a container may lack.
        config.root_cert = Some(Vec::new());
    } else if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
        return Err(ConnectError::NoCa);
    }
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.default_retry = false;
    let release = env!("CARGO_PKG_VERSION");
    let agent = format!("pullprobe/{release} ({}/{})", consts::OS, consts::ARCH);
    config.headers.extend(HeaderValue::try_from(agent).map(|agent| (USER_AGENT, agent)));
    config.auth_info = AuthInfo {
        client_certificate_data: credentials.certificate.as_ref().map(|pem| STANDARD.encode(pem)),
        client_key_data: credentials.key.as_ref().map(|pem| STANDARD.encode(pem).into()),
        impersonate: user.impersonate.clone(),
        impersonate_uid: user.impersonate_uid.clone(),
        impersonate_groups: user.impersonate_groups.clone(),
        impersonate_user_extra: user.impersonate_user_extra.clone(),
        ..AuthInfo::default()
    };
    Ok(config)
}

pub async fn with_timeout<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let outcome = tokio::time::timeout(CALL_TIMEOUT, call).await;
    Ok(outcome.map_err(|_| ApiError::Timeout(CALL_TIMEOUT))??)
}
