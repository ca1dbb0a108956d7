//! The library's stock client, through the proxy that kubectl would choose.

use std::{env, sync::Arc};

use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::connect::{
        Connection, HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioExecutor,
};
use kube::{Client, Config, client::ConfigExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::ClientConfig;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;
use url::Url;

use super::{config::Target, tls::Pinned};
use crate::{
    kube::error::ConnectError,
    model::{
        Host, Secret,
        profile::{Env, Proxy, ProxyKind, ProxySettings},
    },
};

/// The kubeconfig's `proxy-url`, or else Go's choice by the environment.
pub fn choose_proxy(target: &Target, server: &Url) -> Result<Option<Proxy>, ConnectError> {
    if let Some(url) = &target.cluster.proxy_url {
        let only: Env = [("HTTPS_PROXY".to_owned(), url.clone())].into_iter().collect();
        let settings = ProxySettings::from_env(&only);
        let proxy = settings.https.filter(|_| settings.malformed.is_empty());
        let proxy = proxy.ok_or(ConnectError::ProxyUrl("proxy-url"))?;
        return Ok(Some(Proxy { variable: "proxy-url", ..proxy }));
    }
    // A pod's proxy is for the world outside its cluster.
    if target.is_in_cluster {
        return Ok(None);
    }
    let variables = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let settings = ProxySettings::from_env(&variables.collect());
    match settings.choose(server) {
        Some(proxy) if settings.malformed.contains(&proxy.variable) => {
            Err(ConnectError::ProxyUrl(proxy.variable))
        }
        proxy => Ok(proxy.cloned()),
    }
}

pub fn client(mut config: Config, host: &Host, proxy: Option<&Proxy>) -> Result<Client, BoxError> {
    config.proxy_url = proxy.map(uri_of).transpose()?;
    let name = config.tls_server_name.as_ref().map(|name| Host::new(name, None));
    let roots = config.root_cert.as_deref().unwrap_or_default();
    let pinned = Pinned::among(roots, name.as_ref().unwrap_or(host));
    let has_socks_login =
        proxy.is_some_and(|proxy| proxy.kind == ProxyKind::Socks5 && proxy.login.is_some());
    if pinned.is_none() && !has_socks_login {
        return Ok(Client::try_from(config)?);
    }

    // The stock client takes neither a verifier nor a login for SOCKS.
    let mut tls = config.rustls_client_config()?;
    if let Some(pinned) = pinned {
        tls.dangerous().set_certificate_verifier(Arc::new(pinned));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let (Some(proxy), Some(uri)) = (proxy, config.proxy_url.clone()) else {
        return over(tcp, &config, tls);
    };
    if proxy.kind == ProxyKind::Socks5 {
        let mut socks = SocksV5::new(uri, tcp);
        if let Some((user, password)) = &proxy.login {
            socks = socks.with_auth(user.expose().into(), password.expose().into());
        }
        return over(socks, &config, tls);
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let mut tunnel = Tunnel::new(uri, to_proxy.enable_http1().wrap_connector(tcp));
    if let Some(login) = proxy.encoded_login() {
        tunnel = tunnel.with_auth(format!("Basic {}", login.expose()).try_into()?);
    }
    over(tunnel, &config, tls)
}

fn uri_of(proxy: &Proxy) -> Result<Uri, http::uri::InvalidUri> {
    let encode = |part: &Secret| utf8_percent_encode(part.expose(), NON_ALPHANUMERIC).to_string();
    let login = proxy.login.as_ref();
    let login = login.map(|(user, password)| format!("{}:{}@", encode(user), encode(password)));
    format!("{}://{}{}", proxy.kind, login.unwrap_or_default(), proxy.host).parse()
}

/// The stock client's layers, over another connection.
fn over<C>(connector: C, config: &Config, tls: ClientConfig) -> Result<Client, BoxError>
where
    C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let transport = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(https.enable_http1().wrap_connector(connector));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .layer(config.extra_headers_layer()?)
        .service(transport);
    Ok(Client::new(service, config.default_namespace.clone()))
}
