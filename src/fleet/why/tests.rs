use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::model::{
    Cause, ErrorText, FetchedSecret, ImageUser, KeyringFormat, Node, PodIdentity, PodImage,
    PullPolicy, Quoted, Report, SecretContent, StandIn, TroubledPod, Verdict, Wait, WaitingImage,
    samples,
};

const IMAGE: &str = "registry.example.test/team/app:1.0";
const NO_HOST: &str = "dial tcp: lookup registry.example.test: no such host";
const REFUSED: &str = "failed to resolve reference: unexpected status: 401 Unauthorized";

type Pod = (TroubledPod, Vec<FetchedSecret>);

fn pod(node: usize, error: Option<&str>, secret: Option<SecretContent>) -> Pod {
    let (image, policy) = (IMAGE.to_owned(), PullPolicy::Always);
    let wait = error.map_or(Wait::Creating, |it| Wait::Failed(Some(ErrorText::new(it))));
    let named = |content| FetchedSecret { namespace: "shop".into(), name: "login".into(), content };
    let secrets: Vec<_> = secret.map(named).into_iter().collect();
    let secret_names = secrets.iter().map(|it| it.name.clone()).collect();
    let users = vec![ImageUser::Container("web".into())];
    let pod = TroubledPod {
        identity: PodIdentity { namespace: "shop".into(), secret_names, ..Default::default() },
        workload: "deployment/web".into(),
        node: Some(format!("n{node:03}")),
        images: vec![PodImage { image: image.clone(), pull_policy: policy, users }],
        pulls: vec![WaitingImage { image, policy, wait }],
        ..TroubledPod::default()
    };
    (pod, secrets)
}

fn plan(pods: impl IntoIterator<Item = Pod>, agents: &[&str]) -> Plan {
    let agents: BTreeSet<_> = agents.iter().map(ToString::to_string).collect();
    Plan::new(pods.into_iter().collect(), &Sampling { nodes_per_error: 3, depth: None }, &agents)
}

/// Every node that is asked gives this cause for each job, or else no answer.
fn report(plan: &Plan, answer: Result<Option<Cause>, &str>) -> WhyReport {
    let answers = plan.requests.iter().map(|(node, request)| {
        let result = |cause: Option<Cause>| samples::result(cause.map(samples::finding));
        let results = |cause| Report::new(Node::default(), vec![result(cause); request.jobs.len()]);
        (node.clone(), answer.map(results).map_err(Quoted::of))
    });
    WhyReport::new(plan, &answers.collect::<BTreeMap<_, _>>(), 0)
}

fn login() -> SecretContent {
    let file = r#"{"registry.example.test": {"username": "ci", "password": "hunter2"}}"#.into();
    SecretContent::Logins { uid: String::new(), format: KeyringFormat::Dockercfg, file }
}

#[test]
fn hundreds_of_nodes_take_a_few_probes_for_each_distinct_error() {
    let error = |n| if n < 290 { NO_HOST } else { REFUSED };
    let pods = (0..600).map(|n| pod(n % 300, Some(error(n % 300)), None));
    let plan = plan(pods, &["n200"]);
    assert!(plan.requests.keys().eq(["n000", "n001", "n200", "n290", "n291", "n292"]));
    assert!(plan.requests.values().all(|request| request.jobs.len() == 1));

    let report = report(&plan, Ok(Some(Cause::Nxdomain)));
    let seen = report.pods.iter().filter(|pod| pod.seen_from_node).count();
    assert_eq!((report.pods.len(), seen, report.blocks().len()), (600, 12, 1));
    let unprobed = &report.pods[100].results[0];
    assert_eq!(unprobed.warnings.last().unwrap().cause, Cause::OtherNode);
}

#[test]
fn pods_share_a_probe_only_with_the_same_logins_and_a_secret_goes_only_to_its_pods_node() {
    let pods = [pod(0, Some(REFUSED), Some(login())), pod(0, Some(REFUSED), None)];
    let plan = plan(pods.into_iter().chain([pod(1, Some(REFUSED), None)]), &[]);
    let sizes = plan.requests.values().map(|it| (it.jobs.len(), it.secrets.len()));
    assert!(sizes.eq([(2, 1), (1, 0)]));
}

#[test]
fn a_pull_that_moves_on_the_nodes_probed_says_nothing_of_the_others() {
    let report = report(&plan((0..5).map(|n| pod(n, None, None)), &[]), Ok(None));
    assert_eq!((report.other_pods.len(), report.pods.len()), (3, 2));
    assert_eq!(report.verdict(), Verdict::Incomplete);
}

#[test]
fn without_the_node_kubelets_error_and_the_secrets_give_the_answer() {
    use Cause::{BadCredentials, NoCredentials, NotSeenFromNode, Nxdomain};
    for (error, secret, cause, term) in [
        (Some(NO_HOST), None, Nxdomain, "Kubelet's last pull failed at dns"),
        (Some(REFUSED), Some(login()), BadCredentials, "secret shop/login"),
        (Some(REFUSED), Some(SecretContent::Missing), NoCredentials, "shop/login does not exist"),
        (Some(REFUSED), Some(SecretContent::Unread("no".into())), BadCredentials, "not be read"),
        (None, None, NotSeenFromNode, "may hang"),
    ] {
        let report = report(&plan([pod(0, error, secret)], &[]), Err("you lack a permission"));
        let (pod, json) = (&report.pods[0], serde_json::json!(report).to_string());
        assert_eq!((pod.results[0].reason().unwrap().cause, pod.seen_from_node), (cause, false));
        assert!(json.contains(term) && json.contains("you lack a permission"), "{json}");
        assert!(!json.contains("hunter2"), "{json}");
    }
}

#[test]
fn a_deleted_jobs_secrets_follow_from_kubelets_error() {
    let registry = IMAGE.split('/').next().unwrap();
    let secret = |name: &str, host: &str| {
        let file = format!(r#"{{"auths": {{"{host}": {{"auth": "dTpw"}}}}}}"#).into();
        let format = KeyringFormat::ConfigJson;
        let content = SecretContent::Logins { uid: String::new(), format, file };
        FetchedSecret { namespace: "shop".into(), name: name.into(), content }
    };
    let of_namespace = [secret("other", "other.test"), secret("good", registry)];
    let missing = format!("failed to resolve reference \"{IMAGE}\": {IMAGE}: not found");
    let denied = "pull access denied, repository does not exist or may require authorization: \
                  server message: insufficient_scope: authorization failed";
    for (error, expected, asks_node) in [
        (missing.as_str(), "good", false),
        (denied, "", true),
        ("dial tcp: lookup a.test: no such host", "(if any)", true),
    ] {
        let (mut gone, _) = pod(1, Some(error), None);
        gone.stand_in = Some(StandIn::default());
        let secrets = super::guess_secrets(&mut gone, &of_namespace);
        let names: Vec<_> = secrets.iter().map(|secret| secret.name.as_str()).collect();
        assert_eq!(names.join(" "), expected, "{error}");
        assert_eq!(plan([(gone, secrets)], &[]).requests.len(), usize::from(asks_node));
    }
}
