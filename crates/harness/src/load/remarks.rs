//! Turns what was measured into a cell, and says in words what may make its figures mislead.

use routebench_results::load::{Limit, Load, SHARD_WARNING};
use routebench_results::{Cell, Counts, Latency, units};

use super::measured::Measured;
use super::spec::CellLoad;
use crate::{Halt, cache, machine};

pub(crate) const TOO_SHORT: &str = "the run was too short to give a rate; send more";

/// A closed loop of fewer seconds mostly measures its threads starting.
const SHORTEST_LOOP: f64 = 0.005;

pub(crate) fn unroutable_warning(counts: &Counts) -> Option<String> {
    (counts.published > 0 && counts.routed == 0).then(|| {
        format!(
            "ALL {} messages were unroutable, so only misses were measured; check the exchange \
             and the keys",
            units::grouped(counts.published)
        )
    })
}

pub(crate) fn limit_warning(published: u64, limit: u64) -> Option<String> {
    (published < limit).then(|| {
        let limit = units::exact(limit);
        format!("time ran out before the limit of {limit} messages; raise --duration")
    })
}

impl Measured {
    /// Writes the outcome into `cell`. A wrong cell gets its counts and examples, and no timing.
    pub(crate) fn fill(self, load: &CellLoad, mut cell: Cell) -> Cell {
        if let Some(halt) = &self.halt {
            cell = halt.end(cell);
        }
        let published = self.counts.published;
        cell.counts = Some(self.counts);
        cell.mean_fanout = (published > 0).then(|| self.copies_sent as f64 / published as f64);
        cell.cache_hit_rate = cache::hit_rate(self.cache_use);
        cell.warnings.extend(unroutable_warning(&self.counts));
        self.warn_of_shortfalls(load, &mut cell.warnings);
        self.warn_of_setting(load, &mut cell.warnings);
        cell.load.outages.clone_from(&self.outages);
        cell.load.lost_messages.clone_from(&self.lost_messages);
        cell.load
            .redelivered_messages
            .clone_from(&self.redelivered_messages);
        if let Some(Halt::Wrong(_)) = self.halt {
            (cell.load.faults, cell.load.traffic) = (self.faults, self.traffic);
            return cell;
        }
        let is_timed = self.is_paced || published > 0 && self.seconds() >= SHORTEST_LOOP;
        if !is_timed && cell.is_ok() {
            cell.warnings.push(TOO_SHORT.to_owned());
        }
        cell.messages_per_second = is_timed.then(|| self.messages_per_second());
        cell.latency_ns = Latency::of(&self.latency);
        let per_second = |count: u64, nanos: u64| count as f64 * 1e9 / nanos as f64;
        let ran_to_plan = self.is_paced && self.halt.is_none();
        let copies = self.counts.copies.filter(|_| is_timed);
        cell.load = Load {
            offered_per_second: ran_to_plan
                .then(|| per_second(published + self.unsent, self.planned)),
            accepted_per_second: copies
                .map(|_| per_second(published - self.rejected, self.sending)),
            delivered_per_second: copies.map(|it| per_second(it.delivered, self.elapsed)),
            unsent: (self.unsent > 0).then_some(self.unsent),
            limited_by: self.limited_by(),
            service_ns: Latency::of(&self.service).filter(|_| self.is_paced),
            confirm_ns: Latency::of(&self.confirm),
            blocked_seconds: (self.counts.copies)
                .map(|_| self.time.blocked as f64 / 1e9 / self.producers as f64),
            cpu_seconds: self.cpu.map(|it| it.as_secs_f64()),
            timeline: self.timeline,
            faults: self.faults,
            traffic: self.traffic,
            backlogs: self.backlogs,
            ..cell.load
        };
        self.broker_usage.fill(&mut cell);
        cell
    }

    fn warn_of_shortfalls(&self, load: &CellLoad, warnings: &mut Vec<String>) {
        let achieved = units::rate(self.messages_per_second());
        warnings.extend(self.limited_by().map(|limit| match limit {
            Limit::Target => {
                format!("the target did not keep up with the rate: it carried {achieved}")
            }
            Limit::Generator => format!(
                "the load generator, not the target, was the limit at {achieved}; add --producers"
            ),
        }));
        warnings.extend(
            (self.alarm.iter()).map(|cause| format!("the broker raised an alarm: {cause}")),
        );
        let copies = self.counts.copies.unwrap_or_default();
        let ended_well = self.halt.is_none();
        for (count, remark) in [
            (
                self.unsent,
                "overdue messages that were never sent, so that the latencies are lower bounds",
            ),
            (
                copies.overflowed,
                match self.outages.is_empty() {
                    true => {
                        "copies that full queues turned away (raise --queue-limit or --consumers)"
                    }
                    false => "copies that the broker rejected, as their queues were full or down",
                },
            ),
            (
                copies.discarded,
                "copies that were dropped, as the target's guarantee allows, and have no latency",
            ),
            (
                copies.queued * u64::from(ended_well),
                "copies still queued at the end, so that the latencies are lower bounds",
            ),
        ] {
            warnings.extend((count > 0).then(|| format!("{remark}: {}", units::grouped(count))));
        }
        let shards = load.shard().1 as u64;
        if let Some(limit) = load.settings().limit.filter(|_| ended_well) {
            // A shard's part may be a message for each producer short of an even share.
            let as_whole = (self.counts.published + (shards - 1) * self.producers) * shards;
            warnings.extend(limit_warning(as_whole, limit));
        }
    }

    fn warn_of_setting(&self, load: &CellLoad, warnings: &mut Vec<String>) {
        let (variant, shards) = (load.variant, load.shard().1);
        let threads = variant.producers + variant.consumers;
        if self.in_process && threads > machine::cores() {
            let cores = units::plural(machine::cores() as u64, "core");
            warnings.push(format!(
                "{threads} threads share {cores}, so latency includes waiting for a core"
            ));
        }
        if self.disturbance > self.planned / 100 {
            warnings.push(format!(
                "other programs took a core for {}, which lengthens the tail",
                units::nanoseconds(self.disturbance as f64)
            ));
        }
        let queues = load.expected.queue_count().div_ceil(shards);
        if variant.consumers > queues {
            let idle = units::plural((variant.consumers - queues) as u64, "consumer");
            warnings.push(format!(
                "{idle} had no queue; to have several compete for one, use --consumers-per-queue"
            ));
        }
        if shards > 1 {
            warnings.push(SHARD_WARNING.to_owned());
        }
    }
}
