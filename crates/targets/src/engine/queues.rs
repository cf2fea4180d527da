//! Stage `deliver`: through the engine's routing and queues to an acknowledgement.

use std::sync::Arc;
use std::time::Duration;

use routebench_engine::{self as engine, Engine, Limits, Message, QueueId, QueueLimits, Worker};
use routebench_harness::load::{
    Batch, CellLoad, Consumer, Delivery, Ends, Idler, Publisher, Receipt, Target,
};
use routebench_harness::scenario::Overflow;
use routebench_harness::{MessageFeed, TargetError, recycle};
use routebench_matcher::CacheUse;

use super::binder::EngineBinder;
use super::body::{Bodies, Body};

/// The most turns that a consumer gives to taking messages in before it serves its queues.
const INTAKE_TURNS: usize = 64;

pub(super) struct Queues {
    engine: Arc<Engine>,
    load: CellLoad,
    publishers: Vec<QueuePublisher>,
    consumers: Vec<QueueConsumer>,
}

impl Queues {
    pub(super) fn new(engine: &Arc<Engine>, load: &CellLoad) -> Self {
        let (settings, variant, defaults) = (load.settings(), load.variant, Limits::default());
        let queue = QueueLimits {
            max_length: (settings.queue_limit).map_or(defaults.queue.max_length, |it| it as u32),
            overflow: match settings.overflow {
                Overflow::BackPressure => engine::Overflow::BackPressure,
                Overflow::DropHead => engine::Overflow::DropHead,
                Overflow::RejectPublish => engine::Overflow::RejectPublish,
            },
            ..defaults.queue
        };
        let (limits, idler) = (Limits { queue, ..defaults }, Idler::new(&variant));
        let (publishers, workers) =
            engine.open_queues(variant.producers, variant.consumers, limits);
        let publishers = publishers.into_iter().map(|publisher| QueuePublisher {
            publisher,
            feed: MessageFeed::new(load.workload.clone()),
            bodies: Bodies::new(load),
            batch: variant.batch as usize,
            spare: Vec::new(),
            is_full: false,
            idler,
        });
        let consumers = workers.into_iter().map(|mut worker| {
            for queue in worker.queues() {
                worker.subscribe(queue, 0, 0);
            }
            QueueConsumer {
                worker,
                unacknowledged: (0..settings.consumers_per_queue)
                    .map(|_| Vec::new())
                    .collect(),
                overflowed_before: Vec::new(),
                fills_queues: load.wants_backlog(),
                has_received: false,
                idler,
            }
        });
        Self {
            engine: engine.clone(),
            load: load.clone(),
            publishers: publishers.collect(),
            consumers: consumers.collect(),
        }
    }
}

impl Target for Queues {
    /// Every run empties the queues, even one that is cut short.
    fn open(&mut self, _: bool) -> Result<Ends<'_>, TargetError> {
        let binder = Box::new(EngineBinder::new(
            &self.engine,
            &self.load.workload.topology,
        ));
        Ok(Ends::lent(
            &mut self.publishers,
            &mut self.consumers,
            binder,
        ))
    }
}

/// Aligned, like the consumer, so that two threads' ends never share a cache line.
#[repr(align(128))]
struct QueuePublisher {
    publisher: engine::Publisher<Body>,
    feed: MessageFeed,
    bodies: Bodies,
    batch: usize,
    spare: Vec<Message<'static>>,
    is_full: bool,
    idler: Idler,
}

impl Publisher for &mut QueuePublisher {
    fn publish(&mut self, _: usize, batch: Batch<'_>) -> Result<usize, TargetError> {
        let this = &mut **self;
        let mut messages = recycle(std::mem::take(&mut this.spare));
        this.feed.at(batch.positions()).append_to(&mut messages);
        let mut taken = 0;
        for call in messages.chunks(this.batch) {
            let body = |index| this.bodies.make(batch, taken + index);
            let count = match call {
                [message] => usize::from(this.publisher.try_publish(message, body(0)).is_ok()),
                _ => this.publisher.try_publish_batch(call, body),
            };
            taken += count;
            if count < call.len() {
                break;
            }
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
        self.publisher.cache_use()
    }
}

#[repr(align(128))]
struct QueueConsumer {
    worker: Worker<Body>,
    /// For each of the consumers that compete for this worker's queues.
    unacknowledged: Vec<Vec<engine::Delivery>>,
    /// By the worker's own order of queues, what earlier runs have already been told.
    overflowed_before: Vec<u64>,
    /// Whether a backlog goes into the queues, where their limits apply.
    fills_queues: bool,
    has_received: bool,
    idler: Idler,
}

impl Consumer for &mut QueueConsumer {
    fn queues(&mut self) -> Vec<QueueId> {
        self.worker.queues()
    }

    fn wait(&mut self, timeout: Duration, ready: &mut Vec<usize>) -> Result<(), TargetError> {
        if !std::mem::take(&mut self.has_received) && !timeout.is_zero() {
            self.idler.pause();
        }
        let mut turns = if self.fills_queues { INTAKE_TURNS } else { 0 };
        while turns > 0 && self.worker.poll() > 0 {
            turns -= 1;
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
        let held = &mut this.unacknowledged[consumer];
        while held.len() < most {
            if let Some(delivery) = this.worker.next_delivery() {
                deliveries.push(Delivery {
                    queue: delivery.queue(),
                    stamp: this.worker.payload(&delivery).stamp,
                });
                held.push(delivery);
            } else if !held.is_empty() || this.worker.poll() == 0 {
                break;
            }
        }
        this.has_received |= !held.is_empty();
        Ok(())
    }

    fn acknowledge(&mut self, consumer: usize) {
        let this = &mut **self;
        this.worker.ack_all(this.unacknowledged[consumer].drain(..));
    }

    fn overflowed(&mut self) -> Vec<(QueueId, u64)> {
        let queues = self.worker.queues();
        self.overflowed_before.resize(queues.len(), 0);
        let mut overflowed = Vec::new();
        for (at, queue) in queues.into_iter().enumerate() {
            let total = self.worker.queue_overflowed(queue);
            let before = std::mem::replace(&mut self.overflowed_before[at], total);
            overflowed.extend((total > before).then(|| (queue, total - before)));
        }
        overflowed
    }
}
