//! Logins and tokens that are refused.

use super::refusal::{self, quotation, with_refusal};
use crate::{
    diagnose::{
        catalog,
        context::PullContext,
        runtime::terms::{config_file, own_login, release, terms, upgrade_for_tokens},
        words::{self, capitalised_puller, puller},
    },
    model::{
        Cause, Finding, LoginName, LoginProblem, LoginSource, Mistake, Quoted, SecretFlaw, Stage,
        observation::{AuthScheme, BadToken, Denial, Refusal, RegistryFault, Role, WithheldLogin},
        profile::Puller,
        text,
    },
};

fn who(fault: &RegistryFault) -> String {
    words::who(fault.place.login.as_ref())
}

fn login_file(pull: &PullContext<'_>) -> String {
    let file = pull.node.login_file.as_ref();
    file.map_or("a Docker config".into(), |file| file.display().to_string())
}

fn with_identity(mut finding: Finding, fault: &RegistryFault, pull: &PullContext<'_>) -> Finding {
    let searched = match (&fault.place.login, &pull.logins.searched[..]) {
        (Some(_), _) => Vec::new(),
        (None, _) if pull.logins.is_sandbox => {
            pull.logins.of_runtime.iter().map(words::login_list).collect()
        }
        (None, []) if pull.node.login_file.is_none() => vec!["none".into()],
        (None, []) => vec![format!("none: no {}", login_file(pull))],
        (None, all) => all.iter().map(words::login_list).collect(),
    };
    if fault.place.login.as_ref().is_some_and(|login| login.ends_with_whitespace) {
        finding = finding
            .and("Its password ends with a line break or a space, as echo without -n leaves one.");
    }
    if pull.logins.is_sandbox {
        finding = finding.and(format!(
            "This is the node's sandbox image, which {runtime} pulls by itself: no pull secret, \
             Docker config or credential provider of kubelet's is used for it.",
            runtime = terms(pull.node).name
        ));
    }
    finding
        .with("image", pull.reference)
        .with("identity", who(fault))
        .with("logins_at_hand", searched)
}

/// What to do about a login that is refused. A provider's is made anew each time.
fn replace_login(fault: &RegistryFault) -> &'static str {
    match fault.place.login.as_ref().map(|login| &login.source) {
        Some(LoginSource::Provider(_)) => {
            "That login was issued a moment ago, so a new one will not help. Check that the \
             provider is the one for this registry's account and region, and the node's clock."
        }
        _ => "Replace that login with a current one; passwords and access tokens expire.",
    }
}

/// `lead` is the start of the sentence, up to its verb.
fn give_login(lead: &str, fault: &RegistryFault, pull: &PullContext<'_>) -> String {
    let (registry, file) = (&pull.reference.registry, login_file(pull));
    let host = &fault.place.endpoint.address.host;
    let place = own_login(host, pull.logins.is_sandbox, pull.node);
    match pull.node.puller {
        Puller::Runtime if pull.logins.is_sandbox => {
            format!(
                "{lead} {runtime} itself a login for {host}, as {place}. Or keep the sandbox image \
                 where it needs no login.",
                runtime = terms(pull.node).name
            )
        }
        Puller::Caller | Puller::GetUrl => {
            format!(
                "{lead} a login for {registry} in {file}, or run pullprobe IMAGE --auth-file FILE."
            )
        }
        Puller::OnBehalf => format!("{lead} the pod an image pull secret for {registry}."),
        Puller::Runtime if !fault.place.endpoint.takes_kubelets_login => format!(
            "{lead} {runtime} itself a login for {host}, as {place}. It sends a pod's pull secret \
             only to the registry in the image's name, and never to another host.",
            runtime = terms(pull.node).name
        ),
        Puller::Runtime if fault.place.endpoint.is_mirror => {
            format!(
                "{lead} the mirror a login, as {place}. Kubelet picks logins by the image's \
                 registry ({registry}), never by the mirror's name."
            )
        }
        Puller::Runtime if pull.is_for_container => {
            format!("{lead} the pod an image pull secret for {registry}.")
        }
        Puller::Runtime => format!(
            "{lead} the pod an image pull secret for {registry}. Only a static pod, which can have \
             none, needs a login in {file}. A probe of an image's name alone uses no pod's \
             secrets; kubectl pullprobe why does."
        ),
    }
}

pub fn denied(fault: &RegistryFault, denial: &Denial, pull: &PullContext<'_>) -> Finding {
    let (host, puller) = (&fault.place.host, puller(pull.node));
    let found = |summary: String| Finding::new(fault.cause, summary);
    if denial.login_is_undecodable {
        let summary = format!(
            "{capitalised} cannot decode the auth that {table} gives for {host}, and so answers \
             none of that host's challenges, even for a public image.",
            table = terms(pull.node).logins_table,
            capitalised = terms(pull.node).capitalised
        );
        let fix = format!(
            "auth must be user:password in base64, with its padding. Correct it, or give username \
             and password in its place; then restart {runtime}.",
            runtime = terms(pull.node).name
        );
        return found(summary).with("file", config_file(pull.node)).fix(fix);
    }
    if denial.is_unannounced {
        let summary = format!(
            "{host} wants a login for the image, and asks for none at GET /v2/. {} learns how to \
             log in from that answer alone, so it never sends one.",
            capitalised_puller(pull.node)
        );
        let fix =
            "Have the registry, or the proxy before it, answer /v2/ with 401 and its challenge.";
        return with_refusal(found(summary).fix(fix), &denial.refusal);
    }
    let finding = match (fault.cause, denial.scheme) {
        (Cause::InsufficientScope, _) => insufficient_scope(fault, pull),
        (Cause::TokenService, _) if denial.token_had_worked => token_expired(fault, pull),
        (Cause::TokenService, _) => {
            found(format!("{host} rejects the token that its own token service has just issued."))
                .fix(
                    "On the registry, check that it trusts the token service's signing key, that \
                     their clocks agree, and that no proxy strips the Authorization header.",
                )
        }
        (Cause::BadCredentials, _) => rejected(fault),
        (_, None) => found(format!(
            "{host} answers 401 with no Basic or Bearer challenge, so {puller} has no way to log \
             in."
        ))
        .fix(format!(
            "Something in front of the registry probably wants a login of its own. Exempt /v2/ \
             from it{}.",
            if terms(pull.node).has_host_options {
                format!(", or send its key with header in {}", terms(pull.node).hosts_file)
            } else {
                String::new()
            }
        ))
        .hosts_come_from(pull.node),
        (_, Some(scheme)) => {
            let repository = fault.place.endpoint.repository(pull.reference);
            let token = match scheme {
                AuthScheme::Bearer => {
                    " An anonymous token is not enough, or the repository does not exist."
                }
                AuthScheme::Basic => "",
            };
            let lack = if pull.logins.unread.is_empty() {
                format!("{puller} has none for it")
            } else {
                "the probe could not get all of kubelet's".into()
            };
            found(format!("{host} wants a login for {repository}, and {lack}.{token}"))
                .fix(give_login("Give", fault, pull))
        }
    };
    let granted = match &denial.granted {
        _ if denial.asked.is_empty() => String::new(),
        Some(scopes) if scopes.is_empty() => "nothing".into(),
        Some(scopes) => text::list(scopes),
        None => "unknown: the token cannot be read".into(),
    };
    let challenge = denial.scheme.map(|scheme| format!("{scheme} {}", denial.error));
    let finding = with_identity(finding, fault, pull)
        .with("scope_asked", text::list(&denial.asked))
        .with("scope_granted", granted)
        .with("token_from", &denial.token_service)
        .with("challenge", challenge.as_deref().map(str::trim));
    with_refusal(finding, &denial.refusal)
}

fn rejected(fault: &RegistryFault) -> Finding {
    let summary = format!("{} rejects {}.", fault.place.host, who(fault));
    Finding::new(fault.cause, summary).fix(replace_login(fault))
}

/// The finding of the images for which the login was sent.
pub fn withheld(
    fault: &RegistryFault,
    withheld: &WithheldLogin,
    pull: &PullContext<'_>,
) -> Finding {
    let not_sent = "it was refused before in this run, and more tries could lock the account";
    if fault.cause == Cause::ProxyAuth {
        let reach = if withheld.is_sure { "" } else { " for several other hosts" };
        let summary = format!("The proxy {} rejects its login{reach}.", fault.place.host);
        let fix = catalog::entry(fault.cause).fix;
        return Finding::new(fault.cause, summary).with("not_sent_again", not_sent).fix(fix);
    }
    if !withheld.is_sure {
        let summary = format!(
            "{} has refused {} for several other repositories. More tries could lock the \
             account, so this image was not checked.",
            fault.place.host,
            who(fault)
        );
        let fix = "Correct that login or its rights, or probe this image by itself.";
        return with_identity(Finding::new(fault.cause, summary).fix(fix), fault, pull);
    }
    let is_for_token = matches!(fault.place.role, Role::TokenService { .. });
    let finding = match withheld.refusal.as_deref() {
        Some(refusal) if fault.cause.stage() != Stage::Auth => {
            refusal::refused(fault, refusal, pull)
        }
        Some(refusal) if is_for_token || fault.cause != Cause::BadCredentials => {
            token_refused(fault, refusal, pull)
        }
        Some(refusal) => with_refusal(with_identity(rejected(fault), fault, pull), refusal),
        None => with_identity(rejected(fault), fault, pull),
    };
    finding.with("not_sent_again", not_sent)
}

fn insufficient_scope(fault: &RegistryFault, pull: &PullContext<'_>) -> Finding {
    let (host, endpoint, reference) = (&fault.place.host, &fault.place.endpoint, pull.reference);
    let to = fault.place.login.as_ref().map_or("an anonymous client".into(), ToString::to_string);
    let summary = format!(
        "{host} refuses {} to {to}: a token was issued, but it does not allow the pull. A \
         repository that does not exist and one that this identity may not read look alike from \
         here.",
        endpoint.repository(reference)
    );
    let expanded = if reference.is_docker_hub() {
        " (a name without a registry means Docker Hub)"
    } else {
        ""
    };
    let mut finding = Finding::new(fault.cause, summary)
        .fix(format!("Check that {} is the name you mean{expanded}.", reference.name()));
    if endpoint.is_mirror {
        finding = finding
            .fix(format!("Check that the mirror has it, as {}.", endpoint.push_name(reference)));
    }
    match fault.place.login {
        Some(_) => finding.fix("If it is, give that account read access to the repository."),
        None => finding.fix(give_login("If it is private, give", fault, pull)),
    }
}

fn token_expired(fault: &RegistryFault, pull: &PullContext<'_>) -> Finding {
    let summary = format!(
        "The token for {} expired in mid-pull, and {} does not get a working one.",
        fault.place.host,
        release(pull.node)
    );
    let upgrade = upgrade_for_tokens(pull.node);
    Finding::new(fault.cause, summary)
        .fix(format!("Give tokens a longer life on the registry{upgrade}."))
}

/// An HTTP error that is about the login, and is no challenge.
pub fn token_refused(fault: &RegistryFault, refusal: &Refusal, pull: &PullContext<'_>) -> Finding {
    let (host, status) = (&fault.place.host, words::status(refusal));
    let (summary, fix) = match fault.cause {
        Cause::BadCredentials => (
            format!("The token service {host} rejects {} ({status}).", who(fault)),
            replace_login(fault).into(),
        ),
        Cause::InsufficientScope => (
            format!(
                "{host} refuses {} to {} ({status}){}",
                fault.place.endpoint.repository(pull.reference),
                who(fault),
                quotation(refusal)
            ),
            "Give that account read access to the repository.".into(),
        ),
        Cause::NoCredentials => (
            format!(
                "The token service {host} gives no anonymous token for this repository \
                 ({status}): it is private, or does not exist."
            ),
            give_login("Check the name. If it is right, give", fault, pull),
        ),
        _ => (
            format!("The token service {host} answers {status}."),
            "Check that service, and that the realm which the registry announces is its real \
             address."
                .into(),
        ),
    };
    with_refusal(with_identity(Finding::new(fault.cause, summary).fix(fix), fault, pull), refusal)
}

pub fn no_token(fault: &RegistryFault, why: BadToken, content_type: &Quoted) -> Finding {
    let why = match why {
        BadToken::RealmNotHttp => "the challenge's realm is not an http or https URL",
        BadToken::TooLarge => "it is larger than the limit of 1 MiB",
        BadToken::NotAnObject => "it is not a JSON object",
        BadToken::WrongField => {
            "a field such as expires_in or issued_at has the wrong type or form"
        }
        BadToken::NoAccessToken => "it has no access_token, which a reply to POST must have",
        BadToken::Missing => "it holds no token",
        BadToken::ControlCharacter => "the token holds a line break or another control character",
    };
    let summary = format!("The reply from {} is of no use as a token: {why}.", fault.place.host);
    let fix = "Check the realm that the registry announces, and that no login page or proxy \
               answers in the token service's place.";
    Finding::new(fault.cause, summary)
        .with("content_type", content_type)
        .with("identity", who(fault))
        .fix(fix)
}

pub fn works_anonymously(mut finding: Finding, login: Option<&LoginName>) -> Finding {
    if let Some(Mistake::PullSecret { flaw, .. }) = finding.mistake.as_deref_mut()
        && *flaw == SecretFlaw::Refused
    {
        *flaw = SecretFlaw::RefusedForPublicImage;
    }
    let source = login.map_or("its source".into(), |login| login.source.to_string());
    finding
        .and(
            "The image is public: an anonymous pull works, but kubelet never tries one while it \
             has a login.",
        )
        .fix(format!("Or remove it from {source}, and the image pulls anonymously."))
}

pub fn unread(finding: Finding, pull: &PullContext<'_>) -> Finding {
    let source = |LoginProblem { source, why }: &LoginProblem| format!("{source} ({why})");
    let sources = text::list(pull.logins.unread.iter().map(source));
    finding
        .and(format!(
            "Kubelet may have a login that works, which the probe could not check: {sources}."
        ))
        .fix(
            "For a verdict, give the probe access to the logins that it could not check. If a \
             manifest only names a Secret, add that Secret to the probe's input.",
        )
}
