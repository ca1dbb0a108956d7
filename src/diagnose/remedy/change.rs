//! What a finding can ask to have changed, whatever the node.

use std::path::Path;

use super::{command::Command, quote};
use crate::model::{
    Digest, Host, Quoted,
    profile::{Endpoint, Proxy, Route, Scheme},
};

/// A change to the node, which is made differently for each distribution and puller.
pub enum Remedy<'a> {
    /// The restart that follows a person's own change, or that a person must weigh.
    Restart,
    /// A restart that is the whole fix.
    Reload,
    /// Have a daemon that can do so read its registry settings again, with no restart.
    ReloadSources,
    /// Add a CA to the system's roots.
    TrustCa(Ca<'a>),
    SetEnv(EnvChange<'a>),
    SetOnHost {
        route: &'a Route,
        endpoint: &'a Endpoint,
        setting: HostSetting<'a>,
    },

    /// A command for the node's own shell, which a distribution may lack or spell differently.
    Run(Command<'a>),
}

pub enum HostSetting<'a> {
    Ca(Ca<'a>),
    PlainHttp,
    ClientCertificate,
}

pub enum EnvChange<'a> {
    Proxy {
        variable: &'a str,
        proxy: &'a Proxy,
        /// Entries to add to the puller's own.
        no_proxy: &'a [Quoted],
        /// The file in which it is set already.
        set_in: Option<&'a Path>,
    },
    /// Add a host to `NO_PROXY`.
    Exempt(&'a Host),
    /// Add a switch to `GODEBUG`.
    GoSwitch(&'static str),
}

/// A CA to trust. It is never the server's own copy: anyone in the path can send one.
#[derive(Clone)]
pub struct Ca<'a> {
    /// None for one that the user must get.
    pub file: Option<&'a Path>,
    /// For its copy, without an extension. A second CA gets another, and so replaces nothing.
    pub name: String,
}

impl<'a> Ca<'a> {
    /// The one that the certificate with this fingerprint leads to.
    pub fn to_get(host: &Host, fingerprint: &Digest) -> Self {
        Self { file: None, name: quote::file_stem(host, &fingerprint.to_string()) }
    }

    /// One that an administrator has put on the node.
    pub fn on_node(host: &Host, file: &'a Path) -> Self {
        Self { file: Some(file), name: quote::file_stem(host, &file.to_string_lossy()) }
    }

    /// How text names it.
    pub fn shown(&self) -> &Path {
        self.file.unwrap_or("ca.crt".as_ref())
    }
}

/// As settings give it, which is with no path unless it has its own.
pub fn plain_url(Endpoint { address, .. }: &Endpoint) -> String {
    let path = if address.path == "/v2" { "" } else { &address.path };
    format!("http://{}{path}", address.host_under(Scheme::Http))
}
