//! Commands for the same cluster as the one that was asked.

use crate::diagnose::remedy::quote;

/// How the user reached the cluster.
#[derive(Clone, Debug, Default)]
pub struct Kubectl {
    /// Those that the user typed, such as `--context=prod`. None holds a secret.
    pub flags: Vec<String>,
    /// With the context in use, since the current one may change before a script is run.
    pub pinned_flags: Vec<String>,
    /// The user typed a token or a password. Without it, kubectl would act as someone else.
    pub lacks_credentials: bool,
    /// `$KUBECONFIG`, for a script that is run in another shell.
    pub kubeconfigs: Option<String>,
}

/// Each of `words` as one word of a command.
pub(super) fn quoted<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> String {
    words.into_iter().map(|word| quote::word(word.as_ref())).collect::<Vec<_>>().join(" ")
}

impl Kubectl {
    /// The start of a command to type.
    pub(super) fn in_namespace(&self, namespace: &str) -> String {
        let flags = self.flags.iter().map(String::as_str);
        quoted(["kubectl"].into_iter().chain(flags).chain(["-n", namespace]))
    }

    /// The command that prints the script for `scope`, which is such as `-n shop deploy/web`.
    pub fn script_command(&self, scope: &[&str]) -> String {
        let flags = self.flags.iter().map(String::as_str);
        let words = ["kubectl", "pullprobe", "why"].into_iter().chain(flags);
        quoted(words.chain(scope.iter().copied()).chain(["-o", "script"]))
    }

    /// The lines of a script that define `k`, which is kubectl in `$namespace`.
    pub(super) fn definition(&self) -> Vec<String> {
        let flags = self.pinned_flags.iter().map(String::as_str);
        let program = quoted(["kubectl"].into_iter().chain(flags));
        let files = self.kubeconfigs.iter();
        let exported = files.map(|files| format!("export KUBECONFIG={}", quote::word(files)));
        exported.chain([format!(r#"k() {{ {program} --namespace="$namespace" "$@"; }}"#)]).collect()
    }
}
