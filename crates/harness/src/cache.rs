//! Keeps a matcher's cache of recent keys from flattering it.

use std::collections::HashSet;

use routebench_matcher::CacheUse;
use routebench_workload::Workload;

/// With this many messages for each that a cache can hold, a pool's wrapping round adds few hits.
const REPEATS: usize = 16;

/// A lower hit rate hardly changes a figure. It comes of trying whether the cache is worth using.
const LEAST_RATE: f64 = 0.05;

/// Why a cache would answer more of these keys in a benchmark than in real traffic, if it would.
pub(crate) fn objection(workload: &Workload) -> Option<&'static str> {
    let (pool, syntax) = (&workload.pool, workload.syntax());
    let most = pool.len() / REPEATS;
    let distinct = || HashSet::<_>::from_iter(pool.iter().map(|it| (it.exchange, it.routing_key)));
    let reason = if workload.has_derived_messages {
        "derived messages do not show how often real keys repeat"
    } else if most < CacheUse::MOST_KEYS && distinct().len() > most {
        "these few messages repeat mostly because they are sent over and over"
    } else {
        return None;
    };
    let mut bindings = workload.topology.bindings();
    // Without a wildcard, no matcher has a cache.
    (bindings.any(|it| syntax.has_wildcard(it.key))).then_some(reason)
}

/// The share of lookups that the cache answered, if it was in use.
pub(crate) fn hit_rate(usage: CacheUse) -> Option<f64> {
    Some(usage.hits as f64 / usage.lookups.max(1) as f64).filter(|&rate| rate >= LEAST_RATE)
}
