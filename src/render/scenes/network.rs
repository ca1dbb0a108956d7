//! Name servers, connections and proxies.

use std::io::ErrorKind;

use super::*;

const PROXY: &str = "HTTPS_PROXY=http://proxy.example.test:3128";

fn tcp(name: &str, error: ErrorKind) -> RegistryFault {
    let address = [10, 0, 0, if name == MIRROR { 2 } else { 1 }];
    let seconds = if error == ErrorKind::TimedOut { 30 } else { 0 };
    after(seconds, net(name, NetError::Tcp(vec![((address, 443).into(), error)])))
}

/// The node's one name server gives `answer`, and may resolve another name.
fn lookup(answer: DnsAnswer, resolves: Option<&str>) -> RegistryFault {
    let server = [10, 0, 0, 53].into();
    let report = ServerReport { server, answer: answer.clone(), resolves: resolves.map(host) };
    let failure = DnsFailure::new(Some(server), answer, Duration::ZERO);
    net(UPSTREAM, NetError::Dns(Arc::new(DnsFailure { survey: vec![report], ..failure })))
}

pub fn dns() -> Vec<Scene> {
    let servfail = DnsAnswer::Error(hickory_proto::op::ResponseCode::ServFail);
    let silent = DnsAnswer::Silent(Duration::from_secs(5));
    let mut blob_store = fixtures::dns("blobs.example.test", DnsAnswer::NoSuchName);
    blob_store.place = Place {
        role: Role::Redirect { from: host(UPSTREAM) },
        host: blob_store.place.host,
        ..Place::new(&fixtures::endpoint(UPSTREAM), layer())
    };
    vec![
        scene("the name is unknown").meets(lookup(DnsAnswer::NoSuchName, Some("quay.io"))),
        scene("the name server fails").meets(lookup(servfail, None)),
        scene("the name server is silent, and the node has the image")
            .meets(lookup(silent, None))
            .pull(|pull| pull.presence = Presence::Present),
        scene("the blob store's name is unknown").meets(blob_store),
    ]
}

pub fn connect() -> Vec<Scene> {
    let closed = NetError::Closed { during: Phase::Handshake, reset: true };
    vec![
        scene("the port is closed").meets(tcp(UPSTREAM, ErrorKind::ConnectionRefused)),
        scene("packets are dropped").meets(tcp(UPSTREAM, ErrorKind::TimedOut)),
        scene("there is no route").meets(tcp(UPSTREAM, ErrorKind::NetworkUnreachable)),
        scene("the handshake is reset").meets(net(UPSTREAM, closed)),
        scene("large packets are lost")
            .meets(net(UPSTREAM, NetError::Mtu { during: Phase::Handshake })),
        scene("a mirror is down, and upstream serves")
            .mirrored()
            .attempt(|attempt| attempt.survived.push(tcp(MIRROR, ErrorKind::TimedOut))),
    ]
}

fn the_proxy() -> Proxy {
    ProxySettings::from_env(&Env::parse_file(PROXY)).https.unwrap()
}

/// The proxy's answer to `CONNECT`.
fn proxy_answers(status: u16, said: &str) -> RegistryFault {
    let error = NetError::Proxy {
        status: Some(status),
        needs_login: status == 407,
        said: Quoted::of(said),
    };
    let path = Arc::new(Path { proxy: Some(the_proxy()), ..fixtures::path(UPSTREAM) });
    let fault = NetFault { host: the_proxy().host, path, took: Duration::ZERO, error };
    *Place::new(&fixtures::endpoint(UPSTREAM), Want::Resolve).net_fault(fault)
}

pub fn proxy() -> Vec<Scene> {
    let lacks_proxy = |title| {
        scene(title).meets(tcp(UPSTREAM, ErrorKind::TimedOut)).hint(Hint::ProxyElsewhere {
            proxy: the_proxy(),
            file: Some("/etc/environment".into()),
            no_proxy: vec![Quoted::of("10.96.0.0/12")],
        })
    };
    let range = Hint::NoProxyRange {
        host: host(UPSTREAM),
        address: [10, 0, 0, 1].into(),
        range: "10.0.0.0/8".parse().unwrap(),
    };
    vec![
        scene("the proxy denies the host").env(PROXY).meets(proxy_answers(403, "Forbidden")),
        scene("the proxy wants a login")
            .env(PROXY)
            .meets(proxy_answers(407, "Proxy Authentication Required")),
        lacks_proxy("containerd lacks the node's proxy"),
        lacks_proxy("the same, and a rehearsal with it works").rehearsed(fixtures::passed()),
        lacks_proxy("the same, and a rehearsal with it is denied")
            .rehearsed(fixtures::unresolved([proxy_answers(403, "Forbidden")])),
        scene("NO_PROXY has the address and not the name")
            .env(&format!("{PROXY}\nNO_PROXY=10.0.0.0/8"))
            .meets(proxy_answers(403, "Forbidden"))
            .hint(range),
        scene("the proxy's URL is malformed")
            .notice(Notice::ProxyMalformed { variable: "HTTPS_PROXY" }),
    ]
}
