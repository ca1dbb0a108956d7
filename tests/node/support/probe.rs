//! Runs the binary under test.

use std::{
    collections::BTreeMap,
    fmt,
    io::Write,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::Value;

use super::{Node, seal};

/// Longer than any wait of the probe's own.
const LIMIT: Duration = Duration::from_secs(150);

pub struct Run {
    /// Absent if a signal ended the probe.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// The JSON report, or null if there is none.
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_default()
    }

    /// The first image's result.
    pub fn result(&self) -> Value {
        self.report()["results"][0].clone()
    }

    /// `pass`, `fail` or `skip`, for a stage of the first image.
    pub fn stage(&self, name: &str) -> String {
        let result = self.result();
        let stage = items(&result["stages"]).iter().find(|stage| stage["stage"] == name);
        stage.and_then(|stage| stage["status"].as_str()).unwrap_or("missing").to_owned()
    }

    /// Asserts the exit code, and that standard output holds every one of `facts`.
    #[track_caller]
    pub fn assert(&self, code: i32, facts: &[&str]) -> &Self {
        assert_eq!(self.code, Some(code), "{self}");
        for fact in facts {
            assert!(self.stdout.contains(fact), "the output lacks {fact:?}: {self}");
        }
        self
    }
}

impl fmt::Display for Run {
    /// A report is cut down to its findings and trail.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "exit code {:?}", self.code)?;
        let report = self.report();
        if items(&report["results"]).is_empty() {
            return write!(f, "{}{}", self.stdout, self.stderr);
        }
        for result in items(&report["results"]) {
            writeln!(f, "{} {}: {}", result["image"], result["verdict"], result["failure"])?;
            for warning in items(&result["warnings"]) {
                writeln!(f, "  warning {warning}")?;
            }
            for step in items(&result["trail"]) {
                writeln!(f, "  {} {} {}", step["status"], step["stage"], step["detail"])?;
            }
        }
        Ok(())
    }
}

/// The elements of a JSON array; anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Node {
    /// The probe's command, for a test that manages the process. It does not start containerd.
    pub fn command(&self, args: &[&str]) -> Command {
        let probe = format!("{}/pullprobe", seal::BIN);
        let launcher = self.launcher.iter().map(String::as_str);
        let mut words = launcher.chain([probe.as_str()]).chain(args.iter().copied());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_clear().envs([("PATH", seal::PATH), ("HOME", "/var/lib/home")]);
        command.envs(self.shell.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// From here on, the probe runs as `nobody`.
    pub fn without_root(&mut self) {
        let words = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
        self.launcher = words.map(String::from).into();
    }

    /// Waits for a process from [`Self::command`], and fails the test if it printed a secret.
    #[track_caller]
    pub fn finish(&self, probe: Child) -> Run {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(probe.wait_with_output().unwrap()));
        let output = receiver.recv_timeout(LIMIT).expect("the probe never ended");
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let printed = format!("{stdout}\n{stderr}");
        if let Some(secret) = self.secret_in(&printed) {
            let line = printed.lines().find(|line| line.contains(secret)).unwrap_or_default();
            panic!("the probe printed the secret {secret:?}: {line}");
        }
        Run { code: output.status.code(), stdout, stderr }
    }

    /// Sends a request as a client does, and gives each job's last result.
    #[track_caller]
    pub fn ask(&self, request: &Value) -> Vec<Value> {
        let mut command = self.command(&["answer-request", "--place=agent"]);
        let mut probe = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut input = probe.stdin.take().unwrap();
        writeln!(input, "{request}").unwrap();
        let run = self.finish(probe);
        let mut results = BTreeMap::new();
        for line in run.assert(0, &[]).stdout.lines().skip(1).filter(|line| !line.is_empty()) {
            let part: Value = serde_json::from_str(line).unwrap();
            let jobs = part["first_job"].as_u64().unwrap()..;
            results.extend(jobs.zip(items(&part["results"]).iter().cloned()));
        }
        results.into_values().collect()
    }

    /// Runs the probe on the node as it is, with or without a containerd.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Run {
        self.finish(self.command(args).spawn().unwrap())
    }

    /// As [`Self::run`], with the peak memory in MiB. A runaway is stopped at 2 GiB.
    #[track_caller]
    pub fn measure(&mut self, args: &[&str]) -> (Run, u64) {
        let meter = ["time", "-qf%M", "-o/run/peak", "prlimit", "--data=2147483648"];
        let launcher = self.launcher.clone();
        self.launcher.splice(..0, meter.map(String::from));
        let run = self.run(args);
        self.launcher = launcher;
        let kibibytes: u64 = std::fs::read_to_string("/run/peak").unwrap().trim().parse().unwrap();
        (run, kibibytes.div_ceil(1024))
    }

    /// Runs the probe beside the runtime, and fails the test if the store has changed afterwards.
    #[track_caller]
    pub fn probe(&mut self, args: &[&str]) -> Run {
        let before = self.inventory();
        let run = self.run(args);
        self.assert_store_is(&before);
        run
    }
}
