//! Idle connections.

use std::{collections::HashMap, sync::Mutex};

use super::{Request, connection::Connection, request::Key};
use crate::memo::lock;

const MAX_IDLE_FOR_A_HOST: usize = 16;
const MAX_IDLE: usize = 128;

#[derive(Default)]
struct Idle {
    by_key: HashMap<Key, Vec<Connection>>,
    in_all: usize,
}

#[derive(Default)]
pub struct Pool(Mutex<Idle>);

impl Pool {
    pub fn idle(&self, request: &Request) -> usize {
        lock(&self.0).by_key.get(&request.key()).map_or(0, Vec::len)
    }

    pub fn take(&self, request: &Request) -> Option<Connection> {
        let mut idle = lock(&self.0);
        let connection = idle.by_key.get_mut(&request.key())?.pop()?;
        idle.in_all -= 1;
        Some(connection)
    }

    pub fn put_back(&self, request: &Request, connection: Connection) {
        let Idle { by_key, in_all } = &mut *lock(&self.0);
        let idle = by_key.entry(request.key()).or_default();
        if *in_all < MAX_IDLE && idle.len() < MAX_IDLE_FOR_A_HOST {
            idle.push(connection);
            *in_all += 1;
        }
    }

    /// Closes those to the request's host.
    pub fn close(&self, request: &Request) {
        while self.take(request).is_some() {}
    }

    /// Closes all but `most` of those with this key.
    pub fn keep(&self, key: &Key, most: usize) {
        let Idle { by_key, in_all } = &mut *lock(&self.0);
        if let Some(idle) = by_key.get_mut(key) {
            // The oldest are the likeliest to have been closed by the host.
            *in_all -= idle.drain(..idle.len().saturating_sub(most)).count();
        }
    }

    pub fn close_all(&self) {
        *lock(&self.0) = Idle::default();
    }
}
