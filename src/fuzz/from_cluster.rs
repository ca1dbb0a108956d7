//! Tenants' pods, and what one pullprobe tells another.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
    time::Duration,
};

use k8s_openapi::api::core::v1::Pod;
use prost::Message;
use regex::Regex;

use super::inert::assert_inert;
use crate::{
    agent::{
        ProbeRequest,
        api::{proto, wire::Wire},
        backoff::Backoffs,
    },
    classify,
    diagnose::event::{self, NeededBy, Probed, Reach},
    fleet::{
        ClusterReport,
        why::{Plan, Sampling, WhyReport},
    },
    kube::{
        cluster::NoAnswer, pod, probe_pod::payload::Payload, received, status, troubled, waiting,
    },
    model::{AgentStatus, Cause, PodImage, Quoted, Wait, request::Request, text},
    render,
    verdict::pod::PodVerdict,
};

pub fn pod(data: &[u8]) {
    let Ok(whole) = serde_json::from_slice::<Pod>(data) else { return };
    let images = waiting::images(&whole);
    for pull in waiting::waiting_images(&whole) {
        let is_for = |it: &&PodImage| it.image == pull.image && it.pull_policy == pull.policy;
        assert_eq!(images.iter().filter(is_for).count(), 1);
        if let Wait::Failed(text) = &pull.wait {
            let error = classify::kubelet_error(text.as_ref());
            event::pending(&pull.image, &error).inspect(|event| assert_printable(&event.0));
        }
    }
    let found = troubled::troubled(&whole, Vec::new(), jiff::Timestamp::UNIX_EPOCH);
    let sampling = Sampling { nodes_per_error: 1, depth: None };
    let plan = Plan::new(vec![(found, Vec::new())], &sampling, &BTreeSet::new());
    let mut lines = Vec::new();
    let report = WhyReport::new(&plan, &BTreeMap::new(), 1);
    render::why::render_lines(&report, &mut lines).expect("writing to memory");
    assert_inert(&String::from_utf8(lines).expect("text"));
    // The agent keeps these names for as long as the pod is stuck.
    let secrets = pod::identity(&whole).secret_names;
    assert!(secrets.iter().map(|name| name.chars().count()).sum::<usize>() < 10_000);
    for line in status::read(&whole, &[]).waiting {
        assert_printable(line.as_str());
    }
}

/// Anyone who may write Events can pose as an agent.
pub fn agent_event(text: &str) {
    if let Some(found) = classify::agent_finding(&[Quoted::of(text)], "app") {
        assert!(Cause::ALL.contains(&found.cause));
        assert_printable(found.text.as_str());
    }
}

fn assert_printable(text: &str) {
    assert_eq!(text::printable(text, usize::MAX), text);
}

/// A node's answer to `cluster`. Its results also stand for whatever a registry can put in one.
pub fn answer(data: &[u8]) {
    // Only the renderer's own styles may be there.
    static STYLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[0-9]{1,2}m").expect("valid"));
    if received::Parts::new(1).add(data, jiff::Timestamp::UNIX_EPOCH).is_err() {
        return;
    }
    let received = received::read(data).expect("it was read just now");
    if received.report.results.is_empty() {
        return;
    }
    let report = &received.report;
    let (result, verdict) = (report.results[0].clone(), PodVerdict::default());
    let probed = Probed { result, verdict, reach: Reach::Sample };
    let (pod, secrets) = Default::default();
    event::diagnosis(&probed, NeededBy::Pod(&pod, &secrets)).inspect(|it| assert_printable(&it.0));
    let pause = Backoffs::default().note(&report.results[0], Duration::from_mins(5));
    assert!(pause.is_none_or(|pause| pause <= Duration::from_hours(6) * 5 / 4));

    let grouped = ClusterReport::new(
        vec!["app".into()],
        [("node".into(), Ok::<_, NoAnswer>(received.report))].into(),
    );
    let (mut full, mut lines) = (Vec::new(), Vec::new());
    render::cluster::render(&grouped, true, &mut full).expect("writing to memory");
    render::cluster::render_lines(&grouped, &mut lines).expect("writing to memory");
    let [full, lines] = [full, lines].map(|shown| String::from_utf8(shown).expect("text"));
    assert_eq!(lines.lines().count(), 1);
    assert_inert(&STYLE.replace_all(&(full + &lines), ""));
}

/// From either end of the agent's socket.
pub fn message(data: &[u8]) {
    if let Ok(Ok(request)) = proto::AskRequest::decode(data).map(ProbeRequest::decode) {
        let said = format!("{request:?}");
        let again = ProbeRequest::decode(request.encode()).expect("its own message");
        assert_eq!(format!("{again:?}"), said);
    }
    if let Ok(Ok(status)) = proto::StatusResponse::decode(data).map(AgentStatus::decode) {
        serde_json::to_vec(&status).expect("JSON");
    }
}

/// What a client sends to a node: a request, and the program that answers it.
pub fn request(data: &[u8]) {
    if let Ok(request) = serde_json::from_slice::<Request>(data) {
        for secret in &request.secrets {
            assert_printable(&secret.parse().to_string());
        }
    }
    if let Ok(payload) = Payload::parse(data.into()) {
        assert!(payload.loader.len() < data.len());
    }
}
