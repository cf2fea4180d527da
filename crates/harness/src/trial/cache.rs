//! Keeps a matcher's cache of recent keys from flattering it, and measures how often it answers.

use std::collections::HashSet;

use routebench_matcher::CacheUse;
use routebench_workload::Workload;

use crate::lookup::Stopwatch;
use crate::scenario::DEFAULT_BATCH;
use crate::{Halt, Lookup, Pass};

/// If a pool has each key this often on average, its wrapping round adds few hits to the real ones.
const REPEATS: usize = 16;

/// The messages that fill the cache, and as many again whose hits are counted.
const STRETCH: u64 = 8 * CacheUse::MOST_KEYS as u64;

/// A hit rate below this changes no figure.
const LEAST_RATE: f64 = 0.01;

/// Whether a cache would answer about as many of these keys in real traffic as in a benchmark.
pub(super) fn is_fair_on(workload: &Workload) -> bool {
    let pool = &workload.pool;
    let most = pool.len() / REPEATS;
    let distinct = || HashSet::<&[u8]>::from_iter(pool.keys(0..pool.len())).len();
    !workload.has_derived_messages && (most >= CacheUse::MOST_KEYS || distinct() <= most)
}

/// The share of lookups that a warm cache answers. `lookup` must be new, and `messages` is the
/// size of the pool.
pub(super) fn hit_rate(lookup: &mut dyn Lookup, messages: u64) -> Result<Option<f64>, Halt> {
    let (mut watch, stretch) = (Stopwatch::new(DEFAULT_BATCH, None), STRETCH.min(messages));
    let (mut warm, span) = (CacheUse::default(), lookup.longest_span().min(stretch));
    for start in (0..2 * stretch).step_by(span as usize) {
        if start <= stretch {
            warm = lookup.cache_use();
        }
        lookup.time(Pass::Batch, start..start + span, &mut watch)?;
        // Such a cache is bypassed by now, and a slow matcher need not go on.
        if share(lookup.cache_use(), CacheUse::default()) < LEAST_RATE {
            return Ok(None);
        }
    }
    Ok(Some(share(lookup.cache_use(), warm)).filter(|&rate| rate >= LEAST_RATE))
}

fn share(now: CacheUse, before: CacheUse) -> f64 {
    (now.hits - before.hits) as f64 / (now.lookups - before.lookups).max(1) as f64
}
