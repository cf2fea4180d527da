//! One thread's consumers, each with a connection of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use routebench_engine::QueueId;
use routebench_harness::TargetError;
use routebench_harness::load::{self, Delivery};

use super::connections::{Connections, News};
use super::deferred::DeferredAcks;
use super::outages::Outages;
use super::protocol::{Client, Deployment, Event};
use super::reconnect::Role;

/// A connection is not read while its consumer is behind by more than its prefetch, so that a broker
/// with no flow control of its own meets the backlog. However many queues it has, this is enough.
const MOST_WAITING: usize = 1 << 16;

/// What a binder hears from the thread that reads its connection.
pub(super) enum Reply {
    Changed,
    /// No reply will come.
    Stopped,
}

pub(super) struct Consumer<D: Deployment> {
    deployment: Arc<D>,
    connections: Connections<D::Client>,
    queues: Vec<QueueId>,
    inboxes: Vec<Inbox>,
    prefetch: usize,
    deferred: DeferredAcks,
    /// The connections that the last wait brought copies from.
    filled: Vec<usize>,
    pub(super) replies: Option<Sender<Reply>>,
}

#[derive(Default)]
struct Inbox {
    waiting: VecDeque<Delivery>,
    /// Those of the copies that were received and then of those that wait, less the `orphans`.
    receipts: VecDeque<u64>,
    received: usize,
    /// How many of the oldest copies came over a connection that is lost.
    orphans: usize,
}

impl<D: Deployment> Consumer<D> {
    pub(super) fn new(
        deployment: &Arc<D>,
        connections: Connections<D::Client>,
        queues: Vec<QueueId>,
        prefetch: usize,
    ) -> Self {
        Self {
            deployment: deployment.clone(),
            inboxes: connections.slots.iter().map(|_| Inbox::default()).collect(),
            connections,
            queues,
            prefetch,
            deferred: DeferredAcks::new(if D::Client::DEFERS_ACKS { prefetch } else { 0 }),
            filled: Vec::new(),
            replies: None,
        }
    }

    /// Acknowledges, unseen, all that the broker has sent so far.
    pub(super) fn discard_leftovers(&mut self) -> Result<(), TargetError> {
        let mut unfenced = 0;
        for number in 0..self.inboxes.len() {
            if self.connections.slots[number].is_up() {
                self.connections.slots[number].client.lock().fence()?;
                self.connections.will_write(number);
                unfenced += 1;
            }
        }
        let (replies, replied) = std::sync::mpsc::channel();
        self.replies = Some(replies);
        while unfenced > 0 {
            let mut end = &mut *self;
            load::Consumer::wait(&mut end, Duration::MAX, &mut Vec::new())?;
            for number in 0..end.inboxes.len() {
                load::Consumer::receive(&mut end, number, usize::MAX, &mut Vec::new())?;
                load::Consumer::acknowledge(&mut end, number);
            }
            unfenced -= replied.try_iter().count().min(unfenced);
            // No reply comes over a connection that is lost meanwhile.
            self.connections.check_all_up(Duration::ZERO)?;
        }
        Ok(())
    }

    fn most_waiting(&self, number: usize) -> usize {
        match &self.connections.slots[number].role {
            Role::Consumer(subscriber) => MOST_WAITING.min(self.prefetch * subscriber.queues.len()),
            Role::Producer(_) => MOST_WAITING,
        }
    }

    fn reply(replies: &Option<Sender<Reply>>, reply: Reply) {
        // A binder that has stopped listening needs no reply.
        let _ = replies.as_ref().map(|replies| replies.send(reply));
    }
}

impl<D: Deployment> load::Consumer for &mut Consumer<D> {
    fn queues(&mut self) -> Vec<QueueId> {
        self.queues.clone()
    }

    fn wait(&mut self, timeout: Duration, ready: &mut Vec<usize>) -> Result<(), TargetError> {
        let this = &mut **self;
        while let Some(number) = this.filled.pop() {
            if this.inboxes[number].waiting.len() > this.most_waiting(number) {
                this.connections.set_muted(number, true)?;
            }
        }
        (this.deferred).release(false, |number| this.connections.will_write(number));
        this.connections.write();
        let timeout = timeout.min(this.deferred.time_left());
        let read = this.connections.read(timeout, |number, news| {
            if number >= this.inboxes.len() {
                this.inboxes.resize_with(number + 1, Inbox::default);
            }
            let inbox = &mut this.inboxes[number];
            match news {
                News::Said(Event::Delivered {
                    queue,
                    stamp,
                    receipt,
                }) => {
                    inbox.waiting.push_back(Delivery { queue, stamp });
                    inbox.receipts.push_back(receipt);
                    if ready.last() != Some(&number) {
                        ready.push(number);
                    }
                }
                News::Said(Event::Replied) => Consumer::<D>::reply(&this.replies, Reply::Changed),
                News::Said(_) => {}
                News::Replaced => inbox.orphans += inbox.receipts.drain(..).len(),
            }
        });
        read.inspect_err(|_| Consumer::<D>::reply(&this.replies, Reply::Stopped))?;
        this.filled.extend(&*ready);
        Ok(())
    }

    fn receive(
        &mut self,
        number: usize,
        most: usize,
        deliveries: &mut Vec<Delivery>,
    ) -> Result<(), TargetError> {
        let inbox = &mut self.inboxes[number];
        let count = most.min(inbox.waiting.len());
        deliveries.extend(inbox.waiting.drain(..count));
        inbox.received += count;
        match inbox.waiting.len() <= self.most_waiting(number) / 2 {
            true => self.connections.set_muted(number, false),
            false => Ok(()),
        }
    }

    fn acknowledge(&mut self, number: usize) {
        let this = &mut **self;
        let inbox = &mut this.inboxes[number];
        let orphans = inbox.orphans.min(inbox.received);
        let count = std::mem::take(&mut inbox.received) - orphans;
        inbox.orphans -= orphans;
        let unacknowledged = inbox.receipts.len();
        let mut client = this.connections.slots[number].client.lock();
        (inbox.receipts.drain(..count)).for_each(|receipt| client.acknowledge(receipt));
        drop(client);
        if !this.deferred.can_wait(number, count, unacknowledged) {
            this.connections.will_write(number);
        }
    }

    fn may_hold_copies_back(&self) -> bool {
        self.connections
            .outages()
            .is_some_and(Outages::may_hold_copies_back)
    }

    fn finish(&mut self) -> Result<(), TargetError> {
        let this = &mut **self;
        Consumer::<D>::reply(&this.replies, Reply::Stopped);
        (this.deferred).release(true, |number| this.connections.will_write(number));
        this.connections.write();
        // Nobody has listened for the copies in its queues.
        self.connections.check_all_up(Duration::ZERO)
    }

    fn keeps_through_outage(&self, queue: QueueId) -> bool {
        self.deployment.keeps_through_outage(queue)
    }
}
