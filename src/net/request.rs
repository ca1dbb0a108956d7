//! One HTTP request.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method};
use url::{Position, Url};

use crate::model::{
    Host,
    profile::{TlsFiles, TlsSettings},
};

/// No `Debug`: the URL and the headers may hold secrets.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    /// The URL was written with a port. `Url` forgets a default one, which Go keeps in `Host`.
    pub names_port: bool,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub tls: Arc<TlsSettings>,
    pub dial_timeout: Option<Duration>,
    pub load: Load,
    /// It asks for a token, or for the challenge that tells where to get one.
    pub is_for_login: bool,
}

/// How a request counts towards the load on its host.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Equal for requests that one real pull would have in flight together. None for one that no
    /// pull would make beside any other.
    pub pull: Option<u64>,
    pub is_download: bool,
}

impl Load {
    pub(super) fn goes_with(self, other: Self) -> bool {
        self.pull.is_some() && self.pull == other.pull
    }
}

impl Request {
    pub fn new(method: Method, url: Url, tls: Arc<TlsSettings>) -> Self {
        let (headers, body, load) = (HeaderMap::new(), Bytes::new(), Load::default());
        Self {
            method,
            url,
            names_port: false,
            headers,
            body,
            tls,
            dial_timeout: None,
            load,
            is_for_login: false,
        }
    }

    pub(super) fn authority(&self) -> String {
        match self.url.port_or_known_default().filter(|_| self.names_port) {
            Some(port) => Host::new(Host::of(&self.url).name(), Some(port)).to_string(),
            None => self.url[Position::BeforeHost..Position::AfterPort].to_owned(),
        }
    }

    /// Requests with equal keys may share a connection. The proxy follows from the URL.
    pub(super) fn key(&self) -> Key {
        (self.url.scheme() == "https", Host::of(&self.url), self.tls.files.clone())
    }
}

/// Whether it is over TLS, its host, and its TLS settings.
pub(super) type Key = (bool, Host, TlsFiles);
