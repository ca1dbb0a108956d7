//! The record of the hops that one attempt at a pull makes.

use std::sync::{Arc, Mutex};

use super::{Opening, spans::Spans};
use crate::{
    memo::lock,
    model::observation::{ConnectionLog, TrailEntry},
};

const MAX_ENTRIES: usize = 400;

#[derive(Default)]
pub struct Trace {
    pub spans: Spans,
    trail: Mutex<Vec<TrailEntry>>,
    openings: Mutex<Vec<Arc<Opening>>>,
}

impl Trace {
    /// Adds a hop, unless the attempt has been here before with the same result.
    pub fn add(&self, entry: TrailEntry) {
        let mut trail = lock(&self.trail);
        let is_same = |old: &TrailEntry| old.host == entry.host && entry.event.repeats(&old.event);
        if trail.len() < MAX_ENTRIES && !trail.iter().any(is_same) {
            tracing::debug!(
                stage = %entry.event.stage(),
                status = ?entry.event.status(),
                host = entry.host.as_ref().map(tracing::field::display),
                ms = entry.took.as_millis(),
                "{}",
                <&str>::from(&entry.event)
            );
            trail.push(entry);
        }
    }

    /// Adds a connection's hops, unless another to that host has got just as far.
    pub fn add_connection(&self, opening: &Arc<Opening>) {
        let mut openings = lock(&self.openings);
        let key = |Opening { log, trail, .. }: &Opening| {
            (log.path.target.clone(), log.path.is_tls, trail.len())
        };
        if !openings.iter().any(|old| key(old) == key(opening)) {
            opening.trail.iter().cloned().for_each(|entry| self.add(entry));
            openings.push(opening.clone());
        }
    }

    pub fn trail(&self) -> Vec<TrailEntry> {
        lock(&self.trail).clone()
    }

    /// One for each host that the attempt tried to reach.
    pub fn connections(&self) -> Vec<Arc<ConnectionLog>> {
        lock(&self.openings).iter().map(|opening| opening.log.clone()).collect()
    }
}
