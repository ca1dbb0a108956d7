//! Tunnels through a proxy: HTTP's `CONNECT`, and SOCKS5.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_socks::tcp::Socks5Stream;

use super::{proxy_report, stream::Stream};
use crate::model::{
    Host, Redactor,
    observation::{NetError, Phase},
    profile::Proxy,
};

const MAX_HEAD: usize = 64 << 10;

fn closed(error: &io::Error) -> NetError {
    NetError::Closed {
        during: Phase::Tunnel,
        reset: error.kind() == io::ErrorKind::ConnectionReset,
    }
}

pub async fn connect(
    mut stream: Stream,
    proxy: &Proxy,
    target: &Host,
    redactor: &Redactor,
) -> Result<Stream, NetError> {
    let login = proxy
        .encoded_login()
        .map(|value| format!("Proxy-Authorization: Basic {}\r\n", value.expose()))
        .unwrap_or_default();
    let request = format!(
        "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\
         User-Agent: Go-http-client/1.1\r\n{login}\r\n"
    );
    stream.write_all(request.as_bytes()).await.map_err(|error| closed(&error))?;
    stream.flush().await.map_err(|error| closed(&error))?;
    // Byte by byte, because what follows the head belongs to the tunnel.
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") && head.len() < MAX_HEAD {
        head.push(stream.read_u8().await.map_err(|error| closed(&error))?);
    }
    let head = String::from_utf8_lossy(&head);
    let status_line = head.lines().next().unwrap_or_default();
    let status = status_line
        .strip_prefix("HTTP/")
        .and_then(|rest| rest.split_whitespace().nth(1)?.parse().ok());
    if status == Some(200) && head.len() < MAX_HEAD {
        return Ok(stream);
    }
    let headers = head.lines().filter_map(|line| line.split_once(':'));
    if let Some(status) = status
        && let Some((trouble, line)) = proxy_report::read(status, headers, "")
        && trouble.cause().is_some()
    {
        let said = redactor.quote(&format!("{status_line}; {line}"));
        return Err(NetError::ProxyReport { trouble, status, said });
    }
    let telling = |line: &&str| {
        ["proxy-authenticate:", "x-squid-error:", "proxy-status:"]
            .iter()
            .any(|name| line.to_lowercase().starts_with(name))
    };
    let said: Vec<_> = [status_line].into_iter().chain(head.lines().filter(telling)).collect();
    Err(NetError::Proxy {
        status,
        needs_login: status == Some(407),
        said: redactor.quote(&said.join("; ")),
    })
}

pub async fn socks(
    stream: Stream,
    proxy: &Proxy,
    target: (&str, u16),
    redactor: &Redactor,
) -> Result<Stream, NetError> {
    use tokio_socks::Error;
    let tunnel = match &proxy.login {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(
                stream,
                target,
                user.expose(),
                password.expose(),
            )
            .await
        }
        None => Socks5Stream::connect_with_socket(stream, target).await,
    };
    tunnel.map(Socks5Stream::into_inner).map_err(|error| match error {
        Error::Io(error) => closed(&error),
        error => NetError::Proxy {
            status: None,
            needs_login: matches!(
                error,
                Error::NoAcceptableAuthMethods
                    | Error::PasswordAuthFailure(_)
                    | Error::AuthorizationRequired
            ),
            said: redactor.quote(&error.to_string()),
        },
    })
}
