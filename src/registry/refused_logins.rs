//! The logins that hosts refuse. Each is sent only a few times, since more can lock its account.
//!
//! A refusal may be about the login, or only about one repository. So after a few the login is
//! tested alone, as `docker login` does, and only a refusal of that stops it for every image.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use http::StatusCode;
use ring::hmac;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{
    memo::lock,
    model::{
        Host, RefusalReason, SharedRun, exponential,
        observation::{Refusal, WithheldLogin},
    },
};

/// With the test that follows, that is as often as one real pull sends a login.
const REFUSALS_BEFORE_TEST: u32 = 4;
/// The same, on one of several nodes.
const SHARED_REFUSALS_BEFORE_TEST: u32 = 2;
/// Where the test cannot tell, each further repository gets one try, up to this many in all.
const MAX_REFUSALS: u32 = 8;
/// An account may be unlocked, so an agent tries again. The pause doubles.
const FIRST_PAUSE: Duration = Duration::from_mins(15);
const LONGEST_PAUSE: Duration = Duration::from_hours(6);
/// Beyond this many, the records that hold nothing back are dropped.
const MAX_RECORDS: usize = 256;

pub struct RefusedLogins {
    key: hmac::Key,
    refused_elsewhere: BTreeSet<String>,
    refusals_before_test: u32,
    /// By the id of the host and the login.
    records: Mutex<HashMap<String, Arc<Record>>>,
}

#[derive(Default)]
struct Record {
    /// Unless the login is known to work, requests with it go one at a time.
    queue: Arc<tokio::sync::Mutex<()>>,
    /// Held while the login is tested alone, since that decides whether it may be sent again.
    test: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

/// What has happened since the host last took the login.
#[derive(Default)]
struct State {
    skips_queue: bool,
    refusals: u32,
    last_refusal: Option<Refusal>,
    /// The ids of the repositories for which it was refused.
    repositories: BTreeSet<String>,
    pause: Option<Pause>,
    pauses: u32,
    runtime_has_tried: bool,
}

struct Pause {
    until: Instant,
    /// The login is refused alone too, and so for every repository.
    is_total: bool,
}

/// How a login fares with no repository.
pub enum LoginTest {
    Accepted,
    Refused(Box<Refusal>),
    Unclear,
}

/// The right to send a login once.
pub struct Turn {
    record: Arc<Record>,
    repository: String,
    refusals_before_test: u32,
    _place_in_queue: Option<OwnedMutexGuard<()>>,
}

impl RefusedLogins {
    pub fn new(run: &SharedRun) -> Self {
        let is_alone = run.share.of <= 1;
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, run.key.as_bytes()),
            refused_elsewhere: run.refused_logins.clone(),
            refusals_before_test: if is_alone {
                REFUSALS_BEFORE_TEST
            } else {
                SHARED_REFUSALS_BEFORE_TEST
            },
            records: Mutex::default(),
        }
    }

    /// Waits until `authorization` may be sent to `host` for this repository, or says why not.
    pub async fn turn(
        &self,
        host: &Host,
        authorization: &[u8],
        repository: &str,
    ) -> Result<Turn, WithheldLogin> {
        let login = self.id(host.to_string().as_bytes(), authorization);
        let repository = self.id(login.as_bytes(), repository.as_bytes());
        if [&login, &repository].iter().any(|&id| self.refused_elsewhere.contains(id)) {
            return Err(WithheldLogin { refusal: None, is_sure: true });
        }
        let record = self.record(login);
        let must_queue = || !lock(&record.state).skips_queue;
        let mut place_in_queue = None;
        if must_queue() {
            place_in_queue = Some(record.queue.clone().lock_owned().await).filter(|_| must_queue());
        }
        drop(record.test.lock().await);
        lock(&record.state).admit(&repository, self.refusals_before_test)?;
        Ok(Turn {
            record,
            repository,
            refusals_before_test: self.refusals_before_test,
            _place_in_queue: place_in_queue,
        })
    }

    /// The ids that other nodes need not send again. A 403 may be about this node's address.
    pub fn ids(&self) -> BTreeSet<String> {
        let mut ids = BTreeSet::new();
        for (login, record) in &*lock(&self.records) {
            let state = lock(&record.state);
            let status = state.last_refusal.as_ref().map(|refusal| refusal.status);
            if status != Some(StatusCode::FORBIDDEN) {
                ids.extend(state.repositories.iter().cloned());
                ids.extend(state.pause.as_ref().filter(|it| it.is_total).map(|_| login.clone()));
            }
        }
        ids
    }

    /// Whether the runtime may be asked to send a login that `host` refuses. It may, once.
    pub fn let_runtime_try(&self, host: &Host, authorization: &[u8]) -> bool {
        let record = self.record(self.id(host.to_string().as_bytes(), authorization));
        let mut state = lock(&record.state);
        !std::mem::replace(&mut state.runtime_has_tried, true)
    }

    /// Gives each login that is held back one more try.
    pub fn end_pauses(&self) {
        for record in lock(&self.records).values() {
            if let Some(pause) = &mut lock(&record.state).pause {
                pause.until = Instant::now();
            }
        }
    }

    fn record(&self, login: String) -> Arc<Record> {
        let mut records = lock(&self.records);
        if records.len() >= MAX_RECORDS {
            let is_paused = |state: &State| {
                state.pause.as_ref().is_some_and(|pause| pause.until > Instant::now())
            };
            records.retain(|_, it| Arc::strong_count(it) > 1 || is_paused(&lock(&it.state)));
        }
        records.entry(login).or_default().clone()
    }

    fn id(&self, first: &[u8], second: &[u8]) -> String {
        let tag = hmac::sign(&self.key, &[first, b"\n", second].concat());
        let start = tag.as_ref().first_chunk().expect("SHA-256 has 32 bytes");
        format!("{:016x}", u64::from_be_bytes(*start))
    }
}

impl State {
    fn admit(&mut self, repository: &str, refusals_before_test: u32) -> Result<(), WithheldLogin> {
        let Some(pause) = &self.pause else { return Ok(()) };
        if pause.until <= Instant::now() {
            *self =
                Self { refusals: refusals_before_test - 1, pauses: self.pauses, ..Self::default() };
            return Ok(());
        }
        let is_sure = pause.is_total || self.repositories.contains(repository);
        if is_sure || self.refusals >= MAX_REFUSALS {
            return Err(WithheldLogin {
                refusal: self.last_refusal.clone().map(Box::new),
                is_sure,
            });
        }
        Ok(())
    }
}

impl Turn {
    pub fn accepted(self) {
        *lock(&self.record.state) = State { skips_queue: true, ..State::default() };
    }

    /// The host did not answer. That takes long, so others need not wait to learn it in turn.
    pub fn unanswered(self) {
        let mut state = lock(&self.record.state);
        state.skips_queue = state.refusals == 0;
    }

    /// The login was refused `times` in this turn. `test` is run if that makes too many.
    pub async fn refused(
        self,
        refusal: Option<Refusal>,
        times: u32,
        test: impl Future<Output = LoginTest>,
    ) {
        // That is said of the account, and each further try may make it last longer.
        let reason = refusal.as_ref().and_then(|refusal| refusal.reason.as_ref());
        let is_locked = reason == Some(&RefusalReason::LockedAccount);
        {
            let mut state = lock(&self.record.state);
            state.skips_queue = false;
            state.refusals += times;
            state.repositories.insert(self.repository.clone());
            state.last_refusal = refusal;
            if !is_locked && (state.refusals < self.refusals_before_test || state.pause.is_some()) {
                return;
            }
            let until = Instant::now() + exponential(FIRST_PAUSE, LONGEST_PAUSE, state.pauses);
            state.pause = Some(Pause { until, is_total: is_locked });
            state.pauses += 1;
        }
        if is_locked {
            return;
        }
        let record = self.record.clone();
        let _testing = record.test.lock().await;
        match test.await {
            LoginTest::Accepted => self.accepted(),
            LoginTest::Refused(refusal) => {
                let mut state = lock(&self.record.state);
                if let Some(pause) = &mut state.pause {
                    pause.is_total = true;
                    state.last_refusal = Some(*refusal);
                }
            }
            LoginTest::Unclear => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Cause, Share},
        verdict::fixtures::{UPSTREAM, refused},
    };

    fn refusal(status: u16) -> Refusal {
        refused(UPSTREAM, Cause::BadCredentials, status).refusal().unwrap().clone()
    }

    fn refused_alone() -> LoginTest {
        LoginTest::Refused(Box::new(refusal(401)))
    }

    /// For each of 12 repositories: `r` if the host refused it, `W` if the login was withheld as
    /// sure to fail, and `?` if it was withheld without that.
    async fn ask(logins: &RefusedLogins, login: &str, test: fn() -> LoginTest) -> String {
        let mut marks = String::new();
        for repository in 0..12 {
            let host = Host::new(UPSTREAM, None);
            match logins.turn(&host, login.as_bytes(), &repository.to_string()).await {
                Ok(turn) => {
                    turn.refused(Some(refusal(401)), 1, async { test() }).await;
                    marks.push('r');
                }
                Err(withheld) => marks.push(if withheld.is_sure { 'W' } else { '?' }),
            }
        }
        marks
    }

    #[tokio::test]
    async fn only_a_refusal_of_the_login_itself_decides_other_repositories() {
        let tests: [(fn() -> LoginTest, _); 3] = [
            (refused_alone, "rrrrWWWWWWWW"),
            (|| LoginTest::Accepted, "rrrrrrrrrrrr"),
            (|| LoginTest::Unclear, "rrrrrrrr????"),
        ];
        for (test, expected) in tests {
            assert_eq!(ask(&RefusedLogins::new(&SharedRun::default()), "a", test).await, expected);
        }
    }

    #[tokio::test]
    async fn an_account_that_is_said_to_be_locked_gets_no_further_try() {
        let logins = RefusedLogins::new(&SharedRun::default());
        let locked = Refusal { reason: Some(RefusalReason::LockedAccount), ..refusal(429) };
        let turn = logins.turn(&Host::new(UPSTREAM, None), b"a", "first").await.ok().unwrap();
        turn.refused(Some(locked), 1, async { panic!("the login was tested") }).await;
        assert_eq!(ask(&logins, "a", refused_alone).await, "WWWWWWWWWWWW");
    }

    #[tokio::test(start_paused = true)]
    async fn it_is_tried_again_when_it_changes_or_after_a_pause_that_doubles() {
        let logins = RefusedLogins::new(&SharedRun::default());
        ask(&logins, "old", refused_alone).await;
        assert_eq!(ask(&logins, "new", refused_alone).await, "rrrrWWWWWWWW");
        for expected in ["rWWWWWWWWWWW", "WWWWWWWWWWWW", "rWWWWWWWWWWW"] {
            tokio::time::advance(FIRST_PAUSE).await;
            assert_eq!(ask(&logins, "old", refused_alone).await, expected);
        }
    }

    #[tokio::test]
    async fn another_node_withholds_the_same_login_in_the_same_run() {
        let share = Share { index: 0, of: 9 };
        let run = SharedRun { key: "run".into(), share, ..SharedRun::default() };
        let first = RefusedLogins::new(&run);
        assert_eq!(ask(&first, "old", refused_alone).await, "rrWWWWWWWWWW");
        let told = SharedRun { refused_logins: first.ids(), ..run };
        let other_run = SharedRun { key: "other".into(), ..told.clone() };
        for (run, login, expected) in [(&told, "old", 0), (&told, "new", 2), (&other_run, "old", 2)]
        {
            let marks = ask(&RefusedLogins::new(run), login, refused_alone).await;
            assert_eq!(marks.matches('r').count(), expected, "{login}");
        }
    }
}
