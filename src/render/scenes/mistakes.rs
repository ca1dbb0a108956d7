//! Failures that are led by what someone got wrong.

use super::{
    auth::{anonymous_is_refused, at_token_service, denied},
    *,
};

fn from_secret() -> LoginName {
    LoginName::token_in(LoginSource::PullSecret(Quoted::of("shop/regcred")))
}

/// The registry or its token service refuses the secret's login with these words.
fn says(cause: Cause, status: u16, body: &str) -> RegistryFault {
    let mut fault = http_error(Want::Resolve, cause, status, body);
    fault.place.login = Some(from_secret());
    if cause.stage() == Stage::Auth { at_token_service(fault) } else { fault }
}

fn refusals() -> Vec<Scene> {
    let firewall = "DENIED: client with IP '192.0.2.7' is not allowed access.";
    let role = "DENIED: Permission \"artifactregistry.repositories.downloadArtifacts\" denied on \
                resource";
    let locked = "too many failed login attempts for username or IP address";
    let expired = "DENIED: Your authorization token has expired.";
    let lapsed = LoginName { expires: Some(day(-1)), ..from_secret() };
    let header = LoginName::token_in(LoginSource::HostsHeader("hosts.toml"));
    let mut at_mirror = denied(Cause::BadCredentials, Some(header), None);
    at_mirror.place.endpoint = fixtures::endpoint(MIRROR);
    at_mirror.place.host = host(MIRROR);
    let provider = LoginSource::Provider(Quoted::of("cloud"));
    vec![
        scene("the registry has a firewall").meets(says(Cause::BadCredentials, 403, firewall)),
        scene("the account lacks a role").meets(says(Cause::BadCredentials, 403, role)),
        scene("the account is locked").meets(says(Cause::TokenService, 429, locked)),
        scene("the registry says that the token has expired").meets(says(
            Cause::ManifestForbidden,
            403,
            expired,
        )),
        scene("the token itself says so").meets(denied(Cause::BadCredentials, Some(lapsed), None)),
        scene("a mirror's header has a wrong password")
            .mirrored()
            .meets_each([at_mirror, fixtures::down(UPSTREAM)]),
        scene("a credential provider crashes").meets(anonymous_is_refused()).walk(|walk| {
            walk.logins.unusable.push(LoginProblem::new(provider, "it ended with exit status: 1"));
            walk.logins.provider_dir = Some("/etc/providers".into());
        }),
    ]
}

fn names() -> Vec<Scene> {
    let missing = |title, name: OtherName| {
        let fault = http_error(Want::Resolve, Cause::ManifestNotFound, 404, "MANIFEST_UNKNOWN");
        scene(title).meets(fault).walk(|walk| walk.other_name = Some(name))
    };
    let image = "registry.example.test/team/app:v1".parse().unwrap();
    let archived = "bitnamilegacy/redis:7.2.4".parse().unwrap();
    vec![
        missing("the tag lacks its v", OtherName::Respelled { tag: Quoted::of("1"), image }),
        missing("the publisher has moved the image", OtherName::Moved(archived))
            .named("bitnami/redis:7.2.4"),
    ]
}

fn secrets() -> Vec<Titled> {
    let refused = |title, content| {
        pod::with_secret(scene(title).meets(anonymous_is_refused()), "node1", content)
    };
    let holds = |key: &str, entry: &str| {
        let file = format!(r#"{{"auths": {{"{key}": {entry}}}}}"#).into();
        Some(SecretContent::Logins { uid: String::new(), format: KeyringFormat::ConfigJson, file })
    };
    let login = r#"{"username": "ci", "password": "password"}"#;
    vec![
        refused("the pod has no secret", None),
        refused("the secret has the wrong type", Some(SecretContent::OtherType("Opaque".into()))),
        refused("the secret is for another host", holds("registry.example.com", login)),
        refused("the secret is for another path", holds("registry.example.test/ops", login)),
        refused("the secret was made from a laptop's Docker config", holds(UPSTREAM, "{}")),
    ]
}

pub fn reports() -> Vec<Titled> {
    let error = KubeletError {
        refusal: Some(RefusalReason::Firewall),
        ..fixtures::kubelet_error(Cause::NoCredentials)
    };
    let unprobed = pod::unprobed("only kubelet's error tells of the firewall", Some(&error));
    let probed = refusals().into_iter().chain(names()).map(Scene::report);
    probed.chain(secrets()).chain([unprobed]).collect()
}
