//! containerd's rows of `pullprobe settings`.

use std::path::Path;

use crate::{
    diagnose::words,
    model::{
        Setting,
        containerd::{ContainerdNode, ContainerdProfile},
        observation::SettingsSurvey,
        text,
    },
};

pub fn puller_kind(containerd: &ContainerdProfile) -> &'static str {
    if containerd.uses_transfer { "transfer service" } else { "local" }
}

pub fn rows(node: &ContainerdNode<'_>, survey: &SettingsSurvey) -> Vec<Setting> {
    let containerd = node.containerd;
    let candidate = node.what_if.config.as_ref().map(|candidate| &candidate.path);
    let config: Option<&dyn AsRef<Path>> = if let Some(candidate) = candidate {
        Some(candidate)
    } else if containerd.daemon.config_is_reported {
        Some(&"the daemon's CRI status")
    } else if containerd.daemon.config_files.is_empty() {
        None
    } else {
        Some(&containerd.config_file)
    };
    let data = [containerd.daemon.data_dir.display().to_string()]
        .into_iter()
        .chain(survey.disk.as_ref().map(words::free_space));
    let config_path = Some(&containerd.config_path).filter(|path| !path.is_empty());
    let path_source = node.what_if.hosts_dirs.as_ref().map_or(config, |_| Some(&"--hosts-dir"));
    let files = containerd.daemon.config_files.iter();
    let files = files.map(|it| candidate.filter(|_| *it == containerd.config_file).unwrap_or(it));
    let sandbox_image = containerd.names_sandbox_image.then_some(&containerd.daemon.sandbox_image);
    vec![
        Setting::new("socket", [containerd.daemon.socket.display()], None),
        Setting::new("daemon", containerd.daemon.pid.map(|pid| format!("pid {pid}")), None),
        Setting::new("config files", files.map(|it| it.display()), None),
        Setting::new("data", data, None),
        Setting::new("snapshotter", [&containerd.snapshotter], config),
        Setting::new("puller", [puller_kind(containerd)], config),
        Setting::new("progress timeout", containerd.progress_timeout.map(text::duration), config),
        Setting::new("sandbox image", sandbox_image, config),
        Setting::new("config_path", config_path, path_source),
    ]
}
