//! Logins and tokens.

use super::*;

const KUBELETS_FILE: &str = "/var/lib/kubelet/config.json";

fn ci_user() -> LoginName {
    let source = LoginSource::File(KUBELETS_FILE.into());
    Login { username: "ci".into(), secret: "password".into(), email: String::new(), source }.name()
}

pub fn denied(
    cause: Cause,
    login: Option<LoginName>,
    granted: Option<Vec<Quoted>>,
) -> RegistryFault {
    let mut fault = http_error(Want::Resolve, cause, 401, "UNAUTHORIZED");
    fault.detail = Detail::Denied(Denial {
        is_unannounced: false,
        refusal: fault.refusal().unwrap().clone(),
        scheme: Some(AuthScheme::Bearer),
        error: Quoted::default(),
        asked: vec![Quoted::of("repository:team/app:pull")],
        granted,
        token_service: Some(host(UPSTREAM)),
        token_had_worked: false,
        login_is_undecodable: false,
    });
    fault.place.login = login;
    fault
}

pub fn at_token_service(mut fault: RegistryFault) -> RegistryFault {
    fault.place.role = Role::TokenService { of: host(UPSTREAM) };
    fault.place.host = host("auth.example.test");
    if let Some(refusal) = fault.refusal_mut() {
        refusal.url = Quoted::of("https://auth.example.test/token");
        refusal.method = http::Method::GET;
        refusal.path = fixtures::path("auth.example.test");
    }
    fault
}

/// Kubelet's Docker config has a login under `key`.
fn with_key(title: &'static str, key: &str) -> Scene {
    let source = LoginSource::File(KUBELETS_FILE.into());
    let list = LoginList { source, keys: vec![Quoted::of(key)], has_helpers: false };
    scene(title).walk(|walk| walk.logins.searched.push(list))
}

pub fn anonymous_is_refused() -> RegistryFault {
    denied(Cause::NoCredentials, None, None)
}

pub fn scenes() -> Vec<Scene> {
    let wrong_password = || denied(Cause::BadCredentials, Some(ci_user()), None);
    let withheld = Detail::LoginWithheld(WithheldLogin { refusal: None, is_sure: false });
    let mut withheld = fault(Want::Resolve, Cause::BadCredentials, withheld);
    withheld.place.login = Some(ci_user());
    let provider = LoginSource::Provider(Quoted::of("ecr-credential-provider"));
    let page =
        Detail::NoToken { why: BadToken::NotAnObject, content_type: Quoted::of("text/html") };
    vec![
        with_key("the node has no login for the registry", "quay.io").meets(anonymous_is_refused()),
        with_key("the login's key has another port", "registry.example.test:5000")
            .meets(anonymous_is_refused()),
        scene("a credential provider could not be run").meets(anonymous_is_refused()).walk(
            |walk| {
                walk.logins.unread.push(LoginProblem::new(provider, "permission denied"));
            },
        ),
        with_key("the password is wrong", UPSTREAM).meets(wrong_password()),
        with_key("the password is wrong, and the image is public", UPSTREAM)
            .meets(wrong_password())
            .walk(|walk| walk.anonymous_retry = Some(Ok(()))),
        with_key("the login was refused too often to send again", UPSTREAM).meets(withheld),
        with_key("the token does not allow the pull", UPSTREAM).meets(denied(
            Cause::InsufficientScope,
            Some(ci_user()),
            Some(Vec::new()),
        )),
        scene("the token service is down").meets(at_token_service(http_error(
            Want::Resolve,
            Cause::TokenService,
            503,
            "",
        ))),
        scene("the token service sends a page").meets(at_token_service(fault(
            Want::Resolve,
            Cause::TokenService,
            page,
        ))),
    ]
}
