//! Logins, where they come from, and the parts of them that may be shown.

use std::{fmt, path::PathBuf};

use base64::{
    Engine as _,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};

use super::{Quoted, Redactor, Secret, token_expiry::token_expiry};

/// Some registries take a token as the user name, so a longer name is not shown.
const LONGEST_USER_NAME: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LoginSource {
    /// A Docker config.
    File(PathBuf),
    /// By `NAMESPACE/NAME`.
    PullSecret(Quoted),
    /// The pull secrets of one, by `NAMESPACE/NAME`, where they are not known.
    ServiceAccount(Quoted),
    Provider(Quoted),
    /// One of Docker's credential helpers, by its name in the Docker config.
    Helper(Quoted),
    /// The file that lists the credential providers.
    ProviderConfig(PathBuf),
    /// The runtime's own, in this file and this table of it.
    RuntimeConfig(PathBuf, &'static str),
    /// An `Authorization` header in a host's settings, in a file of this name.
    HostsHeader(&'static str),
    /// All that a kubelet has, where the probe cannot look into it.
    Kubelet,
}

impl fmt::Display for LoginSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::PullSecret(name) => write!(f, "secret {name}"),
            Self::ServiceAccount(name) => write!(f, "the secrets of service account {name}"),
            Self::Provider(name) => write!(f, "credential provider {name}"),
            Self::Helper(name) => write!(f, "docker-credential-{name}"),
            Self::ProviderConfig(path) => {
                write!(f, "the credential providers in {}", path.display())
            }
            Self::RuntimeConfig(path, table) => write!(f, "{} ({table})", path.display()),
            Self::HostsHeader(file) => write!(f, "the Authorization header in {file}"),
            Self::Kubelet => f.write_str("kubelet's own logins and credential providers"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    /// Empty with an identity token.
    pub username: String,
    pub secret: Secret,
    /// It is never sent, but is part of what kubelet knows a login by.
    pub email: String,
    pub source: LoginSource,
}

impl Login {
    /// The value of an `Authorization` header, after `Basic`.
    pub fn encoded(&self) -> Secret {
        STANDARD.encode(format!("{}:{}", self.username, self.secret.expose())).into()
    }

    pub fn hide_in(&self, redactor: &Redactor) {
        redactor.hide(self.secret.expose());
        redactor.hide(self.encoded().expose());
    }

    pub fn name(&self) -> LoginName {
        let name = &self.username;
        let may_be_secret = name == self.secret.expose()
            || (name.len() > LONGEST_USER_NAME && !name.contains(['@', '$']));
        LoginName {
            user: match name.as_str() {
                _ if self.secret.is_empty() => User::Blank,
                "" => User::Token,
                _ if may_be_secret => User::Hidden,
                _ => User::Named(Quoted::of(name)),
            },
            source: self.source.clone(),
            ends_with_whitespace: self.secret.expose().ends_with(char::is_whitespace),
            expires: token_expiry(&self.secret),
        }
    }
}

/// What may be shown of a login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoginName {
    pub user: User,
    pub source: LoginSource,
    /// Of the password, as `echo` without `-n` leaves it.
    pub ends_with_whitespace: bool,
    /// Where the password is a token that says so itself.
    pub expires: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum User {
    Named(Quoted),
    /// The name may itself be a secret.
    Hidden,
    Token,
    /// It has no password, so containerd pulls as if it had no login. Azure's provider adds one.
    Blank,
}

impl LoginName {
    pub fn token_in(source: LoginSource) -> Self {
        Self { user: User::Token, source, ends_with_whitespace: false, expires: None }
    }
}

impl fmt::Display for LoginName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.user {
            User::Named(user) => write!(f, "user {user} from {}", self.source),
            User::Token => write!(f, "the token in {}", self.source),
            User::Hidden => write!(f, "the login in {}", self.source),
            User::Blank => write!(f, "the blank login in {}", self.source),
        }
    }
}

/// Who pulls. Kubelet makes one whole attempt with each login that it has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// Handed over by kubelet, and shown to every host that asks.
    Kubelet(Login),
    /// Nothing from kubelet, so the runtime uses its own login for a host, if it has one.
    Runtime,
    /// No login at all, for follow-ups.
    Anonymous,
}

/// One source of logins, with the registries that it has logins for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoginList {
    pub source: LoginSource,
    pub keys: Vec<Quoted>,
    /// It names credential helpers, which are not run.
    pub has_helpers: bool,
}

/// Why a source gave no login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoginProblem {
    pub source: LoginSource,
    pub why: Quoted,
}

impl LoginProblem {
    pub fn new(source: LoginSource, why: impl fmt::Display) -> Self {
        Self { source, why: Quoted::of(why) }
    }
}

/// A user name and password from `user:password` in base64.
pub fn decode_auth(auth: &Secret) -> Option<(String, Secret)> {
    let encoded = auth.expose().replace(['\r', '\n'], "");
    let bytes = STANDARD.decode(&encoded).or_else(|_| STANDARD_NO_PAD.decode(&encoded)).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.split_once(':').map(|(username, password)| (username.to_owned(), password.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_name_that_may_be_a_secret_is_not_shown() {
        let long = "t".repeat(40);
        for (username, shown) in [
            ("ci", "user ci from /f"),
            ("", "the token in /f"),
            (&long, "the login in /f"),
            ("hunter2", "the login in /f"),
        ] {
            let source = LoginSource::File("/f".into());
            let (username, secret) = (username.into(), "hunter2".into());
            let login = Login { username, secret, email: String::new(), source };
            assert_eq!(login.name().to_string(), shown);
        }
    }
}
