//! Connecting to the API server.

use std::{path::Path, time::Duration};

use http::Uri;
use hyper_util::{
    client::{
        legacy::connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioExecutor,
};
use kube::{Client, Config, client::ConfigExt};
use tower::{BoxError, Service, ServiceBuilder};

use super::{
    config,
    error::{ApiError, ConnectError},
};
use crate::model::{Cluster, text};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<Client, ConnectError> {
    Ok(connect_to(kubeconfig, context).await?.0)
}

/// Also says which cluster that is.
pub async fn connect_to(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<(Client, Cluster), ConnectError> {
    let (config, context) = config::load(kubeconfig, context).await?;
    // A login may stand before the host.
    let server = config.cluster_url.authority().and_then(|all| all.as_str().rsplit('@').next());
    let cluster = Cluster {
        context: context.map(|name| text::printable(&name, 600)),
        server: server.map(Into::into),
        ..Cluster::default()
    };
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // A watch would not otherwise notice an API server that vanished.
    direct.set_keepalive(Some(Duration::from_secs(30)));
    direct.set_keepalive_interval(Some(Duration::from_secs(10)));
    let client = match proxy(&config)? {
        Some(proxy) if proxy.uri().scheme_str() == Some("http") => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            client(&config, tunnel)
        }
        Some(proxy) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), direct);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            client(&config, socks)
        }
        None => client(&config, direct),
    };
    Ok((client.map_err(|error| ConnectError::Credentials(error.into()))?, cluster))
}

fn variable(names: [&str; 2]) -> String {
    names.into_iter().flat_map(std::env::var).find(|value| !value.is_empty()).unwrap_or_default()
}

/// As for kubectl, a name in `NO_PROXY` also covers its subdomains, and the list does not apply to
/// the kubeconfig's own `proxy-url`.
fn proxy(config: &Config) -> Result<Option<Intercept>, ConnectError> {
    let Some(url) = &config.proxy_url else { return Ok(None) };
    let is_from_env = variable(["HTTPS_PROXY", "https_proxy"]).parse().ok().as_ref() == Some(url);
    let no_proxy = if is_from_env { variable(["NO_PROXY", "no_proxy"]) } else { String::new() };
    choose(&config.cluster_url, url, &no_proxy)
}

fn choose(server: &Uri, proxy: &Uri, no_proxy: &str) -> Result<Option<Intercept>, ConnectError> {
    let matcher = Matcher::builder().all(proxy.to_string()).no(no_proxy.replace("*.", "."));
    let chosen = matcher.build().intercept(server);
    // What passes for the proxy's host is then a part of its login, and must not be looked up.
    if chosen.is_some() && proxy.path_and_query().is_some_and(|rest| rest.as_str().contains('@')) {
        return Err(ConnectError::ProxyLogin);
    }
    match chosen.as_ref().and_then(|it| it.uri().scheme_str()) {
        None | Some("http" | "socks5" | "socks5h") => Ok(chosen),
        Some(other) => Err(ConnectError::ProxyScheme(other.into())),
    }
}

fn client<C>(config: &Config, connector: C) -> kube::Result<Client>
where
    C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
{
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let transport = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(config.rustls_https_connector_with_connector(connector)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(transport);
    Ok(Client::new(service, config.default_namespace.clone()))
}

pub async fn with_timeout<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let outcome = tokio::time::timeout(CALL_TIMEOUT, call).await;
    Ok(outcome.map_err(|_| ApiError::Timeout(CALL_TIMEOUT))??)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(proxy: &str, no_proxy: &str) -> Result<Option<Intercept>, ConnectError> {
        choose(&"https://api.corp.test:6443".parse().unwrap(), &proxy.parse().unwrap(), no_proxy)
    }

    #[test]
    fn no_proxy_covers_subdomains() {
        let lists = ["corp.test", "a.test, *.corp.test,", "other.test", ""];
        let is_exempt = |list| chosen("http://proxy.test", list).unwrap().is_none();
        assert_eq!(lists.map(is_exempt), [true, true, false, false]);
    }

    #[test]
    fn a_proxy_keeps_its_login_and_its_kind() {
        let http = chosen("http://ann:p%40ss@proxy.test:3128", "").unwrap().unwrap();
        assert_eq!(http.basic_auth().unwrap(), "Basic YW5uOnBAc3M=");
        let socks = chosen("socks5://ann:pass@proxy.test:1080", "").unwrap().unwrap();
        assert_eq!(socks.raw_auth(), Some(("ann", "pass")));
        let error = chosen("https://ann:pass@proxy.test", "").unwrap_err().to_string();
        assert!(error.contains("https://") && !error.contains("pass"), "{error}");
    }

    #[test]
    fn a_part_of_a_login_is_not_taken_for_the_proxy() {
        let server = "https://api.test".parse().unwrap();
        let proxy = "http://ci:2024/pw@proxy.test:3128".parse().unwrap();
        assert!(matches!(choose(&server, &proxy, ""), Err(ConnectError::ProxyLogin)));
        assert!(matches!(choose(&server, &proxy, "api.test"), Ok(None)));
    }
}
