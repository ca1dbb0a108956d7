use super::*;
use crate::{
    model::{
        Keyring, KeyringFormat, ObjectName, PodSecret, Quoted, RefusalReason, SecretFlaw,
        SecretState, samples,
    },
    verdict::{
        fixtures::kubelet_error,
        pod::{PodVerdict, ProviderGap},
    },
};

fn failing(cause: Cause, host: &str) -> Probed {
    let finding = Finding {
        host: host.parse().ok(),
        subject: Some("private".into()),
        summary: "private".into(),
        evidence: [("body".into(), "private".into())].into_iter().collect(),
        fix: "private".into(),
        ..samples::finding(cause)
    };
    let (result, verdict) = (samples::result(Some(finding)), PodVerdict::default());
    Probed { result, verdict, reach: Reach::Sample }
}

/// The probe stopped at `gap`, and kubelet at `cause`.
fn unsure(gap: Cause, cause: Cause) -> Probed {
    let mut probed = failing(gap, "");
    probed.result.warnings = probed.result.failure.take().into_iter().collect();
    probed.result.verdict = Verdict::Incomplete;
    probed.verdict.kubelet_error = Some(kubelet_error(cause));
    probed.verdict.did_not_recur = gap == cause;
    probed
}

fn said_with(probed: &Probed, secrets: Vec<PodSecret>) -> String {
    let pod = PodIdentity { namespace: "shop".into(), name: "web".into(), ..Default::default() };
    diagnosis(probed, NeededBy::Pod(&pod, &PodSecrets(secrets))).unwrap().0
}

fn said(probed: &Probed) -> String {
    said_with(probed, Vec::new())
}

#[track_caller]
fn assert_holds(text: &str, terms: &[&str]) {
    assert!(terms.iter().all(|term| text.contains(term)), "{terms:?} in {text}");
}

#[test]
fn a_pod_that_waits_on_another_runtime_is_told_of_a_request_that_hangs() {
    let pod = PodIdentity::default();
    let secrets = PodSecrets::default();
    for (met, is_told) in [(Cause::ManifestStalled, true), (Cause::Nxdomain, false)] {
        let mut probed = unsure(Cause::RuntimeAbsent, met);
        probed.verdict.kubelet_error = None;
        probed.result.warnings.push(samples::finding(met));
        let event = diagnosis(&probed, NeededBy::Pod(&pod, &secrets));
        assert_eq!(event.is_some_and(|event| event.0.contains("probably hangs")), is_told);
    }
}

#[test]
fn it_has_the_cause_the_host_and_the_fix() {
    let text = said(&failing(Cause::Nxdomain, "registry.example.test"));
    let start = "Image \"registry.example.test/team/app:1.0\" fails at dns: dns.nxdomain at \
        registry.example.test. ";
    assert!(text.starts_with(start), "{text}");
    assert!(text.ends_with(catalog::entry(Cause::Nxdomain).fix), "{text}");
    let text = said(&failing(Cause::Expired, "mirror.example.test"));
    assert_holds(&text, &[" at mirror.example.test."]);
}

#[test]
fn nothing_of_the_node_or_of_a_reply_gets_in() {
    let hosts = ["private.example.test:3128", "10.1.2.3", "[fd00::2]:5000"];
    for (&cause, host) in Cause::ALL.iter().flat_map(|cause| hosts.map(|host| (cause, host))) {
        let mut kubelets = unsure(cause, cause);
        let error = kubelets.verdict.kubelet_error.as_mut().unwrap();
        error.classified.as_mut().unwrap().host = host.parse().ok();
        let early = pending("app", error).unwrap().0;
        for text in [said(&failing(cause, host)), said(&kubelets), early] {
            // The catalogue's own words may hold anything, being the same everywhere.
            let Entry { meaning, fix } = catalog::entry(cause);
            let text = text.replace(meaning, "").replace(fix, "");
            for leak in ["private", "10.1.2.3", "fd00", "/var/", "user ci", "Example CA", "node1"] {
                assert!(!text.contains(leak), "{text}");
            }
        }
    }
}

#[test]
fn kubelets_cause_leads_where_the_probe_met_no_fault() {
    let at = |reach| Probed { reach, ..unsure(Cause::Truncated, Cause::Truncated) };
    for (probed, term) in [
        (at(Reach::Downloaded), "did not recur when pullprobe downloaded"),
        (at(Reach::SampleOnly), "full_depth_budget"),
        (unsure(Cause::OverBudget, Cause::Truncated), "had to stop (layers.over_budget)"),
        (unsure(Cause::NoCredentials, Cause::Truncated), "stopped at auth.no_credentials"),
    ] {
        let fix = catalog::entry(Cause::Truncated).fix;
        assert_holds(&said(&probed), &["last pull at layers: layers.truncated.", term, fix]);
    }
}

#[test]
fn a_pod_with_no_error_is_told_only_of_a_failure() {
    let mut probed = unsure(Cause::NoCredentials, Cause::Truncated);
    probed.verdict.kubelet_error = None;
    assert_eq!(diagnosis(&probed, NeededBy::Sandbox), None);
    let text = diagnosis(&failing(Cause::NoCredentials, ""), NeededBy::Sandbox).unwrap().0;
    assert_holds(&text, &["sandbox image", "no pod's secret"]);
    assert!(!text.contains("Give the pod"), "{text}");
}

#[test]
fn each_secret_is_named_with_what_is_wrong_with_it_and_what_to_run() {
    let why = || Quoted::of("private");
    let secret = |state| PodSecret {
        namespace: Quoted::of("shop"),
        name: Quoted::of("login"),
        uid: String::new(),
        state,
    };
    let source = secret(SecretState::Missing).source();
    let usable = |registry: &str| {
        let file = format!(r#"{{"{registry}": {{"username": "private", "password": "private"}}}}"#);
        let keyring = Keyring::parse(file.as_bytes(), KeyringFormat::Dockercfg, &source);
        SecretState::Usable(keyring.unwrap())
    };
    let mut probed = failing(Cause::NoCredentials, "");
    probed.verdict.refused = vec![source.clone()];
    let create = |name| format!("kubectl -n shop create secret docker-registry {name} ");
    for (state, standing, step) in [
        (SecretState::Missing, "is missing", create("login")),
        (SecretState::WrongType(why()), "is of the wrong type", create("NAME")),
        (SecretState::Malformed(why()), "is malformed", create("NAME")),
        (usable("private.test"), "is for another registry", create("NAME")),
        (usable("registry.example.test"), "was refused", create("NAME")),
        (SecretState::Unread(why()), "is not readable", "kubectl pullprobe why -n shop".into()),
    ] {
        let text = said_with(&probed, vec![secret(state)]);
        assert_holds(&text, &[&format!("secret \"login\" {standing}"), &step]);
        let text = text.replace(catalog::entry(Cause::NoCredentials).meaning, "");
        assert!(!text.contains("private"), "{text}");
    }
    assert_holds(&said(&probed), &["no imagePullSecrets", &create("NAME")]);

    let elsewhere = failing(Cause::Nxdomain, "");
    assert!(!said_with(&elsewhere, vec![secret(SecretState::Missing)]).contains("secret"));
}

#[test]
fn a_mistake_takes_the_place_of_the_general_advice_and_names_nothing_of_the_node() {
    let private = || String::from("private");
    let registry = || Host::new("private.test", None);
    let secret = ObjectName { namespace: private(), name: "login".into() };
    let flaw = SecretFlaw::Expired { at: None };
    let role =
        Mistake::MissingRole { registry: registry(), secret: None, permission: Some(private()) };
    for (mistake, term) in [
        (Mistake::PullSecret { secret, registry: registry(), flaw }, "\"login\" has expired"),
        (Mistake::ExpiredLogin { source: private(), at: None }, "has expired"),
        (Mistake::ProviderFails { provider: private() }, "credential provider"),
        (Mistake::MirrorPassword { mirror: registry() }, "Authorization header"),
        (Mistake::RegistryFirewall { registry: registry() }, "allow list"),
        (role, "Grant"),
        (Mistake::LockedAccount { registry: registry(), secret: None }, "locked"),
        (Mistake::TagSpelling { tag: "1".into(), image: "app:v1".into() }, "\"app:v1\""),
    ] {
        let mut probed = failing(Cause::BadCredentials, "");
        probed.result.failure.as_mut().unwrap().mistake = Some(Box::new(mistake));
        let text = said(&probed);
        assert_holds(&text, &["fails at auth: auth.bad_credentials.", term]);
        assert!(!text.contains("create secret"), "{text}");
        assert!(!text.replace("private endpoint", "").contains("private"), "{text}");
    }
    let mut probed = unsure(Cause::NoCredentials, Cause::BadCredentials);
    probed.verdict.kubelet_error.as_mut().unwrap().refusal = Some(RefusalReason::Firewall);
    assert_holds(&said(&probed), &["last pull at auth", "firewall"]);
}

#[test]
fn a_provider_that_is_off_is_given_with_the_value_that_turns_it_on() {
    let mut probed = unsure(Cause::NoCredentials, Cause::InsufficientScope);
    probed.verdict.provider = Some(ProviderGap::SwitchedOff);
    let text = said(&probed);
    assert_holds(&text, &["auth.insufficient_scope", "config.credential_providers=true"]);
    assert!(!text.contains("create secret"), "{text}");
}
