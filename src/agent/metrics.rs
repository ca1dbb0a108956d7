//! The metrics. They are built from the state at each scrape, so no series outlives its subject.
//!
//! Names and labels are released: add to them, never rename. The manual lists them.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::ConstCounter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::{
    running_result::RunningResult,
    state::{PodWatch, State, TimedResult},
};
use crate::model::{Status, Verdict};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

pub fn render(state: &State) -> String {
    let mut registry = Registry::with_prefix("pullprobe");
    images(&mut registry, state);
    if state.config.watch_running_images {
        running_images(&mut registry, state);
    }
    stuck_pods(&mut registry, state);
    hosts(&mut registry, state);
    agent(&mut registry, state);
    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a string");
    text
}

fn gauges(registry: &mut Registry, name: &str, help: &str) -> Gauges {
    let family = Gauges::default();
    registry.register(name, help, family.clone());
    family
}

fn images(registry: &mut Registry, state: &State) {
    let mut family = |name, help| gauges(registry, name, help);
    let ok = family("image_ok", "1 if the image passed its last probe, else 0");
    let failure = family("image_failure", "1 for the stage and cause at which the image fails");
    let incomplete = family("image_incomplete", "1 for the reason that the image has no verdict");
    let warning = family("image_warning", "1 for each fault that was not the deciding one");
    let duration = family("stage_duration_seconds", "Time that a stage took in the last probe");
    let quota = family("pull_quota_remaining", "Pulls left, as the image's registry last said");
    let checked = family("image_last_probe_timestamp_seconds", "When the image was last probed");
    for TimedResult { result, at } in state.checked() {
        let set = |family: &Gauges, labels: &[(&'static str, String)], value: f64| {
            family.get_or_create(&[&[("image", result.image.clone())], labels].concat()).set(value);
        };
        set(&ok, &[], f64::from(result.verdict == Verdict::Pass));
        set(&checked, &[], at.as_second() as f64);
        let is_incomplete = result.verdict == Verdict::Incomplete;
        let reason =
            result.reason().map(|why| (if is_incomplete { &incomplete } else { &failure }, why));
        let others = result.warnings.iter().skip(is_incomplete.into());
        for (family, finding) in others.map(|finding| (&warning, finding)).chain(reason) {
            let labels =
                [("stage", finding.stage.to_string()), ("cause", finding.cause.to_string())];
            set(family, &labels, 1.0);
        }
        for stage in result.stages.iter().filter(|stage| stage.status != Status::Skip) {
            set(
                &duration,
                &[("stage", stage.stage.to_string())],
                stage.duration_ms as f64 / 1000.0,
            );
        }
        if let Some(left) = result.quota_remaining {
            set(&quota, &[], left as f64);
        }
    }
    for running in named_running_images(state) {
        let labels = vec![("image", running.image.clone())];
        // An image may be configured too, or run with several logins.
        if let Some(left) = running.quota_remaining.map(|left| left as f64) {
            let known = quota.get(&labels).map(|gauge| gauge.get());
            quota.get_or_create(&labels).set(known.map_or(left, |known| known.min(left)));
        }
    }
}

/// Tenants choose these images and their hosts, so no label holds one unless the operator asked.
fn named_running_images(state: &State) -> impl Iterator<Item = &RunningResult> {
    let is_asked = state.config.watch_running_images && state.config.name_running_images;
    state.running.values().filter(move |_| is_asked)
}

fn running_images(registry: &mut Registry, state: &State) {
    let mut family = |name, help| gauges(registry, name, help);
    let all = family("running_images", "Running images that this agent probes for the cluster");
    let failure = family("running_image_failure", "Running images that cannot be pulled again");
    let incomplete = family("running_image_incomplete", "Running images that have no verdict");
    let slowest =
        family("running_image_stage_duration_seconds", "A stage's longest time among their probes");
    let by_verdict = |verdict: Verdict| vec![("verdict", verdict.to_string())];
    for verdict in [Verdict::Pass, Verdict::Incomplete, Verdict::Fail] {
        all.get_or_create(&by_verdict(verdict)).set(0.0);
    }
    for running in state.running.values() {
        all.get_or_create(&by_verdict(running.verdict)).inc();
        if let Some((stage, cause)) = running.cause {
            let mut labels = vec![("stage", stage.to_string()), ("cause", cause.to_string())];
            if state.config.name_running_images {
                labels.push(("image", running.image.clone()));
                labels.push(("workload", running.workload.clone()));
            }
            let family = if running.verdict == Verdict::Fail { &failure } else { &incomplete };
            family.get_or_create(&labels).inc();
        }
        for &(stage, millis) in &running.stages {
            let gauge = slowest.get_or_create(&vec![("stage", stage.to_string())]);
            gauge.set(gauge.get().max(millis as f64 / 1000.0));
        }
    }
    let help = "Running images that are left out, for a limit or for want of a runtime";
    let skipped = ConstGauge::new(state.running_skipped as f64);
    registry.register("running_images_skipped", help, skipped);
    if let Some(is_ok) = state.claims_ok {
        let help = "0 while the Leases that share out running images cannot be used";
        registry.register("claims_ok", help, ConstGauge::new(f64::from(is_ok)));
    }
}

fn stuck_pods(registry: &mut Registry, state: &State) {
    let pods = gauges(registry, "stuck_pods", "Pods on this node that are stuck for an image");
    let or_unknown = |name: Option<String>| name.unwrap_or_else(|| "unknown".into());
    for (at, &count) in &state.stuck_pods {
        let labels = vec![
            ("stage", or_unknown(at.stage.map(|stage| stage.to_string()))),
            ("cause", or_unknown(at.cause.map(|cause| cause.to_string()))),
        ];
        pods.get_or_create(&labels).set(count.into());
    }
}

fn hosts(registry: &mut Registry, state: &State) {
    let mut soonest = BTreeMap::new();
    let steps = state.checked().flat_map(|checked| &checked.result.trail);
    let watched = steps.filter_map(|step| Some((step.certificate_expires?, step.host.as_ref()?)));
    let running = named_running_images(state).filter_map(|it| it.certificate.as_ref());
    for (expires, host) in watched.chain(running.map(|(expires, host)| (*expires, host))) {
        let known = soonest.entry(host).or_insert(expires);
        *known = expires.min(*known);
    }
    let help = "When the certificate of a host on the way to a watched image expires";
    let expiry = gauges(registry, "certificate_expiry_timestamp_seconds", help);
    for (host, expires) in soonest {
        expiry.get_or_create(&vec![("host", host.to_string())]).set(expires.as_second() as f64);
    }
    let help = "1 while a registry is left alone after a 429";
    let paused = gauges(registry, "registry_backoff", help);
    for backoff in state.backoffs.current() {
        paused.get_or_create(&vec![("registry", backoff.registry.to_string())]).set(1.0);
    }
}

fn agent(registry: &mut Registry, state: &State) {
    let values = [
        (
            "leaked_tmpmounts",
            "Mounts under the runtime's tmpmounts that no unpack explains",
            state.node.as_ref().map(|node| node.leaked_tmpmounts.len() as f64),
        ),
        (
            "last_round_timestamp_seconds",
            "When the last round ended; 0 before the first",
            Some(state.last_round.map_or(0.0, |(ended, _)| ended.as_second() as f64)),
        ),
        (
            "last_round_duration_seconds",
            "How long the last round took",
            state.last_round.map(|(_, took)| took.as_secs_f64()),
        ),
        (
            "interval_seconds",
            "The mean wait between rounds",
            Some(state.config.interval.as_secs_f64()),
        ),
        (
            "config_ok",
            "0 while the config file is bad and the last good settings are in use",
            Some(state.config_error.is_none().into()),
        ),
        (
            "pod_watch_ok",
            "0 while the node's pods cannot be watched",
            match state.pod_watch {
                PodWatch::NotStarted => None,
                PodWatch::Working => Some(1.0),
                PodWatch::Failing => Some(0.0),
            },
        ),
    ];
    for (name, help, value) in values {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value));
        }
    }
    registry.register("rounds", "Rounds finished", ConstCounter::new(state.rounds));
    registry.register("events", "Events written on pods", ConstCounter::new(state.events_written));
    let build = gauges(registry, "build_info", "The agent's version");
    build.get_or_create(&vec![("version", env!("CARGO_PKG_VERSION").into())]).set(1.0);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;

    use super::*;
    use crate::{
        agent::{config::Config, state::StuckAt},
        model::{Cause, Depth, ImageResult, samples},
    };

    const ALERTS: &str = include_str!("../../deploy/prometheus/alerts.yaml");

    /// A state that gives every metric a series.
    fn state() -> State {
        let (report, at) = (samples::report(), Timestamp::from_second(1_800_000_000).unwrap());
        let failed = report.results[0].clone();
        let mut state = State::new(Config {
            images: vec![failed.image.clone()],
            interval: Duration::from_mins(5),
            depth: Depth::Sample,
            credential_providers: false,
            full_depth_budget: None,
            watch_running_images: true,
            name_running_images: false,
        });
        let unsure = ImageResult {
            image: "pause".into(),
            verdict: Verdict::Incomplete,
            ..samples::result(None)
        };
        let removed = ImageResult { image: "removed".into(), ..failed.clone() };
        for result in [failed, unsure, removed] {
            state.results.insert(result.image.clone(), TimedResult { result, at });
        }
        state.backoffs.note(&report.results[0], state.config.interval);
        (state.node, state.sandbox_image) = (Some(report.node), Some("pause".into()));
        (state.last_round, state.pod_watch) =
            (Some((at, Duration::from_secs(2))), PodWatch::Working);
        let deleted = ImageResult {
            image: "tenant.test/app:1".into(),
            ..samples::failure(Cause::ManifestNotFound)
        };
        for workload in ["shop/deployment/web", "blog/pod/web"] {
            state.running.insert(workload.into(), RunningResult::new(&deleted, workload));
        }
        state.running.insert("db".into(), RunningResult::paused("tenant.test/db:1", "shop/pod/db"));
        state.stuck_pods = [(Cause::Queued.into(), 2), (StuckAt::default(), 1)].into();
        state.claims_ok = Some(true);
        state
    }

    #[test]
    fn running_images_are_named_only_if_asked_and_absent_if_off() {
        let with = |watch_running_images, name_running_images| {
            let mut state = state();
            let config = (*state.config).clone();
            state.configure(Config { watch_running_images, name_running_images, ..config });
            render(&state)
        };
        let named = r#"not_found",image="tenant.test/app:1",workload="shop/deployment/web"} 1.0"#;
        assert!(with(true, true).contains(named));
        assert!(with(true, true).contains(r#"quota_remaining{image="tenant.test/app:1"} 76.0"#));
        for text in [with(true, false), with(false, true)] {
            assert!(!text.contains("tenant.test") && !text.contains("shop"), "{text}");
        }
        assert!(!with(false, true).contains("running"));
    }

    #[test]
    fn released_names_and_labels_stay() {
        let text = render(&state());
        let mut series: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        series.retain(|line| !line.starts_with("pullprobe_build_info{version="));
        series.sort_unstable();
        insta::assert_snapshot!(series.join("\n"));
    }

    #[test]
    fn a_label_cannot_end_its_own_series() {
        let (mut state, image) = (state(), "a\"} 1\nforged\\".to_owned());
        let result = ImageResult { image: image.clone(), ..samples::result(None) };
        state.results.insert(image.clone(), TimedResult { result, at: Timestamp::now() });
        state.sandbox_image = Some(image);
        assert!(render(&state).contains(r#"pullprobe_image_ok{image="a\"} 1\nforged\\"} 1.0"#));
    }

    #[test]
    fn every_metric_is_documented_and_every_query_uses_real_ones() {
        let (text, name) =
            (render(&state()), regex::Regex::new(r"(?m)(^|[ (\x22])(pullprobe_[a-z_]+)").unwrap());
        let names = |text: &str| -> Vec<_> {
            let lines = text.lines().filter(|line| !line.starts_with('#'));
            lines.flat_map(|line| name.captures_iter(line)).map(|it| it[2].to_owned()).collect()
        };
        let served = names(&text);
        let manual =
            [include_str!("../../docs/agent.md"), include_str!("../../docs/running-images.md")]
                .concat();
        for name in &served {
            assert!(manual.contains(&format!("`{name}")), "the manual lacks {name}");
        }
        let dashboard = include_str!("../../deploy/grafana/pullprobe.json");
        for name in [names(ALERTS), names(dashboard)].concat() {
            assert!(served.contains(&name), "a query uses {name}");
        }
    }

    #[test]
    fn every_alert_links_to_a_heading_of_the_manual() {
        let link = regex::Regex::new(r"runbook_url:\s+(?:>-\s+)?(docs/[a-z/-]+\.md)(#[a-z_-]*)?");
        let links: Vec<_> = link.as_ref().unwrap().captures_iter(ALERTS).collect();
        assert_eq!(links.len(), ALERTS.matches("- alert:").count());
        for link in links {
            let page = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(&link[1]);
            let page = std::fs::read_to_string(page).unwrap().to_lowercase();
            let headings = page.lines().filter_map(|line| Some(line.split_once("# ")?.1));
            let mut anchors = headings.map(|it| it.replace(['`', '.'], "").replace(' ', "-"));
            // Where it is empty, the alert's own cause follows.
            let wanted = link.get(2).map_or("", |it| &it.as_str()[1..]);
            let is_known = wanted.is_empty() || page.contains(&format!("<a id=\"{wanted}\">"));
            assert!(is_known || anchors.any(|it| it == wanted), "{}", &link[0]);
        }
    }
}
