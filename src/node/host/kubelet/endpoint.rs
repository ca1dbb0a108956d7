//! The socket at which kubelet finds its runtime.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{
    model::profile::Distribution,
    node::host::{
        Flags, Root,
        distribution::{rancher, service::Service},
    },
};

const DOCKERSHIM: &str = "/run/dockershim.sock";
/// Where kubeadm, the packages and kubespray keep kubelet's flags. A later one wins.
const FLAG_FILES: [&str; 4] = [
    "/var/lib/kubelet/kubeadm-flags.env",
    "/etc/kubernetes/kubelet.env",
    "/etc/default/kubelet",
    "/etc/sysconfig/kubelet",
];
const CONFIG_FILES: [&str; 4] = [
    // OpenShift's. To kubeadm this is a kubeconfig, which names no runtime.
    "/etc/kubernetes/kubelet.conf",
    "/etc/kubernetes/kubelet-config.yaml",
    "/var/lib/kubelet/config.yaml",
    "/var/lib/kubelet/instance-config.yaml",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    container_runtime_endpoint: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageService {
    image_service_endpoint: String,
}

/// The config file that `flags` name, and then its drop-ins.
pub fn config_files(flags: &Flags, cwd: &Path, root: &Root) -> Vec<PathBuf> {
    let path = |flag| flags.path(&[flag]).map(|path| cwd.join(path));
    let drop_ins = path("config-dir").map(|directory| root.glob(&directory.join("*.conf")));
    path("config").into_iter().chain(drop_ins.into_iter().flatten()).collect()
}

/// None if neither the flags nor the `files` name one.
pub fn runtime_socket(flags: &Flags, files: &[PathBuf], root: &Root) -> Option<PathBuf> {
    let read = |file: &PathBuf| serde_saphyr::from_str::<Named>(&root.read_text(file).ok()?).ok();
    let endpoint = (flags.get(&["container-runtime-endpoint"]).map(String::from))
        .or_else(|| files.iter().rev().find_map(read).map(|it| it.container_runtime_endpoint))
        .filter(|endpoint| !endpoint.is_empty());
    // Before 1.24 Docker was the default, and these flags were for it alone.
    let uses_dockershim = match flags.get(&["container-runtime"]) {
        Some(runtime) => runtime == "docker",
        None => endpoint.is_none() && flags.get(&["docker-endpoint", "network-plugin"]).is_some(),
    };
    if uses_dockershim {
        return Some(DOCKERSHIM.into());
    }
    endpoint.map(|endpoint| endpoint.trim_start_matches("unix://").into())
}

/// Where kubelet asks for images, if it is told a socket for that alone.
pub fn image_socket(flags: &Flags, files: &[ImageService]) -> Option<PathBuf> {
    let in_files = || files.last().map(|file| file.image_service_endpoint.as_str());
    let endpoint = flags.get(&["image-service-endpoint"]).or_else(in_files)?;
    (!endpoint.is_empty()).then(|| endpoint.trim_start_matches("unix://").into())
}

/// The one that a kubelet would use if it started now, by the files of the usual installers.
pub fn installed_socket(root: &Root) -> Option<PathBuf> {
    let of_rancher = |distribution| {
        let settings = rancher::settings(&Service::find(distribution, None, root), root);
        let flags = rancher::kubelet_flags(&settings);
        runtime_socket(&flags, &config_files(&flags, "/".as_ref(), root), root)
    };
    [Distribution::K3s, Distribution::Rke2].into_iter().find_map(of_rancher).or_else(|| {
        let texts = FLAG_FILES.iter().filter_map(|file| root.read_text(file).ok());
        let flags = Flags(texts.flat_map(|text| flags_in_variables(&text)).collect());
        let mut files = CONFIG_FILES.map(PathBuf::from).to_vec();
        files.extend(config_files(&flags, "/".as_ref(), root));
        runtime_socket(&flags, &files, root)
    })
}

/// The words of lines such as `KUBELET_ARGS="--a=1 --b 2"`.
fn flags_in_variables(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| line.split([' ', '\t', '"', '\'', '\\']));
    let value = |word: &str| match word.split_once('=') {
        Some((_, value)) if word.starts_with("KUBELET_") => value.to_owned(),
        _ => word.to_owned(),
    };
    words.map(value).filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::fixture;

    #[test]
    fn the_installers_files_name_the_runtime() {
        let flags = |text| (FLAG_FILES[0], text);
        let config = (CONFIG_FILES[2], "containerRuntimeEndpoint: unix:///in-file");
        for (files, expected) in [
            (vec![], None),
            (vec![config], Some("/in-file")),
            (
                vec![config, flags("KUBELET_A=\"--container-runtime-endpoint=unix:///a\"")],
                Some("/a"),
            ),
            (vec![flags("KUBELET_A=--container-runtime-endpoint /a")], Some("/a")),
            (vec![flags("# KUBELET_A=--container-runtime-endpoint=/a")], None),
            (vec![flags("KUBELET_A=\"--container-runtime=docker\"")], Some(DOCKERSHIM)),
            (vec![flags("KUBELET_A=\"--network-plugin=cni\"")], Some(DOCKERSHIM)),
            (vec![flags("KUBELET_A=\"--network-plugin=cni --container-runtime=remote\"")], None),
            (
                vec![
                    config,
                    flags("KUBELET_A=--config-dir=/d"),
                    ("/d/a.conf", "containerRuntimeEndpoint: /in-drop-in"),
                ],
                Some("/in-drop-in"),
            ),
            (vec![("/etc/rancher/rke2/config.yaml", "container-runtime-endpoint: /r")], Some("/r")),
        ] {
            let (_base, root) = fixture(&files);
            assert_eq!(installed_socket(&root), expected.map(PathBuf::from), "{files:?}");
        }
    }
}
