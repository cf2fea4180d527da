//! Remembers one thread's recent answers, for traffic in which a few keys come again and again.
//!
//! The answers live in the caller's [`Scratch`], so threads share nothing and take no lock. A hit
//! compares the whole key, and the number of the matcher that gave the answer. While too few keys
//! repeat, the cache is bypassed, and a lookup pays for one counter.

mod store;
mod usage;

pub(crate) use store::Store;
pub use usage::CacheUse;

use crate::shortcut::answer_in_order;
use crate::simd::{BLOCK, prefetch_keys};
use crate::{Answers, Destination, Matcher, Scratch};
use store::{Owner, VACANT};

struct Cached {
    owner: Owner,
    long_way: Box<dyn Matcher>,
}

/// `long_way` behind the cache.
pub(crate) fn in_front_of(long_way: Box<dyn Matcher>) -> Box<dyn Matcher> {
    let owner = Owner::new();
    Box::new(Cached { owner, long_way })
}

impl Cached {
    /// Inlined, this would give a lookup that bypasses the cache a stack frame to set up.
    #[inline(never)]
    fn one<'a>(&'a self, key: &[u8], scratch: &'a mut Scratch) -> &'a [Destination] {
        match (scratch.cache.table()).find(&self.owner, self.owner.slot_of(key), key) {
            VACANT => self.miss(key, scratch),
            entry => {
                scratch.cache.count_hits(1);
                let (padded, count) = scratch.cache.table().answer(entry);
                &padded[..count]
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn miss<'a>(&'a self, key: &[u8], scratch: &'a mut Scratch) -> &'a [Destination] {
        let mut late = std::mem::take(&mut scratch.cached_late);
        late.clear();
        late.push(self.long_way.match_key(key, scratch));
        scratch.cache.insert(&self.owner, key, late.destinations());
        scratch.cached_late = late;
        scratch.cached_late.destinations()
    }

    fn block(&self, keys: &[&[u8]], scratch: &mut Scratch, answers: &mut Answers) {
        let (table, mut slots, mut entries) = (scratch.cache.table(), [0; BLOCK], [VACANT; BLOCK]);
        for (slot, key) in slots.iter_mut().zip(keys) {
            *slot = self.owner.slot_of(key);
        }
        let mut hits = 0;
        for ((entry, slot), key) in entries.iter_mut().zip(slots).zip(keys) {
            *entry = table.find(&self.owner, slot, key);
            hits += usize::from(*entry != VACANT);
        }
        let entries = &entries[..keys.len()];
        scratch.cache.count_hits(hits);
        if hits == keys.len() {
            let table = scratch.cache.table();
            for &entry in entries {
                let (padded, count) = table.answer(entry);
                answers.push_padded(padded, count);
            }
            return;
        }

        let (first, mut late) = (answers.len(), std::mem::take(&mut scratch.cached_late));
        answer_in_order(
            (&*self.long_way, keys),
            (scratch, &mut late, answers),
            |nth| entries[nth] != VACANT,
            |nth, scratch, answers| {
                let (padded, count) = scratch.cache.table().answer(entries[nth]);
                answers.push_padded(padded, count);
            },
        );
        scratch.cached_late = late;
        // An insertion may empty the store, so none comes before the hits have been read.
        for nth in (0..keys.len()).filter(|&nth| entries[nth] == VACANT) {
            (scratch.cache).insert(&self.owner, keys[nth], answers.get(first + nth));
        }
    }
}

impl Matcher for Cached {
    fn match_key<'a>(&'a self, key: &[u8], scratch: &'a mut Scratch) -> &'a [Destination] {
        if scratch.cache.is_bypassed_by(1) {
            return self.long_way.match_key(key, scratch);
        }
        self.one(key, scratch)
    }

    fn match_batch(&self, mut keys: &[&[u8]], scratch: &mut Scratch, answers: &mut Answers) {
        while !keys.is_empty() {
            if scratch.cache.is_bypassed_by(keys.len()) {
                return self.long_way.match_batch(keys, scratch, answers);
            }
            let block;
            (block, keys) = keys.split_at(keys.len().min(BLOCK));
            prefetch_keys(&keys[..keys.len().min(BLOCK)]);
            self.block(block, scratch, answers);
        }
    }

    fn strategy(&self) -> Option<String> {
        self.long_way.strategy()
    }
}
