//! Micro-benchmarks of each engine operation, on a topology small enough to stay in cache.
//!
//! They show what a change to the engine's own code costs. The `engine-*` presets in
//! `bench-configs/` measure it on realistic workloads, against budgets.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use routebench_engine::{
    Destination, Engine, Exchange, ExchangeType, Limits, Message, Named, QueueOptions, Routes,
    Table, Topology,
};
use routebench_matcher::DEFAULT;

const TENANTS: usize = 1_000;
const BATCH: usize = 256;

fn key(tenant: usize) -> String {
    format!("order.tenant-{tenant}.created")
}

fn headers(tenant: usize) -> Table {
    Table::from_iter([("tenant", tenant as i64), ("tier", tenant as i64 % 3)])
}

/// A queue for each tenant, which every type of exchange reaches, and a `front` before `amq.topic`.
fn topology() -> Topology {
    let mut topology = Topology::default();
    let [direct, fanout, topic, by_headers] =
        ["amq.direct", "amq.fanout", "amq.topic", "amq.headers"]
            .map(|name| topology.mention_exchange(name));
    let front = topology.add_exchange(Exchange::new("front", ExchangeType::Topic));
    topology.bind(
        front,
        b"order.#",
        Destination::Exchange(topic),
        Table::default(),
    );
    for tenant in 0..TENANTS {
        let queue = Destination::Queue(topology.add_queue(&key(tenant)));
        topology.bind(direct, key(tenant).as_bytes(), queue, Table::default());
        topology.bind(
            topic,
            format!("*.tenant-{tenant}.#").as_bytes(),
            queue,
            Table::default(),
        );
        topology.bind(by_headers, b"", queue, headers(tenant));
        if tenant < 10 {
            topology.bind(fanout, b"", queue, Table::default());
        }
    }
    topology
}

fn engine() -> Engine {
    // The same few keys come round again and again, which would flatter a cache.
    Engine::new(topology(), DEFAULT.without_cache()).expect("the topology is valid")
}

fn tenants() -> impl Iterator<Item = usize> {
    (0..BATCH).map(|number| number * 37 % TENANTS)
}

fn route(criterion: &mut Criterion) {
    let (mut router, mut routes) = (engine().router(), Routes::default());
    let parts: Vec<_> = tenants()
        .map(|tenant| (key(tenant), headers(tenant)))
        .collect();
    let mut group = criterion.benchmark_group("route");
    group.throughput(Throughput::Elements(BATCH as u64));
    for (name, exchange) in [
        ("default", ""),
        ("direct", "amq.direct"),
        ("fanout", "amq.fanout"),
        ("topic", "amq.topic"),
        ("headers", "amq.headers"),
        ("two hops", "front"),
    ] {
        let message = |(key, headers)| Message {
            headers: if name == "headers" {
                headers
            } else {
                Table::EMPTY
            },
            ..Message::new(exchange, key)
        };
        let messages: Vec<_> = parts
            .iter()
            .map(|(key, headers)| message((key, headers)))
            .collect();
        router.route_batch(&messages, &mut routes);
        assert!(
            routes.iter().all(|route| !route.queues.is_empty()),
            "{name} routes every message"
        );
        group.bench_function(format!("{name}/batch"), |bencher| {
            bencher.iter(|| router.route_batch(black_box(&messages), &mut routes))
        });
        group.bench_function(format!("{name}/single"), |bencher| {
            bencher.iter(|| {
                messages
                    .iter()
                    .map(|message| router.route(black_box(message)).queues.len())
                    .sum::<usize>()
            });
        });
    }
}

fn deliver(criterion: &mut Criterion) {
    let (mut publishers, mut workers) = engine().open_queues::<Arc<[u8]>>(1, 1, Limits::default());
    let (publisher, worker) = (&mut publishers[0], &mut workers[0]);
    for queue in worker.queues() {
        worker.subscribe(queue, 0, 0);
    }
    let keys: Vec<_> = tenants().map(key).collect();
    let messages: Vec<_> = keys
        .iter()
        .map(|key| Message::new("amq.topic", key))
        .collect();
    let mut group = criterion.benchmark_group("deliver");
    group.throughput(Throughput::Elements(BATCH as u64));
    group.bench_function("publish to acknowledgement, one thread", |bencher| {
        bencher.iter(|| {
            assert_eq!(
                publisher.try_publish_batch(&messages, |_| [0; 64].into()),
                BATCH
            );
            worker.poll();
            while let Some(delivery) = worker.next_delivery() {
                worker.ack(delivery);
            }
        });
    });
}

fn change(criterion: &mut Criterion) {
    let (engine, queue) = (engine(), key(0));
    let mut group = criterion.benchmark_group("change");
    group.bench_function("bind and unbind", |bencher| {
        bencher.iter(|| {
            [Engine::bind, Engine::unbind].map(|call| {
                call(
                    &engine,
                    "amq.topic",
                    b"order.*.paid",
                    Named::Queue(&queue),
                    Table::EMPTY,
                )
                .expect("both ends exist")
            })
        });
    });
    group.bench_function("declare and delete a queue", |bencher| {
        bencher.iter(|| {
            (
                engine.declare_queue("brief", QueueOptions::default()),
                engine.delete_queue("brief"),
            )
        });
    });
    group.bench_function("load 3,000 bindings", |bencher| {
        bencher.iter_batched(
            topology,
            |topology| Engine::new(topology, DEFAULT),
            BatchSize::LargeInput,
        );
    });
}

criterion_group!(benches, route, deliver, change);
criterion_main!(benches);
