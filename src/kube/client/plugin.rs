//! Running a kubeconfig's credential plugin.
//!
//! The library would run it three times, hide its prompt, and drop its install hint.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command};

use crate::{
    kube::error::{ConnectError, PluginError, quote},
    model::Secret,
};

const MAX_REPLY: u64 = 1 << 20;

#[derive(Deserialize)]
struct Reply {
    status: Issued,
}

/// The `status` of an `ExecCredential`. It has a token, or a certificate with its key, or both.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Issued {
    pub token: Secret,
    pub client_certificate_data: Secret,
    pub client_key_data: Secret,
    pub expiration_timestamp: Option<Timestamp>,
}

pub async fn run(plugin: &ExecConfig) -> Result<Issued, ConnectError> {
    let name = plugin.command.as_deref().unwrap_or_default();
    ask(name, plugin).await.map_err(|error| ConnectError::Plugin(quote(name), error))
}

async fn ask(name: &str, plugin: &ExecConfig) -> Result<Issued, PluginError> {
    let has_terminal = io::stdin().is_terminal();
    let is_interactive = match plugin.interactive_mode {
        Some(ExecInteractiveMode::Never) => false,
        Some(ExecInteractiveMode::Always) if !has_terminal => return Err(PluginError::NoTerminal),
        _ => has_terminal,
    };
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|variable| {
        Some((variable.get("name")?, variable.get("value").map_or("", String::as_str)))
    });
    let mut command = Command::new(name);
    command.args(plugin.args.iter().flatten()).envs(variables).kill_on_drop(true);
    command.env("KUBERNETES_EXEC_INFO", request.to_string()).stdout(Stdio::piped());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            let hint = plugin.install_hint.iter().flat_map(|hint| hint.split_whitespace());
            PluginError::NotFound(quote(&hint.collect::<Vec<_>>().join(" ")))
        }
        _ => error.into(),
    })?;
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(MAX_REPLY).read_to_end(&mut output).await?;
    }
    let status = child.wait().await?;
    if !status.success() {
        return Err(PluginError::Exit(status));
    }
    // The parser's message is dropped, because it may quote the token.
    let reply: Reply = serde_saphyr::from_slice(&output).map_err(|_| PluginError::BadReply)?;
    let issued = reply.status;
    if issued.token.is_empty() && issued.client_certificate_data.is_empty() {
        return Err(PluginError::BadReply);
    }
    Ok(issued)
}
