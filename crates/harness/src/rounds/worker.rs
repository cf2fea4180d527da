//! One producer of closed-loop rounds.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use routebench_matcher::CacheUse;

use crate::lookup::Stopwatch;
use crate::scenario::DEFAULT_BATCH;
use crate::{Clock, Expected, Halt, Lookup, Pass};

/// The next unsent position. No two producers or passes share one.
#[derive(Clone)]
pub(crate) struct Cursor(Arc<AtomicU64>);

impl Cursor {
    pub(crate) fn at(position: u64) -> Self {
        Self(Arc::new(AtomicU64::new(position)))
    }

    pub(crate) fn position(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    fn claim(&self, count: u64) -> Range<u64> {
        let start = self.0.fetch_add(count, Ordering::Relaxed);
        start..start + count
    }
}

/// A way into a subject, and what is known of its speed.
pub(crate) struct Worker {
    lookup: Box<dyn Lookup>,
    last_span: u64,
    ns_per_message: f64,
}

impl Worker {
    pub(crate) fn new(lookup: Box<dyn Lookup>) -> Self {
        Self {
            lookup,
            last_span: 0,
            ns_per_message: 0.0,
        }
    }

    pub(crate) fn cache_use(&self) -> CacheUse {
        self.lookup.cache_use()
    }

    pub(crate) fn offers(&self, pass: Pass) -> bool {
        self.lookup.offers(pass)
    }

    /// Sends exactly `messages` in batches, in spans that do not depend on the clock.
    pub(crate) fn count(&mut self, cursor: &Cursor, messages: u64, batch: u64) -> Result<(), Halt> {
        let (mut watch, span) = (
            Stopwatch::new(batch, Some(Clock::get())),
            self.lookup.longest_span(),
        );
        for sent in (0..messages).step_by(span as usize) {
            let positions = cursor.claim(span.min(messages - sent));
            self.lookup.time(Pass::Batch, positions, &mut watch)?;
        }
        Ok(())
    }

    /// How many messages take about `nanos`, in whole batches where those fit.
    pub(crate) fn span_for(&self, nanos: u64) -> u64 {
        let fitting = (nanos as f64 / self.ns_per_message.max(0.1)) as u64;
        let most = self.lookup.longest_span().min(self.last_span * 16);
        match fitting.min(most).max(1) {
            count if count >= DEFAULT_BATCH => count - count % DEFAULT_BATCH,
            count => count,
        }
    }

    /// Sends the next `count` messages, checks them if it can, and gives their nanoseconds.
    pub(crate) fn send(
        &mut self,
        pass: Pass,
        (cursor, count): (&Cursor, u64),
        watch: &mut Stopwatch,
        expected: Option<&Expected>,
    ) -> Result<u64, Halt> {
        let positions = cursor.claim(count);
        let timing = self.lookup.time(pass, positions.clone(), watch)?;
        if let Some(expected) = expected {
            expected.verify(positions, timing.checksum)?;
        }
        (self.last_span, self.ns_per_message) = (count, timing.nanos as f64 / count as f64);
        Ok(timing.nanos)
    }
}
