//! Reading why a container was not created, or ended as soon as it started.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    chain::{Chain, MAX_MESSAGE},
    error::error,
    pattern::regex,
};
use crate::model::{Cause, Stage, StartError, StartSymptom};

const MAX_PATH: usize = 512;

/// How runc, crun, an init, `env` and the shells name the program that the kernel refused.
const REFUSED_PROGRAM: &str = concat!(
    r#"([^\s`'"‘’:]+)[`'"’]?(?: failed)?: "#,
    "(?:[Ee]xec format error|cannot execute(?: binary file)?: Exec format error)"
);

/// The runtime's error from creating or starting a container.
pub fn start_error(text: &str) -> StartError {
    exec_error(text).unwrap_or_else(|| StartError { symptom: symptom(text), program: None })
}

fn symptom(text: &str) -> StartSymptom {
    let is_about_image = Chain::parse(text).is_of_a_pull;
    match error(text).filter(|found| is_about_image && found.stage >= Stage::Manifest) {
        Some(found) if found.cause == Some(Cause::NotRunnable) => {
            if text.contains("no command") {
                StartSymptom::NoCommand
            } else {
                StartSymptom::UnknownUser
            }
        }
        Some(found) => StartSymptom::NotCreated(found.cause.unwrap_or(Cause::SnapshotterFailed)),
        None => StartSymptom::Other,
    }
}

/// None for a pull's error.
pub fn start_symptom(text: &str) -> Option<StartSymptom> {
    let refusal = exec_error(text).map(|error| error.symptom);
    refusal.or_else(|| Chain::parse(text).is_creating_container().then(|| symptom(text)))
}

/// The kernel's refusal of a program, in a container's last output.
pub fn exec_error(output: &str) -> Option<StartError> {
    static PROGRAM: LazyLock<Regex> = LazyLock::new(|| regex(REFUSED_PROGRAM));
    let output = &output[..output.floor_char_boundary(MAX_MESSAGE)];
    let line = output.lines().rfind(|line| line.to_lowercase().contains("exec format error"))?;
    let named = PROGRAM.captures(line).and_then(|found| found.get(1)).map(|name| name.as_str());
    let program = named.filter(|name| name.contains('/') && name.len() <= MAX_PATH);
    Some(StartError { symptom: StartSymptom::ExecFormat, program: program.map(String::from) })
}

/// Kubelet answers a request for a log that has just been removed with 200, and these words.
pub fn is_log_error(text: &str) -> bool {
    ["unable to retrieve container logs", "failed to try resolving symlinks"]
        .iter()
        .any(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_refused_program_is_read_in_each_tools_words() {
        for (output, program) in [
            ("exec /bin/app: exec format error", Some("/bin/app")),
            ("2026-01-01T00:00:00Z stderr F exec ./app: exec format error\n", Some("./app")),
            ("{\"msg\":\"exec container process `/app`: Exec format error\"}", Some("/app")),
            ("[FATAL tini (7)] exec /app failed: Exec format error", Some("/app")),
            (
                "ready\n/run.sh: line 3: /app: cannot execute binary file: Exec format error",
                Some("/app"),
            ),
            ("standard_init_linux.go:228: exec user process caused: exec format error", None),
        ] {
            assert_eq!(exec_error(output).unwrap().program.as_deref(), program, "{output}");
        }
        assert_eq!(exec_error("exec /app: no such file or directory"), None);
    }

    #[test]
    fn only_errors_about_the_image_have_a_symptom() {
        let create = "failed to create containerd container";
        for (text, expected) in [
            ("failed to generate spec: no command specified".into(), StartSymptom::NoCommand),
            (
                format!("{create}: mount callback failed on /m: no users found"),
                StartSymptom::UnknownUser,
            ),
            (
                format!("{create}: parent snapshot sha256:0a does not exist: not found"),
                StartSymptom::NotCreated(Cause::SnapshotterFailed),
            ),
            ("context deadline exceeded".into(), StartSymptom::Other),
            (
                "failed to generate spec: failed to stat \"/data\": not found".into(),
                StartSymptom::Other,
            ),
            (
                "failed to create shim task: OCI runtime create failed: error mounting \"/a\" to \
                 rootfs at \"/b\": read-only file system"
                    .into(),
                StartSymptom::Other,
            ),
        ] {
            assert_eq!(start_error(&text).symptom, expected, "{text}");
        }
    }
}
