use serde_json::{Value, json};

use super::*;
use crate::model::{
    Cause, Classified, FetchedSecret, Finding, Host, ImageResult, ImageUser, KeyringFormat,
    KubeletError, Mistake, ObjectName, PullPolicy, SecretContent, SecretFlaw, Stage,
    cure::{Completion, LiveWorkload, Obstacle, Revision, Rollout, StoredSecret, Template},
    samples,
};

const IMAGE: &str = "corp.test/app:2";

fn secret(name: &str, logins: &[(&str, &str)]) -> StoredSecret {
    let entry = |&(key, password): &(&str, &str)| {
        (key.to_owned(), json!({"username": "ci", "password": password}))
    };
    let auths: serde_json::Map<_, _> = logins.iter().map(entry).collect();
    let file = json!({"auths": auths}).to_string().into();
    let content =
        SecretContent::Logins { uid: String::new(), format: KeyringFormat::ConfigJson, file };
    let fetched = FetchedSecret { namespace: "shop".into(), name: name.into(), content };
    StoredSecret {
        key: ".dockerconfigjson".into(),
        version: Some("7".into()),
        written: Some(second(100)),
        ..StoredSecret::unapplied(fetched)
    }
}

fn second(second: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(second).unwrap()
}

fn template(image: &str, secrets: &[&str]) -> Template {
    Template {
        images: vec![(ImageUser::Container("app".into()), image.into())],
        secrets: secrets.iter().map(ToString::to_string).collect(),
        account: "default".into(),
    }
}

/// A Deployment's case.
fn case(cause: Cause, mistake: Option<Mistake>, own: Option<FetchedSecret>) -> Case {
    let failure = Finding { mistake: mistake.map(Box::new), ..samples::finding(cause) };
    let names: Vec<_> = own.iter().map(|secret| secret.name.as_str()).collect();
    let template = template(IMAGE, &names);
    Case {
        containers: vec![ImageUser::Container("app".into())],
        workload: Some(LiveWorkload {
            template,
            rollout: Rollout::Automatic,
            ..Default::default()
        }),
        ..Case::new("shop".into(), IMAGE.into(), own.into_iter().collect(), failure)
    }
}

fn flawed(cause: Cause, flaw: SecretFlaw, own: FetchedSecret) -> Case {
    let secret = ObjectName { namespace: "shop".into(), name: own.name.clone() };
    let registry = Host::new("corp.test", None);
    case(cause, Some(Mistake::PullSecret { secret, registry, flaw }), Some(own))
}

fn missing() -> Case {
    let content = SecretContent::Missing;
    let own = FetchedSecret { namespace: "shop".into(), name: "regcred".into(), content };
    flawed(Cause::NoCredentials, SecretFlaw::Missing, own)
}

fn live(case: &mut Case) -> &mut LiveWorkload {
    case.workload.as_mut().unwrap()
}

/// A registry that takes only the password `right`.
fn private(trial: &Trial) -> ImageResult {
    let is_right = |secret: &FetchedSecret| match &secret.content {
        SecretContent::Logins { file, .. } => file.expose().contains("right"),
        _ => false,
    };
    if trial.secrets.iter().any(is_right) {
        public(trial)
    } else {
        samples::failure(Cause::BadCredentials)
    }
}

fn public(_: &Trial) -> ImageResult {
    samples::result(None)
}

fn out_of_reach(_: &Trial) -> ImageResult {
    samples::failure(Cause::ConnectTimeout)
}

/// The proposal, and the secrets that were sent for it.
fn cure(
    case: &Case,
    stored: &[StoredSecret],
    registry: fn(&Trial) -> ImageResult,
) -> (Value, Vec<String>) {
    let candidates = candidates(case, stored);
    let mut trials = Trials::default();
    let mut sent = Vec::new();
    loop {
        match trials.choose(case, &candidates) {
            Choice::Made(proposal) => return (json!(proposal), sent),
            Choice::Try(trial) => {
                sent.extend(trial.secrets.iter().map(|secret| secret.name.clone()));
                trials.record(trial, Some(&registry(trial)));
            }
        }
    }
}

#[test]
fn secrets_are_tried_in_turn_once_each_and_only_on_their_own_registry() {
    let stored = [
        secret("elsewhere", &[("other.test", "right")]),
        secret("stale", &[("corp.test", "old")]),
        secret("stale-too", &[("corp.test", "old")]),
        secret("good", &[("corp.test", "right")]),
        secret("spare", &[("corp.test", "right too")]),
    ];
    let (proposal, sent) = cure(&missing(), &stored, private);
    assert_eq!(
        proposal,
        json!({"changes": [{"kind": "add_secret", "name": "good"}], "tried": true})
    );
    assert_eq!(sent, ["stale", "good"]);

    let many: Vec<_> =
        (0..20).map(|n| secret(&format!("s{n}"), &[("corp.test", &n.to_string())])).collect();
    let (proposal, sent) = cure(&missing(), &many, private);
    assert_eq!((&proposal["changes"][0]["secret"], sent.len()), (&json!("regcred"), 5));
}

#[test]
fn a_trial_counts_only_if_it_tells_the_cure_from_no_cure() {
    let stored = [secret("good", &[("corp.test", "right")])];
    assert_eq!(cure(&missing(), &stored, public), (Value::Null, vec![]));
    let (proposal, sent) = cure(&missing(), &stored, out_of_reach);
    assert_eq!(
        (&proposal["changes"][0]["name"], &proposal["tried"]),
        (&json!("good"), &json!(false))
    );
    assert!(sent.is_empty());
}

#[test]
fn a_spec_that_cannot_be_edited_gets_the_secret_that_it_names() {
    let mut case = missing();
    live(&mut case).obstacle = Some(Obstacle::Operator);
    let (proposal, _) = cure(&case, &[secret("good", &[("corp.test", "right")])], private);
    let copy =
        json!({"kind": "copy_secret", "from": "good", "key": ".dockerconfigjson", "to": "regcred"});
    assert_eq!(proposal["changes"], json!([copy]));
}

#[test]
fn a_service_account_helps_only_a_template_that_names_no_secret() {
    let registry = Host::new("corp.test", None);
    let bare = case(Cause::NoCredentials, Some(Mistake::NoSecret { registry }), None);
    for (mut case, expected) in [(bare, "restart"), (missing(), "add_secret")] {
        live(&mut case).account_secrets = vec!["good".into()];
        let (proposal, _) = cure(&case, &[secret("good", &[("corp.test", "right")])], private);
        assert_eq!(proposal["changes"][0]["kind"], expected);
    }
}

#[test]
fn a_secret_is_overwritten_only_if_it_holds_nothing_that_works() {
    let alone = [("corp.test", "old")];
    for (logins, cause, expected) in [
        (&alone[..], Cause::BadCredentials, "own"),
        (&alone, Cause::InsufficientScope, "corp-test-login"),
        (&[("corp.test", "old"), ("other.test", "x")], Cause::BadCredentials, "corp-test-login"),
        (&[("*.test", "old")], Cause::BadCredentials, "corp-test-login"),
    ] {
        let own = secret("own", logins);
        let case = flawed(cause, SecretFlaw::Refused, own.fetched.clone());
        let (proposal, sent) = cure(&case, &[own], private);
        assert_eq!(proposal["changes"][0]["secret"], expected, "{logins:?}");
        assert!(sent.is_empty(), "a refused login is not sent again");
    }
}

#[test]
fn the_last_revision_is_offered_only_while_the_newest_has_never_run() {
    use Completion::{Completed, NeverCompleted, Unknown};
    let stuck = || NeverCompleted { last: None };
    // The tag of each revision, and whether it has a ready pod.
    for (history, completion, expected) in [
        (&[("0", false), ("1", true), ("typo", false), ("2", false)][..], stuck(), Some("1")),
        (&[("0", false), ("1", false), ("2", false)], stuck(), Some("1")),
        (
            &[("0", false), ("1", false), ("2", false)],
            NeverCompleted { last: Some("0".into()) },
            Some("0"),
        ),
        (&[("1", true), ("2", false)], Unknown, Some("1")),
        (&[("1", false), ("2", false)], Unknown, None),
        (&[("1", false), ("2", false)], Completed, None),
        (&[("1", true), ("2", true)], stuck(), None),
        // It was only restarted, and its tag has since been deleted.
        (&[("1", false), ("2", true), ("2", false)], stuck(), None),
    ] {
        let revision = |&(tag, has_ready_pod): &(&str, bool)| Revision {
            name: tag.into(),
            template: template(&format!("corp.test/app:{tag}"), &[]),
            has_ready_pod,
            ..Revision::default()
        };
        let mut case = case(Cause::ManifestNotFound, None, None);
        live(&mut case).revisions = history.iter().map(revision).collect();
        live(&mut case).completion = completion;
        let expected = expected.map(|tag| format!("corp.test/app:{tag}"));
        assert_eq!(
            cure(&case, &[], public).0["changes"][0]["image"],
            json!(expected),
            "{history:?}"
        );
    }
}

#[test]
fn a_name_that_admission_has_rewritten_keeps_its_form() {
    let spelled = Mistake::TagSpelling { tag: "2".into(), image: "corp.test/app:v2".into() };
    let moved = Mistake::NameMoved { image: "new.test/app:2".into() };
    for (mistake, image, obstacle) in [
        (spelled, "upstream.test/app:v2", None),
        (moved, "new.test/app:2", Some(Obstacle::Admission)),
    ] {
        let mut case = case(Cause::ManifestNotFound, Some(mistake), None);
        live(&mut case).template = template("upstream.test/app:2", &[]);
        let (proposal, _) = cure(&case, &[], public);
        assert_eq!(proposal["changes"][0]["image"], image);
        let proposal = serde_json::from_value(proposal).unwrap();
        assert_eq!(target(&case, &proposal, "deployment/app", Vec::new()).obstacle, obstacle);
    }
}

#[test]
fn the_pull_policy_is_changed_only_for_an_image_that_is_surely_the_right_one() {
    use PullPolicy::{Always, Never};
    for (image, policy, cause, is_on_node, expected) in [
        ("app:latest", Always, Cause::InsufficientScope, true, true),
        ("app:latest", Always, Cause::InsufficientScope, false, false),
        (IMAGE, Always, Cause::ManifestNotFound, true, false),
        (IMAGE, Never, Cause::NeverPull, false, true),
        ("app:latest", Never, Cause::NeverPull, false, false),
    ] {
        let is_loaded = cause == Cause::InsufficientScope;
        let mistake = is_loaded.then(|| Mistake::PullsLoadedImage { image: image.into() });
        let case = Case {
            image: image.into(),
            pull_policy: policy,
            is_on_node,
            ..case(cause, mistake, None)
        };
        assert_eq!(!cure(&case, &[], public).0.is_null(), expected, "{image} {policy:?}");
    }
}

#[test]
fn a_pull_counts_as_fixed_only_if_what_kubelet_failed_on_has_changed() {
    use Standing::{PassesOnNode, Unconfirmed};
    // The secret was written at second 100.
    for (standing, cause, last_try, registry, expected) in [
        (PassesOnNode, Cause::NoCredentials, Some(90), private as fn(&Trial) -> _, true),
        (PassesOnNode, Cause::BadCredentials, Some(110), private, false),
        (PassesOnNode, Cause::BadCredentials, None, private, false),
        (PassesOnNode, Cause::ManifestServerError, Some(90), private, false),
        (PassesOnNode, Cause::ManifestNotFound, None, private, true),
        (Unconfirmed, Cause::ManifestNotFound, None, private, false),
        (Unconfirmed, Cause::NoCredentials, Some(90), private, true),
        (Unconfirmed, Cause::NoCredentials, Some(90), out_of_reach, false),
    ] {
        let own = secret("own", &[("corp.test", "right")]);
        let stage: Stage = cause.stage();
        let classified = Some(Classified { stage, cause: Some(cause), host: None });
        let case = Case {
            standing,
            last_try: last_try.map(second),
            kubelet_error: Some(KubeletError { classified, ..KubeletError::default() }),
            ..case(cause, None, Some(own.fetched.clone()))
        };
        let proposal: crate::model::cure::Proposal =
            serde_json::from_value(cure(&case, &[own], registry).0).unwrap();
        assert_eq!(proposal.is_already_fixed(), expected, "{standing:?} {cause} {last_try:?}");
    }
}
