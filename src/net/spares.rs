//! Connections to one host that are being opened ahead of the requests that will use them.

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::memo::lock;

/// One that takes longer may be stuck, and the request opens its own.
const PATIENCE: Duration = Duration::from_secs(1);

/// The oldest first. Each ends once its connection is idle, or has failed.
#[derive(Default)]
pub struct Spares(Mutex<VecDeque<AbortOnDropHandle<()>>>);

impl Spares {
    /// How many are under way that no request waits for.
    pub fn count(&self) -> usize {
        let mut spares = lock(&self.0);
        spares.retain(|spare| !spare.is_finished());
        spares.len()
    }

    pub fn add(&self, open: impl Future<Output = ()> + Send + 'static) {
        lock(&self.0).push_back(AbortOnDropHandle::new(tokio::spawn(open)));
    }

    /// Waits for the oldest, which is open sooner than a new connection would be.
    pub async fn wait_for_one(&self) {
        let unfinished = {
            let mut spares = lock(&self.0);
            std::iter::from_fn(|| spares.pop_front()).find(|spare| !spare.is_finished())
        };
        if let Some(spare) = unfinished {
            let _ = timeout(PATIENCE, spare).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join3;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_request_waits_for_a_spare_of_its_own_but_not_for_long() {
        let (spares, began, soon) = (Spares::default(), Instant::now(), PATIENCE / 10);
        spares.add(async {});
        spares.add(sleep(soon * 2));
        spares.add(std::future::pending());
        sleep(soon).await;
        let wait = async || {
            spares.wait_for_one().await;
            began.elapsed()
        };
        assert_eq!(join3(wait(), wait(), wait()).await, (soon * 2, soon + PATIENCE, soon));
        assert_eq!(spares.count(), 0);
    }
}
