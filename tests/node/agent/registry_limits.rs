//! An agent goes on for ever, and must lock no account and use up no pull quota.

use std::sync::atomic::Ordering::SeqCst;

use super::{Agent, FAST, fails_with, image_ok, ready_node, status, wait_rounds};
use crate::{
    APP, CI, REGISTRY, STALE, TAG,
    quota::count_pulls,
    refused_logins::refusals,
    support::{sealed, wait_until},
};

#[test]
fn a_refused_login_is_not_sent_again_until_it_changes() {
    sealed(|node| {
        let registry = ready_node(node);
        registry.push(TAG);
        registry.require(CI);
        node.docker_login(REGISTRY, STALE);
        let agent = Agent::start(node, &[&FAST, &["--image", APP]]);
        wait_rounds(8);
        assert!(fails_with(APP, "auth.bad_credentials"));
        assert_eq!(refusals(&registry), 5);

        node.docker_login(REGISTRY, CI);
        wait_until("the image passes", || image_ok(APP) == Some(1));
        agent.stop(node);
    });
}

#[test]
fn it_spends_nothing_while_half_of_the_whole_quota_is_gone() {
    sealed(|node| {
        let registry = ready_node(node);
        registry.push(TAG);
        let left = count_pulls(&registry, 50, false);
        let agent = Agent::start(node, &[&FAST, &["--image", APP]]);
        wait_rounds(2);
        status(node, "line").assert(3, &["manifest.quota_spared"]);
        assert_eq!(left.swap(100, SeqCst), 50);
        wait_until("the image passes", || image_ok(APP) == Some(1));
        agent.stop(node);
    });
}
