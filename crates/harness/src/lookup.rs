//! One thread's way to ask a subject for routes, and the timed loops that all subjects share.

use std::hint::black_box;
use std::ops::Range;

use routebench_engine::{Message, Outcome, Table};
use routebench_matcher::CacheUse;
use routebench_results::{Histogram, new_histogram};

use crate::scenario::DEFAULT_BATCH;
use crate::{Clock, Halt};

/// The ways in which messages are timed. Each has its own share of a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Through the batch interface.
    Batch,
    /// One call at a time.
    Single,
    /// One call at a time, with the clock read after each.
    Latency,
}

/// A message whose answer is checked.
#[derive(Clone, Debug)]
pub struct Probe {
    /// Its place in the pool, unless it was altered or made up.
    pub(crate) index: Option<usize>,
    pub(crate) key: Vec<u8>,
    exchange: String,
    headers: Table,
    mandatory: bool,
}

impl Probe {
    pub(crate) fn new(index: Option<usize>, message: Message<'_>) -> Self {
        Self {
            index,
            key: message.routing_key.to_vec(),
            exchange: message.exchange.to_owned(),
            headers: message.headers.clone(),
            mandatory: message.mandatory,
        }
    }

    pub(crate) fn message(&self) -> Message<'_> {
        Message {
            exchange: &self.exchange,
            routing_key: &self.key,
            headers: &self.headers,
            mandatory: self.mandatory,
        }
    }
}

/// What became of a probe. The ids are sorted, and any repeats are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub(crate) outcome: Outcome,
    pub(crate) ids: Vec<u32>,
}

impl Answer {
    pub(crate) fn new(outcome: Outcome, ids: &[u32]) -> Self {
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        Self { outcome, ids }
    }

    /// A matcher's answer, which has no outcome but to be empty or not.
    pub(crate) fn matched(ids: &[u32]) -> Self {
        match ids {
            [] => Self::new(Outcome::Dropped, ids),
            _ => Self::new(Outcome::Routed, ids),
        }
    }
}

/// How long some messages took, and what their answers were.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub(crate) nanos: u64,
    /// The sum of [`checksum`] over all answers.
    pub(crate) checksum: u32,
}

/// One thread's way into a subject. [`routing_lookup`](crate::routing_lookup) makes one.
pub trait Lookup: Send {
    /// Answers `probes` through the same call that `pass` times.
    fn answer(&mut self, probes: &[Probe], pass: Pass) -> Result<Vec<Answer>, Halt>;

    /// Sends the messages at `positions`. Getting them ready is not timed.
    fn time(
        &mut self,
        pass: Pass,
        positions: Range<u64>,
        watch: &mut Stopwatch,
    ) -> Result<Timing, Halt>;

    /// The most messages that one call of [`time`](Self::time) should get: enough to hide the
    /// cost of the clock, and few enough that their references stay in the cache.
    fn longest_span(&self) -> u64 {
        8 * DEFAULT_BATCH
    }

    /// Whether it can be timed in this way.
    fn offers(&self, _pass: Pass) -> bool {
        true
    }

    /// How the matcher chose to handle its bindings.
    fn strategy(&self) -> Option<String> {
        None
    }

    /// How many of its lookups so far came from a cache of recent keys.
    fn cache_use(&self) -> CacheUse {
        CacheUse::default()
    }
}

/// Reads every id, as whoever asked for them would. The count makes a missing id 0 show too.
#[inline(always)]
pub(crate) fn checksum(ids: &[u32]) -> u32 {
    (ids.iter()).fold(ids.len() as u32, |sum, &id| sum.wrapping_add(id))
}

/// Empties `buffer` for items of another lifetime. The standard library keeps its memory.
#[inline]
pub fn recycle<T, U>(mut buffer: Vec<T>) -> Vec<U> {
    buffer.clear();
    buffer.into_iter().filter_map(|_| None).collect()
}

/// Times loops.
pub struct Stopwatch {
    /// `None` under scheduled load, which reads the clock itself.
    clock: Option<&'static Clock>,
    batch: usize,
    /// Made on first use, as it is larger than many a matcher.
    pub(crate) latency: Option<Histogram>,
    ticks: Vec<u64>,
}

impl Stopwatch {
    /// One that gives the batch interface up to `batch` messages in a call.
    pub(crate) fn new(batch: u64, clock: Option<&'static Clock>) -> Self {
        Self {
            clock,
            batch: batch as usize,
            latency: None,
            ticks: Vec::new(),
        }
    }

    /// Times `pass` on `subject`, whose two calls each return the [`checksum`] of their answers.
    #[inline]
    pub(crate) fn time<S, M>(
        &mut self,
        pass: Pass,
        (subject, messages): (&mut S, &[M]),
        mut single: impl FnMut(&mut S, &M) -> u32,
        mut batch: impl FnMut(&mut S, &[M]) -> u32,
    ) -> Timing {
        match (pass, self.clock) {
            (Pass::Batch, _) if self.batch > 1 => {
                self.all(messages.chunks(self.batch).map(|it| batch(subject, it)))
            }
            (Pass::Latency, Some(clock)) => {
                self.each(clock, messages.iter().map(|it| single(subject, it)))
            }
            _ => self.all(messages.iter().map(|it| single(subject, it))),
        }
    }

    fn all(&self, mut calls: impl Iterator<Item = u32>) -> Timing {
        let start = self.clock.map(|clock| (clock, clock.now_fenced()));
        let checksum = routebench_timed_loop(&mut || calls.by_ref().fold(0, u32::wrapping_add));
        let nanos = start.map_or(0, |(clock, start)| clock.nanos(start, clock.now_fenced()));
        Timing { nanos, checksum }
    }

    fn each(&mut self, clock: &Clock, calls: impl ExactSizeIterator<Item = u32>) -> Timing {
        self.ticks.resize(calls.len(), 0);
        let (mut checksum, start) = (0_u32, clock.now_fenced());
        for (tick, answer) in self.ticks.iter_mut().zip(calls) {
            checksum = checksum.wrapping_add(black_box(answer));
            *tick = clock.now_fenced();
        }
        let (latency, mut last) = (self.latency.get_or_insert_with(new_histogram), start);
        for &tick in &self.ticks {
            *latency += clock.nanos(std::mem::replace(&mut last, tick), tick);
        }
        let nanos = clock.nanos(start, last);
        Timing { nanos, checksum }
    }
}

/// All timed work and nothing else runs below this symbol, so a profiler can count it alone.
#[inline(never)]
#[unsafe(no_mangle)]
fn routebench_timed_loop(work: &mut dyn FnMut() -> u32) -> u32 {
    black_box(work())
}
