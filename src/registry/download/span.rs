//! A download's time, split between the host and the content store.

use std::time::{Duration, Instant};

use super::Download;
use crate::model::observation::{Part, Purpose, Work};

impl Download<'_> {
    /// Runs `write`, and keeps its time from being charged to the host.
    pub async fn while_storing<T>(&mut self, write: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let outcome = write.await;
        self.waited_for_store(began.elapsed());
        outcome
    }

    /// Keeps this much of the time since the host answered from being charged to it.
    pub fn waited_for_store(&mut self, time: Duration) {
        self.storing += time;
    }

    /// Reads and writes take turns, so the spans give each one's share and not its exact place.
    pub(super) fn record(&mut self) {
        if std::mem::replace(&mut self.is_recorded, true) {
            return;
        }
        let (spans, purpose) = (&self.session.trace.spans, Purpose::of(&self.hop.place));
        let (work, reading) =
            (Work::Download { bytes: self.got }, self.began.elapsed().saturating_sub(self.storing));
        spans.add(work, Some(self.host()), Some(&purpose), self.began, reading);
        if let (Part::Layer(layer), false) = (purpose.part, self.storing.is_zero()) {
            spans.add_local(Work::Store { layer }, self.storing);
        }
    }
}

/// One that fails or is interrupted has taken time too.
impl Drop for Download<'_> {
    fn drop(&mut self) {
        self.record();
    }
}
