//! A forward proxy: HTTP on 3128 (CONNECT and plain URLs), SOCKS 5 on 1080, and TLS on 3129 if asked.

use std::{
    collections::HashMap,
    io::{self, BufReader, Read, Write},
    net::{Ipv4Addr, Shutdown, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use super::{Cert, Login, Request, Response, Site, lock, server::listen};

pub type Addresses = Arc<Mutex<HashMap<String, Ipv4Addr>>>;

#[derive(Default)]
struct State {
    login: Option<Login>,
    denied: Vec<String>,
    error: Option<Response>,
    asked: Vec<String>,
    refused_logins: usize,
}

#[derive(Clone)]
pub struct Proxy {
    addresses: Addresses,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub const NAME: &str = "proxy.example.test";

    pub(super) fn start(address: Ipv4Addr, addresses: Addresses) -> Self {
        let proxy = Self { addresses, state: Arc::default() };
        let (http, socks) = (proxy.clone(), proxy.clone());
        listen(address, 3128, move |client| http.serve_http(client));
        listen(address, 1080, move |client| socks.serve_socks(client));
        proxy
    }

    /// The value for `HTTPS_PROXY`, with the login if one is required.
    pub fn url(&self) -> String {
        let login =
            lock(&self.state).login.map(|login| format!("{}:{}@", login.user, login.password));
        format!("http://{}{}:3128", login.unwrap_or_default(), Self::NAME)
    }

    /// Serves the same over TLS, under a certificate from `ca`, and returns that URL.
    pub fn serve_tls(&self, ca: &Cert) -> String {
        let config = Arc::new(Site::https(Self::NAME).tls_config(ca));
        let address = lock(&self.addresses)[Self::NAME];
        listen(address, 3129, move |client| {
            let client = client.try_clone()?;
            client.set_nonblocking(true)?;
            let acceptor = tokio_rustls::TlsAcceptor::from(config.clone());
            tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
                let mut client = acceptor.accept(tokio::net::TcpStream::from_std(client)?).await?;
                let mut plain = tokio::net::TcpStream::connect((address, 3128)).await?;
                tokio::io::copy_bidirectional(&mut client, &mut plain).await.map(drop)
            })
        });
        self.url().replace("http:", "https:").replace(":3128", ":3129")
    }

    pub fn require(&self, login: Login) {
        lock(&self.state).login = Some(login);
    }

    /// Answers 403 for this host.
    pub fn deny(&self, host: &str) {
        lock(&self.state).denied.push(host.to_owned());
    }

    /// Gives this answer to every request for a tunnel or a URL.
    pub fn fail_with(&self, error: Response) {
        lock(&self.state).error = Some(error.header("Connection", "close"));
    }

    /// The hosts that clients have asked for.
    pub fn asked(&self) -> Vec<String> {
        lock(&self.state).asked.clone()
    }

    pub fn refused_logins(&self) -> usize {
        lock(&self.state).refused_logins
    }

    /// Connects onward, or gives the status to refuse with.
    fn dial(&self, host: &str, port: u16) -> Result<TcpStream, u16> {
        lock(&self.state).asked.push(host.to_owned());
        if lock(&self.state).denied.iter().any(|denied| denied == host) {
            return Err(403);
        }
        let address = host.parse().ok().or_else(|| lock(&self.addresses).get(host).copied());
        address.and_then(|address| TcpStream::connect((address, port)).ok()).ok_or(502)
    }

    fn serve_http(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut first = [0];
        client.peek(&mut first)?;
        // A TLS handshake.
        if first == [0x16] {
            let _ = client.read(&mut [0; 4096])?;
            return Response::status(400).write(&mut client, false, Duration::ZERO);
        }
        let request = Request::read(&mut BufReader::new(client))?;
        if let Some(error) = lock(&self.state).error.clone() {
            return error.write(&mut client, request.method == "HEAD", Duration::ZERO);
        }
        let tunnel = request.method == "CONNECT";
        let scheme = if tunnel { "https://" } else { "" };
        let url =
            url::Url::parse(&format!("{scheme}{}", request.target)).map_err(io::Error::other)?;
        let wanted = lock(&self.state).login.map(|login| format!("Basic {}", login.encoded()));
        let upstream =
            if wanted.is_some() && wanted.as_deref() != request.header("proxy-authorization") {
                lock(&self.state).refused_logins += 1;
                Err(407)
            } else {
                self.dial(url.host_str().unwrap(), url.port_or_known_default().unwrap())
            };
        match upstream {
            Err(status) => Response::status(status)
                .header("Proxy-Authenticate", r#"Basic realm="proxy""#)
                .header("Connection", "close")
                .write(&mut client, false, Duration::ZERO),
            Ok(upstream) if tunnel => {
                client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
                relay(client, &upstream)
            }
            Ok(upstream) => forward(&request, &url, client, &upstream),
        }
    }

    /// It takes only names: the proxy must be the one to resolve them.
    fn serve_socks(&self, client: &TcpStream) -> io::Result<()> {
        let read = |count: u8| {
            let (mut client, mut bytes) = (client, vec![0; count.into()]);
            client.read_exact(&mut bytes).map(|()| bytes)
        };
        let send = |bytes: &[u8]| { client }.write_all(bytes);
        let offers_login = read(read(2)?[1])?.contains(&2);
        let wanted = lock(&self.state).login.filter(|_| offers_login);
        send(&[5, if wanted.is_some() { 2 } else { 0 }])?;
        if let Some(login) = wanted {
            let given = [read(read(2)?[1])?, read(read(1)?[0])?];
            if given != [login.user.as_bytes(), login.password.as_bytes()] {
                lock(&self.state).refused_logins += 1;
                return send(&[1, 1]);
            }
            send(&[1, 0])?;
        }
        let host = String::from_utf8_lossy(&read(read(5)?[4])?).into_owned();
        let port = read(2)?;
        let upstream = self.dial(&host, u16::from_be_bytes([port[0], port[1]]));
        send(&[5, if upstream.is_ok() { 0 } else { 2 }, 0, 1, 0, 0, 0, 0, 0, 0])?;
        upstream.map_or(Ok(()), |upstream| relay(client, &upstream))
    }
}

/// Passes one request on. The connection then closes, as the next may be for another host.
fn forward(
    request: &Request,
    url: &url::Url,
    client: &TcpStream,
    mut upstream: &TcpStream,
) -> io::Result<()> {
    let mut message = Vec::new();
    write!(message, "{} {} HTTP/1.1\r\n", request.method, &url[url::Position::BeforePath..])?;
    for (name, value) in request.headers.iter().filter(|(name, _)| name != "connection") {
        write!(message, "{name}: {value}\r\n")?;
    }
    message.extend(b"connection: close\r\n\r\n");
    message.extend(&request.body);
    upstream.write_all(&message)?;
    relay(client, upstream)
}

fn relay(client: &TcpStream, upstream: &TcpStream) -> io::Result<()> {
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    upstream.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| pump(client, upstream));
        pump(upstream, client);
    });
    Ok(())
}
