//! Certificates and handshakes.

use super::*;

/// A certificate from a company's own CA, which is valid between these days.
fn certificate(name: &str, from: i64, until: i64) -> Certificate {
    Certificate {
        subject: Quoted::of(name),
        issuer: Quoted::of("Corp Root CA"),
        issuer_in_full: Quoted::of("O=Corp, CN=Corp Root CA"),
        dns_names: vec![Quoted::of(name)],
        addresses: Vec::new(),
        not_before: day(from),
        not_after: day(until),
        is_self_issued: false,
        issuer_url: None,
        fingerprint: digest(name),
    }
}

fn shows(
    leaf: Certificate,
    problem: impl FnOnce(Box<Certificate>) -> ChainProblem,
) -> RegistryFault {
    let chain = BadChain {
        problem: problem(Box::new(leaf.clone())),
        chain: vec![leaf],
        presented: Vec::new(),
        checked_at: day(0),
        clock_ahead: Some(jiff::SignedDuration::ZERO),
    };
    net(UPSTREAM, NetError::Certificate(Arc::new(chain)))
}

pub fn unknown_ca() -> RegistryFault {
    shows(certificate(UPSTREAM, -30, 60), |_| ChainProblem::UnknownAuthority)
}

pub fn certificates() -> Vec<Scene> {
    let untrusted = |title| scene(title).meets(unknown_ca());
    let staged = || Hint::CaElsewhere {
        host: host(UPSTREAM),
        file: "/usr/local/share/ca-certificates/corp.crt".into(),
        why: UnloadedCa::Staged,
    };
    let distrusts = Detail::Daemon(Quoted::of("x509: certificate signed by unknown authority"));
    vec![
        untrusted("the CA is unknown"),
        untrusted("the node has no roots").node(|node| node.roots = Arc::default()),
        untrusted("the CA is unknown on Talos")
            .node(|node| node.distribution = Distribution::Talos),
        untrusted("the CA is on the node, and not in the bundle").hint(staged()),
        untrusted("the same, and a rehearsal with it finds no such tag")
            .hint(staged())
            .rehearsed(fixtures::unresolved([fixtures::not_found(UPSTREAM)])),
        scene("the CA is newer than the daemon").meets(fault(
            Want::Resolve,
            Cause::TrustStale,
            distrusts,
        )),
        scene("the certificate has expired")
            .meets(shows(certificate(UPSTREAM, -90, -3), ChainProblem::Expired)),
        scene("the certificate is not yet valid")
            .meets(shows(certificate(UPSTREAM, 2, 90), ChainProblem::NotYetValid)),
        scene("the certificate is for another name")
            .meets(shows(certificate("www.example.test", -30, 60), |_| ChainProblem::WrongName)),
    ]
}

pub fn handshake() -> Vec<Scene> {
    let meets = |title, error| scene(title).meets(net(UPSTREAM, error));
    let hangs = NetError::HandshakeTimeout(SmallSegments::DidNotHelp);
    let required = Quoted::of("certificate required");
    vec![
        meets("the registry speaks plain HTTP", NetError::PlainHttp),
        meets("the same, and a rehearsal over HTTP works", NetError::PlainHttp)
            .rehearsed(fixtures::passed()),
        meets(
            "a client certificate is wanted",
            NetError::ClientCertificate { sent: false, said: required },
        ),
        meets("no version is shared", NetError::Handshake(Quoted::of("protocol version"))),
        scene("the handshake hangs").meets(after(10, net(UPSTREAM, hangs))),
        meets(
            "a large ClientHello is dropped",
            NetError::LargeClientHello { key_share: KeyShare::MlKem, hangs: true },
        ),
    ]
}
