//! Types a guide's commands into a shell.

use std::{
    env, fs,
    os::unix::fs::symlink,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use super::{
    markdown::{self, Step},
    output::missing_line,
};
use crate::support::{Node, checkout, sh, write};

/// Where the reader starts.
pub const HOME: &str = "/var/lib/reader";
const BIN: &str = "/var/lib/reader/.bin";
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Reader<'a> {
    node: &'a Node,
    directory: String,
    path: String,
}

impl<'a> Reader<'a> {
    /// One with an empty home directory, who has installed `program` and its plugin.
    pub fn new(node: &'a Node, program: &str) -> Self {
        let _ = fs::remove_dir_all(HOME);
        // The tests are root already, on a machine that may have no sudo.
        sh(&["chmod", "755", &write(&format!("{BIN}/sudo"), "#!/bin/sh\nexec env \"$@\"\n")]);
        for name in ["pullprobe", "kubectl-pullprobe"] {
            symlink(program, format!("{BIN}/{name}")).unwrap();
        }
        let path = format!("{BIN}:{}", env::var("PATH").unwrap());
        Self { node, directory: HOME.into(), path }
    }

    pub fn add_programs(&mut self, directory: &str) {
        self.path = format!("{}:{directory}", self.path);
    }

    /// Fails the test at the end, so that one run shows all that is stale.
    #[track_caller]
    pub fn follow(mut self, guide: &str) {
        let page = fs::read_to_string(checkout(&format!("docs/guides/{guide}"))).unwrap();
        let steps = markdown::steps(&page);
        assert!(steps.iter().any(|step| !step.shown.is_empty()), "{guide} shows no output");
        let to_run = steps.iter().filter(|step| !step.is_skipped);
        let faults: Vec<_> = to_run.filter_map(|step| self.take(step).err()).collect();
        assert!(faults.is_empty(), "{guide} is stale:\n{}", faults.join("\n"));
    }

    fn take(&mut self, step: &Step) -> Result<(), String> {
        let start = Instant::now();
        loop {
            let mut printed = String::new();
            let outcome = self.try_once(step, &mut printed);
            if outcome.is_ok() || !step.waits || start.elapsed() > PATIENCE {
                println!("\n$ {}\n{printed}", step.commands.join("\n$ "));
                return outcome;
            }
            sleep(Duration::from_secs(1));
        }
    }

    fn try_once(&mut self, step: &Step, printed: &mut String) -> Result<(), String> {
        for (index, command) in step.commands.iter().enumerate() {
            if let Some(directory) = command.strip_prefix("cd ") {
                self.directory = format!("{}/{directory}", self.directory);
                continue;
            }
            let run = self.node.finish(self.shell(command).spawn().unwrap());
            printed.push_str(&run.stdout);
            let expected = if index + 1 == step.commands.len() { step.exit_code } else { 0 };
            if run.code != Some(expected) {
                return Err(format!("`{command}` exits with {:?}, not {expected}", run.code));
            }
        }
        match missing_line(&step.shown, printed) {
            Some(line) => Err(format!("`{}` does not print: {line}", step.commands.join("; "))),
            None => Ok(()),
        }
    }

    fn shell(&self, command: &str) -> Command {
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", &format!("exec 2>&1\n{command}")]);
        shell.current_dir(&self.directory).envs([
            ("PATH", self.path.as_str()),
            ("HOME", HOME),
            ("TMPDIR", HOME),
            ("LC_ALL", "C.UTF-8"),
            ("COLUMNS", "100"),
            ("PYTHONDONTWRITEBYTECODE", "1"),
            ("GITHUB_STEP_SUMMARY", "summary.md"),
        ]);
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        shell
    }
}

/// Copies what a directory of the project holds into one below [`HOME`].
pub fn copy(from: &str, to: &str) {
    sh(&["cp", "-rT", &checkout(from), &format!("{HOME}/{to}")]);
}
