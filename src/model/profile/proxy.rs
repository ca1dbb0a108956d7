//! Which proxy Go picks for a URL.

mod python;

use std::{fmt, net::IpAddr};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

use super::Env;
use crate::model::{Host, Secret, file_url::CUT_LOGIN_HOST};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ProxyKind {
    Http,
    Https,
    Socks5,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub kind: ProxyKind,
    /// Always with its port.
    pub host: Host,
    pub login: Option<(Secret, Secret)>,
    /// The variable that names it.
    pub variable: &'static str,
}

impl Proxy {
    /// What follows `Basic` in `Proxy-Authorization`.
    pub fn encoded_login(&self) -> Option<Secret> {
        let (user, password) = self.login.as_ref()?;
        Some(STANDARD.encode(format!("{}:{}", user.expose(), password.expose())).into())
    }

    fn parse(variable: &'static str, value: &str) -> Option<Self> {
        let with_scheme =
            if value.contains("://") { value.into() } else { format!("http://{value}") };
        let authority = with_scheme.split_once("://")?.1.split(['/', '?', '#']).next()?;
        let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b"-._:~!$&'()*+,;=%@[]".contains(&b);
        if value.starts_with(char::is_whitespace)
            || has_cut_login(value)
            || !authority.bytes().all(is_allowed)
            || has_bad_escape(value)
        {
            return None;
        }
        let url = Url::parse(&with_scheme).ok()?;
        let (kind, default_port) = match url.scheme() {
            "https" => (ProxyKind::Https, 443),
            "socks5" | "socks5h" => (ProxyKind::Socks5, 1080),
            _ => (ProxyKind::Http, 80),
        };
        let decoded = |part| Secret::from(percent_decode_str(part).decode_utf8_lossy());
        let has_login = !url.username().is_empty() || url.password().is_some();
        let login = has_login
            .then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())));
        Some(Self {
            kind,
            host: Host::new(url.host_str()?, url.port().or(Some(default_port))),
            login,
            variable,
        })
    }

    /// Go tries a value that does not parse once more, with `http://` before it. Its scheme then
    /// becomes the host, which is where "lookup http: no such host" comes from.
    fn misread(variable: &'static str, value: &str) -> Option<Self> {
        if has_cut_login(value) && !has_bad_escape(value) {
            let host = Host::new(CUT_LOGIN_HOST, Some(80));
            return Some(Self { kind: ProxyKind::Http, host, login: None, variable });
        }
        let scheme = value.split_once("://")?.0;
        let is_host = !scheme.is_empty()
            && scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b"\"'".contains(&b));
        (is_host && !has_bad_escape(value) && !value.contains(char::is_control)).then(|| Self {
            kind: ProxyKind::Http,
            host: Host::new(scheme, Some(80)),
            login: None,
            variable,
        })
    }
}

/// Whether a `/`, `?` or `#` cuts the login short, so that what comes before it parses as a host.
fn has_cut_login(value: &str) -> bool {
    let rest = value.split_once("://").map_or(value, |(_, rest)| rest);
    rest.split_once(['/', '?', '#']).is_some_and(|(authority, after)| {
        let host = authority.rsplit('@').next().unwrap_or(authority);
        after.contains('@') && host.trim_end_matches(':').parse::<Host>().is_ok()
    })
}

fn has_bad_escape(text: &str) -> bool {
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|two| two.bytes().all(|b| b.is_ascii_hexdigit()));
    !text.split('%').skip(1).all(is_escape)
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.kind, self.host)
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Exemption {
    Everything,
    Range(IpNet),
    Address(IpAddr, Option<u16>),
    /// A suffix with its leading dot, and whether the domain itself counts.
    Domain(String, bool, Option<u16>),
    /// Python's only kind: whole labels at the end of the host, with or without its port.
    Suffix(String),
}

impl Exemption {
    fn parse(entry: &str) -> Option<Self> {
        if entry == "*" {
            return Some(Self::Everything);
        }
        if let Ok(range) = entry.parse() {
            return Some(Self::Range(range));
        }
        if let Ok(ip) = entry.parse() {
            return Some(Self::Address(ip, None));
        }
        let (name, port) = match entry.rsplit_once(':') {
            Some((name, port)) => (name.trim_matches(['[', ']']), Some(port.parse().ok()?)),
            None => (entry, None),
        };
        if let Ok(ip) = name.parse() {
            return Some(Self::Address(ip, port));
        }
        match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
            Some(domain) => Some(Self::Domain(format!(".{domain}"), false, port)),
            None => (!name.is_empty()).then(|| Self::Domain(format!(".{name}"), true, port)),
        }
    }

    fn covers(&self, host: &Host, port: u16) -> bool {
        match self {
            Self::Everything => true,
            Self::Suffix(suffix) => [host.name(), &host.to_string()]
                .iter()
                .any(|whole| format!(".{whole}").ends_with(&format!(".{suffix}"))),
            Self::Range(range) => host.ip().is_some_and(|ip| range.contains(&ip)),
            Self::Address(ip, only) => {
                host.ip() == Some(*ip) && only.is_none_or(|only| only == port)
            }
            Self::Domain(suffix, itself, only) => {
                let named =
                    host.name().ends_with(suffix) || (*itself && host.name() == &suffix[1..]);
                named && host.ip().is_none() && only.is_none_or(|only| only == port)
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ProxySettings {
    pub http: Option<Proxy>,
    pub https: Option<Proxy>,
    pub no_proxy: Option<String>,
    /// Variables that are set, but that Go cannot parse: it ignores them, or misreads them.
    pub malformed: Vec<&'static str>,
    exemptions: Vec<Exemption>,
    proxies_loopback: bool,
}

impl ProxySettings {
    pub fn from_env(env: &Env) -> Self {
        let first = |names: [&'static str; 2]| {
            names.into_iter().find_map(|name| Some((name, env.get(name)?)))
        };
        let mut malformed = Vec::new();
        let mut proxy = |names| {
            let (variable, value) = first(names)?;
            let proxy = Proxy::parse(variable, value);
            malformed.extend(proxy.is_none().then_some(variable));
            proxy.or_else(|| Proxy::misread(variable, value))
        };
        let (http, https) =
            (proxy(["HTTP_PROXY", "http_proxy"]), proxy(["HTTPS_PROXY", "https_proxy"]));
        let no_proxy = first(["NO_PROXY", "no_proxy"]).map(|(_, list)| list.to_lowercase());
        let entries = no_proxy.iter().flat_map(|list| list.split(','));
        let exemptions = entries.filter_map(|entry| Exemption::parse(entry.trim())).collect();
        Self { http, https, no_proxy, malformed, exemptions, proxies_loopback: false }
    }

    pub fn add_to_no_proxy(&mut self, list: &str) {
        let list = list.to_lowercase();
        self.exemptions.extend(list.split(',').filter_map(|entry| Exemption::parse(entry.trim())));
        self.no_proxy = Some(self.no_proxy.take().map_or(list.clone(), |old| old + "," + &list));
    }

    pub fn choose(&self, url: &Url) -> Option<&Proxy> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        proxy.as_ref().filter(|_| !self.exempts(url))
    }

    pub fn exempts(&self, url: &Url) -> bool {
        let (host, port) = (Host::of(url), url.port_or_known_default().unwrap_or_default());
        (host.is_loopback() && !self.proxies_loopback)
            || self.exemptions.iter().any(|exemption| exemption.covers(&host, port))
    }

    /// An entry of `NO_PROXY` that covers the host in another tool's syntax, and not in this one.
    pub fn near_miss(&self, host: &Host, port: u16) -> Option<&str> {
        let covers = |piece: &str| {
            Exemption::parse(piece).is_some_and(|exemption| exemption.covers(host, port))
                || glob::Pattern::new(piece).is_ok_and(|pattern| pattern.matches(host.name()))
        };
        let entries = self.no_proxy.as_ref()?.split(',').map(str::trim);
        // One with a login in it must not be shown.
        entries
            .filter(|entry| !entry.contains('@'))
            .find(|entry| covers(entry) || entry.split([' ', ';', '|', '/', '"', '\'']).any(covers))
    }

    /// The entries of `NO_PROXY`, but for those with characters that no host has.
    pub fn no_proxy_entries(&self) -> impl Iterator<Item = &str> {
        let entries = self.no_proxy.iter().flat_map(|list| list.split(',')).map(str::trim);
        entries.filter(|entry| Self::is_plain_entry(entry))
    }

    pub fn is_plain_entry(entry: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:/*[]".contains(&byte);
        !entry.is_empty() && entry.bytes().all(is_plain)
    }

    /// The addresses and ranges in `NO_PROXY`, which match only hosts written as addresses.
    pub fn exempt_ranges(&self) -> impl Iterator<Item = IpNet> {
        self.exemptions.iter().filter_map(|exemption| match exemption {
            Exemption::Range(range) => Some(*range),
            Exemption::Address(ip, _) => Some((*ip).into()),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(env: &[(&str, &str)], url: &str) -> Option<String> {
        let settings = ProxySettings::from_env(&env.iter().copied().collect());
        settings.choose(&url.parse().unwrap()).map(ToString::to_string)
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_upper_case_wins() {
        let env = [("HTTPS_PROXY", "u:p@a:3128"), ("https_proxy", "b"), ("ALL_PROXY", "c")];
        assert_eq!(chosen(&env, "https://quay.io").unwrap(), "http://a:3128");
        assert_eq!(chosen(&env, "http://quay.io"), None);
        assert_eq!(
            chosen(&[("HTTPS_PROXY", ""), ("https_proxy", "socks5://b")], "https://quay.io")
                .unwrap(),
            "socks5://b:1080"
        );
    }

    #[test]
    fn no_proxy_follows_go() {
        for (list, url, direct) in [
            ("", "https://127.0.1.1", true),
            ("*", "https://a.test", true),
            ("x, A.test", "https://b.a.test", true),
            ("a.test", "https://ba.test", false),
            (".a.test", "https://a.test", false),
            ("*.a.test", "https://b.a.test", true),
            ("a.test:5000", "https://a.test", false),
            ("a.test:443", "https://a.test", true),
            ("10.0.0.0/8", "https://10.1.2.3:5000", true),
            ("10.0.0.0/8", "https://a.test", false),
            ("10.*", "https://10.1.2.3", false),
        ] {
            assert_eq!(
                chosen(&[("HTTPS_PROXY", "p"), ("no_proxy", list)], url).is_none(),
                direct,
                "{list} {url}"
            );
        }
    }

    #[test]
    fn a_broken_url_is_ignored_or_misread_as_go_does() {
        for (value, host) in [
            ("http://u:50%@p:1", None),
            ("http://u:a#b@p:1", Some("http")),
            ("http://u:2024/b@p:1", Some(CUT_LOGIN_HOST)),
            ("u:a@b?c@p:1", Some(CUT_LOGIN_HOST)),
            (r"http://CORP\u:a@p:1", Some("http")),
            ("\"http://p:1\"", Some("\"http")),
        ] {
            let settings = ProxySettings::from_env(&[("HTTPS_PROXY", value)].into_iter().collect());
            assert_eq!(settings.https.as_ref().map(|proxy| proxy.host.name()), host, "{value}");
            assert_eq!(settings.malformed, ["HTTPS_PROXY"]);
        }
    }
}
