//! The handshake at each address of a name. Go stays with the first that accepts a connection, so
//! one bad address fails some pulls and not others.

use std::{net::IpAddr, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{
    Opening, Request,
    connector::{Connector, Variation},
    tcp,
};
use crate::model::{
    Host,
    observation::{NetError, NetFault},
};

const MAX_ADDRESSES: usize = 16;
/// Long enough for a lost SYN to be sent again.
const PATIENCE: Duration = Duration::from_millis(1500);

/// It is empty unless some address works.
#[derive(Default)]
pub struct Survey {
    sound: Vec<IpAddr>,
    faults: Vec<(IpAddr, NetFault)>,
}

/// How long the first sound handshake took, over IPv4 and over IPv6.
type Fastest = [Option<Duration>; 2];

fn family(address: IpAddr) -> usize {
    address.is_ipv6().into()
}

impl Survey {
    pub async fn make(connector: &Connector, request: &Request) -> Self {
        let addresses = addresses(connector, request).await.unwrap_or_default();
        if addresses.len() < 2 {
            return Self::default();
        }
        let (began, fastest) = (Instant::now(), watch::Sender::new(Fastest::default()));
        let try_one = async |address: IpAddr| {
            let connect = async || {
                let variation = Variation { address: Some(address), ..Variation::default() };
                let patience = wait(address, began, &fastest, connector.limits.follow_up);
                let outcome = connector.connect_until(request, variation, patience).await;
                outcome.err().map(|(_, fault)| fault)
            };
            let mut fault = connect().await;
            // One hang-up may be chance.
            if fault.as_ref().is_some_and(|it| matches!(it.error, NetError::Closed { .. })) {
                fault = connect().await;
            }
            if fault.is_none() {
                fastest.send_modify(|all| _ = all[family(address)].get_or_insert(began.elapsed()));
            }
            (address, fault)
        };
        let mut survey = Self::default();
        for (address, fault) in join_all(addresses.into_iter().map(try_one)).await {
            match fault {
                None => survey.sound.push(address),
                Some(fault) if fault.is_probe_limit() => {}
                Some(fault) => survey.faults.push((address, fault)),
            }
        }
        if survey.sound.is_empty() { Self::default() } else { survey }
    }

    /// Adds the other addresses that work, if the fault's own is a bad one.
    pub fn explain(&self, fault: &mut NetFault) {
        let peer = fault.path.peer.map(|peer| peer.ip());
        if self.faults.iter().any(|(address, _)| Some(*address) == peer) {
            Arc::make_mut(&mut fault.path).works_at.clone_from(&self.sound);
        }
    }

    /// Adds the bad addresses that this connection did not meet.
    pub fn add_to(&self, opening: &mut Arc<Opening>) {
        let peer = opening.log.path.peer.map(|peer| peer.ip());
        for (address, fault) in &self.faults {
            // An unusable family is how most nodes live, and Go falls back to the other.
            let counts = self.sound.iter().any(|sound| family(*sound) == family(*address))
                || (fault.path.peer.is_some() && !fault.is_timeout());
            if counts && Some(*address) != peer {
                let mut fault = fault.clone();
                self.explain(&mut fault);
                Arc::make_mut(&mut Arc::make_mut(opening).log).detours.push(fault);
            }
        }
    }
}

/// Of the first hop, the likeliest first.
async fn addresses(connector: &Connector, request: &Request) -> Option<Vec<IpAddr>> {
    let proxy = connector.proxy.choose(&request.url);
    let host = proxy.map_or_else(|| Host::of(&request.url), |proxy| proxy.host.clone());
    let limit = connector.limits.dial(request.dial_timeout);
    let resolution = connector.resolver.resolve(host.name(), limit).await.ok()?;
    let port = host.port().or(request.url.port_or_known_default())?;
    let mut distinct = Vec::new();
    for address in tcp::in_order(&resolution.addresses, port).ok()? {
        if distinct.len() < MAX_ADDRESSES && !distinct.contains(&address.ip()) {
            distinct.push(address.ip());
        }
    }
    Some(distinct)
}

/// Ends when `address` has had its time, going by how long the others took.
async fn wait(address: IpAddr, began: Instant, fastest: &watch::Sender<Fastest>, limit: Duration) {
    let mut fastest = fastest.subscribe();
    let first = async {
        let all = *fastest.wait_for(|all| all.iter().any(Option::is_some)).await.ok()?;
        all.into_iter().flatten().min()
    };
    let Ok(Some(first)) = timeout(limit, first).await else { return };
    sleep_until(began + tcp::FALLBACK_DELAY.max(first * 2)).await;
    let in_family = fastest.borrow()[family(address)];
    if let Some(took) = in_family {
        sleep_until(began + PATIENCE + took * 3).await;
    }
}
