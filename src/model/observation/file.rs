//! What was seen on the way to a file's first bytes.

use std::sync::Arc;

use super::{
    CertificateFlaw, ChainProblem, ConnectionLog, Fault, IssuerFlaw, NetError, NetFault, Refusal,
    TrailEntry,
};
use crate::model::{Cause, Host, InvalidUrl, Quoted};

#[derive(Clone, Debug, Default)]
pub struct FileFetch {
    pub trail: Vec<TrailEntry>,
    /// One for each host that it tried to reach.
    pub connections: Vec<Arc<ConnectionLog>>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug)]
pub struct FileFault {
    pub host: Option<Host>,
    /// The host that redirected the request there.
    pub from: Option<Host>,
    pub detail: FileDetail,
}

#[derive(Clone, Debug)]
pub enum FileDetail {
    Invalid(InvalidUrl),
    Net(NetFault),
    /// Any status but 200, once the redirects have ended.
    Refused(Box<Refusal>, LoginUse),
    Redirects(Vec<Host>),
    /// HTML with this title, where the URL names no page.
    WebPage(Quoted),
    /// `get_url` would go on in a way that the probe cannot.
    Unfollowed(FileLimit),
}

/// What became of the URL's login, in the request that was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginUse {
    Absent,
    Sent,
    /// It waits for a Basic challenge from the URL's own host, and none came.
    Unsent,
    /// The request had been redirected to another host.
    Withheld,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileLimit {
    RedirectToFtp,
    DigestChallenge,
    /// `~/.netrc` has a login, which `get_url` sends unasked.
    Netrc,
    /// The request failed without a cookie that a redirect had set.
    Cookie,
    /// DNS does not know the name, and this source in `nsswitch.conf` may.
    NameSource(Quoted),
    /// The host has refused the login for too many other files.
    LoginWithheld,
}

impl FileFault {
    pub fn cause(&self) -> Cause {
        match &self.detail {
            FileDetail::Invalid(
                InvalidUrl::NotHttp | InvalidUrl::TooLong | InvalidUrl::UnclearLogin,
            )
            | FileDetail::Unfollowed(_) => Cause::FileUnchecked,
            FileDetail::Invalid(_) => Cause::ReferenceInvalid,
            FileDetail::Net(fault) => fault.cause().unwrap_or(match fault.error {
                NetError::Silent(_) => Cause::FileStalled,
                _ => Cause::FileServerError,
            }),
            FileDetail::Refused(refusal, login) => match (refusal.status.as_u16(), login) {
                (401, LoginUse::Sent) => Cause::BadCredentials,
                (401, _) => Cause::NoCredentials,
                (403 | 451, _) => Cause::FileForbidden,
                (404 | 410, _) => Cause::FileNotFound,
                (429, _) => Cause::FileRateLimited,
                _ => Cause::FileServerError,
            },
            FileDetail::Redirects(_) => Cause::FileRedirectLoop,
            FileDetail::WebPage(_) => Cause::FileWebPage,
        }
    }

    /// The probe stopped where Python may go on, so this proves no failure.
    pub fn is_probe_limit(&self) -> bool {
        let FileDetail::Net(fault) = &self.detail else {
            return self.cause() == Cause::FileUnchecked;
        };
        match &fault.error {
            // OpenSSL has ciphers that the probe lacks, and Python reads looser replies.
            NetError::Handshake(_) | NetError::Malformed(_) => true,
            NetError::Certificate(bad) => match bad.problem {
                ChainProblem::Unusable(flaw) => flaw != CertificateFlaw::NotForServers,
                // Whether SHA-1 still counts is each distribution's choice.
                ChainProblem::BadIssuer { flaw, .. } => flaw == IssuerFlaw::WeakSignature,
                _ => fault.is_probe_limit(),
            },
            _ => fault.is_probe_limit(),
        }
    }
}
