//! The one interface between the load generator and whatever carries the load.
//!
//! The generator owns the threads, the schedule and the accounts. A target only moves messages: it
//! lends out one end for each thread, and an end may serve many connections. Every call works on a
//! batch, and only `wait` may sleep.

use std::ops::Range;
use std::time::{Duration, Instant};

use routebench_engine::QueueId;
use routebench_matcher::CacheUse;

use super::stamp::Stamp;
use crate::{Binder, TargetError};

/// Something that routes messages to queues: an engine in this process, or a broker.
pub trait Target: Send {
    /// Lends out the ends for one run. Each producer's sequence numbers start at 0 again.
    ///
    /// With `has_leftovers`, copies of the last run may still be queued, and must not be delivered.
    fn open(&mut self, has_leftovers: bool) -> Result<Ends<'_>, TargetError>;

    /// What a reader of the results may want to know about it, such as a broker's version.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// What it does otherwise than the workload asks, so that figures may mislead.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Removes what the target set up. Called once, also after an error or an interrupt.
    fn close(&mut self) -> Result<(), TargetError> {
        Ok(())
    }
}

/// What a target promises for a message that it has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// It may drop a copy, which is then counted as `discarded`.
    AtMostOnce,
    /// Every copy arrives. One comes twice only after a connection was lost.
    AtLeastOnce,
}

/// What the generator needs to know about a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetCapabilities {
    /// Whether the target's own work is done inside the calls, on the generator's threads.
    pub in_process: bool,
    /// Whether a missing copy is a fault.
    pub guarantee: Guarantee,
    /// Whether each queue's copies arrive in the order that their producer sent them.
    pub ordered: bool,
    /// How many messages a producer may have unanswered, or `None` if it gets no answers.
    ///
    /// The generator keeps to the window: a publisher need not count.
    pub confirm_window: Option<usize>,
    /// The length at which a queue turns messages away without telling anyone, if it does so.
    ///
    /// Missing copies are then `overflowed`, not `lost`, at a queue that can have been that long.
    pub silent_queue_limit: Option<u64>,
    /// How long consumers must listen in vain before a copy that is still missing is given up.
    pub patience: Duration,
    /// What, apart from a fault, can make a copy vanish. It is named whenever one is `lost`.
    pub other_cause_of_loss: Option<&'static str>,
}

impl TargetCapabilities {
    /// Those of an engine in this process.
    pub const IN_PROCESS: Self = Self {
        in_process: true,
        guarantee: Guarantee::AtLeastOnce,
        ordered: true,
        confirm_window: None,
        silent_queue_limit: None,
        // Whatever a publisher has taken is at once there for its consumers to see.
        patience: Duration::ZERO,
        other_cause_of_loss: None,
    };
}

/// The ends of a target, each for one thread.
pub struct Ends<'a> {
    /// Of `n` of them, number `p % n` serves producer `p`, and calls it `p / n`.
    pub publishers: Vec<Box<dyn Publisher + 'a>>,
    /// With none, a message is done when `publish` has taken it.
    pub consumers: Vec<Box<dyn Consumer + 'a>>,
    /// Needed only under churn.
    pub binder: Option<Box<dyn Binder + 'a>>,
}

impl<'a> Ends<'a> {
    /// The ends of a target that keeps its publishers and consumers from run to run.
    pub fn lent<P, C>(
        publishers: &'a mut [P],
        consumers: &'a mut [C],
        binder: Box<dyn Binder + 'a>,
    ) -> Self
    where
        &'a mut P: Publisher,
        &'a mut C: Consumer,
    {
        Self {
            publishers: publishers.iter_mut().map(|it| Box::new(it) as _).collect(),
            consumers: consumers.iter_mut().map(|it| Box::new(it) as _).collect(),
            binder: Some(binder),
        }
    }
}

/// Messages to send, which a [`MessageFeed`](crate::MessageFeed) gives for their positions.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// The position of the first. The others follow it.
    pub first: u64,
    /// What each body must begin with.
    pub stamps: &'a [Stamp],
}

impl Batch<'_> {
    /// The positions of all its messages.
    #[inline]
    pub fn positions(&self) -> Range<u64> {
        self.first..self.first + self.stamps.len() as u64
    }
}

/// One thread's end for sending, for one or more producers.
pub trait Publisher: Send {
    /// Takes as many messages from the front of `batch` as `producer` can without waiting, and
    /// says how many. It may keep them in a buffer until the next [`wait`](Self::wait).
    fn publish(&mut self, producer: usize, batch: Batch<'_>) -> Result<usize, TargetError>;

    /// Sends what is buffered, and appends what the target has answered to which producer. It
    /// sleeps for up to `timeout`, but returns early once it has a receipt or has room again.
    ///
    /// It follows every round of `publish`, with a zero `timeout` when more messages are due.
    fn wait(
        &mut self,
        timeout: Duration,
        receipts: &mut Vec<(usize, Receipt)>,
    ) -> Result<(), TargetError>;

    /// Whether everything taken has reached the target. Called once all has been sent.
    fn is_flushed(&mut self) -> bool {
        true
    }

    /// The whole target's gaps in service since the last call. The first end is asked, after a run.
    fn outages(&mut self) -> Vec<Range<Instant>> {
        Vec::new()
    }

    /// How many of its lookups so far came from a cache of recent keys, where it routes itself.
    fn cache_use(&self) -> CacheUse {
        CacheUse::default()
    }
}

/// A target's answer to a producer. Numbers are those of [`Stamp::sequence`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// The target answered one message, or with `multiple` all up to it that are still unanswered.
    Settled {
        /// The message.
        sequence: u64,
        /// Whether earlier ones are meant too.
        multiple: bool,
        /// False if some queue turned it away. It may have reached its other queues.
        accepted: bool,
    },
    /// The message came back as unroutable.
    Returned(u64),
    /// The target is in distress and has stopped taking messages, for this reason.
    Alarm(String),
}

/// A copy that reached a consumer.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    /// The queue that it came from.
    pub queue: QueueId,
    /// From [`Stamp::read`] on its body.
    pub stamp: Stamp,
}

/// One thread's end for receiving, for one or more consumers, which it numbers from 0.
pub trait Consumer: Send {
    /// The queues that this end alone receives from, numbered as in the workload's topology.
    ///
    /// Queue `q` belongs to shard `q % shards`.
    fn queues(&mut self) -> Vec<QueueId>;

    /// Sends what is buffered, and appends the consumers for which something may have arrived. If
    /// there are none, it sleeps for up to `timeout` or until there are.
    fn wait(&mut self, timeout: Duration, ready: &mut Vec<usize>) -> Result<(), TargetError>;

    /// Appends up to `most` of the copies that have arrived for `consumer`.
    fn receive(
        &mut self,
        consumer: usize,
        most: usize,
        deliveries: &mut Vec<Delivery>,
    ) -> Result<(), TargetError>;

    /// Acknowledges all that `consumer` has received.
    fn acknowledge(&mut self, consumer: usize);

    /// Whether the target may be holding copies back for a while, so that silence proves no loss.
    fn may_hold_copies_back(&self) -> bool {
        false
    }

    /// Ends a run. An error says that some queue has not been listened to until the end.
    fn finish(&mut self) -> Result<(), TargetError> {
        Ok(())
    }

    /// Whether a copy that `queue` lacks after an outage is a fault, and not just `discarded`.
    fn keeps_through_outage(&self, _queue: QueueId) -> bool {
        true
    }

    /// Each queue that dropped copies in this run because it was full, with their number.
    /// Called once, after the last `receive`.
    fn overflowed(&mut self) -> Vec<(QueueId, u64)> {
        Vec::new()
    }
}
