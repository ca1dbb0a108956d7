//! What a pod's policy, secrets and last error add.

use super::*;
use crate::diagnose::{self, unseen};

pub fn probed() -> Vec<Scene> {
    let secret = LoginSource::PullSecret(Quoted::of("shop/regcred"));
    let policy = |title, pull_policy, presence| {
        scene(title).pull(|pull| {
            pull.pull_policy = pull_policy;
            pull.presence = presence;
        })
    };
    vec![
        policy("the node has the image", PullPolicy::IfNotPresent, Presence::Present),
        policy("the pod may never pull", PullPolicy::Never, Presence::Absent),
        policy("the same, and kubelet withholds its copy", PullPolicy::Never, Presence::Withheld),
        scene("a pull secret is malformed").pull(|pull| {
            pull.malformed_secret = Some(LoginProblem::new(secret, "an auth field is not base64"));
        }),
        scene("kubelet's error does not recur")
            .pull(|pull| pull.kubelet_error = Some(fixtures::kubelet_error(Cause::Truncated))),
    ]
}

/// The scene, for a pod on `node` whose one pull secret does not exist.
fn for_pod(scene: Scene, node: &str) -> Titled {
    with_secret(scene, node, Some(SecretContent::Missing))
}

/// The scene, for a pod on `node` with at most one pull secret.
pub fn with_secret(mut scene: Scene, node: &str, content: Option<SecretContent>) -> Titled {
    scene.is_for_container = true;
    let (title, mut report) = scene.report();
    let secret = content.map(|content| {
        FetchedSecret { namespace: "shop".into(), name: "regcred".into(), content }.parse()
    });
    let users = vec![ImageUser::Container("app".into())];
    let pod = PodDetails {
        name: Quoted::of("shop/web"),
        node: Some(Quoted::of(node)),
        node_address: None,
        images: vec![PodImage { image: IMAGE.into(), pull_policy: PullPolicy::Always, users }],
        waiting_images: Vec::new(),
        secrets: PodSecrets(secret.into_iter().collect()),
        status: PodStatus::default(),
    };
    let is_on_this_node = node == report.node.name;
    diagnose::pod::annotate(&mut report, &pod, is_on_this_node);
    (title, report)
}

/// No probe runs, so there is only kubelet's error.
pub fn unprobed(title: &'static str, error: Option<&KubeletError>) -> Titled {
    let why = Quoted::of("you may not create pods");
    let result = unseen::result(IMAGE, error, &PullSecrets::default(), &why);
    (title, Report { results: vec![result], ..scene(title).report().1 })
}

pub fn reports() -> Vec<Titled> {
    let bare_401 = Classified { stage: Stage::Auth, cause: None, host: None };
    let bare_401 = KubeletError { classified: Some(bare_401), ..KubeletError::default() };
    vec![
        for_pod(scene("a missing secret is needed").meets(auth::anonymous_is_refused()), "node1"),
        for_pod(
            scene("a missing secret is beside the point").meets(fixtures::down(UPSTREAM)),
            "node1",
        ),
        for_pod(scene("the pod is on another node"), "node2"),
        unprobed(
            "no probe, and kubelet names a cause",
            Some(&fixtures::kubelet_error(Cause::Nxdomain)),
        ),
        unprobed("no probe, and kubelet has a bare 401", Some(&bare_401)),
        unprobed("no probe, and no error", None),
    ]
}
