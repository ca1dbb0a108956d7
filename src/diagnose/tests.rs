use super::*;
use crate::{
    model::{
        Cause, Depth, Finding, Job,
        observation::{NetError, RegistryFault, SmallSegments},
        profile::{Distribution, NodeProfile, Puller},
    },
    verdict::{
        fixtures::{self, UPSTREAM, net, pull, refused, unresolved},
        judge,
    },
};

fn failure(fault: RegistryFault, node: &NodeProfile) -> Finding {
    let (pull, job) = (pull([unresolved([fault])]), Job::new("image", Depth::Full));
    result("image".into(), &job, &pull, &judge(&pull, node), node).failure.unwrap()
}

#[test]
fn a_handshake_timeout_says_only_what_the_retries_showed() {
    for (retry, clears_mtu, comes_and_goes) in [
        (SmallSegments::NotTried, false, false),
        (SmallSegments::DidNotHelp, true, false),
        (SmallSegments::NotNeeded, false, true),
    ] {
        let found = failure(net(UPSTREAM, NetError::HandshakeTimeout(retry)), &fixtures::node());
        assert_eq!(found.evidence.contains_key("small_segments"), clears_mtu);
        assert_eq!(found.summary.contains("comes and goes"), comes_and_goes);
    }
}

#[test]
fn a_400_is_blamed_on_https_only_if_its_body_says_so() {
    for wants_tls in [true, false] {
        let mut fault = refused(UPSTREAM, Cause::ManifestServerError, 400);
        let refusal = fault.refusal_mut().unwrap();
        (refusal.path.is_tls, refusal.wants_tls) = (false, wants_tls);
        assert_eq!(failure(fault, &fixtures::node()).summary.contains("HTTPS"), wants_tls);
    }
}

#[test]
fn one_remedy_is_worded_for_each_distribution_and_puller() {
    for (distribution, puller, file, last_line) in [
        (Distribution::Stock, Puller::Runtime, "hosts.toml", "systemctl restart containerd"),
        (Distribution::K3s, Puller::Runtime, "registries.yaml", "systemctl restart"),
        (Distribution::K3s, Puller::Caller, "hosts.toml", "--hosts-dir"),
    ] {
        let node = NodeProfile { puller, distribution, ..fixtures::node() };
        let fix = failure(net(UPSTREAM, NetError::PlainHttp), &node).fix;
        assert!(fix.contains(file), "{fix}");
        assert!(fix.lines().last().unwrap().contains(last_line), "{fix}");
    }
}
