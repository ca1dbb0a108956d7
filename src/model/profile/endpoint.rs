//! One source of a route: a host that may serve the image, and the name that it has there.

use std::{fmt, sync::Arc, time::Duration};

use http::{HeaderName, HeaderValue};
use regex::Regex;
use url::Url;

use super::TlsSettings;
use crate::model::{
    FileUrl, Host, InvalidUrl, Login, Redactor, Reference, Secret, decode_auth,
    file_url::CUT_LOGIN_HOST,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Scheme {
    Http,
    Https,
}

/// Where a registry's API is: scheme, host and the path before the repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub scheme: Scheme,
    pub host: Host,
    pub path: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidAddress {
    #[error("a host's scheme is neither http nor https")]
    Scheme,
    #[error("a host's name or port is malformed")]
    Host,
}

impl Address {
    /// The API of the registry that an image's name has.
    pub fn of_registry(registry: &Host) -> Self {
        let is_hub = *registry == Host::new("docker.io", None);
        let host = if is_hub { Host::new("registry-1.docker.io", None) } else { registry.clone() };
        Self { scheme: Scheme::Https, host, path: "/v2".into() }
    }

    /// Plain HTTP that was met on HTTPS's port needs that port written out.
    pub fn host_under(&self, scheme: Scheme) -> Host {
        match (self.scheme, scheme, self.host.port()) {
            (Scheme::Https, Scheme::Http, None) => Host::new(self.host.name(), Some(443)),
            _ => self.host.clone(),
        }
    }

    /// Splits a URL, keeping the port as it is written and dropping any login.
    pub fn parse(url: &str) -> Result<Self, InvalidAddress> {
        let (scheme, rest) = match url.split_once("://") {
            Some(("http", rest)) => (Scheme::Http, rest),
            Some(("https", rest)) => (Scheme::Https, rest),
            _ => return Err(InvalidAddress::Scheme),
        };
        if matches!(FileUrl::parse(url), Err(InvalidUrl::UnclearLogin)) {
            return Ok(Self { scheme, host: Host::new(CUT_LOGIN_HOST, None), path: String::new() });
        }
        let rest = rest.split(['?', '#']).next().unwrap_or(rest);
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let host = authority.rsplit('@').next().unwrap_or(authority);
        let host = host.parse().map_err(|_| InvalidAddress::Host)?;
        Ok(Self { scheme, host, path: path.to_owned() })
    }
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a setting of its own")]
pub struct Endpoint {
    pub address: Address,
    pub is_mirror: bool,
    /// Each request tells it the image's registry, as `?ns=`.
    pub is_told_registry: bool,
    /// A mirror that has only what others have pulled, so that a miss is its normal answer.
    pub is_cache: bool,
    /// It is sent the login that kubelet passes with a pull, if it asks for one.
    pub takes_kubelets_login: bool,
    /// The runtime's own, for when it is not sent kubelet's.
    pub own_login: Option<Login>,
    /// A pull that has failed on an earlier source starts again here, from the image's name.
    pub starts_pull_anew: bool,
    pub pulls: bool,
    pub resolves: bool,
    pub tls: Arc<TlsSettings>,
    /// Its token service is asked with the system's roots alone, and none of `tls`.
    pub keeps_tls_from_tokens: bool,
    /// Written as `http://`, but tried over TLS first.
    pub falls_back_to_http: bool,
    pub headers: Vec<(String, Secret)>,
    /// Those of `headers` that its token service gets too.
    pub token_headers: Vec<(String, Secret)>,
    pub dial_timeout: Option<Duration>,
    /// It has no HTTP client of its own, so it shares tokens with other such entries on its host.
    pub shares_tokens: bool,
    /// Rules for the repository's name on this host. The first that changes it counts.
    pub rewrites: Vec<(Regex, String)>,
    /// The start of the repository's name, and what this host has in its place.
    pub moved_prefix: Option<(String, String)>,
}

impl Endpoint {
    pub const DEFAULT_DIAL_TIMEOUT: Duration = Duration::from_secs(30);

    /// The host of a layer's own URL. It gets the system's roots, and none of the registry's
    /// settings.
    pub fn foreign(url: &Url) -> Self {
        let scheme = if url.scheme() == "http" { Scheme::Http } else { Scheme::Https };
        let address = Address { scheme, host: Host::of(url), path: String::new() };
        Self { takes_kubelets_login: false, resolves: false, ..Self::at(address) }
    }

    /// A registry with no settings.
    pub fn at(address: Address) -> Self {
        Self {
            address,
            is_mirror: false,
            is_told_registry: false,
            is_cache: false,
            takes_kubelets_login: true,
            own_login: None,
            starts_pull_anew: false,
            moved_prefix: None,
            pulls: true,
            resolves: true,
            tls: Arc::default(),
            keeps_tls_from_tokens: false,
            falls_back_to_http: false,
            headers: Vec::new(),
            token_headers: Vec::new(),
            dial_timeout: None,
            shares_tokens: false,
            rewrites: Vec::new(),
        }
    }

    /// `docker.io` names Docker Hub in images, but the host of that name is a web site. kubespray
    /// and MicroK8s write it as the last host all the same.
    pub fn is_web_site(&self) -> bool {
        self.address.host.name() == "docker.io"
    }

    /// The host as reports name it.
    pub fn host(&self) -> Host {
        Host::of(&self.url(""))
    }

    /// The repository's name on this host.
    pub fn repository(&self, reference: &Reference) -> String {
        if let Some((from, to)) = &self.moved_prefix
            && let Some(rest) = reference.repository.strip_prefix(from)
        {
            return format!("{to}{rest}");
        }
        let rewritten =
            self.rewrites.iter().map(|(from, to)| from.replace_all(&reference.repository, to));
        rewritten
            .into_iter()
            .find(|name| *name != reference.repository)
            .unwrap_or((&reference.repository).into())
            .into_owned()
    }

    /// The URL of `rest`, such as `manifests/1.0`, in an image's repository.
    pub fn url_of(&self, reference: &Reference, rest: &str) -> Url {
        let mut url = self.url(&format!("/{}/{rest}", self.repository(reference)));
        if self.is_told_registry {
            url.query_pairs_mut().append_pair("ns", &reference.registry.to_string());
        }
        url
    }

    pub fn url(&self, rest: &str) -> Url {
        let Address { scheme, host, path } = &self.address;
        let mut url: Url =
            format!("{scheme}://{host}").parse().expect("a Host is checked when it is parsed");
        // containerd joins paths, so a doubled slash from a setting or a rewrite is dropped.
        let parts = path.split('/').chain(rest.split('/')).filter(|part| !part.is_empty());
        url.set_path(&parts.collect::<Vec<_>>().join("/"));
        url
    }

    pub fn without_login(&self) -> Self {
        let mut endpoint = Self { own_login: None, ..self.clone() };
        for headers in [&mut endpoint.headers, &mut endpoint.token_headers] {
            headers.retain(|(name, _)| !name.eq_ignore_ascii_case("authorization"));
        }
        endpoint
    }

    /// The name of a configured header that makes Go refuse to send any request.
    pub fn unsendable_header(&self) -> Option<&str> {
        let is_unsendable = |(name, value): &&(String, Secret)| {
            HeaderName::try_from(name).is_err() || HeaderValue::from_str(value.expose()).is_err()
        };
        self.headers.iter().find(is_unsendable).map(|(name, _)| name.as_str())
    }

    /// Any header may be an API key. Short values are not, and hiding them would garble quotes.
    pub fn hide_headers_in(&self, redactor: &Redactor) {
        for value in
            self.headers.iter().map(|(_, value)| value.expose()).filter(|value| value.len() >= 6)
        {
            let last_word = value.split_whitespace().next_back().unwrap_or(value);
            redactor.hide(last_word);
            if let Some((_, password)) = decode_auth(&last_word.into()) {
                redactor.hide(password.expose());
            }
        }
    }

    /// The name to push to, so that this host serves `reference`.
    pub fn push_name(&self, reference: &Reference) -> String {
        let prefix = self
            .address
            .path
            .strip_prefix("/v2")
            .unwrap_or(&self.address.path)
            .trim_end_matches('/');
        format!("{}{prefix}/{}{}", self.host(), self.repository(reference), reference.suffix())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { scheme, host, path } = &self.address;
        let scheme = if self.falls_back_to_http { Scheme::Http } else { *scheme };
        write!(f, "{scheme}://{host}{}", if path == "/v2" { "" } else { path })
    }
}
