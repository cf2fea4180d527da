//! One round: a warm-up and then each pass, on all producers at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use routebench_matcher::CacheUse;
use routebench_results::Histogram;

use super::worker::{Cursor, Worker};
use crate::churn::Churn;
use crate::load::share_of;
use crate::lookup::Stopwatch;
use crate::supervisor::{Step, Supervisor, Watchdog};
use crate::{Binder, Clock, Expected, Halt, Interrupt, Pass};

/// The longest that a worker plans to go without looking at the clock.
const LONGEST_SPAN: Duration = Duration::from_millis(100);

/// One pass of a round. It ends after its length, or after its messages if it has a number.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) pass: Pass,
    pub(super) length: Duration,
    pub(super) messages: Option<u64>,
}

/// What all producers of a round are given.
pub(super) struct RoundSpec {
    pub(super) warm_up: Duration,
    pub(super) parts: Vec<Part>,
    pub(super) batch: u64,
    pub(super) warm_up_cursor: Cursor,
    pub(super) cursor: Cursor,
    /// What every answer is checked against, if anything.
    pub(super) expected: Option<Arc<Expected>>,
}

/// What one round measured. A figure is absent if its pass was left out.
#[derive(Default)]
pub(super) struct Round {
    /// Cost per producer through the batch interface.
    pub(super) ns_per_message: Option<f64>,
    /// Cost per producer, one call at a time.
    pub(super) ns_per_message_single: Option<f64>,
    pub(super) latency: Option<Histogram>,
    pub(super) cache_use: CacheUse,
    /// What the round was lent.
    pub(super) workers: Vec<Worker>,
    pub(super) churn: Option<Churn>,
}

/// One producer's part in a pass.
#[derive(Clone, Copy, Debug)]
struct Tally {
    messages: u64,
    timed_ns: u64,
    cache_use: CacheUse,
    /// Nanoseconds from the start of the round.
    start: u64,
    end: u64,
}

struct Shared {
    spec: RoundSpec,
    producers: usize,
    producing: AtomicUsize,
    barrier: Barrier,
    origin: u64,
    interrupt: Interrupt,
    watchdog: Arc<Watchdog>,
}

enum Finished {
    Worker(Worker, Vec<Tally>, Option<Histogram>),
    Churn(Box<Churn>),
}

impl Shared {
    fn is_stopping(&self) -> bool {
        self.interrupt.is_set() || self.watchdog.is_abandoned()
    }

    fn produce(&self, index: usize, mut worker: Worker) -> Result<Finished, Halt> {
        let (spec, clock) = (&self.spec, Clock::get());
        let mut watch = Stopwatch::new(spec.batch, Some(clock));
        let mut run = |part: Part, cursor: &Cursor| {
            let most = (part.messages).map_or(u64::MAX, |all| share_of(all, index, self.producers));
            // Spans fit in a third of the pass, so that a slow matcher ends on time.
            let [length, span] =
                [part.length, LONGEST_SPAN.min(part.length / 3)].map(|it| it.as_nanos() as u64);
            let cache_use = worker.cache_use();
            self.barrier.wait();
            let start = clock.nanos(self.origin, clock.now());
            let mut tally = Tally {
                messages: 0,
                timed_ns: 0,
                cache_use,
                start,
                end: start,
            };
            while tally.messages < most && tally.end <= start + length && !self.is_stopping() {
                let count = worker.span_for(span).min(most - tally.messages);
                let expected = spec.expected.as_deref();
                let nanos = worker.send(part.pass, (cursor, count), &mut watch, expected)?;
                tally.messages += count;
                tally.timed_ns = tally.timed_ns.saturating_add(nanos);
                tally.end = clock.nanos(self.origin, clock.now());
                self.watchdog.reset();
            }
            tally.cache_use = worker.cache_use() - cache_use;
            Ok::<_, Halt>(tally)
        };
        let warm_up = Part {
            pass: Pass::Batch,
            length: spec.warm_up,
            messages: None,
        };
        run(warm_up, &spec.warm_up_cursor)?;
        let tallies = spec.parts.iter().map(|&part| run(part, &spec.cursor));
        let tallies = tallies.collect::<Result<_, _>>()?;
        self.producing.fetch_sub(1, Ordering::Relaxed);
        Ok(Finished::Worker(worker, tallies, watch.latency))
    }
}

/// The cost per producer, from the time between the first start and the last end.
///
/// Adding up each thread's own rate would credit threads that took turns with running at once.
fn cost(tallies: &[Tally]) -> f64 {
    let sum = |figure: fn(&Tally) -> u64| tallies.iter().map(figure).sum::<u64>() as f64;
    let first = tallies.iter().map(|tally| tally.start).min().unwrap_or(0);
    let last = tallies.iter().map(|tally| tally.end).max().unwrap_or(0);
    let timed_share = sum(|tally| tally.timed_ns) / sum(|tally| tally.end - tally.start);
    (last - first) as f64 * timed_share * tallies.len() as f64 / sum(|tally| tally.messages)
}

/// Runs `spec` on each of `workers`, while bindings change if there are `changes`.
pub(super) fn run(
    supervisor: &Supervisor,
    spec: RoundSpec,
    workers: Vec<Worker>,
    changes: Option<(Box<dyn Binder>, Churn)>,
) -> Result<Round, Halt> {
    let shared = Arc::new(Shared {
        spec,
        producers: workers.len(),
        producing: AtomicUsize::new(workers.len()),
        barrier: Barrier::new(workers.len()),
        origin: Clock::get().now(),
        interrupt: supervisor.interrupt.clone(),
        watchdog: supervisor.watchdog.clone(),
    });
    let mut jobs = Vec::<Box<dyn FnOnce() -> Result<Finished, Halt> + Send>>::new();
    if let Some((mut binder, mut churn)) = changes {
        let shared = shared.clone();
        jobs.push(Box::new(move || {
            let goes_on = || shared.producing.load(Ordering::Relaxed) > 0 && !shared.is_stopping();
            churn.run(&mut *binder, goes_on)?;
            Ok(Finished::Churn(Box::new(churn)))
        }));
    }
    for (index, worker) in workers.into_iter().enumerate() {
        let shared = shared.clone();
        jobs.push(Box::new(move || shared.produce(index, worker)));
    }

    let (mut round, mut tallies) = (Round::default(), Vec::new());
    for finished in supervisor.run_all(Step::new("a round", 2 * LONGEST_SPAN), jobs)? {
        match finished {
            Finished::Churn(churn) => round.churn = Some(*churn),
            Finished::Worker(worker, own, latency) => {
                round.workers.push(worker);
                tallies.push(own);
                round.latency = round
                    .latency
                    .into_iter()
                    .chain(latency)
                    .reduce(|a, b| a + b);
            }
        }
    }
    let cost_of = |pass| {
        let part = shared
            .spec
            .parts
            .iter()
            .position(|part| part.pass == pass)?;
        // Another program's clock may be too coarse to see a short pass, which is then not free.
        Some(cost(&Vec::from_iter(tallies.iter().map(|own| own[part])))).filter(|&ns| ns > 0.0)
    };
    round.cache_use = tallies.iter().flatten().map(|it| it.cache_use).sum();
    round.ns_per_message = cost_of(Pass::Batch);
    round.ns_per_message_single = cost_of(Pass::Single);
    Ok(round)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(start: u64, end: u64, timed_ns: u64) -> Tally {
        Tally {
            messages: 10,
            timed_ns,
            cache_use: CacheUse::default(),
            start,
            end,
        }
    }

    #[test]
    fn making_messages_is_left_out_of_the_cost() {
        assert_eq!(cost(&[tally(0, 1000, 500)]), 50.0);
    }

    #[test]
    fn producers_that_take_turns_do_not_scale() {
        assert_eq!(cost(&[tally(0, 500, 500), tally(0, 500, 500)]), 50.0);
        assert_eq!(cost(&[tally(0, 500, 500), tally(500, 1000, 500)]), 100.0);
    }
}
