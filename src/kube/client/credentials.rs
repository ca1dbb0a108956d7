//! The user's credentials: a client certificate, and an `Authorization` header that is kept fresh.

use std::{fmt, path::PathBuf, process::Stdio};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use super::{
    config::{self, read_pem},
    options::ConnectOptions,
    plugin,
};
use crate::kube::error::{ConnectError, quote};

/// Kubelet replaces an account's token long before it expires.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_mins(1);
/// kubectl renews an OIDC token that has less than this left.
const OIDC_MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// Where the header comes from.
#[derive(Default)]
enum Source {
    #[default]
    Fixed,
    File(PathBuf),
    Plugin(Box<ExecConfig>),
    Oidc(Box<ConnectOptions>),
}

#[derive(Default)]
struct Header {
    value: Option<HeaderValue>,
    expires: Option<Timestamp>,
}

#[derive(Default)]
pub struct Credentials {
    /// In PEM.
    pub certificate: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    source: Source,
    header: Mutex<Header>,
}

impl Credentials {
    /// In kubectl's order, by which a plugin is run only if there is nothing else.
    pub async fn of(user: &AuthInfo, options: &ConnectOptions) -> Result<Self, ConnectError> {
        let inline = user.client_certificate_data.as_deref();
        let mut certificate =
            read_pem("client-certificate-data", inline, user.client_certificate.as_deref())?;
        let inline = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let mut key = read_pem("client-key-data", inline, user.client_key.as_deref())?;
        let (source, header) = if let Some(file) = &user.token_file {
            (Source::File(file.into()), from_file(file.as_ref())?)
        } else if let Some(token) = &user.token {
            (Source::Fixed, Header::bearer(token.expose_secret(), None)?)
        } else if let Some(name) = &user.username {
            let password = user.password.as_ref().map_or("", ExposeSecret::expose_secret);
            let login = STANDARD.encode(format!("{name}:{password}"));
            (Source::Fixed, Header::new("Basic", &login, None)?)
        } else if let Some(provider) = &user.auth_provider {
            if provider.name != "oidc" {
                return Err(ConnectError::AuthProvider(quote(&provider.name)));
            }
            let header = match stored_oidc(user) {
                Some(header) => header,
                None => renew_oidc(options).await?,
            };
            (Source::Oidc(options.clone().into()), header)
        } else if let (Some(exec), None) = (&user.exec, &certificate) {
            let issued = plugin::run(exec).await?;
            if !issued.client_certificate_data.is_empty() {
                certificate = Some(issued.client_certificate_data.expose().into());
                key = Some(issued.client_key_data.expose().into());
            }
            let header = Header::bearer(issued.token.expose(), issued.expiration_timestamp)?;
            (Source::Plugin(exec.clone().into()), header)
        } else {
            (Source::Fixed, Header::default())
        };
        Ok(Self { certificate, key, source, header: header.into() })
    }

    /// Requests that come while it is being renewed wait for that one renewal.
    pub async fn header(&self) -> Result<Option<HeaderValue>, ConnectError> {
        let mut header = self.header.lock().await;
        if header.has_expired() {
            match &self.source {
                Source::Fixed => {}
                // If the file is gone, or was a pipe, the last token is still the best.
                Source::File(file) => {
                    if let Some(Ok(fresh)) = file.is_file().then(|| from_file(file)) {
                        *header = fresh;
                    }
                }
                Source::Plugin(exec) => {
                    let issued = plugin::run(exec).await?;
                    *header = Header::bearer(issued.token.expose(), issued.expiration_timestamp)?;
                }
                Source::Oidc(options) => *header = renew_oidc(options).await?,
            }
        }
        Ok(header.value.clone())
    }
}

/// What they are, for an error.
impl fmt::Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Fixed => f.write_str("your credentials"),
            Source::File(file) => write!(f, "the token in {}", file.display()),
            Source::Plugin(exec) => {
                let name = exec.command.as_deref().unwrap_or_default();
                write!(f, "the credentials from the plugin {name}")
            }
            Source::Oidc(_) => f.write_str("your OIDC token"),
        }
    }
}

impl Header {
    fn new(scheme: &str, text: &str, expires: Option<Timestamp>) -> Result<Self, ConnectError> {
        let mut value = HeaderValue::try_from(format!("{scheme} {text}"))
            .map_err(|_| ConnectError::BadToken)?;
        value.set_sensitive(true);
        Ok(Self { value: Some(value), expires })
    }

    fn bearer(token: &str, expires: Option<Timestamp>) -> Result<Self, ConnectError> {
        match token.trim() {
            "" => Ok(Self::default()),
            token => Self::new("Bearer", token, expires),
        }
    }

    fn has_expired(&self) -> bool {
        self.expires.is_some_and(|time| time <= Timestamp::now())
    }
}

fn from_file(file: &std::path::Path) -> Result<Header, ConnectError> {
    let header = Header::bearer(&config::read_text(file)?, None)?;
    if header.value.is_none() {
        return Err(ConnectError::EmptyTokenFile(file.into()));
    }
    Ok(Header { expires: Some(Timestamp::now() + TOKEN_FILE_LIFE), ..header })
}

/// The `id-token` in the kubeconfig, unless it has expired.
fn stored_oidc(user: &AuthInfo) -> Option<Header> {
    let token = user.auth_provider.as_ref()?.config.get("id-token")?;
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    let since_1970 = SignedDuration::try_from_secs_f64(claims["exp"].as_f64()?).ok()?;
    let expires = Timestamp::from_duration(since_1970.checked_sub(OIDC_MARGIN)?).ok()?;
    Header::bearer(token, Some(expires)).ok().filter(|header| !header.has_expired())
}

/// Has kubectl renew the token, which it saves in the kubeconfig. The library would not save it,
/// and many issuers take a refresh token only once, so the user would be logged out of kubectl.
async fn renew_oidc(options: &ConnectOptions) -> Result<Header, ConnectError> {
    let mut kubectl = options.kubectl();
    kubectl.args(["get", "--raw=/version", "--request-timeout=30s"]).stdin(Stdio::null());
    let said = match kubectl.output().await {
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    stored_oidc(&config::load(options)?.user).ok_or_else(|| ConnectError::Oidc(quote(&said)))
}
