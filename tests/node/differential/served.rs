//! Starts the hosts of a combination, whatever the runtime.

use std::{fs, os::unix::fs::symlink};

use super::generate::{
    Auth, Blobs, Capabilities, Certificate, ClientCert, Fault, Held, Host, PathPrefix, Proxying,
    Reach, Scheme, Trust,
};
use crate::{
    CI, STALE, TAG,
    support::{
        Answer, Cert, Cut, Image, ImageSpec, Node, Proxy, Registry, Response, Site, TokenStyle,
        write,
    },
};

/// Starts the proxy, and gives the daemon's environment.
pub fn proxy(node: &mut Node, proxying: Proxying) -> (Proxy, Vec<(&'static str, String)>) {
    let proxy = node.proxy();
    let variables: &[_] = match proxying {
        Proxying::None => &[],
        Proxying::Https => &["HTTPS_PROXY"],
        Proxying::BothWithLogin => {
            proxy.require(CI);
            &["https_proxy", "http_proxy"]
        }
    };
    let mut env: Vec<_> = variables.iter().map(|&variable| (variable, proxy.url())).collect();
    env.push(("NO_PROXY", "10.0.0.0/8,.exempt.test".into()));
    node.keep_secret(CI);
    node.keep_secret(STALE);
    (proxy, env)
}

/// The image that the hosts serve. `base` is the layers that the node is to have.
pub fn image(base: &[Vec<u8>], held: Held) -> Image {
    let own = [2048, 20_000].map(ImageSpec::random_layer);
    let mut image = ImageSpec::with_layers([base, &own].concat()).build();
    if held == Held::BaseThatHostsLack {
        image.blobs.remove(&image.layers[base.len() - 1]);
    }
    image
}

/// A running host, and what a configuration can say about it.
pub struct Served<'a> {
    pub plan: &'a Host,
    pub name: String,
    pub authority: String,
    pub url: String,
    /// Absent where nothing listens.
    pub registry: Option<Registry>,
    /// What would have to be trusted for its certificate to verify.
    pub anchor: Cert,
    pub ca_file: Option<String>,
    /// A client certificate and its key.
    pub client_file: Option<String>,
}

impl<'a> Served<'a> {
    pub fn start(node: &Node, proxy: &Proxy, label: &str, plan: &'a Host, image: &Image) -> Self {
        let exempt = matches!(plan.reach, Reach::Exempt | Reach::ExemptAndUnresolved);
        let name = format!("{label}.{}.test", if exempt { "exempt" } else { "example" });
        Self::start_as(name, node, proxy, label, plan, image)
    }

    pub fn start_as(
        name: String,
        node: &Node,
        proxy: &Proxy,
        label: &str,
        plan: &'a Host,
        image: &Image,
    ) -> Self {
        let private_ca = Cert::root(&format!("CA of {label}"));
        let (cert, anchor) = certificate(node, &name, plan.certificate, &private_ca);

        let speaks_tls = matches!(plan.scheme, Scheme::Https | Scheme::HttpsCalledHttp);
        let called_tls = matches!(plan.scheme, Scheme::Https | Scheme::HttpCalledHttps);
        let custom_port = plan.custom_port || speaks_tls != called_tls;
        let mut site = if speaks_tls { Site::https(&name).cert(cert) } else { Site::http(&name) };
        if custom_port {
            site = site.port(5000);
        }
        if plan.client_cert != ClientCert::NotAsked {
            site = site.clients_of(&private_ca);
        }
        node.address(&name);
        match plan.reach {
            Reach::ProxyOnly | Reach::ExemptAndUnresolved => {
                node.dns.set(&name, Answer::NoSuchName);
            }
            Reach::Denied => proxy.deny(&name),
            _ => {}
        }
        let registry = (plan.reach != Reach::NoListener).then(|| {
            let registry = node.registry(site);
            authentication(&registry, plan.auth);
            content(&registry, plan, image);
            blob_store(
                node,
                &registry,
                &format!("cdn-{label}.example.test"),
                plan.blobs,
                &private_ca,
            );
            registry
        });

        let file = |kind: &str, pem: String| write(&format!("/etc/certs/{label}-{kind}.pem"), pem);
        let ca_file = match plan.trust {
            Trust::Ca => Some(file("ca", anchor.pem())),
            Trust::WrongCa => Some(file("ca", Cert::root("Unrelated CA").pem())),
            Trust::MissingFile => Some("/etc/certs/absent.pem".into()),
            Trust::Nothing | Trust::SkipVerify => None,
        };
        let client = (plan.client_cert == ClientCert::Given).then(|| private_ca.issue("node1"));
        let client_file = client.map(|client| file("client", client.pem() + &client.key_pem()));
        let authority = if custom_port { format!("{name}:5000") } else { name.clone() };
        let path = if plan.prefix == PathPrefix::None { "" } else { "/v2/cache" };
        let url = format!("{}://{authority}{path}", if called_tls { "https" } else { "http" });
        Self { plan, name, authority, url, registry, anchor, ca_file, client_file }
    }

    /// Whether its owner would list it as insecure, which stands for HTTP and for no verification.
    pub fn is_insecure(&self) -> bool {
        self.plan.trust == Trust::SkipVerify || self.url.starts_with("http:")
    }

    /// Fills a `certs.d/HOST`, with the CA under the name `ca`.
    pub fn write_certificates(&self, directory: &str, ca: &str) {
        let client = ["client.cert", "client.key"].map(|name| (name, &self.client_file));
        for (name, file) in [(ca, &self.ca_file)].into_iter().chain(client) {
            if let Some(file) = file {
                fs::create_dir_all(directory).unwrap();
                symlink(file, format!("{directory}/{name}")).unwrap();
            }
        }
    }

    pub fn hosts_toml_settings(&self) -> String {
        let capabilities = match self.plan.capabilities {
            Capabilities::Default => None,
            Capabilities::PullAndResolve => Some(r#"["pull", "resolve"]"#),
            Capabilities::Pull => Some(r#"["pull"]"#),
            Capabilities::Resolve => Some(r#"["resolve"]"#),
            Capabilities::Push => Some(r#"["push"]"#),
        };
        let lines = [
            capabilities.map(|list| format!("capabilities = {list}\n")),
            self.ca_file.as_ref().map(|path| format!("ca = {path:?}\n")),
            self.client_file.as_ref().map(|path| format!("client = {path:?}\n")),
            (self.plan.trust == Trust::SkipVerify).then(|| "skip_verify = true\n".into()),
            (self.plan.prefix == PathPrefix::Overridden).then(|| "override_path = true\n".into()),
        ];
        lines.into_iter().flatten().collect()
    }
}

/// What the host presents, and its trust anchor.
fn certificate(node: &Node, name: &str, kind: Certificate, private_ca: &Cert) -> (Cert, Cert) {
    let (draft, public) = (Cert::draft(name), &node.public_ca);
    let intermediate = Cert::draft("Issuing CA").no_san().ca().signed_by(public);
    let cert = match kind {
        Certificate::Public => draft.signed_by(public),
        Certificate::Private => draft.signed_by(private_ca),
        Certificate::SelfSigned => draft.ca().self_signed(),
        Certificate::Chain => draft.signed_by(&intermediate).followed_by(&intermediate),
        Certificate::NoIntermediate => draft.signed_by(&intermediate),
        Certificate::Expired => draft.days(-90, -1).signed_by(private_ca),
        Certificate::WrongName => private_ca.issue("other.test"),
        Certificate::NoSan => draft.no_san().signed_by(private_ca),
    };
    let anchor = match kind {
        Certificate::SelfSigned => cert.clone(),
        Certificate::NoIntermediate => intermediate,
        _ => private_ca.clone(),
    };
    (cert, anchor)
}

fn authentication(registry: &Registry, auth: Auth) {
    if !matches!(auth, Auth::Open | Auth::Basic) {
        registry.use_tokens(registry);
    }
    match auth {
        Auth::Open => {}
        Auth::PublicTokens => registry.admit(CI),
        Auth::OpaqueTokens => {
            registry.admit(CI);
            registry.token_style(TokenStyle::Opaque);
        }
        Auth::Basic | Auth::Tokens => registry.require(CI),
        Auth::TokensByGetOnly => {
            registry.require(CI);
            registry.rule(|request| (request.method == "POST").then(|| Response::status(405)));
        }
        Auth::BrokenTokens => registry.answer("/token", Response::status(500)),
    }
}

/// Faults depend on the request alone, so that the probe and the pull meet the same host.
fn content(registry: &Registry, plan: &Host, image: &Image) {
    let mut image = image.clone();
    let top = image.layers.len() - 1;
    let layer = image.layers[top].clone();
    let whole = Response::ok("application/octet-stream", image.blobs[&layer].clone());
    match plan.fault {
        Fault::None => {}
        Fault::NoImage => return,
        Fault::NoChild => drop(image.manifests.remove(&image.manifest)),
        Fault::NoLayer => drop(image.blobs.remove(&layer)),
        Fault::DamagedLayer => image.damage(top),
        Fault::Forbidden => registry.answer("/v2/", Response::error(403, "DENIED", "denied")),
        Fault::RateLimited => {
            registry.answer("/manifests/", Response::error(429, "TOOMANYREQUESTS", "slow down"));
        }
        Fault::ServerError => registry.answer("/v2/", Response::status(503)),
        Fault::WebPage => registry.answer("/v2/", Response::web_page()),
        Fault::NoHead => {
            registry.rule(|request| (request.method == "HEAD").then(|| Response::status(405)));
        }
        Fault::NoDigestHeader => {
            registry.alter(|_, response| response.without("Docker-Content-Digest"));
        }
        Fault::CutOnce => registry.alter(move |request, response| {
            if request.is("GET", &layer) && response.status == 200 {
                response.cut(5000, Cut::Close)
            } else {
                response
            }
        }),
        Fault::CutAlways => registry.answer(&layer, whole.cut(5000, Cut::Close)),
    }
    let prefix = if plan.prefix == PathPrefix::None { "" } else { "cache/" };
    registry.push_image(&format!("{prefix}{TAG}"), &image);
}

fn blob_store(node: &Node, registry: &Registry, name: &str, blobs: Blobs, private_ca: &Cert) {
    let site = match blobs {
        Blobs::Own => return,
        Blobs::Cdn | Blobs::CdnUnresolved => Site::https(name),
        Blobs::CdnUnderHostsCa => Site::https(name).cert(private_ca.issue(name)),
    };
    registry.redirect_blobs(&node.server(site));
    if blobs == Blobs::CdnUnresolved {
        node.dns.set(name, Answer::NoSuchName);
    }
}
