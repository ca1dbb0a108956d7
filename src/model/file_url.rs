//! The URL of a file, as Ansible's `get_url` reads it.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use super::{Host, Quoted, Secret};

/// Stands in a proxy's or a mirror's URL for the part of a login that Go takes for the host. That
/// part is not kept, and its look-up fails either way.
pub const CUT_LOGIN_HOST: &str = "login-is-not-percent-encoded.invalid";

const MAX_BYTES: usize = 8192;
const ENDS_AUTHORITY: [char; 3] = ['/', '?', '#'];
const HIDDEN: &str = "…";

/// A name in lower case with a top-level domain, or an address. A token does not look like that.
static QUALIFIED_HOST: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"([a-z0-9_-]+\.)+[a-z]{2,}\.?|localhost";
    let address = r"[0-9]+(\.[0-9]+){3}|\[[0-9a-f:]+\]";
    regex(&format!("^({name}|{address})(:[0-9]+)?$"))
});
/// What follows the `@` in `app@1.2.3`, `logo@2x.png` or `app@sha256:…`, and is no host.
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"v?[0-9]+(\.[0-9]+(\.[0-9]+)?([-+][\w.-]*|\.[a-z][a-z.]*)?)?";
    regex(&format!(r"^({number}|[0-9]x\.[a-z]+|sha[0-9]+:[0-9a-f]+|latest)$"))
});
/// The start of a command's option.
static OPTION: LazyLock<Regex> = LazyLock::new(|| regex(r"\s-"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("valid")
}

/// No `Debug`: the query may hold a signature.
#[derive(Clone)]
pub struct FileUrl {
    /// Without its login.
    pub url: Url,
    /// It was written with a port, even the scheme's own.
    pub names_port: bool,
    pub login: Option<(Secret, Secret)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidUrl {
    TooLong,
    /// `{{ name }}`, which Ansible should have replaced.
    Template,
    /// A space, a control character or one beyond ASCII.
    Unencoded,
    NoScheme,
    /// `file` or `ftp`, which `get_url` reads and the probe does not.
    NotHttp,
    /// The host or the port, often because a login has a character that ends it early.
    Authority,
    /// A command, or other words beside the URL.
    ExtraWords,
    /// An `@` after the host may be the end of a login. What Python takes for the host would then
    /// be a part of that login, which must not be looked up.
    UnclearLogin,
}

impl FileUrl {
    pub fn parse(text: &str) -> Result<Self, InvalidUrl> {
        if text.len() > MAX_BYTES {
            return Err(InvalidUrl::TooLong);
        }
        if text.contains("{{") {
            return Err(InvalidUrl::Template);
        }
        let (scheme, rest) = text.split_once("://").ok_or(InvalidUrl::NoScheme)?;
        if scheme.contains(char::is_whitespace) || OPTION.is_match(rest) {
            return Err(InvalidUrl::ExtraWords);
        }
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => {}
            "file" | "ftp" => return Err(InvalidUrl::NotHttp),
            _ => return Err(InvalidUrl::NoScheme),
        }
        let (authority, path) = split_authority(rest);
        let (login, host) = authority.split_once('@').unwrap_or(("", authority));
        if !host.chars().chain(path.chars()).all(|c| c.is_ascii_graphic()) {
            return Err(InvalidUrl::Unencoded);
        }
        let named: Host = host.parse().map_err(|_| InvalidUrl::Authority)?;
        let url = format!("{scheme}://{host}{path}").parse().map_err(|_| InvalidUrl::Authority)?;
        if may_end_login(host, !login.is_empty(), path) {
            return Err(InvalidUrl::UnclearLogin);
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decoded = |part| Secret::from(percent_decode_str(part).decode_utf8_lossy());
        let login = (!user.is_empty()).then(|| (decoded(user), decoded(password)));
        Ok(Self { url, names_port: named.port().is_some(), login })
    }

    /// Any text that was given as a URL, without its login and its query. Of a pasted command only
    /// the URL is left, since any other word may be a password.
    pub fn shown(text: &str) -> Quoted {
        static SCHEME: LazyLock<Regex> =
            LazyLock::new(|| regex(r#"^([A-Za-z]+://)|[\s"'=](https?://)"#));
        static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"^(\{\{ *[\w.]+ *\}\}|\S)*"));

        let scheme = SCHEME.captures(text).and_then(|found| found.get(1).or(found.get(2)));
        let (start, scheme) = scheme.map_or((0, ""), |found| (found.start(), found.as_str()));
        let rest = &text[start + scheme.len()..];
        if Self::parse(text).is_ok() {
            return Quoted::of(format!("{scheme}{}", without_secrets(rest, true)));
        }
        let (word, after) = rest.split_at(WORD.find(rest).map_or(0, |word| word.end()));
        let word = word.trim_end_matches(['"', '\'']);
        // A login may hold a space, and a line with no scheme may be a password and nothing else.
        let operands = OPTION.split(after).next().filter(|_| word.contains('/')).unwrap_or(after);
        let login_goes_on = operands.contains('@');
        if login_goes_on || (scheme.is_empty() && !word.contains('/')) {
            return Quoted::of(format!("{scheme}{HIDDEN}"));
        }
        let is_local_file = scheme == "file://" && !word.contains('@');
        let is_valid = is_local_file || Self::parse(&format!("{scheme}{word}")).is_ok();
        let url = without_secrets(word, is_valid);
        let before = if start > 0 { "… " } else { "" };
        let after = if after.is_empty() || url == HIDDEN { "" } else { " …" };
        Quoted::of(format!("{before}{scheme}{url}{after}"))
    }
}

fn split_authority(rest: &str) -> (&str, &str) {
    rest.split_at(rest.find(ENDS_AUTHORITY).unwrap_or(rest.len()))
}

/// Whether an `@` in `path` could be the end of a login that holds a `/`, a `?` or a `#`.
fn may_end_login(host: &str, has_login: bool, path: &str) -> bool {
    let is_qualified = QUALIFIED_HOST.is_match(host);
    let is_plain_at = |at: usize| {
        let before = &path[..at];
        let (next, after_next) = split_authority(&path[at + 1..]);
        // With no colon so far, there is no password for the `@` to end.
        let has_no_password =
            !has_login && !host.contains(':') && !before.contains([':', '?', '#']);
        let is_scope = before.ends_with('/') && !next.contains(['.', ':']);
        let is_in_query = before.split_once('?').is_some_and(|(_, query)| query.contains('='))
            && after_next.is_empty();
        VERSION.is_match(next) || (is_qualified && (has_no_password || is_scope || is_in_query))
    };
    !path.match_indices('@').all(|(at, _)| is_plain_at(at))
}

/// `rest` is what follows the scheme. In a URL that is not valid, the login may reach as far as any
/// `@`, and what stands in the host's place is shown only if it looks like a host.
fn without_secrets(rest: &str, is_valid: bool) -> String {
    let searched = if is_valid { split_authority(rest).0 } else { rest };
    let (login, address) = rest.split_at(searched.rfind('@').unwrap_or(0));
    let host = split_authority(address.trim_start_matches('@')).0;
    let is_host = QUALIFIED_HOST.is_match(host) || (host.starts_with("{{") && host.ends_with("}}"));
    // After a `?`, what follows the `@` may be more of the query.
    if !is_valid && (!is_host || login.contains('?')) {
        return HIDDEN.into();
    }
    let login = if login.is_empty() { "" } else { HIDDEN };
    match address.split_once('?') {
        Some((address, _)) => format!("{login}{address}?{HIDDEN}"),
        None => format!("{login}{address}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_decoded_and_taken_out() {
        let parsed = FileUrl::parse("HTTPS://ci:a%40b:c@files.test:443/v1/@x?y=1").unwrap();
        assert_eq!(
            (parsed.url.as_str(), parsed.names_port),
            ("https://files.test/v1/@x?y=1", true)
        );
        assert_eq!(parsed.login, Some(("ci".into(), "a@b:c".into())));
    }

    #[test]
    fn what_python_cannot_request_is_invalid() {
        for (text, why) in [
            ("files.test/kubeadm", InvalidUrl::NoScheme),
            ("{{ files_repo }}/kubeadm", InvalidUrl::Template),
            ("https://files.test/kube adm", InvalidUrl::Unencoded),
            ("https://ci:a/b@files.test/x", InvalidUrl::Authority),
            ("https://ci:a@b@files.test/x", InvalidUrl::Authority),
            ("https:///x", InvalidUrl::Authority),
            ("file:///srv/kubeadm", InvalidUrl::NotHttp),
            ("curl https://files.test/x", InvalidUrl::ExtraWords),
            ("https://files.test -u ci:p@w", InvalidUrl::ExtraWords),
        ] {
            assert_eq!(FileUrl::parse(text).err(), Some(why), "{text}");
        }
    }

    #[test]
    fn no_part_of_a_login_is_taken_for_the_host_or_shown() {
        for user in ["ci:", "jo.doe:", r"CORP\jo:", "jo@corp.test:", ""] {
            for start in ["Xq7", "2024", "P@xq7", "P@xq7.net"] {
                for odd in ["/", "/a/", "?", "?a=", "#", "@", "\\", " ", " -", "://", "/@", "'"] {
                    for end in ["Zk9@files.test/x", "Zk9/@files.test/x", "Zk9@nexus/x"] {
                        let text = format!("https://{user}{start}{odd}{end}");
                        if let Ok(parsed) = FileUrl::parse(&text) {
                            assert_eq!(parsed.url.path(), "/x", "{text}");
                        }
                        let shown = FileUrl::shown(&text).as_str().to_lowercase();
                        let parts = ["xq7", "2024", "zk9"];
                        assert!(!parts.iter().any(|part| shown.contains(part)), "{text}: {shown}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_plain_url_may_have_an_at_sign() {
        for text in [
            "https://files.test/@scope/app/-/app-1.0.tgz",
            "https://files.test/users/ci@corp.test/key",
            "https://files.test/units/getty@.service",
            "https://files.test:8443/npm/@scope/app",
            "https://files.test:8443/logo@2x.png",
            "http://10.0.0.1:8081/go/app/@v/v1.0.0.zip",
            "http://nexus:8081/npm/app@1.2.3/app.js",
            "http://nexus/app@v1.2.3-rc.1.tar.gz",
        ] {
            assert_eq!(FileUrl::parse(text).unwrap().url.as_str(), text);
            assert_eq!(FileUrl::shown(text).as_str(), text);
        }
    }

    #[test]
    fn of_a_pasted_command_only_the_url_is_shown() {
        for (text, shown) in [
            ("curl -u ci:hunter2 https://files.test/x", "… https://files.test/x"),
            ("curl 'https://files.test/x' -u ci:a@hunter2", "… https://files.test/x …"),
            ("wget --password=hunter2 https://ci:hunter2@files.test/x", "… https://…@files.test/x"),
            ("curl -H 'Authorization: token hunter2' http://nexus/x", "… http://nexus/x"),
            ("https://files.test/x --password hunter2", "https://files.test/x …"),
            ("curl -u ci:hunter2 files.test/x", "…"),
            ("-uci:hunter2/x \\", "…"),
            ("TOKEN=hunter2", "…"),
            ("/hunter2/x", "…"),
            ("https://ci:hunter2", "https://…"),
            ("files.test/kubeadm", "files.test/kubeadm"),
            ("{{ files_repo }}/kubeadm", "{{ files_repo }}/kubeadm"),
            ("file:///srv/kubeadm", "file:///srv/kubeadm"),
        ] {
            assert_eq!(FileUrl::shown(text).as_str(), shown);
        }
    }

    #[test]
    fn no_login_or_query_is_shown_however_it_is_written() {
        for (text, shown) in [
            ("https://files.test/@x/y", "https://files.test/@x/y"),
            ("https://ci:pw@files.test/x?signature", "https://…@files.test/x?…"),
            ("https://ci:p/w?#@@files.test/x", "https://…"),
            ("https://ci:p/w#@@files.test/x", "https://…@files.test/x"),
            ("https://ci:2024/pw@files.test/x", "https://…@files.test/x"),
            ("https://ci:pw/@files.test/x", "https://…@files.test/x"),
            ("https://files.test?id=ci@x.test&signature", "https://files.test?…"),
            ("https://files.test/a b?id=ci@x.test&signature", "https://…"),
            ("ci:p://w@files.test/x", "…@files.test/x"),
        ] {
            assert_eq!(FileUrl::shown(text).as_str(), shown);
        }
    }
}
