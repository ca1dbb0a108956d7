//! Files that Ansible's `get_url` fetches.

use super::*;
use crate::{diagnose, verdict};

const SERVER: &str = "files.example.test";
const URL: &str = "https://files.example.test/v1.33.0/kubelet";

fn report(title: &'static str, detail: FileDetail) -> Titled {
    let mut node = fixtures::stock_node();
    node.puller = Puller::GetUrl;
    node.env_source = EnvSource::Caller;
    node.runtime = RuntimeProfile::Absent;
    let fault = FileFault { host: Some(host(SERVER)), from: None, detail };
    let is_admitted = matches!(fault.cause(), Cause::FileNotFound | Cause::FileWebPage);
    let stops_at = fault.cause().stage().min(Stage::Auth);
    let passed = sound_hops(SERVER, None).into_iter().filter(|hop| hop.stage() < stops_at);
    let admitted = is_admitted.then_some(Event::Admitted(Access::NotChallenged));
    let hops = [Event::UrlParsed].into_iter().chain(passed).chain(admitted);
    let fetch = FileFetch {
        trail: hops.map(|hop| TrailEntry::new(hop, Duration::ZERO)).collect(),
        connections: vec![fixtures::connection(SERVER)],
        fault: Some(Fault::File(Box::new(fault))),
    };
    let result =
        diagnose::file_result(&Quoted::of(URL), &fetch, &verdict::file::judge(&fetch), &node);
    (title, Report::new(diagnose::node(&node, &RuntimeCheck::default()), vec![result]))
}

fn answers(status: u16, login: LoginUse) -> FileDetail {
    let refusal = refused(SERVER, Cause::FileServerError, status).refusal().unwrap().clone();
    let refusal = Refusal { url: Quoted::of(URL), method: http::Method::GET, ..refusal };
    FileDetail::Refused(Box::new(refusal), login)
}

pub fn reports() -> Vec<Titled> {
    let on_the_way = |fault: RegistryFault| FileDetail::Net(fault.net().unwrap().clone());
    vec![
        report("the file is missing", answers(404, LoginUse::Absent)),
        report("the file is forbidden", answers(403, LoginUse::Absent)),
        report("the login is never asked for", answers(401, LoginUse::Unsent)),
        report("the rate limit is used up", answers(429, LoginUse::Absent)),
        report("the server is down", answers(503, LoginUse::Absent)),
        report("the port is closed", on_the_way(fixtures::down(SERVER))),
        report("the server is silent", on_the_way(fixtures::silent(SERVER, true))),
        report("the redirects never end", FileDetail::Redirects(vec![host(SERVER)])),
        report("a web page comes in the file's place", FileDetail::WebPage(Quoted::of("Sign in"))),
        report(
            "the server wants a Digest login",
            FileDetail::Unfollowed(FileLimit::DigestChallenge),
        ),
    ]
}
