//! kubectl's own flags for reaching the API server, under its names and with its meanings.

use std::{
    path::{self, PathBuf},
    time::Duration,
};

use clap::{ArgAction, Args, ValueHint};
use tokio::process::Command;

use crate::model::{Secret, go_duration};

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Reaching the API server, as for kubectl")]
pub struct ConnectOptions {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the in-cluster account]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig's cluster [default: the context's]
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The kubeconfig's user [default: the context's]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// The API server's URL
    #[arg(short, long, value_name = "URL")]
    pub server: Option<String>,
    /// A bearer token
    #[arg(long)]
    pub token: Option<Secret>,
    /// The user or service account to impersonate
    #[arg(long = "as", value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// How long to wait for the answer to one request; 0 is no limit [default: 65s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub request_timeout: Option<Duration>,
    /// The UID to impersonate
    #[arg(long, value_name = "UID", hide_short_help = true)]
    pub as_uid: Option<String>,
    /// An extra field to impersonate; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair, hide_short_help = true)]
    pub as_user_extra: Vec<(String, String)>,
    /// The CA of the API server
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath, hide_short_help = true)]
    pub certificate_authority: Option<PathBuf>,
    /// A client certificate
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath, hide_short_help = true)]
    pub client_certificate: Option<PathBuf>,
    /// The key of the client certificate
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath, hide_short_help = true)]
    pub client_key: Option<PathBuf>,
    /// The name that the API server's certificate must have
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    pub tls_server_name: Option<String>,
    /// Take any certificate from the API server
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, hide_short_help = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// Do not ask for gzip
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, hide_short_help = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub disable_compression: Option<bool>,
    /// The user for basic authentication
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    pub username: Option<String>,
    /// The password for basic authentication
    #[arg(long, hide_short_help = true)]
    pub password: Option<Secret>,
    /// Only passed on to kubectl, since nothing is cached here
    #[arg(long, value_name = "PATH", hide = true)]
    pub cache_dir: Option<PathBuf>,
    /// The caller backs off by itself, so a busy server is asked only once.
    #[arg(skip)]
    pub has_own_retries: bool,
}

impl ConnectOptions {
    /// The words that take kubectl to the same cluster as the same user, from any directory.
    /// `context` is the one that was used, since the current one may change.
    ///
    /// They hold no token or password: see [`Self::has_secret`].
    pub fn kubectl_flags(&self, context: Option<&str>) -> Vec<String> {
        let absolute = |file: &Option<PathBuf>| {
            Some(path::absolute(file.as_ref()?).ok()?.to_string_lossy().into_owned())
        };
        let single = [
            ("kubeconfig", absolute(&self.kubeconfig)),
            ("context", self.context.clone().or_else(|| context.map(Into::into))),
            ("cluster", self.cluster.clone()),
            ("user", self.user.clone()),
            ("server", self.server.as_deref().map(without_login)),
            ("certificate-authority", absolute(&self.certificate_authority)),
            ("client-certificate", absolute(&self.client_certificate)),
            ("client-key", absolute(&self.client_key)),
            ("tls-server-name", self.tls_server_name.clone()),
            ("insecure-skip-tls-verify", self.insecure_skip_tls_verify.map(|on| on.to_string())),
            ("cache-dir", absolute(&self.cache_dir)),
            ("as", self.as_user.clone()),
            ("as-uid", self.as_uid.clone()),
        ];
        let single = single.into_iter().filter_map(|(name, value)| {
            Some(format!("--{name}={}", value.filter(|value| !value.is_empty())?))
        });
        let groups = self.as_group.iter().map(|group| format!("--as-group={group}"));
        let extras = self.as_user_extra.iter();
        let extras = extras.map(|(key, value)| format!("--as-user-extra={key}={value}"));
        single.chain(groups).chain(extras).collect()
    }

    /// Whether a token or password was typed. Without it, kubectl would act as another user.
    pub fn has_secret(&self) -> bool {
        self.token.iter().chain(&self.password).any(|secret| !secret.is_empty())
    }

    /// kubectl itself, with these flags. A secret among them is on our own command line already.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.args(self.kubectl_flags(None)).kill_on_drop(true);
        command.args(self.token.iter().map(|token| format!("--token={}", token.expose())));
        command.args(self.username.iter().map(|name| format!("--username={name}")));
        command.args(self.password.iter().map(|word| format!("--password={}", word.expose())));
        command
    }
}

fn without_login(server: &str) -> String {
    let Some((before, host)) = server.rsplit_once('@') else { return server.into() };
    before.split_once("://").map_or_else(|| host.into(), |(scheme, _)| format!("{scheme}://{host}"))
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| go_duration(text)).ok_or("give a duration such as 30s or 2m, or 0")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("give KEY=VALUE")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_to_repeat_pin_the_context_and_hold_no_secret() {
        let options = ConnectOptions {
            server: Some("https://ann:hunter2@api.test:6443".into()),
            token: Some("hunter2".into()),
            password: Some("hunter2".into()),
            as_user: Some("bob".into()),
            as_group: vec!["dev".into()],
            ..ConnectOptions::default()
        };
        assert_eq!(
            options.kubectl_flags(Some("prod")),
            ["--context=prod", "--server=https://api.test:6443", "--as=bob", "--as-group=dev"]
        );
        assert!(options.has_secret());
    }
}
