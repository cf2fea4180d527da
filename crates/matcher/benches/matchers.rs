//! Micro-benchmarks of every registered matcher, for work on one of them.
//!
//! The few keys here stay in cache. Figures to quote come from `routebench run`.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use routebench_matcher::{Answers, Binding, Registry, Scratch};

/// Five-word keys, and patterns made from such keys by putting `wildcard` for some words.
fn tenants(count: usize, wildcard: &str) -> (Vec<String>, Vec<String>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut text = |wild: f64| {
        let sizes = [6, 10, count / 20 + 1, 10, 6].into_iter().enumerate();
        let words = sizes.map(|(position, size)| match rng.random_range(0..size) {
            _ if position != 2 && rng.random_bool(wild) => wildcard.to_owned(),
            nth => format!("word{position}-{nth}"),
        });
        words.collect::<Vec<_>>().join(".")
    };
    let patterns = (0..count).map(|_| text(0.3)).collect();
    (patterns, (0..256).map(|_| text(0.0)).collect())
}

fn measure(criterion: &mut Criterion, name: &str, (patterns, keys): (Vec<String>, Vec<String>)) {
    let bindings: Vec<_> = (patterns.iter().zip(0..))
        .map(|(pattern, nth)| Binding::new(pattern, nth / 4))
        .collect();
    let keys: Vec<&[u8]> = keys.iter().map(String::as_bytes).collect();
    let mut group = criterion.benchmark_group(name);
    for kind in Registry::default().kinds() {
        // The same few keys come round again and again, which would flatter a cache.
        let kind = kind.without_cache();
        let id = |call| BenchmarkId::new(call, kind.name);
        let matcher = kind.build(&bindings).expect("built-ins take any pattern");
        let (mut scratch, mut answers) = (Scratch::default(), Answers::default());
        group.throughput(Throughput::Elements(keys.len() as u64));
        group.bench_function(id("batch"), |bencher| {
            bencher.iter(|| {
                answers.clear();
                matcher.match_batch(&keys, &mut scratch, &mut answers);
                black_box(answers.destinations());
            });
        });
        group.bench_function(id("single"), |bencher| {
            bencher.iter(|| {
                for key in &keys {
                    black_box(matcher.match_key(key, &mut scratch));
                }
            });
        });
        group.throughput(Throughput::Elements(bindings.len() as u64));
        group.bench_function(id("build"), |bencher| {
            bencher.iter(|| kind.build(&bindings))
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for count in [10, 1000] {
        measure(
            &mut criterion,
            &format!("stars-{count}"),
            tenants(count, "*"),
        );
        measure(
            &mut criterion,
            &format!("hashes-{count}"),
            tenants(count, "#"),
        );
    }
    let repeated = |word, count| vec![vec![word; count].join(".")];
    let backtracking = (vec!["#.a.#.a.#.a.#.z".to_owned()], repeated("a", 120));
    measure(&mut criterion, "worst-hashes", backtracking);
    measure(
        &mut criterion,
        "worst-stars",
        (repeated("*", 128), repeated("*", 128)),
    );
    criterion.final_summary();
}
