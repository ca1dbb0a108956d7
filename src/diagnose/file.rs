//! A file that cannot be fetched.

use super::{
    net::{self, connect},
    words,
};
use crate::{
    model::{
        Cause, Finding, InvalidUrl,
        observation::{FileDetail, FileFault, FileLimit, LoginUse, Refusal},
        profile::NodeProfile,
        text,
    },
    verdict::change,
};

const SEND_LOGIN: &str = "The URL has a login, but get_url sends it only when the URL's own host \
                          asks for a Basic one. If this server never asks, set force_basic_auth \
                          (try it with pullprobe url URL --send-login).";

pub fn fault(fault: &FileFault, node: &NodeProfile) -> Finding {
    let (cause, host) = (fault.cause(), text::list(&fault.host));
    let finding = match &fault.detail {
        FileDetail::Invalid(why) => invalid(cause, *why),
        FileDetail::Net(found) => net::fault(cause, found, node, None),
        FileDetail::Refused(refusal, login) => refused(fault, refusal, *login, node),
        FileDetail::Redirects(hosts) => {
            Finding::new(cause, format!("The redirects from {} never end.", hosts[0]))
                .with("hosts", text::list(hosts))
                .fix("Correct the server's external URL, or the rule in the proxy in front of it.")
        }
        FileDetail::WebPage(title) => {
            let summary = format!(
                "{host} sends a web page in the file's place. get_url would save it, and then \
                 fail on its checksum."
            );
            Finding::new(cause, summary).with("page", title).fix(
                "A login page, a web filter or a catch-all route answers so. Check that the file \
                 is there, and that this is its address for downloads, not for browsing.",
            )
        }
        FileDetail::Unfollowed(limit) => match limit {
            FileLimit::LoginWithheld => {
                let summary = format!(
                    "The login was not sent: {host} has refused it for several other files, and \
                     more tries could lock the account."
                );
                Finding::new(cause, summary).fix("Correct the login, and check again.")
            }
            FileLimit::RedirectToFtp => unchecked(&format!("{host} redirects to FTP")),
            FileLimit::DigestChallenge => unchecked(&format!("{host} asks for a Digest login")),
            FileLimit::Netrc => unchecked(&format!("{host} would get the login in .netrc")),
            FileLimit::Cookie => {
                unchecked(&format!("{host} may want the cookie that a redirect set"))
            }
            FileLimit::NameSource(it) => {
                unchecked(&format!("{host} may be known to {it}, though not to DNS"))
            }
        },
    };
    let finding = match &fault.detail {
        FileDetail::Net(found) if fault.is_probe_limit() && !found.is_probe_limit() => {
            finding.and("That is by the probe's own rules, and Python's may be looser.")
        }
        _ => finding,
    };
    finding.with("role", fault.from.as_ref().map(|from| format!("{from} redirects here")))
}

fn unchecked(why: &str) -> Finding {
    Finding::new(Cause::FileUnchecked, format!("{why}. The probe does not follow get_url there."))
        .fix("Fetch this file by hand, or with get_url itself.")
}

fn invalid(cause: Cause, why: InvalidUrl) -> Finding {
    let (what, fix) = match why {
        InvalidUrl::NotHttp => return unchecked("The URL is for FTP or a local file"),
        InvalidUrl::TooLong => return unchecked("The URL is longer than 8 KiB"),
        InvalidUrl::UnclearLogin => {
            let summary = "The URL has an @ after a /, ? or #, so it is not clear where its host \
                           is. get_url may take a part of a password for the host. The probe \
                           looked nothing up.";
            let fix = "In a login, write / as %2F, ? as %3F, # as %23 and @ as %40. If the @ is \
                       part of the path or the query, write that @ as %40.";
            return Finding::new(cause, summary).fix(fix);
        }
        InvalidUrl::ExtraWords => (
            "has other words beside it, as in a curl or wget command",
            "Give the URL alone. Write a login as https://USER:PASSWORD@HOST/PATH, in a list for \
             pullprobe url --file.",
        ),
        InvalidUrl::Template => ("holds a template that was never expanded", "Set its variable."),
        InvalidUrl::Unencoded => {
            ("holds a space or a special character", "Remove it, or percent-encode it.")
        }
        InvalidUrl::NoScheme => ("has no known scheme", "Start it with https:// or http://."),
        InvalidUrl::Authority => (
            "has no valid host and port",
            "Check those. In a login, percent-encode each of @ / ? and #.",
        ),
    };
    Finding::new(cause, format!("The URL {what}.")).fix(fix)
}

fn refused(fault: &FileFault, refusal: &Refusal, login: LoginUse, node: &NodeProfile) -> Finding {
    let (cause, host, status) = (fault.cause(), &refusal.path.target, words::status(refusal));
    let (summary, fix) = match cause {
        Cause::FileNotFound => (
            format!("{host} does not have this file ({status})."),
            "Check the version and the path in the URL, or put the file on that server.",
        ),
        Cause::BadCredentials => (
            format!("{host} refuses the login ({status})."),
            "Check the user and the password, and that they have not expired.",
        ),
        Cause::NoCredentials => (
            format!("{host} wants a login ({status}), and gets none."),
            "Give it a Basic login: in the URL, or as get_url's url_username and url_password.",
        ),
        Cause::FileForbidden => (
            format!("{host} refuses this file ({status})."),
            "The body says who refuses: the server, or a web filter on the way. Some object \
             stores answer so for a file that is missing.",
        ),
        Cause::FileRateLimited => (
            format!("{host} answers {status}: its rate limit is used up."),
            "Wait for the window to pass, or fetch the file once and serve it to all hosts.",
        ),
        _ if refusal.wants_tls => (
            format!("{host} speaks TLS on this port, and the URL says http:// ({status})."),
            "Write the URL with https://.",
        ),
        _ => (
            format!("{host} answers {status}, and get_url takes only 200."),
            "Look in the log of the server, and of any proxy in front of it.",
        ),
    };
    let mut finding = connect::on_path(cause, summary, &refusal.path, node)
        .with("url", &refusal.url)
        .with("body", &refusal.said);
    for (name, value) in &refusal.headers {
        finding = finding.with(name.as_str(), value);
    }
    let may_need_login = matches!(refusal.status.as_u16(), 401 | 403 | 404);
    finding = match login {
        LoginUse::Unsent if cause == Cause::NoCredentials => finding.fix(SEND_LOGIN),
        LoginUse::Unsent if may_need_login => finding.fix(fix).fix(SEND_LOGIN),
        LoginUse::Withheld if cause == Cause::NoCredentials => finding.fix(format!(
            "The URL's login is only for its own host. Have that host redirect to a signed URL, or \
             fetch the file from {host} with a login for it."
        )),
        LoginUse::Sent if fault.from.is_some() => finding.fix(fix).fix(
            "With force_basic_auth the login follows the redirect, and a signed URL's server may \
             refuse it for that.",
        ),
        _ => finding.fix(fix),
    };
    // Without a tunnel, the answer may be the proxy's own.
    let path = &refusal.path;
    let change = change::past_proxy(path).filter(|_| !path.is_tls);
    finding.make_change(change.as_ref(), &path.target, None, node)
}

/// A few words, as the trail shows it.
pub fn brief(fault: &FileFault, node: &NodeProfile) -> String {
    let host = text::list(&fault.host);
    match &fault.detail {
        FileDetail::Invalid(_) => "not a URL that can be followed".into(),
        FileDetail::Net(found) => super::brief::net(found, node),
        FileDetail::Refused(refusal, _) => format!("{} from {host}", words::status(refusal)),
        FileDetail::Redirects(_) => "the redirects never end".into(),
        FileDetail::WebPage(_) => format!("{host} sends a web page"),
        FileDetail::Unfollowed(_) => "the probe stops here".into(),
    }
}
