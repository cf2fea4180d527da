//! Closed-loop rounds: how a cell without queues or a rate is measured.
//!
//! A timestamp for each message would swamp a lookup of a few nanoseconds, so whole stretches are
//! timed, and latency has a pass of its own.

mod round;
mod worker;

use std::time::{Duration, Instant};

use routebench_matcher::CacheUse;
use routebench_results::{Cell, Histogram, Latency, Rounds, new_histogram, units};

use self::round::{Part, RoundSpec};
pub(crate) use self::worker::{Cursor, Worker};
use crate::churn::Churn;
use crate::expected::message_counts;
use crate::load::share_of;
use crate::scenario::Variant;
use crate::{Halt, Pass, Scenario, Trial, cache, machine};

/// A matcher that waits on one miss at a time refills a cache at about 500 MB a second.
const WARM_UP_NS_PER_BYTE: u64 = 2;

/// A round under churn starts with every change compiled. Timing waits for about two recompiles, so
/// that as many changes have piled up as there would be in one long run.
const BUILDS_TO_SETTLE: u32 = 4;

/// Each pass's share of a round, in percent.
const SHARES: [(Pass, u32); 3] = [(Pass::Batch, 45), (Pass::Single, 35), (Pass::Latency, 20)];

/// A cell that has run this many times its duration, warm-ups included, gets no more rounds.
const PATIENCE: u32 = 4;

/// Rounds that even the slowest matcher gets: as many as a ranking needs.
const FEWEST_ROUNDS: u64 = 4;

/// Under a limit, a round has this many messages or more, and is warmed up as one of this length.
const LIMITED_ROUND: (u64, Duration) = (1_000, Duration::from_millis(100));

/// The rounds of one cell so far. The caller decides when each runs, so that cells can alternate.
pub struct Series {
    variant: Variant,
    rounds: Rounds,
    latency: Histogram,
    cache_use: CacheUse,
    churn: Option<Churn>,
    /// Under a limit: the limit, and the messages that were timed, from the pool's start.
    limited: Option<(u64, Cursor)>,
    done: u64,
    spent: Duration,
}

impl Series {
    /// A cell with no rounds yet.
    pub fn new(variant: Variant) -> Self {
        Self {
            variant,
            rounds: Rounds::default(),
            latency: new_histogram(),
            cache_use: CacheUse::default(),
            churn: None,
            limited: None,
            done: 0,
            spent: Duration::ZERO,
        }
    }

    /// Runs the next of the scenario's rounds on `trial`, and says whether more are to come.
    pub(crate) fn next_round(
        &mut self,
        trial: &mut Trial,
        scenario: &Scenario,
    ) -> Result<bool, Halt> {
        let limit = scenario.load.limit;
        let most = limit.map_or(u64::MAX, |limit| (limit / LIMITED_ROUND.0).max(1));
        let rounds = scenario.rounds.min(most);
        if self.done == 0 {
            self.limited = limit.map(|limit| (limit, Cursor::at(0)));
            let (topology, rate) = (&trial.workload.topology, self.variant.churn);
            let churn = (rate > 0).then(|| Churn::new(topology, rate, scenario.seed, (0, 1)));
            self.churn = churn.transpose()?;
        }
        let (length, started) = (scenario.duration / rounds as u32, Instant::now());
        let messages = limit.map(|limit| share_of(limit, self.done as usize, rounds as usize));
        let mut percent_left = 100;
        let parts = SHARES.map(|(pass, percent)| {
            let [before, after] = [percent_left, percent_left - percent].map(u64::from);
            percent_left -= percent;
            let messages = messages.map(|all| all * before / 100 - all * after / 100);
            Part {
                pass,
                length: length * percent / 100,
                messages,
            }
        });
        let usual = limit.map_or(length, |_| length.min(LIMITED_ROUND.1));
        let mut warm_up = warm_up(trial, usual, 2 * usual);
        if self.churn.is_some() {
            warm_up = warm_up.max(trial.build_time() * BUILDS_TO_SETTLE);
        }
        self.run(trial, warm_up, parts.into())?;
        self.rounds.calibration_ns.push(machine::calibration_ns());
        (self.done, self.spent) = (self.done + 1, self.spent + started.elapsed());
        let patience = scenario.duration.max(Duration::from_millis(100)) * PATIENCE;
        Ok(self.done < rounds && (self.done < FEWEST_ROUNDS || self.spent <= patience))
    }

    /// Times each of `passes` for its own length, after a warm-up no longer than they are.
    pub fn round_of(&mut self, trial: &mut Trial, passes: &[(Pass, Duration)]) -> Result<(), Halt> {
        let length = passes.iter().map(|pass| pass.1).sum();
        let parts = passes.iter().map(|&(pass, length)| Part {
            pass,
            length,
            messages: None,
        });
        self.run(trial, warm_up(trial, length, length), parts.collect())
    }

    /// Sends exactly `messages` through the batch interface, on the calling thread and with no
    /// time limit. Only matching runs below the symbol `routebench_timed_loop`.
    pub fn count(&self, trial: &mut Trial, messages: u64) -> Result<(), Halt> {
        trial.ensure_workers(1)?;
        trial.workers[0].count(&trial.cursor, messages, self.variant.batch)
    }

    fn run(
        &mut self,
        trial: &mut Trial,
        warm_up: Duration,
        mut parts: Vec<Part>,
    ) -> Result<(), Halt> {
        let (producers, subject) = (self.variant.producers, trial.subject()?.clone());
        trial.ensure_workers(producers)?;
        parts.retain(|part| trial.workers[0].offers(part.pass));
        let binder = (self.churn.as_ref()).map(|_| subject.binder().ok_or_else(Churn::unsupported));
        let spec = RoundSpec {
            warm_up,
            parts,
            batch: self.variant.batch,
            warm_up_cursor: trial.cursor.clone(),
            cursor: (self.limited.as_ref())
                .map_or(&trial.cursor, |it| &it.1)
                .clone(),
            expected: trial.expected.clone().filter(|_| trial.verifies_answers),
        };
        let changes = binder.transpose()?.zip(self.churn.take());
        let busy = trial.workers.drain(..producers).collect();
        let round = round::run(&trial.supervisor, spec, busy, changes)?;
        trial.workers.splice(0..0, round.workers);
        self.churn = round.churn;
        self.cache_use = self.cache_use + round.cache_use;

        let rounds = &mut self.rounds;
        let rate = round.ns_per_message.map(|ns| producers as f64 * 1e9 / ns);
        rounds.messages_per_second.extend(rate);
        rounds.ns_per_message.extend(round.ns_per_message);
        rounds
            .ns_per_message_single
            .extend(round.ns_per_message_single);
        if let Some(latency) = round.latency {
            (rounds.p99_ns).extend(Latency::percentile(&latency, 0.99).map(|ns| ns as f64));
            self.latency += latency;
        }
        subject.end_turn()
    }

    /// `blank`, with the figures of the rounds so far.
    pub fn cell(&self, trial: &Trial, blank: Cell) -> Cell {
        let (mut cell, producers) = (trial.cell(blank), self.variant.producers);
        cell.latency_ns = Latency::of(&self.latency);
        cell.cache_hit_rate = cache::hit_rate(self.cache_use);
        cell.set_rounds(Rounds {
            build_seconds: cell.rounds.build_seconds.clone(),
            ..self.rounds.clone()
        });
        // Of an even number of rounds, the median rate would be higher than the median cost allows.
        cell.messages_per_second = cell.ns_per_message.map(|ns| producers as f64 * 1e9 / ns);
        self.churn.iter().for_each(|churn| churn.fill(&mut cell));
        if let (Some((limit, timed)), Some(expected)) = (&self.limited, &trial.expected) {
            let sent = timed.position();
            let outcomes = expected.outcome_counts(&expected.occurrences(std::iter::once(0..sent)));
            cell.counts = Some(message_counts(sent, &outcomes));
            cell.warnings
                .extend(crate::load::limit_warning(sent, *limit));
            if sent < LIMITED_ROUND.0 {
                (cell.ns_per_message, cell.ns_per_message_single) = (None, None);
                cell.messages_per_second = None;
                cell.warnings.push(crate::load::TOO_SHORT.to_owned());
            }
        }
        if producers > machine::cores() {
            cell.warnings.push(format!(
                "{producers} producers share {}, so their costs include waiting for one; \
                 use fewer --producers",
                units::plural(machine::cores() as u64, "core")
            ));
        }
        cell.warnings.extend(
            cell.counts
                .as_ref()
                .and_then(crate::load::unroutable_warning),
        );
        cell
    }
}

/// The other matchers' rounds have emptied the caches, and a larger table refills more slowly.
fn warm_up(trial: &Trial, length: Duration, most: Duration) -> Duration {
    Duration::from_nanos(trial.bytes().saturating_mul(WARM_UP_NS_PER_BYTE)).clamp(length / 6, most)
}
