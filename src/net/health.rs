//! Whether a host is worth waiting for. One that never answered costs one wait in all; one that has
//! answered is given time to come back.

use std::{sync::Mutex, time::Duration};

use tokio::sync::watch;

use super::{connector::Failed, follow_up::HealthCheck};
use crate::memo::lock;

/// The seconds before each look at a host that has stopped answering.
const PAUSES: [u64; 4] = [0, 1, 2, 4];

#[derive(Default)]
struct State {
    has_answered: bool,
    /// The fault since which it has not answered.
    outage: Option<Failed>,
}

#[derive(Default)]
pub struct Health {
    state: Mutex<State>,
    /// Held by the one request that looks for the host's return.
    watch: tokio::sync::Mutex<()>,
    dead: watch::Sender<Option<Failed>>,
}

impl Health {
    pub fn has_answered(&self) -> bool {
        lock(&self.state).has_answered
    }

    pub fn is_dead(&self) -> bool {
        self.dead.borrow().is_some()
    }

    pub fn note_answer(&self) {
        *lock(&self.state) = State { has_answered: true, outage: None };
    }

    /// `is_costly`: it is not worth waiting for again.
    pub fn note_failure(&self, failed: &Failed, is_costly: bool) {
        let mut state = lock(&self.state);
        if state.has_answered {
            state.outage = Some(failed.clone());
        } else if is_costly {
            self.dead.send_replace(Some(failed.clone()));
        }
    }

    /// Ends once the host is known to be dead, with what showed that.
    pub async fn known_dead(&self) -> Option<Failed> {
        let mut dead = self.dead.subscribe();
        dead.wait_for(Option::is_some).await.ok().and_then(|failed| failed.clone())
    }

    /// Waits out an outage, if there is one. A host that stays silent is dead from then on.
    /// `look` is told whether it is the last.
    pub async fn recover<F: Future<Output = HealthCheck>>(
        &self,
        look: impl Fn(bool) -> F,
    ) -> Result<(), Failed> {
        let _watch = self.watch.lock().await;
        let mut health = HealthCheck::Answers;
        for pause in PAUSES {
            if lock(&self.state).outage.is_none() {
                break;
            }
            tokio::time::sleep(Duration::from_secs(pause)).await;
            health = look(Some(&pause) == PAUSES.last()).await;
            if health == HealthCheck::Answers {
                self.note_answer();
            }
        }
        let mut state = lock(&self.state);
        if let Some(failed) = state.outage.take().filter(|_| health != HealthCheck::Answers) {
            state.has_answered = false;
            if health == HealthCheck::Silent {
                self.dead.send_replace(Some(failed));
            }
        }
        self.dead.borrow().clone().map_or(Ok(()), Err)
    }
}
