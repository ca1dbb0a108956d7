//! From flags to the prober's options, with the files that they name read.

use std::{fs::File, io, path::Path};

use super::what_if;
use crate::{
    cli::{
        args::{NodeArgs, ViewArg},
        error::{AuthFileError, NodeError},
    },
    input::{self, InputError},
    model::{Keyring, KeyringFormat, LoginSource, profile::Puller},
    node::{host::read_bounded, puller::NodeOptions},
};

pub fn read(args: &NodeArgs) -> Result<NodeOptions, NodeError> {
    if let Some(root) = &args.host_root {
        check_directory(root).map_err(|error| NodeError::HostRoot(root.clone(), error))?;
    }
    if args.platforms.len() > 1 {
        return Err(NodeError::SeveralPlatforms);
    }
    let auth_file =
        |path: &Path| auth_file(path).map_err(|error| NodeError::AuthFile(path.into(), error));
    Ok(NodeOptions {
        socket: args.socket.as_ref().map(|socket| socket.trim_start_matches("unix://").into()),
        host_root: args.host_root.clone(),
        puller: match args.view {
            ViewArg::Daemon => Puller::Runtime,
            ViewArg::Caller => Puller::Caller,
        },
        hosts_dir: args.hosts_dir.join(":"),
        platform: args.platforms.first().cloned(),
        auth_file: args.auth_file.as_deref().map(auth_file).transpose()?,
        timeout: args.timeout,
        address_turn: None,
        run_credential_providers: true,
        what_if: what_if::read(args)?.into(),
    })
}

fn check_directory(path: &Path) -> io::Result<()> {
    if path.metadata()?.is_dir() { Ok(()) } else { Err(io::ErrorKind::NotADirectory.into()) }
}

fn auth_file(path: &Path) -> Result<Keyring, AuthFileError> {
    let bytes = File::open(path).and_then(read_bounded).map_err(InputError::from)?;
    let text = input::decode(&bytes)?;
    let parse = |format| Keyring::parse(text.as_bytes(), format, &LoginSource::File(path.into()));
    let has_logins = |keyring: &Keyring| keyring.keys().next().is_some();
    let current = parse(KeyringFormat::ConfigJson);
    let current = current.map_err(AuthFileError::Malformed)?;
    let old = || {
        let keyring = parse(KeyringFormat::Dockercfg).ok();
        keyring.filter(|keyring| has_logins(keyring) && !text.contains("\"auths\""))
    };
    Some(current).filter(has_logins).or_else(old).ok_or(AuthFileError::NoLogin)
}
