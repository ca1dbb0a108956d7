//! A limit on what several downloads may take together.

use std::sync::atomic::{AtomicU64, Ordering};

/// It counts the bytes that arrive, since a manifest need not state a layer's size.
pub struct Budget {
    pub(super) limit: u64,
    spent: AtomicU64,
}

impl Budget {
    pub fn new(limit: u64, spent: u64) -> Self {
        Self { limit, spent: spent.into() }
    }

    /// What was spent and the limit, once it is past that.
    pub fn overrun(&self) -> Option<(u64, u64)> {
        let spent = self.spent.load(Ordering::Relaxed);
        (spent > self.limit).then_some((spent, self.limit))
    }

    /// False once more than the limit is spent.
    pub(super) fn spend(&self, bytes: u64) -> bool {
        self.spent.fetch_add(bytes, Ordering::Relaxed) + bytes <= self.limit
    }
}
