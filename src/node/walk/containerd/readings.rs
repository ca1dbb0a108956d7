//! Readings of containerd's downloads over time, and what changed between them.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::{
    model::observation::{Activity, Fault, Ingest, Link},
    node::{
        containerd::store::{Downloads, Store},
        host::TcpSocket,
    },
    verdict::downloads,
};

pub const INTERVAL: Duration = Duration::from_millis(500);

/// The recent ones, the oldest first.
#[derive(Default)]
pub struct Readings(VecDeque<(Instant, Downloads)>);

impl Readings {
    /// Takes a new one unless the last is fresh, and compares it with the oldest within `memory`.
    pub async fn activity(&mut self, store: &Store, memory: Duration) -> Result<Activity, Fault> {
        let readings = &mut self.0;
        if readings.back().is_none_or(|(taken, _)| taken.elapsed() >= INTERVAL) {
            let reading = store.downloads().await.map_err(|error| error.observed(None))?;
            // Rates can be taken only between readings that have the connections.
            readings.retain(|(taken, old)| {
                taken.elapsed() < memory && old.ingests.iter().any(Ingest::may_be_under_way)
            });
            readings.push_back((Instant::now(), reading));
        }
        let ((then, first), (now, last)) = (&readings[0], &readings[readings.len() - 1]);
        let all: Vec<_> = readings.iter().map(|(_, reading)| reading).collect();
        Ok(compare(first, last, &all, *now - *then))
    }
}

fn compare(first: &Downloads, last: &Downloads, all: &[&Downloads], watched: Duration) -> Activity {
    let gain = |new: &Ingest| {
        let old = first.ingests.iter().find(|old| old.digest == new.digest);
        let gained = new.offset.saturating_sub(old.map_or(0, |old| old.offset));
        new.digest.clone().filter(|_| gained > 0).map(|digest| (digest, gained))
    };
    let link = |new: &TcpSocket| {
        let count = |reading: &&Downloads| {
            let mut sockets = reading.connections.iter().flatten();
            Some(sockets.find(|old| old.inode == new.inode)?.received)
        };
        let counts: Vec<_> = all.iter().map(count).collect();
        Link { received: downloads::received(&counts), silent_for: new.silent_for }
    };
    Activity {
        ingests: last.ingests.clone(),
        moved: last.ingests.iter().filter_map(gain).collect(),
        unpacking: last.unpacking.clone(),
        elsewhere: last.elsewhere,
        links: last.connections.as_ref().map(|all| all.iter().map(link).collect()),
        watched,
    }
}
