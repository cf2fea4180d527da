//! What one or more runs measured.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use routebench_matcher::CacheUse;
use routebench_results::load::{
    Backlog, Limit, MessageList, Outage, Slice, Traffic, faults_in_words,
};
use routebench_results::{Counts, Histogram, new_histogram};

use super::accounting::DeliveryAccounting;
use super::consumer::{ConsumerThread, SHORTEST_SLEEP};
use super::faults::{FaultKind, Faults};
use super::producer::{ProducerThread, ProducerTime, Sent};
use super::recorder::absorb;
use super::run::{Ending, Run};
use crate::meter::{BrokerUsage, NodeHistory, Watch};
use crate::scenario::Arrivals;
use crate::{Halt, machine};

/// The outcome of a run, or the sum of a cell's runs. Times are in nanoseconds.
pub(crate) struct Measured {
    /// Why it did not end well, unless it did.
    pub(crate) halt: Option<Halt>,
    pub(crate) counts: Counts,
    pub(crate) latency: Histogram,
    /// From the actual send, and to the target's confirm.
    pub(crate) service: Histogram,
    pub(crate) confirm: Histogram,
    pub(crate) timeline: Vec<Slice>,
    pub(crate) faults: Vec<String>,
    pub(crate) traffic: Vec<Traffic>,
    pub(crate) outages: Vec<Outage>,
    pub(crate) lost_messages: Vec<MessageList>,
    pub(crate) redelivered_messages: Vec<MessageList>,
    pub(crate) alarm: Option<String>,
    /// When its first message was due.
    pub(crate) began: Instant,
    pub(crate) backlogs: Vec<Backlog>,
    pub(crate) broker_usage: BrokerUsage,
    pub(crate) cache_use: CacheUse,
    /// The planned length, or the real one if a message limit or a stop cut it short.
    pub(crate) planned: u64,
    /// The same, up to the last send and up to the last delivery if those came later.
    pub(crate) sending: u64,
    pub(crate) elapsed: u64,
    pub(crate) is_paced: bool,
    pub(crate) in_process: bool,
    /// An outage that the run was set to go through, and not a broker hanging up on a slow consumer.
    pub(super) had_failover: bool,
    /// The copies that the messages sent call for, in all shards' queues.
    pub(crate) copies_sent: u64,
    pub(crate) unsent: u64,
    pub(crate) rejected: u64,
    /// How late the latest producer's last message went.
    pub(crate) final_lag: u64,
    pub(crate) producers: u64,
    pub(crate) time: ProducerTime,
    /// For how long other programs kept a thread from its core, where that shows.
    pub(crate) disturbance: u64,
    /// The generator's own, where the target is another process.
    pub(crate) cpu: Option<Duration>,
}

impl Measured {
    pub(super) fn new(
        run: &Run,
        mut producers: Vec<ProducerThread>,
        consumers: &[ConsumerThread],
        cpu: Option<Duration>,
    ) -> Self {
        let (mut recorder, mut confirm) = (run.recorder(), new_histogram());
        let (mut sent, mut faults, mut time) =
            (Vec::new(), Faults::default(), ProducerTime::default());
        for thread in &mut producers {
            sent.extend(thread.take_sent());
            recorder.absorb(&thread.recorder);
            absorb(&mut confirm, &thread.confirm_latency);
            faults.absorb(&thread.faults);
            time.add(thread.time);
        }
        sent.sort_unstable_by_key(|it| it.stream);
        let accounts = DeliveryAccounting::new(run, &sent, consumers, faults);
        let last_send = recorder.last;
        consumers
            .iter()
            .for_each(|it| recorder.absorb(&it.recorder));
        // A shard's copies arrive elsewhere, so its rate is that of its sending.
        let last_done = consumers
            .iter()
            .map(|it| it.last_done)
            .filter(|_| run.shards == 1);
        let last = last_done.fold(last_send, u64::max);
        let planned = match (&run.profile, run.ending()) {
            (Some(_), Ending::Drained) => run.end,
            _ => run.end.min(last),
        };
        let planned = planned.max(1);
        let sum = |field: fn(&Sent) -> u64| sent.iter().map(field).sum::<u64>();
        let (workload, timeline) = (
            &run.load.workload,
            recorder.timeline(planned, !consumers.is_empty()),
        );
        let gaps = Vec::from_iter(
            run.outages()
                .iter()
                .map(|it| (it.start as f64 / 1e9, it.end as f64 / 1e9)),
        );
        Self {
            halt: verdict(run, &accounts),
            counts: accounts.counts,
            outages: Outage::all(&gaps, &timeline),
            lost_messages: [&accounts.faults, &accounts.discarded]
                .map(|it| it.lists(FaultKind::Lost, workload))
                .concat(),
            redelivered_messages: accounts.redelivered.lists(FaultKind::Duplicated, workload),
            timeline,
            latency: recorder.latency,
            service: recorder.service,
            confirm,
            faults: accounts.faults.examples(workload, &run.layout.origins),
            traffic: accounts.traffic,
            alarm: producers.iter().find_map(|it| it.alarm.clone()),
            began: Instant::now(),
            backlogs: Vec::new(),
            broker_usage: BrokerUsage::default(),
            cache_use: CacheUse::default(),
            planned,
            sending: planned.max(last_send),
            elapsed: planned.max(last),
            is_paced: run.profile.is_some(),
            in_process: run.capabilities.in_process,
            had_failover: run.load.scenario.broker.reconnect && !gaps.is_empty(),
            copies_sent: sum(|it| it.copies),
            unsent: sum(|it| it.unsent),
            rejected: sum(|it| it.rejected.iter().map(|it| it.end - it.start).sum()),
            final_lag: sent.iter().map(|it| it.final_lag).max().unwrap_or(0),
            producers: sent.len() as u64,
            time,
            disturbance: disturbance(run, accounts.counts.published),
            cpu: cpu.filter(|_| !run.capabilities.in_process),
        }
    }

    /// Adds the run that came after this one.
    pub(crate) fn absorb(&mut self, mut next: Self) {
        let offset = self.timeline.last().map_or(0.0, |it| it.start + it.seconds);
        next.timeline.iter_mut().for_each(|it| it.start += offset);
        next.outages.iter_mut().for_each(|it| it.start += offset);
        self.outages.append(&mut next.outages);
        self.lost_messages.append(&mut next.lost_messages);
        self.redelivered_messages
            .append(&mut next.redelivered_messages);
        self.timeline.append(&mut next.timeline);
        self.counts.add(&next.counts);
        absorb(&mut self.latency, &next.latency);
        absorb(&mut self.service, &next.service);
        absorb(&mut self.confirm, &next.confirm);
        (self.halt, self.faults) = (next.halt, next.faults);
        self.alarm = self.alarm.take().or(next.alarm);
        self.broker_usage.absorb(next.broker_usage);
        self.cache_use = self.cache_use + next.cache_use;
        self.had_failover |= next.had_failover;
        self.planned += next.planned;
        self.sending += next.sending;
        self.elapsed += next.elapsed;
        self.copies_sent += next.copies_sent;
        self.unsent += next.unsent;
        self.rejected += next.rejected;
        self.final_lag += next.final_lag;
        self.time.add(next.time);
        self.disturbance += next.disturbance;
        self.cpu = self.cpu.zip(next.cpu).map(|(a, b)| a + b);
    }

    /// Ends `watch`, and takes from it what the broker used during this run.
    pub(crate) fn add_broker_usage(&mut self, watch: Watch) {
        let (nodes, own_cpu) = watch.finish();
        self.broker_usage = BrokerUsage::of(&nodes, self.began, &mut self.timeline);
        // In an outage, a node that cannot be read is the one that has failed.
        if self.outages.is_empty() && nodes.iter().any(NodeHistory::lacks_an_end) {
            self.broker_usage.forget_cpu_time();
        }
        self.cpu = self.cpu.map(|it| it.saturating_sub(own_cpu));
    }

    /// Whether any copy may still be in a queue.
    pub(crate) fn has_leftovers(&self) -> bool {
        self.counts
            .copies
            .is_some_and(|it| it.delivered != self.copies_sent || !self.outages.is_empty())
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.planned as f64 / 1e9
    }

    /// The messages that were carried to the end. One whose copies did not all arrive counts in part.
    pub(crate) fn messages_per_second(&self) -> f64 {
        self.counts.published as f64 * self.delivered_share() * 1e9 / self.elapsed as f64
    }

    /// The part of the copies that reached a consumer, or 1 where this run cannot know.
    pub(super) fn delivered_share(&self) -> f64 {
        let copies = self
            .counts
            .copies
            .filter(|it| it.expected > 0 && self.traffic.is_empty());
        copies.map_or(1.0, |it| it.delivered as f64 / it.expected as f64)
    }

    /// Which side was too slow, if the run fell behind or, with no schedule, never had to wait.
    pub(crate) fn limited_by(&self) -> Option<Limit> {
        let ProducerTime { blocked, busy, .. } = self.time;
        if !self.is_paced {
            // A short run fits in the buffers, which says nothing about who is slower.
            let flat_out = busy / self.producers > 500_000_000 && blocked < busy / 10;
            return (flat_out && !self.in_process).then_some(Limit::Generator);
        }
        let tolerance = (self.planned / 20).max(20_000_000);
        let copies = self.counts.copies.unwrap_or_default();
        if self.unsent > 0 || self.final_lag > tolerance {
            Some(if self.generator_is_slower() {
                Limit::Generator
            } else {
                Limit::Target
            })
        } else {
            // The last message's own latency is no backlog, so deliveries get more room.
            let is_late = self.elapsed - self.planned > (2 * tolerance).max(250_000_000);
            let was_cut = self.halt.is_none() && copies.queued > 0;
            let has_dropped = copies.discarded > 0 && !self.had_failover;
            (is_late || was_cut || has_dropped || copies.overflowed > 0).then_some(Limit::Target)
        }
    }

    /// Whether the producers spent nearly all their time on work of their own.
    pub(crate) fn generator_is_saturated(&self) -> bool {
        self.generator_is_slower() && self.time.busy / self.producers > self.planned / 10 * 8
    }

    /// Whether the producers spent longer on their own work than in, or waiting for, the target.
    fn generator_is_slower(&self) -> bool {
        let inside = self.time.in_publish * u64::from(self.in_process);
        self.time.busy.saturating_sub(inside) > self.time.blocked + inside
    }
}

fn verdict(run: &Run, accounts: &DeliveryAccounting) -> Option<Halt> {
    if let Some(halt) = run.failure() {
        return Some(halt.clone());
    }
    let copies = accounts.counts.copies.unwrap_or_default();
    let reordered = accounts.faults.count(FaultKind::Reordered);
    if let Some(faults) = faults_in_words(&copies, reordered) {
        return Some(Halt::Wrong(match run.capabilities.other_cause_of_loss {
            Some(cause) if copies.lost > 0 => format!("{faults}; {cause}"),
            _ => faults,
        }));
    }
    if !accounts.counts.balanced() {
        return Some(Halt::failed(
            "the counts do not add up, which is a fault in routebench",
        ));
    }
    (run.ending() == Ending::CutShort).then_some(Halt::Interrupted)
}

/// A thread that has a core to itself and never sleeps is off it only if something else is on it.
fn disturbance(run: &Run, published: u64) -> u64 {
    let (variant, settings) = (run.load.variant, run.load.settings());
    let gap = run.end.saturating_mul(variant.producers as u64) / published.max(1);
    let only_spins = run.capabilities.in_process
        && variant.churn == 0
        && variant.producers + variant.consumers <= machine::cores()
        && settings.work < SHORTEST_SLEEP
        && settings.steps.is_empty()
        && settings.arrivals != Arrivals::Bursts
        && gap <= 1_000_000;
    run.off_core.load(Ordering::Relaxed) * u64::from(only_spins)
}
