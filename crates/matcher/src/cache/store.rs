//! The cache's memory, and the rule for when it is worth using.
//!
//! Entries lie end to end and are never evicted one by one. The store is emptied when it is full.
//! If it has not paid off by then, it is bypassed for a while. Most tries end sooner, once hits
//! come too seldom for the keys to fit.

use std::sync::atomic::{AtomicU64, Ordering};

use super::CacheUse;
use crate::Destination;
use crate::answers::STRIDE;
use crate::simd::Packed;
use crate::tables::bytes;

const MOST_KEYS: u64 = CacheUse::MOST_KEYS as u64;
/// A sparse table, so that a key is nearly always in its first slot.
const SLOTS: usize = 4 * MOST_KEYS as usize;
/// A key that finds this many slots taken is not stored, so collisions cannot slow a lookup.
const PROBES: usize = 4;

/// Entries start at multiples of this many words, which lets 16 bits name any of them.
const UNIT: usize = 2;
/// 512 kB.
const WORDS: usize = UNIT << u16::BITS;
/// An entry has its owner's number, the length of its key and that of its answer, and then both.
const HEADER: usize = 4;

/// Keys of up to this many bytes are compared with no branch on their length.
const COMPARED: usize = 80;

/// With fewer hits than this for each miss, the misses cost more than the hits save.
const HITS_PER_MISS: u64 = 3;
/// Trying again after this many lookups costs 1% of their time, or less.
const BYPASSED_LOOKUPS: u64 = 1 << 18;
/// One try in this many goes on until the store is full, as keys may come in a fixed order.
const TRIES_PER_FULL_ONE: u64 = 4;

/// Where an entry starts, in [`UNIT`]s.
pub(super) type Entry = u16;
/// An entry whose owner is no matcher.
pub(super) const VACANT: Entry = 0;

/// The matcher that an answer came from.
pub(super) struct Owner {
    /// No other matcher of this process has it, and it is not zero.
    number: u64,
    seed: Packed,
}

impl Owner {
    pub(super) fn new() -> Self {
        static BUILT: AtomicU64 = AtomicU64::new(1);
        let number = BUILT.fetch_add(1, Ordering::Relaxed);
        let seed = bytes::seed(number);
        Self { number, seed }
    }

    /// The first slot in which `key` may be.
    #[inline(always)]
    pub(super) fn slot_of(&self, key: &[u8]) -> u16 {
        let [len, hash] = bytes::digest(self.seed, key);
        (hash ^ hash >> 32 ^ len) as u16
    }

    /// What the header of its entry for `key` starts with.
    #[inline(always)]
    fn identity(&self, key: &[u8]) -> [u32; 3] {
        let [low, high] = bytemuck::cast(self.number);
        [low, high, u32::try_from(key.len()).unwrap_or(u32::MAX)]
    }
}

#[derive(Default)]
pub(crate) struct Store {
    /// How many more lookups bypass the store.
    bypassing: u64,
    /// Made on first use, as most matchers have no cache.
    table: Option<Table>,
    /// Since the store was last emptied.
    hits: u64,
    misses: u64,
    /// Before that, and with the lookups that are still to bypass it.
    earlier: CacheUse,
    /// The tries that have not paid off.
    failures: u64,
}

pub(super) struct Table {
    slots: Box<[Entry; SLOTS]>,
    /// Padded, so that a key can be compared and an answer copied in fixed-size moves.
    words: Box<[u32; WORDS + STRIDE]>,
    filled: usize,
}

impl Store {
    /// Counts `lookups` as having gone round the store, if they are to.
    #[inline(always)]
    pub(super) fn is_bypassed_by(&mut self, lookups: usize) -> bool {
        let left = self.bypassing.checked_sub(lookups as u64);
        left.map(|left| self.bypassing = left).is_some()
    }

    #[inline(always)]
    pub(super) fn table(&mut self) -> &Table {
        self.table.get_or_insert_with(Table::new)
    }

    #[inline(always)]
    pub(super) fn count_hits(&mut self, hits: usize) {
        self.hits += hits as u64;
    }

    /// Counts a miss, and keeps its answer if there is room.
    pub(super) fn insert(&mut self, owner: &Owner, key: &[u8], answer: &[Destination]) {
        let table = self.table.get_or_insert_with(Table::new);
        self.misses += 1;
        // Of `MOST_KEYS` keys in random order, over twice this many would have come again by now.
        let hits_due = (self.misses.pow(2) / (4 * MOST_KEYS)).saturating_sub(3);
        let goes_on = self.hits >= hits_due || self.failures % TRIES_PER_FULL_ONE == 1;
        if goes_on && self.misses <= MOST_KEYS && table.insert(owner, key, answer) {
            return;
        }
        table.clear();
        if self.hits < HITS_PER_MISS * self.misses {
            self.failures += 1;
            self.bypassing += BYPASSED_LOOKUPS;
            self.earlier.lookups += BYPASSED_LOOKUPS;
        }
        self.earlier.lookups += self.hits + self.misses;
        self.earlier.hits += self.hits;
        (self.hits, self.misses) = (0, 0);
    }

    pub(crate) fn usage(&self) -> CacheUse {
        CacheUse {
            lookups: self.earlier.lookups - self.bypassing + self.hits + self.misses,
            hits: self.earlier.hits + self.hits,
        }
    }
}

/// The allocator zeroes them, so only the pages that are written take memory.
fn zeros<T: Copy + Default, const N: usize>() -> Box<[T; N]> {
    let zeros = vec![T::default(); N].try_into();
    zeros.ok().expect("the length is N")
}

impl Table {
    #[cold]
    fn new() -> Self {
        Self {
            slots: zeros(),
            words: zeros(),
            filled: HEADER,
        }
    }

    fn clear(&mut self) {
        self.slots.fill(VACANT);
        self.filled = HEADER;
    }

    /// The entry of `key`, or [`VACANT`].
    #[inline(always)]
    pub(super) fn find(&self, owner: &Owner, slot: u16, key: &[u8]) -> Entry {
        let entry = self.slots[usize::from(slot) % SLOTS];
        if self.holds(entry, owner, key) {
            return entry;
        }
        self.probe(owner, slot, key)
            .map_or(VACANT, |at| self.slots[at])
    }

    /// The slot that has `key`, or else a vacant one for it.
    #[inline(never)]
    fn probe(&self, owner: &Owner, slot: u16, key: &[u8]) -> Option<usize> {
        let mut places = (0..PROBES).map(|nth| (usize::from(slot) + nth) % SLOTS);
        places.find(|&at| self.slots[at] == VACANT || self.holds(self.slots[at], owner, key))
    }

    #[inline(always)]
    fn holds(&self, entry: Entry, owner: &Owner, key: &[u8]) -> bool {
        let (header, body) = self.words[usize::from(entry) * UNIT..].split_at(HEADER);
        let stored: &[u8] = bytemuck::cast_slice(body);
        header[..3] == owner.identity(key) && bytes::leads(&stored[..key.len().max(COMPARED)], key)
    }

    /// The destinations of `entry` with [`STRIDE`] words after them, and how many they are.
    #[inline(always)]
    pub(super) fn answer(&self, entry: Entry) -> (&[Destination], usize) {
        let (header, body) = self.words[usize::from(entry) * UNIT..].split_at(HEADER);
        (&body[(header[2] as usize).div_ceil(4)..], header[3] as _)
    }

    /// False if it is too full.
    fn insert(&mut self, owner: &Owner, key: &[u8], answer: &[Destination]) -> bool {
        let place = self.probe(owner, owner.slot_of(key), key);
        let Some(place) = place.filter(|&at| self.slots[at] == VACANT) else {
            return true;
        };
        let size = HEADER + key.len().div_ceil(4) + answer.len();
        let Some(entry) = self.words[self.filled..WORDS].get_mut(..size) else {
            return false;
        };
        let (start, destinations) = entry.split_at_mut(size - answer.len());
        start[..3].copy_from_slice(&owner.identity(key));
        start[3] = answer.len() as u32;
        bytemuck::cast_slice_mut(&mut start[HEADER..])[..key.len()].copy_from_slice(key);
        destinations.copy_from_slice(answer);
        self.slots[place] = (self.filled / UNIT) as Entry;
        self.filled += size.next_multiple_of(UNIT);
        true
    }
}
