//! Counts of the lookups that the cache has answered.

use std::iter::Sum;
use std::ops::{Add, Sub};

/// How often a [`Scratch`](crate::Scratch) has answered from its cache of recent keys.
///
/// The counts only rise, so subtract an earlier reading to get those of one stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheUse {
    /// The lookups of matchers that have a cache, whether or not it was bypassed.
    pub lookups: u64,
    /// Those that the cache answered.
    pub hits: u64,
}

impl CacheUse {
    /// The most keys that the cache holds.
    pub const MOST_KEYS: usize = 4096;
}

impl Add for CacheUse {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            lookups: self.lookups + other.lookups,
            hits: self.hits + other.hits,
        }
    }
}

impl Sub for CacheUse {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            lookups: self.lookups - earlier.lookups,
            hits: self.hits - earlier.hits,
        }
    }
}

impl Sum for CacheUse {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
