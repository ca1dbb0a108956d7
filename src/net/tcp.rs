//! Dialling a host's addresses in Go's order.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::Mutex,
    time::Duration,
};

use futures_util::{FutureExt, future::select_ok};
use tokio::{
    net::{TcpSocket, TcpStream},
    sync::Notify,
    time::{Instant, timeout},
};

use super::scarce;
use crate::{memo::lock, model::observation::Scarce};

pub const FALLBACK_DELAY: Duration = Duration::from_millis(300);
const LEAST_PER_ADDRESS: Duration = Duration::from_secs(2);
/// Every IPv4 path must carry segments of this size.
const SMALL_SEGMENT: u32 = 536;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Segments {
    #[default]
    Normal,
    Small,
}

/// The addresses that failed, in the order of preference.
type Failures = Vec<(SocketAddr, io::ErrorKind)>;

/// The addresses in the order in which Go tries them.
pub fn in_order(addresses: &[IpAddr], port: u16) -> Result<Vec<SocketAddr>, Scarce> {
    let rank = |&address| {
        let address = SocketAddr::new(address, port);
        Ok((if addresses.len() > 1 { preference(address)? } else { 0 }, address))
    };
    let mut ranked = addresses.iter().map(rank).collect::<Result<Vec<_>, _>>()?;
    ranked.sort_by_key(|(rank, _)| *rank);
    Ok(ranked.into_iter().map(|(_, address)| address).collect())
}

pub async fn dial(
    addresses: &[IpAddr],
    port: u16,
    limit: Duration,
    segments: Segments,
) -> Result<(Option<TcpStream>, Failures), Scarce> {
    let ordered = in_order(addresses, port)?;
    let prefers_v4 = ordered.first().is_some_and(SocketAddr::is_ipv4);
    let (primary, fallback): (Vec<_>, Vec<_>) =
        ordered.iter().partition(|address| address.is_ipv4() == prefers_v4);
    let (deadline, failed, primary_failed) =
        (Instant::now() + limit, Mutex::new(Vec::new()), Notify::new());
    let first = async {
        in_turn(&primary, deadline, segments, &failed)
            .await
            .inspect_err(|()| primary_failed.notify_one())
    };
    let second = async {
        let _ = timeout(FALLBACK_DELAY, primary_failed.notified()).await;
        in_turn(&fallback, deadline, segments, &failed).await
    };
    let stream = select_ok([first.boxed(), second.boxed()]).await.ok().map(|(stream, _)| stream);
    let failed = std::mem::take(&mut *lock(&failed));
    let judged = failed.iter().map(|(address, error)| Ok((*address, scarce::rule_out(error)?)));
    let mut failed = judged.collect::<Result<Failures, _>>()?;
    failed.sort_by_key(|(address, _)| ordered.iter().position(|other| other == address));
    Ok((stream, failed))
}

/// The address that the kernel would send from. Nothing is sent.
pub fn source_towards(address: SocketAddr) -> io::Result<IpAddr> {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(address)?;
    Ok(socket.local_addr()?.ip())
}

/// The gist of RFC 6724: an address without a route goes last, and IPv6 first if the node has a
/// source address of the same kind.
fn preference(address: SocketAddr) -> Result<u8, Scarce> {
    let source = source_towards(address);
    if let Err(error) = &source {
        scarce::rule_out(error)?;
    }
    Ok(match (source, address.ip()) {
        (Ok(IpAddr::V6(from)), IpAddr::V6(to)) => {
            let is_global = |ip: Ipv6Addr| !ip.is_unique_local() && !ip.is_unicast_link_local();
            if is_global(from) && is_global(to) && from.is_loopback() == to.is_loopback() {
                0
            } else {
                2
            }
        }
        (Ok(_), _) => 1,
        (Err(_), IpAddr::V4(_)) => 3,
        (Err(_), IpAddr::V6(_)) => 4,
    })
}

async fn in_turn(
    addresses: &[SocketAddr],
    deadline: Instant,
    segments: Segments,
    failed: &Mutex<Vec<(SocketAddr, io::Error)>>,
) -> Result<TcpStream, ()> {
    for (done, &address) in addresses.iter().enumerate() {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() && done > 0 {
            break;
        }
        let share = left / u32::try_from(addresses.len() - done).unwrap_or(u32::MAX);
        let error =
            match timeout(share.max(LEAST_PER_ADDRESS).min(left), connect(address, segments)).await
            {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => error,
                Err(_) => io::ErrorKind::TimedOut.into(),
            };
        lock(failed).push((address, error));
    }
    Err(())
}

async fn connect(address: SocketAddr, segments: Segments) -> io::Result<TcpStream> {
    let no_family = |error| match scarce::rule_out(&error) {
        Ok(_) => io::ErrorKind::NetworkUnreachable.into(),
        Err(_) => error,
    };
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6().map_err(no_family)?
    };
    socket.set_nodelay(true)?;
    if segments == Segments::Small {
        socket2::SockRef::from(&socket).set_tcp_mss(SMALL_SEGMENT)?;
    }
    socket.connect(address).await
}
