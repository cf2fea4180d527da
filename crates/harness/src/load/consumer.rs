//! One receiving thread: reads the clock once per batch, then checks each copy.
//!
//! A consumer's work on a copy is time in which it takes no other. The thread goes on serving its
//! other consumers meanwhile, so a thousand of them need no more threads than one.

use std::collections::VecDeque;
use std::time::Duration;

use routebench_engine::QueueId;

use super::checker::Checker;
use super::gauges::Gauge;
use super::idler::Idler;
use super::recorder::Recorder;
use super::run::{LONGEST_WAIT, Run, nanos};
use super::target::{Consumer, Delivery};
use crate::TargetError;

/// The most copies in one call.
const BATCH: usize = 512;

/// With no rate, a consumer in process lets copies gather for this many nanoseconds between looks.
/// Each look takes cache lines from the producer's core, which slows the target that it measures.
const GATHERING: u64 = 16_000;

/// Work of this length is slept through. A sleep would overshoot anything shorter by too much.
pub(super) const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

pub(super) struct ConsumerThread<'a> {
    run: &'a Run<'a>,
    gauge: &'a Gauge,
    pub(super) checker: Checker<'a>,
    pub(super) recorder: Recorder,
    /// First arrivals of copies that belong in their queue.
    pub(super) arrived: u64,
    /// Those of them that were still queued when the time for work was up.
    pub(super) left_over: u64,
    /// When the last of the others was done.
    pub(super) last_done: u64,
    pub(super) overflowed: Vec<(QueueId, u64)>,
    /// For each of the checker's queues.
    pub(super) keeps_through_outage: Vec<bool>,
}

/// Which consumers can take a copy now, and which are at work on one.
#[derive(Default)]
struct Roster {
    ready: Vec<usize>,
    /// With when each is done. All work takes equally long, so they are in order.
    working: VecDeque<(u64, usize, Delivery)>,
    /// By consumer, whether it is in either list.
    is_listed: Vec<bool>,
}

impl Roster {
    #[inline]
    fn wake(&mut self, consumer: usize) {
        if consumer >= self.is_listed.len() {
            self.is_listed.resize(consumer + 1, false);
        }
        if !std::mem::replace(&mut self.is_listed[consumer], true) {
            self.ready.push(consumer);
        }
    }
}

impl<'a> ConsumerThread<'a> {
    pub(super) fn new(run: &'a Run<'a>, thread: usize) -> Self {
        Self {
            run,
            gauge: &run.gauges.consumers[thread],
            checker: Checker::new(&run.layout, thread, run.capabilities.ordered),
            recorder: run.recorder(),
            arrived: 0,
            left_over: 0,
            last_done: 0,
            overflowed: Vec::new(),
            keeps_through_outage: Vec::new(),
        }
    }

    /// Receives until the run is over and nothing is left.
    pub(super) fn consume(
        &mut self,
        end: &mut dyn Consumer,
        clock: &impl Fn() -> u64,
    ) -> Result<(), TargetError> {
        let run = self.run;
        let work = nanos(run.load.settings().work) * u64::from(!run.spec.is_warm_up);
        // An idle loop in process has no other use for the clock, which would slow its answer.
        let needs_time = work > 0 || !run.pauses.is_empty() || !run.capabilities.in_process;
        let time = || if needs_time { clock() } else { 0 };
        let (mut roster, mut woken) = (Roster::default(), Vec::new());
        let (mut deliveries, mut now) = (Vec::with_capacity(BATCH), time());
        let gathers = run.capabilities.in_process && run.profile.is_none() && work == 0;
        let (idler, mut next_look) = (Idler::new(&run.load.variant), 0);
        while !run.is_abandoned() {
            if gathers && roster.ready.is_empty() {
                while clock() < next_look {
                    idler.pause();
                }
                next_look = clock() + GATHERING;
            }
            self.gauge.show_life();
            // Read first: finding nothing is final only if it was looked for after the end.
            let is_over = run.is_over();
            let timeout = self.timeout(&roster, now, is_over);
            let (waited, before) = (end.wait(timeout, &mut woken), now);
            woken.drain(..).for_each(|consumer| roster.wake(consumer));
            now = time();
            while let Some((_, consumer, copy)) = roster.working.pop_front_if(|it| it.0 <= now) {
                self.record(now, &[copy], false);
                end.acknowledge(consumer);
                roster.ready.push(consumer);
            }
            if self.pause_left(now).is_some() {
                waited?;
                continue;
            }
            let works = work > 0 && !run.is_stopping() && now <= run.give_up;
            let (most, mut kept) = (if works { 1 } else { BATCH }, 0);
            let mut is_idle = roster.working.is_empty();
            for at in 0..roster.ready.len() {
                let consumer = roster.ready[at];
                let received = end.receive(consumer, most, &mut deliveries);
                is_idle &= deliveries.is_empty();
                match deliveries[..] {
                    [] => roster.is_listed[consumer] = false,
                    // The copy may have been sent since `now`, and its work cannot begin before that.
                    [copy] if works => roster.working.push_back((clock() + work, consumer, copy)),
                    _ => {
                        self.record(clock(), &deliveries, work > 0);
                        end.acknowledge(consumer);
                        roster.is_listed[consumer] = deliveries.len() >= most;
                        roster.ready[kept] = consumer;
                        kept += usize::from(deliveries.len() >= most);
                    }
                }
                deliveries.clear();
                received?;
            }
            roster.ready.truncate(kept);
            waited?;
            if is_idle && is_over {
                break;
            } else if is_idle
                && needs_time
                && !(end.may_hold_copies_back() && run.gauges.totals().awaited > 0)
            {
                // Time in which this thread was not running proves no copy to be missing.
                (self.gauge).add_listening(now.saturating_sub(before).min(nanos(timeout)));
            }
        }
        self.overflowed = end.overflowed();
        let queues = self.checker.queues.iter();
        (self.keeps_through_outage).extend(queues.map(|&queue| end.keeps_through_outage(queue)));
        end.finish()
    }

    /// The nanoseconds until consumers go on, if they are paused at `now`.
    #[inline]
    fn pause_left(&self, now: u64) -> Option<u64> {
        let pauses = &self.run.pauses;
        let pause = pauses.get(pauses.partition_point(|pause| pause.end <= now))?;
        (pause.start <= now && !self.run.is_stopping()).then(|| pause.end - now)
    }

    #[inline]
    fn timeout(&self, roster: &Roster, now: u64, is_over: bool) -> Duration {
        let paused = self.pause_left(now);
        if paused.is_none() && (is_over || !roster.ready.is_empty()) {
            return Duration::ZERO;
        }
        let is_short = self.run.load.settings().work < SHORTEST_SLEEP;
        let done = roster
            .working
            .front()
            .map(|it| it.0.saturating_sub(now) * u64::from(!is_short));
        let next = paused.into_iter().chain(done).min();
        next.map_or(LONGEST_WAIT, |it| {
            Duration::from_nanos(it).min(LONGEST_WAIT)
        })
    }

    /// Checks and times `deliveries`, which are `left_over` if they went without their work.
    #[inline]
    fn record(&mut self, now: u64, deliveries: &[Delivery], left_over: bool) {
        let skipped_before = self.checker.skipped;
        self.checker.fetch(deliveries);
        let first_arrivals = deliveries.iter().filter(|&&it| self.checker.check(it));
        let arrived = first_arrivals.count() as u64;

        // Only the producers of this shard share this consumer's clock.
        let own = self.run.first_stream..self.run.first_stream + self.run.load.variant.producers;
        let stamps = deliveries.iter().map(|delivery| delivery.stamp);
        let timed = stamps.filter(|stamp| own.contains(&stamp.stream()));
        let samples = timed.map(|stamp| (stamp.lag(), stamp.service(now)));
        self.gauge.add_latency(self.recorder.complete(now, samples));

        // Where order is kept, a copy that has been overtaken is no longer awaited.
        let departed = match self.run.capabilities.ordered {
            true => (arrived + self.checker.skipped).wrapping_sub(skipped_before),
            false => arrived,
        };
        let bucket = self.recorder.bucket(now);
        bucket.departed += departed as i64;
        self.arrived += arrived;
        if left_over {
            self.left_over += arrived;
        } else {
            bucket.delivered += arrived;
            self.last_done = now;
        }
        self.gauge.add(arrived, departed);
    }
}
