use super::*;
use crate::{
    model::{
        Cause::{
            BadCredentials, InsufficientScope, ManifestForbidden, NoCredentials, TokenService,
        },
        Keyring, KeyringFormat, LoginProblem, Quoted,
        RefusalReason::{ExpiredLogin, Firewall, LockedAccount},
    },
    verdict::{
        fixtures::{
            MIRROR, UPSTREAM, bad_login, down, kubelet_error, node, not_found, pull, refused,
            unresolved, walk,
        },
        judge,
    },
};

const ROLE: RefusalReason = RefusalReason::MissingRole { permission: None };

fn image() -> Reference {
    format!("{UPSTREAM}/team/app:1").parse().unwrap()
}

fn secret() -> LoginSource {
    LoginSource::PullSecret(Quoted::of("shop/login"))
}

/// The flaw's name in JSON for a pull secret, and else the mistake's.
fn kind(mistake: Option<Mistake>) -> String {
    let json = serde_json::to_value(mistake).unwrap();
    json["flaw"]["kind"].as_str().or(json["kind"].as_str()).unwrap_or_default().into()
}

#[test]
fn a_refusal_is_read_with_its_words_and_its_login() {
    let file = || Some(LoginSource::File("/f".into()));
    let provider = || Some(LoginSource::Provider(Quoted::of("cloud")));
    let header = || Some(LoginSource::HostsHeader("a file"));
    let secret = || Some(secret());
    for (host, cause, reason, source, expected) in [
        (UPSTREAM, BadCredentials, None, secret(), "refused"),
        (MIRROR, BadCredentials, None, secret(), ""),
        (UPSTREAM, BadCredentials, None, file(), ""),
        (MIRROR, BadCredentials, None, header(), "mirror_password"),
        (UPSTREAM, BadCredentials, Some(Firewall), secret(), "registry_firewall"),
        (UPSTREAM, NoCredentials, Some(Firewall), None, "registry_firewall"),
        (UPSTREAM, InsufficientScope, Some(Firewall), provider(), "registry_firewall"),
        (UPSTREAM, BadCredentials, Some(ROLE), secret(), "missing_role"),
        (UPSTREAM, NoCredentials, Some(ROLE), None, ""),
        (UPSTREAM, InsufficientScope, None, provider(), "missing_role"),
        (UPSTREAM, InsufficientScope, None, secret(), ""),
        (UPSTREAM, TokenService, Some(LockedAccount), file(), "locked_account"),
        (UPSTREAM, ManifestForbidden, Some(ExpiredLogin), secret(), "expired"),
        (UPSTREAM, ManifestForbidden, Some(ExpiredLogin), file(), "expired_login"),
        (UPSTREAM, TokenService, Some(ExpiredLogin), secret(), ""),
        (UPSTREAM, ManifestForbidden, None, secret(), ""),
    ] {
        let mut fault = refused(host, cause, 403);
        fault.refusal_mut().unwrap().reason = reason;
        fault.place.login = source.map(LoginName::token_in);
        assert_eq!(kind(of_refusal(&fault, &image())), expected, "{fault:?}");
    }
}

#[test]
fn a_refused_token_has_expired_only_once_its_time_has_passed() {
    for (expires, expected) in [(99, "expired"), (101, "refused")] {
        let mut fault = bad_login(UPSTREAM);
        fault.refusal_mut().unwrap().at = Timestamp::from_second(100).unwrap();
        let expires = Timestamp::from_second(expires).ok();
        fault.place.login = Some(LoginName { expires, ..LoginName::token_in(secret()) });
        assert_eq!(kind(of_refusal(&fault, &image())), expected);
    }
}

#[test]
fn a_broken_provider_leads_only_where_its_login_was_lacking() {
    let mut walk = walk([]);
    walk.logins.unusable.push(LoginProblem::new(LoginSource::Provider(Quoted::of("cloud")), "why"));
    for (lead, expected) in [
        (refused(UPSTREAM, NoCredentials, 401), "provider_fails"),
        (bad_login(UPSTREAM), ""),
        (down(UPSTREAM), ""),
    ] {
        assert_eq!(kind(of_walk(&lead, &walk)), expected);
    }
}

#[test]
fn a_mirrors_refused_header_leads_unless_upstream_knows_the_repository() {
    let mut lists_tags = not_found(UPSTREAM);
    lists_tags.refusal_mut().unwrap().nearest_tags = vec![Quoted::of("2")];
    for (upstream, leading) in [
        (not_found(UPSTREAM), MIRROR),
        (refused(UPSTREAM, InsufficientScope, 401), MIRROR),
        (lists_tags, UPSTREAM),
        (bad_login(UPSTREAM), UPSTREAM),
    ] {
        let mut mirror = bad_login(MIRROR);
        mirror.place.login = Some(LoginName::token_in(LoginSource::HostsHeader("a file")));
        let judged = judge(&pull([unresolved([mirror, upstream])]), &node());
        let host = |problem: &Problem| problem.fault.host().unwrap().to_string();
        assert_eq!(host(judged.outcome.problem().unwrap()), leading);
        let other = if leading == MIRROR { UPSTREAM } else { MIRROR };
        assert_eq!(judged.warnings.iter().map(host).collect::<Vec<_>>(), [other]);
    }
}

#[test]
fn kubelets_error_is_read_with_the_pods_secrets() {
    for (cause, refusal, password, expected) in [
        (NoCredentials, Some(Firewall), "", "registry_firewall"),
        (TokenService, Some(LockedAccount), "word", "locked_account"),
        (BadCredentials, Some(ROLE), "word", "missing_role"),
        (BadCredentials, Some(ExpiredLogin), "word", "expired"),
        (BadCredentials, Some(ExpiredLogin), "", "expired_login"),
        (ManifestForbidden, Some(ExpiredLogin), "word", "expired"),
        (NoCredentials, Some(ROLE), "", ""),
        (ManifestForbidden, None, "word", ""),
        (BadCredentials, None, "word", "refused"),
        (BadCredentials, None, "", ""),
        (Cause::LayerForbidden, Some(ExpiredLogin), "word", ""),
    ] {
        let file = format!(r#"{{"{UPSTREAM}": {{"username": "ci", "password": "{password}"}}}}"#);
        let keyring = Keyring::parse(file.as_bytes(), KeyringFormat::Dockercfg, &secret()).unwrap();
        let secrets = PullSecrets { keyring, ..PullSecrets::default() };
        let error = KubeletError { refusal, ..kubelet_error(cause) };
        assert_eq!(kind(of_kubelets_error(&error, &image(), &secrets)), expected, "{error:?}");
    }
}

#[test]
fn a_newer_releases_mistake_is_still_read() {
    let read = |json: &str| serde_json::from_str::<Mistake>(json).unwrap();
    assert_eq!(read(r#"{"kind": "new", "field": 1}"#), Mistake::Unknown);
    let new_flaw = r#"{"kind": "pull_secret", "secret": {"namespace": "a", "name": "b"},
        "registry": "a.test", "flaw": {"kind": "new"}}"#;
    assert_eq!(kind(Some(read(new_flaw))), "unknown");
}
