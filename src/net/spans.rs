//! The record of when each wait began and ended.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::Opening;
use crate::{
    memo::lock,
    model::{
        Cause, Host,
        observation::{Event, NetFault, Purpose, Span, Work},
    },
};

/// Enough for the deepest image behind a mirror and a redirect.
const MAX_SPANS: usize = 1024;

#[derive(Default)]
pub struct Spans(Mutex<Vec<(Instant, Span)>>);

impl Spans {
    /// For work on the node that has just ended.
    pub fn add_local(&self, work: Work, took: Duration) {
        let now = Instant::now();
        self.add(work, None, None, now.checked_sub(took).unwrap_or(now), took);
    }

    pub fn add(
        &self,
        work: Work,
        host: Option<&Host>,
        purpose: Option<&Purpose>,
        began: Instant,
        took: Duration,
    ) {
        let (host, purpose, mut spans) = (host.cloned(), purpose.cloned(), lock(&self.0));
        let span = (began, Span { work, host, purpose, start: Duration::ZERO, took });
        if spans.len() < MAX_SPANS {
            spans.push(span);
        } else if let Some(shortest) = spans.iter_mut().min_by_key(|(_, span)| span.took)
            && shortest.1.took < took
        {
            *shortest = span;
        }
    }

    /// The steps of a connection, as far as the request that began at `asked` had to wait for them.
    /// Gives the time at which that wait ended.
    pub(super) fn add_opening(
        &self,
        opening: &Opening,
        purpose: &Purpose,
        asked: Instant,
    ) -> Instant {
        let ended = opening.trail.iter().fold(opening.began, |began, step| {
            let (work, took) = match &step.event {
                Event::Resolved(found) => (Work::Lookup(found.clone()), opening.lookup_wait),
                Event::Handshake { .. } => (Work::Handshake, step.took),
                _ => (Work::Connect, step.took),
            };
            let (from, to) = (began.max(asked), began + took);
            if let Some(waited) = to.checked_duration_since(from) {
                self.add(work, step.host.as_ref(), Some(purpose), from, waited);
            }
            to
        });
        ended.max(asked)
    }

    /// A fault that is only remembered from another request cost this one no time.
    pub(super) fn add_fault(&self, fault: &NetFault, purpose: &Purpose, began: Instant) {
        let stage = fault.cause().map(Cause::stage).filter(|stage| stage.is_transport());
        let work = stage.map_or(Work::Wait, Work::NotConnected);
        self.add(work, Some(&fault.host), Some(purpose), began, fault.took.min(began.elapsed()));
    }

    /// Takes them all, with their starts counted from `origin`.
    pub fn take(&self, origin: Instant) -> Vec<Span> {
        let since =
            |(began, span): (Instant, Span)| Span { start: began.duration_since(origin), ..span };
        std::mem::take(&mut *lock(&self.0)).into_iter().map(since).collect()
    }
}
