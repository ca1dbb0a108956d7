//! Reading the cause back from the Event that a node's agent wrote on a pod.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{AgentFinding, Cause, Quoted};

/// The failure in the newest of `events` that is about `image`. None if that one reports none, or
/// a cause that only a newer release knows.
pub fn agent_finding(events: &[Quoted], image: &str) -> Option<AgentFinding> {
    static FAILS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^fails at [a-z]+: ([a-z]+\.[a-z_]+)(?: at (\S+)\.(?: |$))?").expect("valid")
    });
    let openings =
        [format!("Image \"{image}\" "), format!("The node's sandbox image \"{image}\" ")];
    let (text, outcome) = events.iter().find_map(|event| {
        let outcome = openings.iter().find_map(|opening| event.as_str().strip_prefix(opening))?;
        Some((event, outcome))
    })?;
    let found = FAILS.captures(outcome)?;
    let cause = found[1].parse().ok().filter(|cause| Cause::ALL.contains(cause))?;
    let host = found.get(2).and_then(|host| host.as_str().parse().ok());
    Some(AgentFinding { cause, host, text: text.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::event;

    #[test]
    fn only_the_newest_event_about_the_image_counts() {
        let at_host = r#"Image "app" fails at tls: tls.expired at a.test:5000. Its certificate"#;
        let at_mirror = r#"Image "app" fails at dns: dns.timeout at a mirror. No server"#;
        let unconfirmed = r#"Image "app" failed in kubelet's last pull at dns: dns.timeout."#;
        let stalled = event::stalled("app").0;
        let other = event::stalled("other").0;
        for (events, expected) in [
            (vec![at_host, at_mirror], Some((Cause::Expired, Some("a.test:5000".into())))),
            (vec![at_mirror], Some((Cause::DnsTimeout, None))),
            (vec![other.as_str(), stalled.as_str()], Some((Cause::LayerStalled, None))),
            (vec![unconfirmed, at_host], None),
            (vec![r#"Image "app" fails at dns: dns.unheard_of."#], None),
        ] {
            let events: Vec<_> = events.into_iter().map(Quoted::of).collect();
            let found = agent_finding(&events, "app");
            let found = found.map(|found| (found.cause, found.host.map(|host| host.to_string())));
            assert_eq!(found, expected, "{events:?}");
        }
    }
}
