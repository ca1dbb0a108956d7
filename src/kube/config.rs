//! Finding the kubeconfig.

use std::{
    env,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use super::error::{ConnectError, quote};
use crate::input::{self, InputError};

/// For a kubeconfig, and for each file that it names.
const MAX_BYTES: u64 = 16 << 20;

/// What an administrator on a control-plane node would use.
const NODE_KUBECONFIGS: [&str; 3] =
    ["/etc/kubernetes/admin.conf", "/etc/rancher/k3s/k3s.yaml", "/etc/rancher/rke2/rke2.yaml"];

/// Uses `given`, or else the user's kubeconfig, the in-cluster account, or the node's own.
/// It also gives the name of the context, if there is one.
pub async fn load(
    given: Option<&Path>,
    context: Option<&str>,
) -> Result<(Config, Option<String>), ConnectError> {
    let kubeconfig = if let Some(path) = given {
        read(path)?
    } else if let Some(kubeconfig) = search()? {
        kubeconfig
    } else if env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty()) {
        return Ok((Config::incluster_env().map_err(ConnectError::InCluster)?, None));
    } else {
        let on_node = NODE_KUBECONFIGS.iter().map(Path::new).find(|path| path.exists());
        read(on_node.ok_or(ConnectError::NoKubeconfig)?)?
    };
    check_named_files(&kubeconfig, context)?;
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let name = options.context.clone().or_else(|| kubeconfig.current_context.clone());
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
    Ok((config.map_err(|error| ConnectError::Kubeconfig(quote(&error.to_string())))?, name))
}

/// Through `$KUBECONFIG` and then `~/.kube/config`. The library's own search reads without a limit,
/// and its `Config::infer` would replace a broken kubeconfig with the in-cluster account.
fn search() -> Result<Option<Kubeconfig>, ConnectError> {
    let list = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = env::split_paths(&list).filter(|file| file != "").collect();
    if !listed.is_empty() {
        return merge_existing(&listed).map(Some);
    }
    let own = env::home_dir().map(|home| home.join(".kube/config"));
    own.filter(|file| file.exists()).map(|file| read(&file)).transpose()
}

/// As kubectl does, it skips a file that a list names and that does not exist.
fn merge_existing(files: &[PathBuf]) -> Result<Kubeconfig, ConnectError> {
    let mut existing = files.iter().filter(|file| files.len() == 1 || file.exists());
    existing.try_fold(Kubeconfig::default(), |merged, file| {
        merged.merge(read(file)?).map_err(|_| ConnectError::NotKubeconfig(file.clone()))
    })
}

fn read(path: &Path) -> Result<Kubeconfig, ConnectError> {
    let text = File::open(path)
        .map_err(InputError::from)
        .and_then(|file| input::read_text(file, MAX_BYTES));
    let text = text.map_err(|error| unreadable(path, error))?;
    // The parser's message is dropped, because it may quote a line that holds a key.
    let mut kubeconfig =
        Kubeconfig::from_yaml(&text).map_err(|_| ConnectError::NotKubeconfig(path.into()))?;
    resolve_paths(&mut kubeconfig, path.parent().unwrap_or(path));
    Ok(kubeconfig)
}

fn unreadable(path: &Path, error: InputError) -> ConnectError {
    match error {
        InputError::Unreadable(error) => ConnectError::Unreadable(path.into(), error),
        InputError::NotText => ConnectError::NotKubeconfig(path.into()),
        other => ConnectError::Unreadable(path.into(), io::Error::other(other)),
    }
}

/// A path in a kubeconfig is relative to its `directory`. A plugin's bare name is left to `$PATH`.
fn resolve_paths(kubeconfig: &mut Kubeconfig, directory: &Path) {
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut paths: Vec<_> = clusters.map(|cluster| &mut cluster.certificate_authority).collect();
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        paths.extend([&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
        let plugin = user.exec.as_mut().map(|exec| &mut exec.command);
        paths.extend(
            plugin.filter(|command| command.as_ref().is_some_and(|name| name.contains('/'))),
        );
    }
    for path in paths.into_iter().flatten() {
        *path = directory.join(&*path).to_string_lossy().into_owned();
    }
}

/// The library reads the certificates, the key and the token that a context names, with no limit.
fn check_named_files(kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<(), ConnectError> {
    let name = context.or(kubeconfig.current_context.as_deref());
    let named = kubeconfig.contexts.iter().find(|named| Some(&*named.name) == name);
    let Some(context) = named.and_then(|named| named.context.as_ref()) else { return Ok(()) };
    let clusters = kubeconfig.clusters.iter().filter(|named| named.name == context.cluster);
    let cas = clusters.filter_map(|named| Some(&named.cluster.as_ref()?.certificate_authority));
    let users =
        kubeconfig.auth_infos.iter().filter(|named| Some(&named.name) == context.user.as_ref());
    let users = users.filter_map(|named| named.auth_info.as_ref());
    let logins =
        users.flat_map(|user| [&user.client_certificate, &user.client_key, &user.token_file]);
    for path in cas.chain(logins).flatten().map(Path::new) {
        // What is read from a pipe would be lost to the library.
        if path.metadata().is_ok_and(|file| !file.file_type().is_fifo()) {
            let size = File::open(path)
                .and_then(|file| io::copy(&mut file.take(MAX_BYTES + 1), &mut io::sink()));
            if size.is_ok_and(|size| size > MAX_BYTES) {
                return Err(unreadable(path, InputError::TooLarge(MAX_BYTES)));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_name_a_missing_file_but_not_a_broken_one() {
        let directory = tempfile::tempdir().unwrap();
        let [good, broken, missing] =
            ["good", "broken", "missing"].map(|name| directory.path().join(name));
        std::fs::write(&good, "current-context: lab").unwrap();
        std::fs::write(&broken, "users: hunter2").unwrap();
        let merged = |files: &[&PathBuf]| {
            merge_existing(&files.iter().copied().cloned().collect::<Vec<_>>())
        };

        assert_eq!(merged(&[&missing, &good]).unwrap().current_context.as_deref(), Some("lab"));
        assert!(matches!(merged(&[&missing]), Err(ConnectError::Unreadable(..))));
        let error = merged(&[&good, &broken]).unwrap_err().to_string();
        assert_eq!(error, format!("{} is not a kubeconfig", broken.display()));
    }

    #[test]
    fn paths_are_resolved_as_the_library_resolves_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "
            clusters: [{name: a, cluster: {certificate-authority: ca.pem}}]
            users:
            - {name: a, user: {client-certificate: /a.pem, client-key: ../a.key, tokenFile: t}}
            - {name: b, user: {exec: {command: aws}}}
            - {name: c, user: {exec: {command: bin/login}}}";
        std::fs::write(&file, text).unwrap();
        let expected = serde_json::json!(Kubeconfig::read_from(&file).unwrap());
        assert_eq!(serde_json::json!(read(file.path()).unwrap()), expected);
    }
}
