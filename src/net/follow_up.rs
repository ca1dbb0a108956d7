//! Experiments after a fault, to find what is behind it.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::future::{join, join_all};
use http::{Method, header::DATE};
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use super::{
    Request,
    connector::{Connector, Variation},
    tcp::Segments,
};
use crate::model::{
    observation::{BadChain, ChainProblem, NetError, NetFault, Phase, SmallSegments},
    profile::{KeyShare, TlsSettings},
};

/// A response that gets this far has carried full-sized packets.
pub const MTU_PROOF: usize = 32 << 10;
/// A change must work this often, and the usual way fail as often. Where half of all connections
/// fail by chance, that happens once in 4,096 times.
const TRIES: usize = 6;

/// What came of trying again, as usual and with each of some changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Retries {
    /// The usual way worked this time, or a change worked only sometimes.
    Unsteady,
    /// The first of the changes that always worked.
    CuredBy(usize),
    NothingHelps,
}

/// A dead host gets one try of each kind. More follow only for a change that has worked.
async fn compare<F: Future<Output = bool>>(
    usual: Variation,
    changes: &[Variation],
    works: impl Fn(Variation) -> F,
) -> Retries {
    let (works, is_unsteady) = (&works, &AtomicBool::new(false));
    let try_usual = || async move { is_unsteady.fetch_or(works(usual).await, Ordering::Relaxed) };
    let cures = |&change| async move {
        if !works(change).await {
            return None;
        }
        let keeps_working = async {
            for _ in 1..TRIES {
                if is_unsteady.load(Ordering::Relaxed) || !works(change).await {
                    return false;
                }
            }
            true
        };
        Some(join(keeps_working, join_all((1..TRIES).map(|_| try_usual()))).await.0)
    };
    let (_, cures) = join(try_usual(), join_all(changes.iter().map(cures))).await;
    match cures.iter().position(|cures| *cures == Some(true)) {
        _ if is_unsteady.load(Ordering::Relaxed) => Retries::Unsteady,
        Some(change) => Retries::CuredBy(change),
        None if cures.contains(&Some(false)) => Retries::Unsteady,
        None => Retries::NothingHelps,
    }
}

/// What came of asking a host for anything at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthCheck {
    Answers,
    Fails,
    Silent,
}

impl Connector {
    /// A more exact error for a handshake that hung or was broken off, if there is one.
    pub(super) async fn look_into_handshake(
        &self,
        request: &Request,
        fault: &NetFault,
    ) -> Option<NetError> {
        let (hangs, key_share) = (fault.is_timeout(), self.key_share);
        let usual = Variation::at(fault.path.peer);
        // A path that loses the large hello's packets is cured by both, so segments come first.
        let changes = [
            hangs.then_some(Variation { segments: Segments::Small, ..usual }),
            (key_share != KeyShare::Classic).then_some(Variation { small_hello: true, ..usual }),
        ];
        let changes: Vec<_> = changes.into_iter().flatten().collect();
        changes.first()?;
        let (bare, ran_short) = (&bare(request), &AtomicBool::new(false));
        let answers = |variation| async move {
            match timeout(self.limits.follow_up, self.connect(bare, variation)).await {
                Ok(Err((_, fault))) => {
                    ran_short.fetch_or(fault.is_probe_limit(), Ordering::Relaxed);
                    matches!(fault.error, NetError::ClientCertificate { .. })
                }
                outcome => outcome.is_ok(),
            }
        };
        Some(match compare(usual, &changes, answers).await {
            _ if ran_short.load(Ordering::Relaxed) => return None,
            Retries::CuredBy(at) if changes[at].small_hello => {
                NetError::LargeClientHello { key_share, hangs }
            }
            Retries::CuredBy(_) => NetError::Mtu { during: Phase::Handshake },
            _ if !hangs => return None,
            Retries::Unsteady => NetError::HandshakeTimeout(SmallSegments::NotNeeded),
            Retries::NothingHelps => NetError::HandshakeTimeout(SmallSegments::DidNotHelp),
        })
    }

    /// Adds the server's time to a chain whose dates are the problem.
    pub(super) async fn look_into_dates(
        &self,
        request: &Request,
        bad: &BadChain,
    ) -> Option<NetError> {
        if !matches!(bad.problem, ChainProblem::Expired(_) | ChainProblem::NotYetValid(_)) {
            return None;
        }
        let clock_ahead = timeout(self.limits.follow_up, self.clock_ahead(request)).await.ok()?;
        Some(NetError::Certificate(Arc::new(BadChain { clock_ahead, ..bad.clone() })))
    }

    /// Repeats a request that went silent, with and without small segments. Both are needed,
    /// since a cache that was merely cold would answer either.
    pub(super) async fn look_into_silence(
        &self,
        request: &Request,
        peer: Option<SocketAddr>,
    ) -> Option<NetError> {
        if request.method == Method::POST {
            return None;
        }
        let ran_short = &AtomicBool::new(false);
        let flows = |variation| async move {
            let connected = self.connect(request, variation).await;
            let is_short = connected.as_ref().is_err_and(|(_, fault)| fault.is_probe_limit());
            ran_short.fetch_or(is_short, Ordering::Relaxed);
            let mut connection = connected.ok()?;
            let mut body = connection.exchange(request, &self.redactor).await.ok()?.into_body();
            let mut got = 0;
            while let Some(frame) = connection.frame(&mut body).await.filter(|_| got < MTU_PROOF) {
                got += frame.ok()?.data_ref().map_or(0, bytes::Bytes::len);
            }
            Some(())
        };
        let flows = |variation| async move {
            matches!(timeout(self.limits.follow_up, Box::pin(flows(variation))).await, Ok(Some(())))
        };
        let usual = Variation::at(peer);
        let small = Variation { segments: Segments::Small, ..usual };
        let is_cured = compare(usual, &[small], flows).await == Retries::CuredBy(0);
        (is_cured && !ran_short.load(Ordering::Relaxed))
            .then_some(NetError::Mtu { during: Phase::Response })
    }

    pub(super) async fn check_health(&self, request: &Request, limit: Duration) -> HealthCheck {
        let bare = Request { tls: request.tls.clone(), ..bare(request) };
        // With `--timeout`, a step's own limit may pass at the same moment as this one.
        let began = tokio::time::Instant::now();
        match timeout(limit, self.ask_once(&bare)).await {
            Ok(Some(_)) => HealthCheck::Answers,
            Ok(None) if began.elapsed() < limit => HealthCheck::Fails,
            _ => HealthCheck::Silent,
        }
    }

    async fn ask_once(&self, request: &Request) -> Option<http::HeaderMap> {
        let mut connection = self.connect(request, Variation::default()).await.ok()?;
        Some(connection.exchange(request, &self.redactor).await.ok()?.into_parts().0.headers)
    }

    async fn clock_ahead(&self, request: &Request) -> Option<SignedDuration> {
        let headers = self.ask_once(&bare(request)).await?;
        let theirs = httpdate::parse_http_date(headers.get(DATE)?.to_str().ok()?).ok()?;
        Some(Timestamp::now().duration_since(theirs.try_into().ok()?))
    }
}

/// `HEAD /` on the same host over unverified TLS, and so with no path, query or header of
/// `request`.
fn bare(request: &Request) -> Request {
    let mut url = request.url.clone();
    url.set_path("/");
    url.set_query(None);
    Request {
        dial_timeout: request.dial_timeout,
        ..Request::new(Method::HEAD, url, Arc::new(TlsSettings::unverified()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_change_is_a_cure_only_if_it_always_works_and_the_usual_way_never_does() {
        use Retries::{CuredBy, NothingHelps, Unsteady};
        let usual = Variation::default();
        let changes = [
            Variation { segments: Segments::Small, ..usual },
            Variation { small_hello: true, ..usual },
        ];
        // Which tries work: as usual, with small segments, and with a small hello.
        for (outcomes, expected) in [
            (["", "", ""], NothingHelps),
            (["y", "", ""], Unsteady),
            (["", "yyyyyy", ""], CuredBy(0)),
            (["", "", "yyyyyy"], CuredBy(1)),
            (["", "yyyyyy", "yyyyyy"], CuredBy(0)),
            (["", "yyyyyn", ""], Unsteady),
            (["nnnnny", "yyyyyy", ""], Unsteady),
        ] {
            let left = std::cell::RefCell::new(outcomes.map(str::chars));
            let works = |it: Variation| {
                let at = if it.small_hello { 2 } else { (it.segments == Segments::Small).into() };
                std::future::ready(left.borrow_mut()[at].next() == Some('y'))
            };
            assert_eq!(compare(usual, &changes, works).await, expected, "{outcomes:?}");
        }
    }
}
