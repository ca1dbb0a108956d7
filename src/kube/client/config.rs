//! Choosing the cluster and the user as kubectl does: from the kubeconfigs, and then the flags.
//!
//! The library's own search fails on a missing file in a list, takes an empty string for a value,
//! reads without a limit, and replaces a broken kubeconfig with the in-cluster account.

use std::{
    env,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::{AuthInfo, Cluster, Config, Kubeconfig};
use secrecy::ExposeSecret;

use super::options::ConnectOptions;
use crate::{
    input::{self, InputError},
    kube::error::{ConnectError, quote},
};

/// For a kubeconfig, and for each file that it names.
const MAX_BYTES: u64 = 16 << 20;

/// What an administrator on a control-plane node would use.
const NODE_KUBECONFIGS: [&str; 3] =
    ["/etc/kubernetes/admin.conf", "/etc/rancher/k3s/k3s.yaml", "/etc/rancher/rke2/rke2.yaml"];

/// One cluster and one user. No field is an empty string.
#[derive(Default)]
pub struct Target {
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub is_in_cluster: bool,
}

/// Uses the kubeconfig that is given, or else the user's, the in-cluster account, or the node's.
pub fn load(options: &ConnectOptions) -> Result<Target, ConnectError> {
    let given = options.kubeconfig.as_ref().filter(|file| *file != "");
    let list = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = env::split_paths(&list).filter(|file| file != "").collect();
    let own = env::home_dir().map(|home| home.join(".kube/config"));
    let kubeconfig = match given {
        Some(file) => read(file)?,
        None if listed.is_empty() => merge_existing(own.as_slice())?,
        None => merge_existing(&listed)?,
    };
    let is_empty = kubeconfig.clusters.is_empty() && kubeconfig.current_context.is_none();
    let is_in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty());
    let mut target = if !is_empty || given.is_some() || non_empty(options.server.clone()).is_some()
    {
        choose(kubeconfig, options)?
    } else if is_in_pod {
        in_cluster()?
    } else {
        // A mistyped `KUBECONFIG` is an error, and must not lead to the node's administrator.
        let on_node = NODE_KUBECONFIGS.iter().map(PathBuf::from).find(|file| file.exists());
        let file = listed.first().or(on_node.as_ref()).ok_or(ConnectError::NoKubeconfig)?;
        choose(read(file)?, options)?
    };
    override_cluster(&mut target.cluster, options);
    override_user(&mut target.user, options);
    Ok(target)
}

fn merge_existing(files: &[PathBuf]) -> Result<Kubeconfig, ConnectError> {
    files.iter().filter(|file| file.exists()).try_fold(Kubeconfig::default(), |merged, file| {
        merged.merge(read(file)?).map_err(|_| ConnectError::NotKubeconfig(file.clone()))
    })
}

fn read(path: &Path) -> Result<Kubeconfig, ConnectError> {
    // The parser's message is dropped, because it may quote a line that holds a key.
    let mut kubeconfig = Kubeconfig::from_yaml(&read_text(path)?)
        .map_err(|_| ConnectError::NotKubeconfig(path.into()))?;
    // `kubectl config set-cluster` writes an empty one.
    kubeconfig.current_context = non_empty(kubeconfig.current_context);
    resolve_paths(&mut kubeconfig, path.parent().unwrap_or(path));
    Ok(kubeconfig)
}

pub fn read_text(path: &Path) -> Result<String, ConnectError> {
    let file = File::open(path).map_err(InputError::from);
    file.and_then(|file| input::read_text(file, MAX_BYTES)).map_err(|error| match error {
        InputError::Unreadable(error) => ConnectError::Unreadable(path.into(), error),
        other => ConnectError::Unreadable(path.into(), io::Error::other(other)),
    })
}

/// The PEM text of a kubeconfig's `field`, which is either inline in base64 or in a file.
pub fn read_pem(
    field: &'static str,
    inline: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>, ConnectError> {
    if let Some(inline) = inline {
        let decoded = STANDARD.decode(inline.split_whitespace().collect::<String>());
        return decoded.map(Some).map_err(|_| ConnectError::NotBase64(field));
    }
    file.map(|file| Ok(read_text(file.as_ref())?.into_bytes())).transpose()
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
    for path in paths.into_iter().flatten().filter(|path| !path.is_empty()) {
        *path = directory.join(&*path).to_string_lossy().into_owned();
    }
}

/// A name that was typed must exist. As for kubectl, a context's own user need not.
fn choose(kubeconfig: Kubeconfig, options: &ConnectOptions) -> Result<Target, ConnectError> {
    let missing = |kind, name: &str| ConnectError::NotInKubeconfig(kind, quote(name));
    let context_name = non_empty(options.context.clone()).or(kubeconfig.current_context);
    let context = match &context_name {
        Some(name) => {
            let named = kubeconfig.contexts.into_iter().find(|named| named.name == *name);
            named.ok_or_else(|| missing("context", name))?.context.unwrap_or_default()
        }
        None => kube::config::Context::default(),
    };
    let typed_cluster = non_empty(options.cluster.clone());
    let name = typed_cluster.as_ref().unwrap_or(&context.cluster);
    let cluster = kubeconfig.clusters.into_iter().find(|named| named.name == *name);
    let is_needed = typed_cluster.is_some() || (options.server.is_none() && !name.is_empty());
    if cluster.is_none() && is_needed {
        return Err(missing("cluster", name));
    }
    let typed_user = non_empty(options.user.clone());
    let name = typed_user.as_ref().or(context.user.as_ref());
    let user = kubeconfig.auth_infos.into_iter().find(|named| Some(&named.name) == name);
    if let (None, Some(name)) = (&user, &typed_user) {
        return Err(missing("user", name));
    }
    Ok(Target {
        context: context_name,
        namespace: non_empty(context.namespace),
        cluster: cluster.and_then(|named| named.cluster).unwrap_or_default(),
        user: user.and_then(|named| named.auth_info).unwrap_or_default(),
        is_in_cluster: false,
    })
}

fn in_cluster() -> Result<Target, ConnectError> {
    let config = Config::incluster_env().map_err(ConnectError::InCluster)?;
    let cluster = Cluster {
        server: Some(config.cluster_url.to_string()),
        certificate_authority: path_text(config.root_cert_file.as_deref()),
        ..Cluster::default()
    };
    Ok(Target {
        context: None,
        namespace: non_empty(Some(config.default_namespace.trim().into())),
        cluster,
        user: config.auth_info,
        is_in_cluster: true,
    })
}

fn override_cluster(cluster: &mut Cluster, options: &ConnectOptions) {
    if non_empty(options.server.clone()).is_some() {
        cluster.tls_server_name = None;
    }
    let ca_file = path_text(options.certificate_authority.as_deref());
    let is_insecure = options.insecure_skip_tls_verify == Some(true);
    if ca_file.is_some() || is_insecure {
        cluster.insecure_skip_tls_verify = Some(is_insecure);
        cluster.certificate_authority = None;
        cluster.certificate_authority_data = None;
    }
    cluster.disable_compression = options.disable_compression.or(cluster.disable_compression);
    set(&mut cluster.server, options.server.clone());
    set(&mut cluster.tls_server_name, options.tls_server_name.clone());
    set(&mut cluster.certificate_authority, ca_file);
    set(&mut cluster.certificate_authority_data, None);
    set(&mut cluster.proxy_url, None);
}

fn override_user(user: &mut AuthInfo, options: &ConnectOptions) {
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
    if let Some(token) = options.token.as_ref().filter(|token| !token.is_empty()) {
        user.token = Some(token.expose().into());
        user.token_file = None;
    }
    if let Some(password) = options.password.as_ref().filter(|password| !password.is_empty()) {
        user.password = Some(password.expose().into());
    }
    if options.client_certificate.is_some() {
        user.client_certificate_data = None;
    }
    if options.client_key.is_some() {
        user.client_key_data = None;
    }
    if !options.as_group.is_empty() {
        user.impersonate_groups = Some(options.as_group.clone());
    }
    for (key, value) in &options.as_user_extra {
        let extras = user.impersonate_user_extra.get_or_insert_default();
        extras.entry(key.clone()).or_default().push(value.clone());
    }
    set(&mut user.client_certificate, path_text(options.client_certificate.as_deref()));
    set(&mut user.client_key, path_text(options.client_key.as_deref()));
    set(&mut user.username, options.username.clone());
    set(&mut user.impersonate, options.as_user.clone());
    set(&mut user.impersonate_uid, options.as_uid.clone());
    set(&mut user.client_certificate_data, None);
    set(&mut user.token_file, None);
}

/// The flag wins over the field, and an empty string in either counts as unset.
fn set(field: &mut Option<String>, flag: Option<String>) {
    *field = non_empty(flag).or(non_empty(field.take()));
}

fn non_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn path_text(path: Option<&Path>) -> Option<String> {
    non_empty(path.map(|path| path.to_string_lossy().into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_name_a_missing_file_or_an_empty_context_but_not_a_broken_file() {
        let directory = tempfile::tempdir().unwrap();
        let [good, blank, broken, missing] =
            ["good", "blank", "broken", "missing"].map(|name| directory.path().join(name));
        std::fs::write(&good, "current-context: lab").unwrap();
        std::fs::write(&blank, "current-context: ''").unwrap();
        std::fs::write(&broken, "users: hunter2").unwrap();

        let merged = merge_existing(&[missing, blank, good.clone()]).unwrap();
        assert_eq!(merged.current_context.as_deref(), Some("lab"));
        let error = merge_existing(&[good, broken.clone()]).unwrap_err().to_string();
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
