use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::model::{
    Cause, Digest, FetchedSecret, ImageResult, ImageUser, KeyringFormat, NodeFacts, PodImage,
    PullPolicy, Quoted, SecretContent, Verdict,
    inventory::{ClusterNode, Operator, Placement, Requirement, Workload},
    samples,
};

fn node(name: &str, architecture: &str) -> ClusterNode {
    ClusterNode {
        name: name.into(),
        labels: [("kubernetes.io/arch".into(), architecture.into())].into(),
        platform: format!("linux/{architecture}"),
        addresses: vec![format!("10.0.0.{}", name.len())],
        is_ready: true,
        ..ClusterNode::default()
    }
}

fn workload(
    namespace: &str,
    image: &str,
    password: Option<&str>,
) -> (Workload, Vec<FetchedSecret>) {
    let users = vec![ImageUser::Container("app".into())];
    let image = PodImage { image: image.into(), pull_policy: PullPolicy::IfNotPresent, users };
    let secret = |password| {
        let file =
            format!(r#"{{"a.test": {{"username": "ci", "password": "{password}"}}}}"#).into();
        let content =
            SecretContent::Logins { uid: String::new(), format: KeyringFormat::Dockercfg, file };
        FetchedSecret { namespace: namespace.into(), name: "login".into(), content }
    };
    let workload = Workload {
        namespace: namespace.into(),
        name: "deployment/web".into(),
        images: vec![image],
        placement: Some(Placement::default()),
        ..Workload::default()
    };
    (workload, password.map(secret).into_iter().collect())
}

fn plan(workloads: Vec<(Workload, Vec<FetchedSecret>)>, nodes: Vec<ClusterNode>) -> Plan {
    Plan::new(workloads, Pools::new(nodes, &BTreeSet::new()), &Surveyed::new(), false)
}

fn jobs(plan: &Plan) -> Vec<(&str, usize, usize)> {
    plan.requests.iter().map(|(node, it)| (&**node, it.jobs.len(), it.secrets.len())).collect()
}

#[test]
fn each_image_and_login_is_probed_once_on_each_kind_of_node() {
    let nodes =
        (0..1000).map(|n| node(&format!("n{n:03}"), if n < 900 { "amd64" } else { "arm64" }));
    let copies = (0..50).map(|n| workload(&format!("team-{n}"), "a.test/app", Some("same")));
    let others = [
        workload("other", "a.test/app:latest", Some("different")),
        workload("none", "a.test/app", None),
        workload("public", "b.test/app", Some("not for it")),
    ];
    let plan = plan(copies.chain(others).collect(), nodes.collect());
    assert_eq!(jobs(&plan), [("n000", 4, 2), ("n900", 4, 2)]);
}

#[test]
fn a_workload_is_probed_where_it_may_run_or_else_on_its_platform() {
    let needing = |rules: &[(&str, &str)], is_per_node| {
        let rule = |&(label, value): &(&str, &str)| Requirement {
            label: Some(label.into()),
            operator: Operator::In,
            values: vec![value.into()],
        };
        let required = rules.iter().map(rule).collect();
        let placement = Some(Placement { required, is_per_node, ..Placement::default() });
        let wanted = (Workload { placement, ..workload("shop", "a.test/app", None).0 }, Vec::new());
        let plan = plan(vec![wanted], vec![node("x86", "amd64"), node("arm", "arm64")]);
        plan.requests.into_keys().collect::<Vec<_>>().join(" ")
    };
    let arm = ("kubernetes.io/arch", "arm64");
    assert_eq!(needing(&[], false), "arm x86");
    assert_eq!(needing(&[arm], false), "arm");
    assert_eq!(needing(&[arm, ("pool", "gpu")], false), "arm");
    assert_eq!(needing(&[("pool", "gpu")], true), "");
    assert_eq!(needing(&[("kubernetes.io/os", "windows")], false), "");
}

#[test]
fn registry_settings_split_a_pool_and_a_nodes_own_address_does_not() {
    let nodes: Vec<_> = ["a", "bb", "ccc", "dddd", "eeeee"].map(|it| node(it, "amd64")).into();
    let pools = Pools::new(nodes.clone(), &BTreeSet::new());
    assert!(pools.to_survey(&BTreeSet::new(), 3).iter().eq(["a", "ccc", "eeeee"]));
    assert!(pools.to_survey(&BTreeSet::new(), 1).is_empty());
    let facts = |mirror: &str| {
        let host = format!("{mirror}:30020");
        let source = serde_json::json!({"url": format!("http://{host}/v2"), "host": host});
        let kind = serde_json::json!({"routes": {"a.test": [source]}, "no_proxy": [mirror]});
        Some(NodeFacts { kind: serde_json::from_value(kind).unwrap(), ..NodeFacts::default() })
    };
    let surveyed =
        [("a", facts("10.0.0.1")), ("ccc", facts("10.0.0.3")), ("eeeee", facts("m.test"))];
    let surveyed = surveyed.map(|(node, facts)| (node.to_owned(), facts)).into();
    let plan = Plan::new(vec![workload("shop", "a.test/app", None)], pools, &surveyed, false);
    assert!(plan.kinds.iter().map(|it| (&*it.node, it.nodes)).eq([("a", 4), ("eeeee", 1)]));
}

#[test]
fn the_worst_kind_of_node_decides_but_a_missing_platform_only_warns() {
    use Verdict::{Fail, Incomplete, Pass};
    let (missing, platform) = (Some(Cause::ManifestNotFound), Some(Cause::NoPlatform));
    for (on_x86, on_arm, expected) in [
        (Ok(None), Ok(None), Pass),
        (Ok(None), Ok(missing), Fail),
        (Ok(None), Ok(platform), Pass),
        (Ok(platform), Ok(platform), Fail),
        (Ok(None), Err("no rights"), Incomplete),
        (Ok(missing), Err("no rights"), Fail),
    ] {
        let nodes = vec![node("x86", "amd64"), node("arm", "arm64")];
        let plan = plan(vec![workload("shop", "a.test/app", None)], nodes);
        let answer = |answer: Result<Option<Cause>, &str>| match answer {
            Ok(cause) => Answer::FromNode(vec![samples::result(cause.map(samples::finding))]),
            Err(why) => {
                Answer::FromCaller { results: Vec::new(), why_unseen: Some(Quoted::of(why)) }
            }
        };
        let answers =
            BTreeMap::from([("x86".into(), answer(on_x86)), ("arm".into(), answer(on_arm))]);
        let report = AuditReport::new(&plan, &answers, &Cures::default(), Vec::new());
        let [image] = &report.images[..] else { panic!("{report:?}") };
        assert_eq!(report.verdict(), expected, "{on_x86:?} {on_arm:?}");
        let warns = image.warnings.iter().any(|warning| warning.cause == Cause::NoPlatform);
        assert_eq!(warns, (on_x86, on_arm) == (Ok(None), Ok(platform)));
    }
}

fn only_on(
    pool: &str,
    (workload, secrets): (Workload, Vec<FetchedSecret>),
) -> (Workload, Vec<FetchedSecret>) {
    let rule = Requirement {
        label: Some("pool".into()),
        operator: Operator::In,
        values: vec![pool.into()],
    };
    let bounds = Placement { required: vec![rule], ..Placement::default() };
    (Workload { placement: Some(bounds.clone()), bounds, ..workload }, secrets)
}

#[test]
fn a_secret_goes_only_to_a_node_that_its_workload_may_run_on() {
    let in_pool = |name: &str| ClusterNode {
        labels: [("pool".into(), name[..1].into())].into(),
        ..node(name, "amd64")
    };
    let workloads = ["a", "b", "gone"].map(|it| only_on(it, workload(it, "a.test/app", Some(it))));
    let plan = plan(workloads.into(), ["a1", "a2", "b1", "b2", "c1"].map(in_pool).into());
    let sent = plan.requests.iter().map(|(node, it)| (&**node, &*it.secrets[0].namespace));
    assert!(sent.eq([("a1", "a"), ("b1", "b")]) && jobs(&plan).iter().all(|it| it.2 == 1));
    let report = AuditReport::new(&plan, &BTreeMap::new(), &Cures::default(), Vec::new());
    let gaps = report.not_checked.iter().map(|it| (&*it.what, it.is_a_gap));
    assert!(gaps.eq([("gone/deployment/web", true)]));
}

#[test]
fn a_preloaded_image_and_a_lone_dead_node_keep_no_audit_from_passing() {
    let dead = ClusterNode { is_ready: false, runtime: "old".into(), ..node("dead", "amd64") };
    let workloads = ["localhost/agent:1", "a.test/app"].map(|it| workload("shop", it, None));
    let plan = plan(workloads.into(), vec![dead, node("x86", "amd64")]);
    assert_eq!(jobs(&plan), [("x86", 1, 0)]);
    let answer = Answer::FromNode(vec![samples::result(None)]);
    let report =
        AuditReport::new(&plan, &[("x86".into(), answer)].into(), &Cures::default(), Vec::new());
    assert_eq!(
        (report.verdict(), &*report.not_checked[0].what),
        (Verdict::Pass, "localhost/agent:1")
    );
}

#[test]
fn name_servers_split_a_pool_and_a_cache_on_each_node_does_not() {
    let nodes = ["a", "bb", "ccc"].map(|name| node(name, "amd64"));
    let surveyed =
        [("a", "10.0.0.1"), ("bb", "10.0.0.2"), ("ccc", "10.9.9.9")].map(|(node, server)| {
            let kind = serde_json::json!({"name_servers": [server]});
            let kind = serde_json::from_value(kind).unwrap();
            (node.to_owned(), Some(NodeFacts { kind, ..NodeFacts::default() }))
        });
    let pools = Pools::new(nodes.into(), &BTreeSet::new());
    let plan =
        Plan::new(vec![workload("shop", "a.test/app", None)], pools, &surveyed.into(), false);
    assert!(plan.kinds.iter().map(|kind| (&*kind.node, kind.nodes)).eq([("a", 2), ("ccc", 1)]));
}

/// The audit of workloads that share one probe, which ends with `cause`.
fn audited(workloads: Vec<(Workload, Vec<FetchedSecret>)>, cause: Option<Cause>) -> AuditReport {
    let plan = plan(workloads, vec![node("x86", "amd64")]);
    let answer = Answer::FromNode(vec![samples::result(cause.map(samples::finding))]);
    AuditReport::new(&plan, &[("x86".into(), answer)].into(), &Cures::default(), Vec::new())
}

#[test]
fn each_copy_of_a_refused_secret_is_named() {
    let copies = || ["one", "two"].map(|namespace| workload(namespace, "a.test/app", Some("same")));
    let refused = |cause| audited(copies().into(), Some(cause)).images.remove(0).refused_secrets;
    assert!(refused(Cause::BadCredentials).iter().eq(["one/login", "two/login"]));
    assert!(refused(Cause::ManifestNotFound).is_empty());
}

#[test]
fn a_name_that_admission_may_replace_neither_passes_nor_fails() {
    for cause in [None, Some(Cause::ManifestNotFound)] {
        let (mut template, secrets) = workload("shop", "a.test/app", None);
        template.names_in_doubt = Some(Quoted::of("over the quota"));
        let report = audited(vec![(template, secrets)], cause);
        assert_eq!(report.verdict(), Verdict::Incomplete);
        assert_eq!(report.images[0].reason().map(|reason| reason.cause), cause);
        assert!(report.not_checked[0].reason.ends_with("over the quota"));
    }
}

/// The audit in which the caller stands in for every node, and each job ends with `cause`.
fn from_caller(plan: &Plan, why: Option<&str>, cause: Option<Cause>) -> AuditReport {
    let unseen = plan.requests.keys().map(|node| (node.clone(), why.map(Quoted::of))).collect();
    let fallback = Fallback::new(plan, &unseen);
    let result =
        ImageResult { warnings: Vec::new(), ..samples::result(cause.map(samples::finding)) };
    let requests = fallback.requests.iter();
    let results =
        requests.map(|(platform, own)| (platform.clone(), vec![result.clone(); own.jobs.len()]));
    let results = results.collect();
    AuditReport::new(plan, &fallback.answers(&results), &Cures::default(), Vec::new())
}

#[test]
fn without_a_node_only_what_holds_anywhere_fails() {
    use Verdict::{Fail, Incomplete, Pass};
    let plan = plan(vec![workload("shop", "a.test/app", Some("p"))], vec![node("x86", "amd64")]);
    for (cause, standing_in, asked_for) in [
        (None, Incomplete, Pass),
        (Some(Cause::ManifestNotFound), Fail, Fail),
        (Some(Cause::BadCredentials), Fail, Fail),
        (Some(Cause::NoPlatform), Fail, Fail),
        (Some(Cause::ConnectTimeout), Incomplete, Incomplete),
    ] {
        for (why, expected) in [(Some("no rights"), standing_in), (None, asked_for)] {
            let mut report = from_caller(&plan, why, cause);
            report.strict = true;
            assert_eq!(report.verdict(), expected, "{cause:?} {why:?}");
            assert!(report.hosts_are_partial && report.node_kinds.is_empty());
        }
    }
}

#[test]
fn the_caller_asks_once_for_each_platform() {
    let older = ClusterNode { runtime: "older".into(), ..node("older", "amd64") };
    let nodes = vec![node("x86", "amd64"), older, node("arm", "arm64")];
    let plan = plan(vec![workload("shop", "a.test/app", Some("p"))], nodes);
    let unseen: BTreeMap<_, _> = plan.requests.keys().map(|node| (node.clone(), None)).collect();
    let requests = Fallback::new(&plan, &unseen).requests;
    let jobs =
        requests.iter().map(|(platform, own)| (&**platform, own.jobs.len(), own.secrets.len()));
    assert!(unseen.len() == 3 && jobs.eq([("linux/amd64", 1, 1), ("linux/arm64", 1, 1)]));
}

#[test]
fn where_nodes_cannot_be_listed_only_a_workloads_platform_counts() {
    for (label, value, given, expected) in [
        ("pool", "gpu", &[][..], "linux/amd64"),
        ("kubernetes.io/arch", "arm64", &[], "linux/arm64"),
        ("pool", "gpu", &["linux/amd64", "linux/arm64"], "linux/amd64 linux/arm64"),
        ("kubernetes.io/arch", "arm64", &["linux/amd64"], ""),
        ("kubernetes.io/os", "windows", &[], ""),
    ] {
        let (workload, secrets) = workload("shop", "a.test/app", Some("p"));
        let values = vec![value.into()];
        let required =
            vec![Requirement { label: Some(label.into()), operator: Operator::In, values }];
        let bounds = Placement { required, ..Placement::default() };
        let mut workloads = [Workload { placement: Some(bounds.clone()), bounds, ..workload }];
        let given: Vec<_> = given.iter().map(|platform| platform.parse().unwrap()).collect();
        let nodes = assume_nodes(&mut workloads, &given);
        let plan = plan(workloads.into_iter().zip([secrets]).collect(), nodes);
        assert_eq!(plan.requests.into_keys().collect::<Vec<_>>().join(" "), expected, "{value}");
    }
}

#[test]
fn a_copy_with_another_digest_warns_and_the_old_registry_is_no_host_to_open() {
    let mut workloads = [workload("shop", "a.test/app:1", None).0];
    rewrite(&mut workloads, &["a.test=b.test".parse().unwrap()], &[]);
    let plan = plan(vec![(workloads[0].clone(), Vec::new())], vec![node("x86", "amd64")]);
    let names = plan.requests["x86"].jobs.iter().map(|job| &*job.image);
    assert!(names.eq(["b.test/app:1", "a.test/app:1"]));
    let result = |host: &str, digest: Option<u8>| ImageResult {
        digest: digest.map(|byte| Digest::sha256(&[byte])),
        hosts_needed: vec![host.into()],
        warnings: Vec::new(),
        ..samples::result(None)
    };
    // The old name's digest, the copies, what is left out, and the verdict when strict.
    for (old, copies, left_out, expected) in [
        (Some(1), 0, 0, Verdict::Pass),
        (Some(2), 1, 0, Verdict::Fail),
        (None, 0, 1, Verdict::Pass),
    ] {
        let answer = Answer::FromNode(vec![result("b.test", Some(1)), result("a.test", old)]);
        let mut report = AuditReport::new(
            &plan,
            &[("x86".into(), answer)].into(),
            &Cures::default(),
            Vec::new(),
        );
        assert_eq!(report.verdict(), Verdict::Pass);
        report.strict = true;
        assert_eq!((report.to_copy.len(), report.not_checked.len()), (copies, left_out));
        assert_eq!(report.verdict(), expected);
        assert!(report.hosts_needed.iter().eq(["b.test"]) && !report.hosts_are_partial);
    }
}
