//! Looks the whole key up in a perfect hash table, for patterns that are plain text.
//!
//! A slot holds the key and its destination, so a lookup is one cache miss. Slots are as wide as
//! nearly all keys need; the few longer keys, and lists of destinations, lie elsewhere.

use std::hint::select_unpredictable;

use crate::answers::STRIDE;
use crate::patterns::Groups;
use crate::simd::{BLOCK, Blocks, Kernel, Level, Simd, prefetch, prefetch_keys};
use crate::tables::{
    Hit, Jagged, Lists, NO_HIT, PerfectHash, TOP_BIT, bytes, filled, outgrows_cache,
};
use crate::{Answers, Binding, BuildError, Destination, Matcher, MatcherKind, Scratch};

/// The matcher of a direct exchange: `*` and `#` are plain text. It is in no [`Registry`].
///
/// [`Registry`]: crate::Registry
pub const LITERAL: MatcherKind =
    MatcherKind::new("literal", "one hash lookup of the whole key", |bindings| {
        build(bindings, Level::best())
    });

/// A slot starts with the key's length, and its [`Hit`].
const HEADER: usize = 2;
const VACANT: u32 = u32::MAX;

/// A hit for each key of a block, and padding.
pub(crate) type Hits = [Hit; BLOCK + STRIDE];

pub(crate) struct Literal {
    hash: PerfectHash,
    /// After its header, a slot has the key or else the key's number in `long_keys`.
    slots: Vec<u32>,
    stride: usize,
    long_keys: Jagged<u8>,
    lists: Lists,
    keys: usize,
}

pub(crate) fn build(
    bindings: &[Binding<'_>],
    level: Level,
) -> Result<Box<dyn Matcher>, BuildError> {
    Ok(level.compile(Literal::new(&Groups::new(bindings)?)?))
}

/// A length that 99% of `texts` keep to, but no more than twice their mean.
fn usual_length(texts: &[&[u8]]) -> usize {
    let mut lengths: Vec<_> = texts.iter().map(|text| text.len()).collect();
    let Some(mean) = lengths.iter().sum::<usize>().checked_div(texts.len()) else {
        return 0;
    };
    (2 * mean).min(*lengths.select_nth_unstable(texts.len() * 99 / 100).1)
}

impl Literal {
    pub(crate) fn new(
        Groups {
            texts,
            destinations,
        }: &Groups<'_>,
    ) -> Result<Self, BuildError> {
        let (hash, places) =
            PerfectHash::new(texts.len(), |seed, at| bytes::digest(seed, texts[at]));
        let stride = HEADER + usual_length(texts).div_ceil(4).max(1);
        let mut slots = filled(VACANT, hash.slots() * stride);
        let (mut long_keys, mut lists) = (Jagged::default(), Lists::default());
        for ((text, destinations), place) in texts.iter().zip(destinations.iter()).zip(places) {
            let (header, body) = slots[place as usize * stride..][..stride].split_at_mut(HEADER);
            header[0] = text.len() as u32;
            header[1] = match destinations {
                &[only] => only,
                several => TOP_BIT | lists.add(several)?,
            };
            if let Some(room) = bytemuck::cast_slice_mut(body).get_mut(..text.len()) {
                room.copy_from_slice(text);
            } else {
                body[0] = long_keys.len() as u32;
                long_keys.push(text.iter().copied());
            }
        }
        long_keys.shrink_to_fit();
        Ok(Self {
            hash,
            slots,
            stride,
            long_keys,
            lists: lists.finish(),
            keys: texts.len(),
        })
    }

    /// The destinations of `key`, or none if it is not in the table.
    #[inline(always)]
    pub(crate) fn find(&self, key: &[u8]) -> &[Destination] {
        let (bound, found) = self.check(self.start_of(key), key);
        if select_unpredictable(found, *bound, 0) & TOP_BIT != 0 {
            return self.lists.get(bound ^ TOP_BIT);
        }
        &std::slice::from_ref(bound)[..usize::from(found)]
    }

    /// Sets each of `hits` to what its key is bound to, or to [`NO_HIT`]. Says if any is a list.
    #[inline(always)]
    pub(crate) fn find_all(&self, keys: &[&[u8]], hits: &mut Hits) -> bool {
        let mut starts = [0; BLOCK];
        // A loop for each case keeps the test out of one that takes a few nanoseconds a key.
        if outgrows_cache(&self.slots) {
            for (key, start) in keys.iter().zip(&mut starts) {
                *start = self.start_of(key);
                prefetch(&self.slots, *start);
                prefetch(&self.slots, *start + self.stride - 1);
            }
        } else {
            for (key, start) in keys.iter().zip(&mut starts) {
                *start = self.start_of(key);
            }
        }
        let mut found = [false; BLOCK];
        for (nth, (key, &start)) in keys.iter().zip(&starts).enumerate() {
            let (&bound, equal) = self.check(start, key);
            (hits[nth], found[nth]) = (bound, equal);
        }
        // In a loop of its own, of fixed length, this is vectorised. In the one above it is a branch.
        let mut highest = 0;
        for nth in 0..BLOCK {
            hits[nth] = select_unpredictable(found[nth], hits[nth], NO_HIT);
            highest = highest.max(hits[nth]);
        }
        if highest > NO_HIT && self.lists.outgrows_cache() {
            (hits[..keys.len()].iter()).for_each(|&hit| self.lists.prefetch_hit(hit));
        }
        highest > NO_HIT
    }

    /// Appends the answer of `hits[nth]`, with no branch on whether it is a list.
    #[inline(always)]
    pub(crate) fn answer(&self, hits: &Hits, nth: usize, answers: &mut Answers) {
        let (is_list, alone) = (hits[nth] & TOP_BIT != 0, (&hits[nth..], 1));
        let list = self.lists.padded(hits[nth].saturating_sub(TOP_BIT));
        let (padded, count) = select_unpredictable(is_list, list, alone);
        answers.push_padded(padded, count);
    }

    #[inline(always)]
    fn start_of(&self, key: &[u8]) -> usize {
        self.hash.slot(bytes::digest(self.hash.seed(), key)) * self.stride
    }

    /// What the slot at `start` is bound to, and whether it holds `key`.
    #[inline(always)]
    fn check(&self, start: usize, key: &[u8]) -> (&u32, bool) {
        let (header, body) = self.slots[start..][..self.stride].split_at(HEADER);
        let same_length = header[0] as usize == key.len();
        let inline: &[u8] = bytemuck::cast_slice(body);
        let found = if key.len() <= inline.len() {
            same_length & bytes::leads(inline, key)
        } else {
            same_length && self.long_keys.get(body[0] as usize) == Some(key)
        };
        (&header[1], found)
    }
}

impl Kernel for Literal {
    #[inline(always)]
    fn one<'a>(&'a self, _: impl Simd, key: &[u8], _: &'a mut Scratch) -> &'a [Destination] {
        self.find(key)
    }

    #[inline(always)]
    fn block(
        &self,
        _: impl Simd,
        [keys, later]: Blocks<'_>,
        _: &mut Scratch,
        answers: &mut Answers,
    ) {
        prefetch_keys(later);
        let mut hits: Hits = [NO_HIT; _];
        if !self.find_all(keys, &mut hits) {
            return answers.push_each_except(&hits[..keys.len()], NO_HIT);
        }
        for nth in 0..keys.len() {
            self.answer(&hits, nth, answers);
        }
    }

    fn describe(&self) -> String {
        format!("{}-key table", self.keys)
    }
}
