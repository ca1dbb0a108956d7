//! Whose a lease is, and whether that process is gone.

use std::fmt;

use containerd_client::services::v1::Lease;

use crate::node::host::Process;

pub const EXPIRE_LABEL: &str = "containerd.io/gc.expire";
pub const OWNER_LABEL: &str = "pullprobe/owner";
/// The kernel gives its first PID namespace this number. Every process shows in that one.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// A process, told apart from every other on this machine, past or present.
#[derive(Debug, PartialEq, Eq)]
pub struct Owner {
    boot: String,
    pid_namespace: String,
    pid: i32,
    started: u64,
}

impl Owner {
    pub fn own() -> Self {
        let own = Process::own();
        Self {
            boot: procfs::sys::kernel::random::boot_id().unwrap_or_default().trim().to_owned(),
            pid_namespace: own.namespace("pid").unwrap_or_default().display().to_string(),
            pid: own.pid,
            started: own.start_ticks().unwrap_or_default(),
        }
    }

    fn parse(label: &str) -> Option<Self> {
        let [boot, pid_namespace, pid, started] = label.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            boot: boot.into(),
            pid_namespace: pid_namespace.into(),
            pid: pid.parse().ok()?,
            started: started.parse().ok()?,
        })
    }

    /// False for an owner that the observer may be unable to see, whose lease must expire first.
    fn is_surely_gone(&self, observer: &Self) -> bool {
        let has_rebooted =
            self.boot != observer.boot && !self.boot.is_empty() && !observer.boot.is_empty();
        let may_be_it = |process: Process| process.start_ticks() == Some(self.started);
        if has_rebooted {
            true
        } else if self.pid_namespace == observer.pid_namespace {
            !may_be_it(Process::with_pid(self.pid))
        } else {
            observer.pid_namespace == FIRST_PID_NAMESPACE && !Process::all().any(may_be_it)
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/{}", self.boot, self.pid_namespace, self.pid, self.started)
    }
}

pub fn is_abandoned(lease: &Lease, own: &Owner) -> bool {
    let expires =
        lease.labels.get(EXPIRE_LABEL).and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let owner = lease.labels.get(OWNER_LABEL).and_then(|label| Owner::parse(label));
    expires.is_some_and(|time| time < jiff::Timestamp::now())
        || owner.is_some_and(|owner| owner == *own || owner.is_surely_gone(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_owner_known_to_be_gone_is_swept() {
        let own = Owner::own();
        assert_eq!(Owner::parse(&own.to_string()).as_ref(), Some(&own));
        assert!(!own.is_surely_gone(&own));
        assert!(Owner { started: 0, ..Owner::own() }.is_surely_gone(&own));
        assert!(Owner { boot: "earlier".into(), ..Owner::own() }.is_surely_gone(&own));
    }

    #[test]
    fn an_owner_in_a_container_is_judged_only_by_one_who_sees_every_process() {
        let in_namespace = |name: &str| Owner { pid_namespace: name.into(), ..Owner::own() };
        let ended = Owner { started: u64::MAX, ..in_namespace("container") };
        assert!(ended.is_surely_gone(&in_namespace(FIRST_PID_NAMESPACE)));
        assert!(!ended.is_surely_gone(&in_namespace("another container")));
        assert!(!in_namespace("container").is_surely_gone(&in_namespace(FIRST_PID_NAMESPACE)));
    }
}
