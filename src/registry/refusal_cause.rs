//! Which cause an HTTP error is, by its status, its body and the login that it was made with.

use crate::model::{
    Cause, LoginSource,
    observation::{Place, Refusal, Role},
};

/// How Harbor, Artifactory, Nexus and others name a rule on the image itself.
const POLICY_WORDS: [&str; 7] = [
    "policyviolation",
    "cannot be pulled due to",
    "vulnerabilit",
    "not signed",
    "unsigned",
    "quarantin",
    "xray",
];

pub fn refusal_cause(place: &Place, refusal: &Refusal) -> Cause {
    let status = refusal.status.as_u16();
    let is_manifest = place.role == Role::Endpoint && !place.want.is_layer_stage();
    match status {
        412 | 451 if is_manifest => Cause::RefusedByPolicy,
        400..500 if is_manifest && names_policy(refusal) && status != 404 => Cause::RefusedByPolicy,
        401 | 403 if lacks_role(place, status) => Cause::InsufficientScope,
        401 | 403 if matches!(place.role, Role::TokenService { .. }) => refused_identity(place),
        404 => place.pick(Cause::ManifestNotFound, Cause::LayerNotFound),
        429 => place.pick(Cause::ManifestRateLimited, Cause::LayerRateLimited),
        401..=403 | 407 | 412 | 451 => place.pick(Cause::ManifestForbidden, Cause::LayerForbidden),
        _ => place.pick(Cause::ManifestServerError, Cause::LayerServerError),
    }
}

/// A refusal often repeats the image's name, which may hold any word.
fn names_policy(refusal: &Refusal) -> bool {
    let has_word = |text: &str| POLICY_WORDS.iter().any(|word| text.contains(word));
    let url = refusal.url.as_str().to_lowercase();
    let names = url.split('/').filter(|name| has_word(name));
    has_word(&names.fold(refusal.said.as_str().to_lowercase(), |said, name| said.replace(name, "")))
}

/// A provider's login was issued a moment ago, so a refusal is about its rights and not about its
/// password. Azure's token service says so with a 401, and the others with a 403.
fn lacks_role(place: &Place, status: u16) -> bool {
    let is_fresh =
        place.login.as_ref().is_some_and(|it| matches!(it.source, LoginSource::Provider(_)));
    is_fresh
        && match &place.role {
            Role::TokenService { of } => status == 403 || of.name().contains(".azurecr."),
            Role::Endpoint => status == 403 && !place.want.is_layer_stage(),
            Role::Redirect { .. } | Role::Foreign => false,
        }
}

pub fn refused_identity(place: &Place) -> Cause {
    if place.login.is_some() { Cause::BadCredentials } else { Cause::NoCredentials }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Host, LoginName, Quoted},
        verdict::fixtures::{UPSTREAM, in_layer, refused},
    };

    #[test]
    fn a_refusal_is_read_with_its_body_and_its_login() {
        use Cause::{
            BadCredentials, InsufficientScope, ManifestForbidden, NoCredentials, RefusedByPolicy,
        };
        let provider = || Some(LoginSource::Provider(Quoted::of("cloud")));
        let file = || Some(LoginSource::File("/f".into()));
        let token_of = |host| Role::TokenService { of: Host::new(host, None) };
        for (role, source, status, said, cause) in [
            (Role::Endpoint, None, 412, "", RefusedByPolicy),
            (Role::Endpoint, provider(), 403, "DENIED: 3 vulnerabilities", RefusedByPolicy),
            (Role::Endpoint, None, 403, "DENIED", ManifestForbidden),
            (Role::Endpoint, file(), 403, "DENIED", ManifestForbidden),
            (Role::Endpoint, provider(), 403, "DENIED: not authorized", InsufficientScope),
            (token_of(UPSTREAM), provider(), 403, "", InsufficientScope),
            (token_of("a.azurecr.io"), provider(), 401, "", InsufficientScope),
            (token_of(UPSTREAM), provider(), 401, "", BadCredentials),
            (token_of(UPSTREAM), file(), 403, "", BadCredentials),
            (token_of(UPSTREAM), None, 403, "", NoCredentials),
        ] {
            let fault = refused(UPSTREAM, cause, status);
            let refusal = Refusal { said: Quoted::of(said), ..fault.refusal().unwrap().clone() };
            let place = Place { role, login: source.map(LoginName::token_in), ..fault.place };
            assert_eq!(refusal_cause(&place, &refusal), cause, "{status} {said}");
        }
    }

    #[test]
    fn the_images_own_name_is_no_policy() {
        let fault = refused(UPSTREAM, Cause::ManifestForbidden, 403);
        let url = Quoted::of("https://registry.test/v2/aws-xray-daemon/manifests/1");
        for (said, expected) in [
            ("not authorized on repository/aws-xray-daemon", false),
            ("aws-xray-daemon is blocked by a policy in Xray", true),
        ] {
            let (url, said) = (url.clone(), Quoted::of(said));
            let refusal = Refusal { url, said, ..fault.refusal().unwrap().clone() };
            assert_eq!(names_policy(&refusal), expected);
        }
    }

    #[test]
    fn a_blob_stores_words_name_no_policy_of_the_registrys() {
        let fault = in_layer(refused(UPSTREAM, Cause::LayerForbidden, 403));
        let said = Quoted::of("AccessDenied: the request is not signed");
        let refusal = Refusal { said, ..fault.refusal().unwrap().clone() };
        assert_eq!(refusal_cause(&fault.place, &refusal), Cause::LayerForbidden);
    }
}
