//! The walk to a file's first bytes, as Ansible's `get_url` takes it.

use std::{sync::Arc, time::Duration};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use http::{HeaderValue, Method, StatusCode, header};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::{
    model::{
        FileUrl, Host, Quoted, Secret, SharedRun, Stage,
        observation::{
            Access, Event, Fault, FileDetail, FileFault, FileFetch, FileLimit, LoginUse, NetError,
            NetFault, Part, Purpose, TrailEntry,
        },
        profile::{NodeProfile, TlsSettings},
    },
    net::{Client, Request, Response, Trace},
    node::puller::GetUrlSettings,
    registry::{LoginTest, RefusedLogins, redirect, refusal},
};

/// Python's limit.
const MAX_REDIRECTS: usize = 10;
/// Enough for a web page's title.
const FIRST_BYTES: usize = 4096;

/// The arguments of `get_url` that bear on the way to the file.
#[derive(Clone, Copy)]
pub struct FileOptions {
    pub validate_certs: bool,
    pub force_basic_auth: bool,
}

pub struct FileWalker {
    settings: GetUrlSettings,
    options: FileOptions,
    client: Client,
    logins: RefusedLogins,
    stop: CancellationToken,
}

/// One file's requests so far.
struct Walk<'a> {
    walker: &'a FileWalker,
    first: &'a FileUrl,
    /// The value of `Authorization`.
    login: Option<HeaderValue>,
    trace: Trace,
    /// Each host that answered with a redirect.
    redirects: Vec<Host>,
    /// The domains for which a redirect has set a cookie.
    cookies: Vec<String>,
}

impl FileWalker {
    pub fn new(settings: GetUrlSettings, options: FileOptions, stop: CancellationToken) -> Self {
        let client = Client::new(settings.client.clone(), Arc::default());
        let logins = RefusedLogins::new(&SharedRun::default());
        Self { settings, options, client, logins, stop }
    }

    pub fn profile(&self) -> &NodeProfile {
        &self.settings.profile
    }

    pub async fn walk(&self, url: &Secret) -> FileFetch {
        let first = match FileUrl::parse(url.expose()) {
            Ok(first) => first,
            Err(why) => {
                let fault = FileFault { host: None, from: None, detail: FileDetail::Invalid(why) };
                return FileFetch { fault: Some(Fault::File(fault.into())), ..Default::default() };
            }
        };
        let (login, (trace, redirects, cookies)) = (self.login(&first), Default::default());
        let mut walk = Walk { walker: self, first: &first, login, trace, redirects, cookies };
        walk.trace.add(TrailEntry::new(Event::UrlParsed, Duration::ZERO));
        let fault = match self.stop.run_until_cancelled(Box::pin(walk.follow())).await {
            Some(outcome) => outcome.err().map(Fault::File),
            None => Some(Fault::Interrupted),
        };
        FileFetch { trail: walk.trace.trail(), connections: walk.trace.connections(), fault }
    }

    /// It also hides the login, and the query, from whatever a server repeats.
    fn login(&self, FileUrl { url, login, .. }: &FileUrl) -> Option<HeaderValue> {
        let redactor = self.client.redactor();
        redirect::hide_signature(url, url, redactor);
        let (user, password) = login.as_ref()?;
        let encoded = STANDARD.encode(format!("{}:{}", user.expose(), password.expose()));
        redactor.hide(if password.is_empty() { user } else { password }.expose());
        redactor.hide(&encoded);
        HeaderValue::try_from(format!("Basic {encoded}")).ok()
    }
}

impl Walk<'_> {
    async fn follow(&mut self) -> Result<(), Box<FileFault>> {
        let (mut request, mut lacked_a_cookie) = (self.first_request(), false);
        loop {
            let host = Host::of(&request.url);
            lacked_a_cookie |= self.cookies.iter().any(|domain| host.name().ends_with(domain));
            let from = self.redirects.last().filter(|&from| *from != host).cloned();
            let detail = match self.hop(&request).await {
                Ok(None) => return Ok(()),
                Ok(Some(_)) if self.redirects.len() > MAX_REDIRECTS => {
                    FileDetail::Redirects(self.redirects.clone())
                }
                Ok(Some(next)) => {
                    request = next;
                    continue;
                }
                Err(detail) => *detail,
            };
            let (host, detail) = match detail {
                FileDetail::Net(ref fault) => (fault.host.clone(), detail),
                _ if lacked_a_cookie => (host, FileDetail::Unfollowed(FileLimit::Cookie)),
                _ => (host, detail),
            };
            return Err(Box::new(FileFault { host: Some(host), from, detail }));
        }
    }

    fn first_request(&self) -> Request {
        let FileOptions { validate_certs, force_basic_auth } = self.walker.options;
        let tls = if validate_certs { TlsSettings::default() } else { TlsSettings::unverified() };
        let mut request = Request::new(Method::GET, self.first.url.clone(), tls.into());
        request.names_port = self.first.names_port;
        let headers = &mut request.headers;
        headers.insert(header::USER_AGENT, HeaderValue::from_static("ansible-httpget"));
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // Python sends such a header to every host that it is redirected to.
        if let Some(login) = self.login.clone().filter(|_| force_basic_auth) {
            headers.insert(header::AUTHORIZATION, login);
        }
        request
    }

    /// The next request, or None once the file has begun.
    async fn hop(&mut self, request: &Request) -> Result<Option<Request>, Box<FileDetail>> {
        let (mut response, host) = (self.send_with_login(request).await?, Host::of(&request.url));
        let (status, took) = (response.status, response.took());
        let is_anonymous = self.login.is_none() && self.redirects.is_empty();
        if is_anonymous && self.walker.settings.netrc_names(host.name()) {
            return Err(FileDetail::Unfollowed(FileLimit::Netrc).into());
        }
        if let Some(next) = redirected(request, &response) {
            self.cookies.extend(cookie_domains(&response, &host));
            if next.url.scheme() == "ftp" {
                return Err(FileDetail::Unfollowed(FileLimit::RedirectToFtp).into());
            }
            redirect::hide_signature(&next.url, &self.first.url, self.walker.client.redactor());
            response.skim().await;
            let to_plain_http = (request.url.scheme(), next.url.scheme()) == ("https", "http");
            let (stage, status, to) = (Stage::File, status.as_u16(), Host::of(&next.url));
            let event = Event::Redirected { stage, status, to, to_plain_http };
            self.trace.add(TrailEntry::at(&host, event, took));
            self.redirects.push(host);
            return Ok(Some(next));
        }
        let login = self.login_use(&response);
        if status == StatusCode::OK || status == StatusCode::NOT_FOUND {
            let access =
                if login == LoginUse::Sent { Access::UrlLogin } else { Access::NotChallenged };
            self.trace.add(TrailEntry::at(&host, Event::Admitted(access), Duration::ZERO));
        }
        if status != StatusCode::OK {
            return Err(self.refused(response, login).await.into());
        }
        let start = response.read_up_to(FIRST_BYTES).await.map_err(FileDetail::Net)?;
        if is_web_page(&start) && !names_a_page(&self.first.url) {
            let title = self.walker.client.redactor().quote(&refusal::gist(&start));
            return Err(FileDetail::WebPage(title).into());
        }
        let event = Event::FileBegan { size: response.length() };
        self.trace.add(TrailEntry::at(&host, event, response.took()));
        Ok(None)
    }

    async fn send_with_login(&self, request: &Request) -> Result<Response, Box<FileDetail>> {
        let mut response = self.send(request).await?;
        let is_unsent = self.login_use(&response) == LoginUse::Unsent;
        let Some(login) = self.login.clone().filter(|_| is_unsent) else {
            return Ok(response);
        };
        if challenges(&response, "digest") {
            return Err(FileDetail::Unfollowed(FileLimit::DigestChallenge).into());
        }
        if !challenges(&response, "basic") {
            return Ok(response);
        }
        response.skim().await;
        let mut again = request.clone();
        again.headers.insert(header::AUTHORIZATION, login);
        self.send(&again).await
    }

    /// A login that the host keeps refusing is not sent again.
    async fn send(&self, request: &Request) -> Result<Response, Box<FileDetail>> {
        let Some(login) = request.headers.get(header::AUTHORIZATION) else {
            return self.transmit(request).await;
        };
        let host = Host::of(&request.url);
        let turn = self.walker.logins.turn(&host, login.as_bytes(), request.url.as_str()).await;
        let turn = turn.map_err(|_| FileDetail::Unfollowed(FileLimit::LoginWithheld))?;
        let sent = self.transmit(request).await;
        match &sent {
            Err(_) => turn.unanswered(),
            Ok(response) if response.status == StatusCode::UNAUTHORIZED => {
                let refusal = refusal::without_body(response, self.walker.client.redactor());
                // A file server has no address at which to test a login alone.
                turn.refused(Some(refusal), 1, async { LoginTest::Unclear }).await;
            }
            Ok(_) => turn.accepted(),
        }
        sent
    }

    async fn transmit(&self, request: &Request) -> Result<Response, Box<FileDetail>> {
        let endpoint = Host::of(&self.first.url);
        let purpose = Purpose { part: Part::File, endpoint, is_for_token: false };
        let sent = self.walker.client.send(request, &purpose, &self.trace).await;
        sent.map_err(|fault| self.unreached(fault).into())
    }

    fn unreached(&self, fault: NetFault) -> FileDetail {
        let source = self.walker.profile().resolver.multicast_source_for(fault.host.name());
        match source.filter(|_| matches!(fault.error, NetError::Dns(_))) {
            Some(source) => FileDetail::Unfollowed(FileLimit::NameSource(Quoted::of(source))),
            None => FileDetail::Net(fault),
        }
    }

    fn login_use(&self, response: &Response) -> LoginUse {
        let (request, first) = (response.request(), &self.first.url);
        // Only the URL's own host gets the login for a challenge, and only at a port that it names.
        let is_same_port = request.url.port_or_known_default() == first.port_or_known_default();
        let is_own =
            Host::of(&request.url) == Host::of(first) && (is_same_port || !self.first.names_port);
        match (&self.login, request.headers.contains_key(header::AUTHORIZATION)) {
            (None, _) => LoginUse::Absent,
            (Some(_), true) => LoginUse::Sent,
            (Some(_), false) if is_own => LoginUse::Unsent,
            (Some(_), false) => LoginUse::Withheld,
        }
    }

    async fn refused(&self, mut response: Response, login: LoginUse) -> FileDetail {
        match refusal::read_or_blame(&mut response, self.walker.client.redactor()).await {
            Err(fault) => FileDetail::Net(*fault),
            Ok(refusal) => FileDetail::Refused(Box::new(refusal), login),
        }
    }
}

fn redirected(request: &Request, response: &Response) -> Option<Request> {
    let is_redirect = matches!(response.status.as_u16(), 301..=303 | 307 | 308);
    let location = response.header(header::LOCATION).filter(|_| is_redirect)?;
    let url = request.url.join(location).ok()?;
    let names_port = redirect::names_port(location).unwrap_or(request.names_port);
    matches!(url.scheme(), "http" | "https" | "ftp").then(|| Request {
        url,
        names_port,
        ..request.clone()
    })
}

/// For each cookie, the domain that it names, or else the host that set it.
fn cookie_domains(response: &Response, host: &Host) -> Vec<String> {
    let domain = |cookie: &HeaderValue| {
        let cookie = String::from_utf8_lossy(cookie.as_bytes()).to_lowercase();
        let named = cookie.split(';').find_map(|part| part.trim().strip_prefix("domain="));
        named.unwrap_or(host.name()).trim_start_matches('.').to_owned()
    };
    response.headers.get_all(header::SET_COOKIE).iter().map(domain).collect()
}

/// Whether a 401 offers this scheme, which is in lower case.
fn challenges(response: &Response, scheme: &str) -> bool {
    let lines = response.headers.get_all(header::WWW_AUTHENTICATE).iter();
    let mut offers = lines.filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(','));
    response.status == StatusCode::UNAUTHORIZED
        && offers.any(|offer| offer.trim().to_lowercase().split(' ').next() == Some(scheme))
}

/// By its bytes: file servers label a name without an extension as they please.
fn is_web_page(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start).to_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    ["<!doctype html", "<html"].iter().any(|tag| text.starts_with(tag))
}

fn names_a_page(url: &Url) -> bool {
    [".html", ".htm", "/"].iter().any(|end| url.path().ends_with(end))
}
