//! Delivery under churn with more threads than cores, and the memory that the engine holds.
//!
//! `SOAK_DELIVERIES=1000000000 cargo test --release -p routebench-engine --test soak -- --nocapture`
//! is the long version.

use std::alloc::System;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use routebench_engine::*;
use routebench_matcher::{BUILT_IN, DEFAULT, MatcherKind};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const PRODUCERS: usize = 4;
const WORKERS: usize = 3;
/// Message `n` has key `n % KEYS`, and steady queue `q` takes key `q % KEYS`.
const KEYS: u64 = 16;
const STEADY_QUEUES: u64 = 8 * KEYS;
const BATCH: u64 = 4 * KEYS;

/// A producer, and the message's number there.
#[derive(Clone, Copy, Debug)]
struct Numbered(usize, u64);

impl Payload for Numbered {
    fn size(&self) -> usize {
        0
    }
}

/// The heap belongs to the whole process, so these tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn heap_bytes() -> usize {
    let stats = HEAP.stats();
    stats
        .bytes_allocated
        .saturating_sub(stats.bytes_deallocated)
}

fn key(number: u64) -> String {
    format!("soak.k{}.event", number % KEYS)
}

/// The patterns that steady queue `queue` is bound by in turn. All match the same one key.
fn pattern(queue: u64, turn: u64) -> String {
    let shapes = ["soak.K.event", "*.K.#", "#.K.*", "soak.K.*"];
    shapes[turn as usize % shapes.len()].replace('K', &format!("k{}", queue % KEYS))
}

/// Moves one steady queue to its next pattern, and replaces one short-lived queue.
fn churn(engine: &Engine, step: u64) {
    let (queue, turn) = (step % STEADY_QUEUES, step / STEADY_QUEUES);
    let steady = format!("steady{queue}");
    engine
        .bind(
            "amq.topic",
            pattern(queue, turn + 1).as_bytes(),
            Named::Queue(&steady),
            Table::EMPTY,
        )
        .unwrap();
    engine
        .unbind(
            "amq.topic",
            pattern(queue, turn).as_bytes(),
            Named::Queue(&steady),
            Table::EMPTY,
        )
        .unwrap();

    let name = |step: u64| format!("brief{step}");
    let options = QueueOptions {
        arguments: Table::from_iter([("x-max-length", 50)]),
        ..QueueOptions::default()
    };
    engine.declare_queue(&name(step + 4), options).unwrap();
    engine
        .bind(
            "amq.topic",
            key(step).as_bytes(),
            Named::Queue(&name(step + 4)),
            Table::EMPTY,
        )
        .unwrap();
    engine.delete_queue(&name(step));
}

fn steady_engine(matcher: MatcherKind) -> Engine {
    let mut topology = Topology::default();
    let source = topology.mention_exchange("amq.topic");
    for queue in 0..STEADY_QUEUES {
        let id = topology.add_queue(&format!("steady{queue}"));
        topology.bind(
            source,
            pattern(queue, 0).as_bytes(),
            Destination::Queue(id),
            Table::default(),
        );
    }
    Engine::new(topology, matcher).unwrap()
}

/// Tells the other threads to stop when its own does, so that a failure does not hang the test.
struct StopOnPanic<'a>(&'a AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(thread::panicking(), SeqCst);
    }
}

fn produce(
    index: usize,
    publisher: &mut Publisher<Numbered>,
    count: u64,
    changes: &AtomicU64,
    stop: &AtomicBool,
) {
    let keys: Vec<_> = (0..BATCH).map(key).collect();
    let messages: Vec<_> = keys
        .iter()
        .map(|key| Message::new("amq.topic", key))
        .collect();
    let mut sent = 0;
    while sent < count && !stop.load(SeqCst) {
        // However the threads are scheduled, the run spans at least a hundred rounds of changes.
        let allowed = sent * 100 / count <= changes.load(SeqCst);
        let rest = if allowed {
            &messages[(sent % BATCH) as usize..]
        } else {
            &[]
        };
        match publisher.try_publish_batch(rest, |offset| Numbered(index, sent + offset as u64)) {
            0 => thread::yield_now(),
            taken => sent += taken as u64,
        }
    }
}

/// Checks that each steady queue gets exactly its own messages from each producer, in order.
fn consume(worker: &mut Worker<Numbered>, count: u64, stop: &AtomicBool) {
    let own = (0..STEADY_QUEUES as QueueId)
        .filter(|&queue| worker.subscribe(queue, 2, 0).is_some())
        .count();
    let mut expected: Vec<_> = (0..STEADY_QUEUES)
        .map(|queue| [queue % KEYS; PRODUCERS])
        .collect();
    let mut handed_out = 0_u64;
    while worker.counts().delivered < (own * PRODUCERS) as u64 * count / KEYS && !stop.load(SeqCst)
    {
        if worker.poll() == 0 {
            thread::yield_now();
        }
        while let Some(delivery) = worker.next_delivery() {
            handed_out += 1;
            if handed_out.is_multiple_of(101) {
                worker.nack(delivery, true);
                continue;
            }
            let Numbered(producer, number) = *worker.payload(&delivery);
            let expected = &mut expected[delivery.queue() as usize][producer];
            assert_eq!(
                number,
                *expected,
                "queue {}, producer {producer}",
                delivery.queue()
            );
            *expected += KEYS;
            worker.ack(delivery);
        }
    }
}

/// Gives the rounds of changes made, and the highest heap seen in each half of them.
fn soak(matcher: MatcherKind, deliveries: u64) -> (u64, [usize; 2]) {
    let per_producer = deliveries
        .div_ceil(PRODUCERS as u64 * STEADY_QUEUES / KEYS)
        .next_multiple_of(BATCH);
    let engine = steady_engine(matcher);
    let (mut publishers, mut workers) = engine.open_queues(PRODUCERS, WORKERS, Limits::default());
    let (changes, stop) = (&AtomicU64::new(0), &AtomicBool::new(false));
    let mut heap = Vec::with_capacity(1 << 20);
    thread::scope(|scope| {
        let _stop = StopOnPanic(stop);
        let mut threads = Vec::new();
        for (index, publisher) in publishers.iter_mut().enumerate() {
            threads.push(scope.spawn(move || {
                let _stop = StopOnPanic(stop);
                produce(index, publisher, per_producer, changes, stop);
            }));
        }
        for worker in &mut workers {
            threads.push(scope.spawn(move || {
                let _stop = StopOnPanic(stop);
                consume(worker, per_producer, stop);
            }));
        }
        while !threads.iter().all(|thread| thread.is_finished()) {
            for _ in 0..10 {
                churn(&engine, changes.fetch_add(1, SeqCst));
            }
            heap.push(heap_bytes());
            thread::sleep(Duration::from_millis(2));
        }
    });

    let (mut delivered, mut accounted) = (0, 0);
    for worker in &mut workers {
        while worker.poll() > 0 {}
        assert!(
            worker.next_delivery().is_none(),
            "a steady queue got a copy too many"
        );
        let counts = worker.counts();
        delivered += counts.delivered;
        accounted += counts.delivered + counts.overflowed + counts.queued + counts.discarded;
    }
    assert_eq!(
        delivered,
        per_producer * PRODUCERS as u64 * STEADY_QUEUES / KEYS
    );
    assert_eq!(
        accounted,
        publishers.iter().map(Publisher::copies).sum::<u64>()
    );
    let (early, late) = heap.split_at(heap.len() / 2);
    (
        changes.load(SeqCst),
        [early, late].map(|half| half.iter().copied().max().unwrap_or(0)),
    )
}

#[test]
#[expect(clippy::print_stdout, reason = "the long version reports its figures")]
fn nothing_is_lost_duplicated_or_reordered_under_churn() {
    let _alone = alone();
    let long = std::env::var("SOAK_DELIVERIES")
        .map(|count| count.parse().expect("SOAK_DELIVERIES is a number"));
    let runs = long.map_or_else(
        |_| BUILT_IN.iter().map(|&matcher| (matcher, 100_000)).collect(),
        |count| vec![(DEFAULT, count)],
    );
    for (matcher, deliveries) in runs {
        let (rounds, [early, late]) = soak(matcher, deliveries);
        println!(
            "{}: {deliveries} deliveries, {} changes, peak heap {early} then {late} bytes",
            matcher.name,
            rounds * 5
        );
        // The lanes may fill to their windows at any time, and hold no more than this.
        assert!(late < early + (32 << 20));
    }
}

#[test]
fn queues_that_come_and_go_leave_nothing_behind() {
    let _alone = alone();
    let engine = steady_engine(DEFAULT);
    let (mut publishers, mut workers) = engine.open_queues(1, 1, Limits::default());
    let mut heap_after = |steps: std::ops::Range<u64>| {
        for step in steps {
            churn(&engine, step);
            publishers[0]
                .publish(&Message::new("amq.topic", &key(step)), Numbered(0, step))
                .unwrap();
            workers[0].poll();
            (0..STEADY_QUEUES).step_by(KEYS as usize).for_each(|first| {
                workers[0].purge((first + step % KEYS) as QueueId);
            });
        }
        engine.compile_changes();
        publishers[0].try_publish_batch(&[], |_| unreachable!());
        heap_bytes()
    };
    // The router makes its cache only once a wildcard has been compiled.
    heap_after(0..100);
    let warm = heap_after(100..200);
    heap_after(200..4_000);
    assert!(
        settles_below(warm + 50_000),
        "{warm} grew to {}",
        heap_bytes()
    );
}

#[test]
fn an_idle_queue_costs_at_most_200_bytes() {
    const QUEUES: usize = 20_000;
    let _alone = alone();
    let name = |number| format!("tenant-{number:06}.events");
    // All from the topology, then all declared one by one.
    for loaded in [QUEUES, 0] {
        let mut topology = Topology::default();
        let before = heap_bytes();
        for number in 0..loaded {
            topology.add_queue(&name(number));
        }
        let engine = Engine::new(topology, DEFAULT).unwrap();
        let (_, mut workers) = engine.open_queues::<Numbered>(0, 1, Limits::default());
        for number in loaded..QUEUES {
            engine
                .declare_queue(&name(number), QueueOptions::default())
                .unwrap();
        }
        engine.compile_changes();
        assert_eq!(workers[0].queues().len(), QUEUES);
        // An engine that takes changes holds this much with no queue at all.
        let fixed = 300_000;
        assert!(
            settles_below(before + fixed + 200 * QUEUES),
            "{} bytes each",
            (heap_bytes() - before - fixed) / QUEUES
        );
    }
}

/// Old indexes are freed in the background, so the heap gets some time to fall.
fn settles_below(bytes: usize) -> bool {
    (0..1_000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        heap_bytes() <= bytes
    })
}
