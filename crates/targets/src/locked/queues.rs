//! Stage `deliver` with a mutex for each queue.
//!
//! It is given every courtesy that the design allows: a consumer is told which queues have
//! messages, and empties a queue under one lock.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use routebench_engine::{Message, QueueId, Routes};
use routebench_harness::load::{
    Batch, CellLoad, Consumer, Delivery, Ends, Idler, Publisher, Receipt, Target,
};
use routebench_harness::scenario::Overflow;
use routebench_harness::{Halt, MessageFeed, Routing, TargetError, recycle};
use routebench_matcher::CacheUse;

use super::routing::{LockedRouter, LockedRouting};
use crate::engine::{Bodies, Body};

/// Publishing stops while this many copies wait, which bounds memory as the engine's window does.
const MOST_WAITING: usize = 16_384;

/// The same where a backlog is the point of the run.
const LONGEST_BACKLOG: usize = 16_000_000;

struct Shared {
    queues: Vec<Mutex<VecDeque<Body>>>,
    /// For each consuming thread, its queues that have gone from empty to not.
    ready: Vec<Mutex<Vec<QueueId>>>,
    waiting: AtomicUsize,
    most_waiting: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Queues {
    publishers: Vec<LockedPublisher>,
    consumers: Vec<LockedConsumer>,
    routing: LockedRouting,
}

impl Queues {
    pub(super) fn new(routing: &LockedRouting, load: &CellLoad) -> Result<Self, Halt> {
        let (settings, variant) = (load.settings(), load.variant);
        if settings.queue_limit.is_some() || settings.overflow != Overflow::BackPressure {
            let reason = "the locked engine's queues have no limit of their own; leave out \
                --queue-limit and --overflow";
            return Err(Halt::Declined(reason.to_owned()));
        }
        let shared = Arc::new(Shared {
            queues: (0..load.workload.topology.queue_count())
                .map(|_| Mutex::default())
                .collect(),
            ready: (0..variant.consumers).map(|_| Mutex::default()).collect(),
            waiting: AtomicUsize::new(0),
            most_waiting: if load.wants_backlog() {
                LONGEST_BACKLOG
            } else {
                MOST_WAITING
            },
        });
        let publisher = |_| LockedPublisher {
            sender: Sender {
                shared: shared.clone(),
                bodies: Bodies::new(load),
                woken: vec![Vec::new(); variant.consumers],
            },
            router: routing.router(),
            routes: Routes::default(),
            feed: MessageFeed::new(load.workload.clone()),
            batch: variant.batch as usize,
            spare: Vec::new(),
            is_full: false,
            idler: Idler::new(&variant),
        };
        let consumer = |index| LockedConsumer {
            shared: shared.clone(),
            index,
            ready: Vec::new(),
            taken: VecDeque::new(),
            unacknowledged: (0..settings.consumers_per_queue)
                .map(|_| Vec::new())
                .collect(),
            has_received: false,
            idler: Idler::new(&variant),
        };
        Ok(Self {
            publishers: (0..variant.producers).map(publisher).collect(),
            consumers: (0..variant.consumers).map(consumer).collect(),
            routing: routing.clone(),
        })
    }
}

impl Target for Queues {
    fn open(&mut self, _: bool) -> Result<Ends<'_>, TargetError> {
        let binder = self.routing.locked_binder();
        Ok(Ends::lent(
            &mut self.publishers,
            &mut self.consumers,
            binder,
        ))
    }
}

#[repr(align(128))]
struct LockedPublisher {
    sender: Sender,
    router: LockedRouter,
    routes: Routes,
    feed: MessageFeed,
    batch: usize,
    spare: Vec<Message<'static>>,
    is_full: bool,
    idler: Idler,
}

struct Sender {
    shared: Arc<Shared>,
    bodies: Bodies,
    /// For each consuming thread, the queues that it has yet to be told of.
    woken: Vec<Vec<QueueId>>,
}

impl Sender {
    #[inline]
    fn enqueue(&mut self, queues: &[QueueId], batch: Batch<'_>, index: usize) {
        if queues.is_empty() {
            return;
        }
        let copies = std::iter::repeat_n(self.bodies.make(batch, index), queues.len());
        for (&id, copy) in queues.iter().zip(copies) {
            let mut queue = lock(&self.shared.queues[id as usize]);
            if queue.is_empty() {
                match &mut self.woken[..] {
                    [only] => only.push(id),
                    all => all[id as usize % all.len()].push(id),
                }
            }
            queue.push_back(copy);
        }
    }

    #[inline]
    fn wake_consumers(&mut self) {
        for (woken, ready) in self.woken.iter_mut().zip(&self.shared.ready) {
            if !woken.is_empty() {
                lock(ready).append(woken);
            }
        }
    }
}

impl Publisher for &mut LockedPublisher {
    fn publish(&mut self, _: usize, batch: Batch<'_>) -> Result<usize, TargetError> {
        let this = &mut **self;
        let (mut messages, sender) = (recycle(std::mem::take(&mut this.spare)), &mut this.sender);
        this.feed.at(batch.positions()).append_to(&mut messages);
        let mut taken = 0;
        for call in messages.chunks(this.batch) {
            if sender.shared.waiting.load(Relaxed) >= sender.shared.most_waiting {
                break;
            }
            if let [message] = call {
                let queues = this.router.route(message).queues;
                sender.shared.waiting.fetch_add(queues.len(), Relaxed);
                sender.enqueue(queues, batch, taken);
            } else {
                this.router.route_batch(call, &mut this.routes);
                (sender.shared.waiting).fetch_add(this.routes.queues().len(), Relaxed);
                for (index, route) in (taken..).zip(this.routes.iter()) {
                    sender.enqueue(route.queues, batch, index);
                }
            }
            sender.wake_consumers();
            taken += call.len();
        }
        this.is_full = taken < messages.len();
        this.spare = recycle(messages);
        Ok(taken)
    }

    fn wait(
        &mut self,
        timeout: Duration,
        _: &mut Vec<(usize, Receipt)>,
    ) -> Result<(), TargetError> {
        self.idler
            .wait_to_send(std::mem::take(&mut self.is_full), timeout);
        Ok(())
    }

    fn cache_use(&self) -> CacheUse {
        self.router.cache_use()
    }
}

#[repr(align(128))]
struct LockedConsumer {
    shared: Arc<Shared>,
    index: usize,
    ready: Vec<QueueId>,
    /// Out of their queues, and not yet given to a consumer.
    taken: VecDeque<(QueueId, Body)>,
    /// For each of the consumers that compete for this thread's queues.
    unacknowledged: Vec<Vec<Body>>,
    has_received: bool,
    idler: Idler,
}

impl Consumer for &mut LockedConsumer {
    fn queues(&mut self) -> Vec<QueueId> {
        let all = self.index as QueueId..self.shared.queues.len() as QueueId;
        all.step_by(self.shared.ready.len()).collect()
    }

    fn wait(&mut self, timeout: Duration, ready: &mut Vec<usize>) -> Result<(), TargetError> {
        if !std::mem::take(&mut self.has_received) && !timeout.is_zero() {
            self.idler.pause();
        }
        ready.extend(0..self.unacknowledged.len());
        Ok(())
    }

    fn receive(
        &mut self,
        consumer: usize,
        most: usize,
        deliveries: &mut Vec<Delivery>,
    ) -> Result<(), TargetError> {
        let this = &mut **self;
        if this.taken.is_empty() {
            std::mem::swap(&mut this.ready, &mut lock(&this.shared.ready[this.index]));
            for id in this.ready.drain(..) {
                let mut queue = lock(&this.shared.queues[id as usize]);
                this.taken.extend(queue.drain(..).map(|body| (id, body)));
            }
        }
        for (queue, body) in this.taken.drain(..most.min(this.taken.len())) {
            deliveries.push(Delivery {
                queue,
                stamp: body.stamp,
            });
            this.unacknowledged[consumer].push(body);
        }
        this.has_received |= !deliveries.is_empty();
        Ok(())
    }

    fn acknowledge(&mut self, consumer: usize) {
        let count = self.unacknowledged[consumer].len();
        self.unacknowledged[consumer].clear();
        self.shared.waiting.fetch_sub(count, Relaxed);
    }
}
