//! Looking a name up: the hosts file, the search domains and each server in turn.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::future::{try_join, try_join_all};
use hickory_proto::rr::RecordType;

use super::query;
use crate::{
    memo::{Memo, lock},
    model::{
        Host,
        observation::{
            DnsAnswer, DnsFailure, DnsOrigin, NetError, Resolution, Scarce, ServerReport,
        },
        profile::{NameSource, ResolverSettings},
    },
};

/// Asked after a failure, to tell a blocked name from a server that resolves nothing outside.
const CONTROL_NAMES: [&str; 2] = ["auth.docker.io", "registry.k8s.io"];
const SURVEY_LIMIT: Duration = Duration::from_secs(2);

pub struct Resolver {
    settings: ResolverSettings,
    address_turn: Option<usize>,
    known: Memo<String, Result<Arc<Resolution>, Arc<DnsFailure>>>,
    /// A name that a server has resolved in this run.
    control: Mutex<Option<String>>,
}

/// Each server's answer to one question, in the order asked.
type Round = Vec<(IpAddr, DnsAnswer)>;
type LookUp = Result<Resolution, DnsFailure>;

impl Resolver {
    pub fn new(settings: ResolverSettings, address_turn: Option<usize>) -> Self {
        Self { settings, address_turn, known: Memo::default(), control: Mutex::default() }
    }

    /// A shortage of the probe's own is not remembered.
    pub async fn resolve(&self, name: &str, limit: Duration) -> Result<Arc<Resolution>, NetError> {
        let work = async {
            Ok(match self.look_up(name, limit).await? {
                Ok(mut resolution) => {
                    if let Some(turn) = self.address_turn {
                        rotate(&mut resolution.addresses, turn);
                    }
                    if matches!(resolution.origin, DnsOrigin::Server(_)) {
                        lock(&self.control).get_or_insert_with(|| resolution.name.name().into());
                    }
                    Ok(Arc::new(resolution))
                }
                Err(failure) => {
                    Err(Arc::new(DnsFailure { survey: self.survey(name, limit).await?, ..failure }))
                }
            })
        };
        let known = self.known.try_get(name.to_owned(), Box::pin(work)).await;
        known.map_err(NetError::Exhausted)?.map_err(NetError::Dns)
    }

    /// One look-up, neither remembered nor followed up.
    pub async fn look_up(&self, name: &str, limit: Duration) -> Result<LookUp, Scarce> {
        let found = |addresses, origin| Resolution {
            name: Host::new(name, None),
            addresses,
            origin,
            took: Duration::ZERO,
            skipped: Vec::new(),
        };
        if let Ok(address) = name.parse() {
            return Ok(Ok(found(vec![address], DnsOrigin::Literal)));
        }
        let mut failure = DnsFailure::new(None, DnsAnswer::NoSuchName, Duration::ZERO);
        for source in &self.settings.order {
            match (source, self.settings.in_hosts_file(name)) {
                (NameSource::Files, Some(addresses)) => {
                    return Ok(Ok(found(addresses.into(), DnsOrigin::HostsFile)));
                }
                (NameSource::Files, None) => {}
                (NameSource::System, _) => {
                    let started = Instant::now();
                    if let Some(addresses) = ask_system(name, limit).await {
                        let took = started.elapsed();
                        return Ok(Ok(Resolution { took, ..found(addresses, DnsOrigin::System) }));
                    }
                }
                (NameSource::Dns, _) => match self.ask_servers(name, limit).await? {
                    Ok(resolution) => return Ok(Ok(resolution)),
                    Err(failed) => failure = failed,
                },
            }
        }
        Ok(Err(failure))
    }

    async fn ask_servers(&self, name: &str, limit: Duration) -> Result<LookUp, Scarce> {
        let started = Instant::now();
        let (mut names_tried, mut decisive, mut skipped) =
            (Vec::new(), None, Vec::<DnsFailure>::new());
        for candidate in self.settings.candidates(name) {
            let round = |kind| self.round(&candidate, kind, started + limit);
            let sixes = async {
                if self.settings.no_aaaa { Ok(Round::new()) } else { round(RecordType::AAAA).await }
            };
            let (fours, sixes) = try_join(round(RecordType::A), sixes).await?;
            for (only_aaaa, round) in [(false, &fours), (true, &sixes)] {
                for (server, answer) in round.iter().filter(|(_, answer)| !answer.is_final()) {
                    // An error for the IPv6 question, or for a search domain, costs nothing.
                    let matters =
                        matches!(answer, DnsAnswer::Silent(_)) || (!only_aaaa && candidate == name);
                    if matters && !skipped.iter().any(|old| old.server == Some(*server)) {
                        skipped.push(DnsFailure {
                            only_aaaa,
                            ..DnsFailure::new(Some(*server), answer.clone(), Duration::ZERO)
                        });
                    }
                }
            }
            let (mut addresses, mut origin) = (Vec::new(), None);
            for (server, answer) in [fours.last(), sixes.last()].into_iter().flatten() {
                if let DnsAnswer::Addresses(found) = answer {
                    addresses.extend(found);
                    origin.get_or_insert(DnsOrigin::Server(*server));
                }
            }
            let took = started.elapsed();
            if let Some(origin) = origin {
                let skipped = skipped
                    .into_iter()
                    .map(|failure| Arc::new(DnsFailure { took, ..failure }))
                    .collect();
                let name = Host::new(&candidate, None);
                return Ok(Ok(Resolution { name, addresses, origin, took, skipped }));
            }
            if decisive.is_none() || candidate == name.trim_end_matches('.') {
                decisive = fours.last().cloned().or(decisive);
            }
            names_tried.push(Host::new(&candidate, None));
            if took >= limit {
                break;
            }
        }
        let (server, answer) = decisive
            .map_or((None, DnsAnswer::Silent(limit)), |(server, answer)| (Some(server), answer));
        Ok(Err(DnsFailure { names_tried, ..DnsFailure::new(server, answer, started.elapsed()) }))
    }

    async fn round(
        &self,
        name: &str,
        kind: RecordType,
        deadline: Instant,
    ) -> Result<Round, Scarce> {
        let (settings, mut answers) = (&self.settings, Round::new());
        for &server in std::iter::repeat_n(&settings.servers, settings.attempts).flatten() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { break };
            let answer =
                query::ask(server, name, kind, settings, settings.timeout.min(left)).await?;
            let is_final = answer.is_final();
            answers.push((server, answer));
            if is_final {
                break;
            }
        }
        Ok(answers)
    }

    /// Asks every server, also those that Go never reached, for the name and for others.
    async fn survey(&self, name: &str, limit: Duration) -> Result<Vec<ServerReport>, Scarce> {
        let mut controls: Vec<_> = lock(&self.control).iter().cloned().collect();
        controls
            .extend(CONTROL_NAMES.into_iter().filter(|&control| control != name).map(String::from));
        let (settings, controls) = (&self.settings, &controls);
        let limit = SURVEY_LIMIT.min(settings.timeout).min(limit);
        let report = |&server: &IpAddr| async move {
            let ask = |name| query::ask(server, name, RecordType::A, settings, limit);
            let (answer, others) =
                try_join(ask(name), try_join_all(controls.iter().map(|control| ask(control))))
                    .await?;
            let other = controls
                .iter()
                .zip(others)
                .find(|(_, answer)| matches!(answer, DnsAnswer::Addresses(_)));
            Ok(ServerReport {
                server,
                answer,
                resolves: other.map(|(control, _)| Host::new(control, None)),
            })
        };
        try_join_all(
            settings.servers.iter().chain(settings.unused_servers.iter().take(3)).map(report),
        )
        .await
    }
}

async fn ask_system(name: &str, limit: Duration) -> Option<Vec<IpAddr>> {
    let found = tokio::time::timeout(limit, tokio::net::lookup_host((name, 0))).await.ok()?.ok()?;
    let addresses: Vec<_> = found.map(|address| address.ip()).collect();
    (!addresses.is_empty()).then_some(addresses)
}

/// Gives each address its turn at the front, however the server shuffles them. Each family turns by
/// itself, since the dialler still prefers one of them, as Go's does.
fn rotate(addresses: &mut Vec<IpAddr>, turn: usize) {
    addresses.sort_unstable();
    addresses.dedup();
    for family in addresses.chunk_by_mut(|one, next| one.is_ipv4() == next.is_ipv4()) {
        family.rotate_left(turn % family.len());
    }
}
