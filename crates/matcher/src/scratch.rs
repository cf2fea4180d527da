//! The memory that a lookup writes to. The caller owns it, so that matchers can stay immutable.

use std::any::Any;

use crate::simd::{LANES, Simd, lanes, lanes_mut};
use crate::{CacheUse, Destination};

/// Working space for one thread. It serves any matcher, and stops allocating once warm.
#[derive(Default)]
pub struct Scratch {
    pub(crate) found: DestinationSet,
    pub(crate) states: DestinationSet,
    pub(crate) next_states: DestinationSet,
    pub(crate) keys: crate::split::SplitKeys,
    pub(crate) anchors: crate::anchors::Work,
    pub(crate) shift_and: crate::shift_and::Work,
    pub(crate) shapes: crate::shapes::Work,
    pub(crate) automaton: crate::automaton::Work,
    pub(crate) union: crate::union::Work,
    pub(crate) shortcut: crate::shortcut::Work,
    pub(crate) reserved: crate::reserved::Work,
    pub(crate) cache: crate::cache::Store,
    /// The answers that the cache lacked.
    pub(crate) cached_late: crate::Answers,
    local: Option<Box<dyn Any + Send>>,
}

impl Scratch {
    /// How many lookups with this scratch space came from its cache of recent keys.
    pub fn cache_use(&self) -> CacheUse {
        self.cache.usage()
    }

    /// An empty set in which to gather an answer.
    #[inline]
    pub fn set(&mut self) -> &mut DestinationSet {
        self.found.clear();
        &mut self.found
    }

    /// An empty set, and state of a plug-in's own that `init` makes on first use.
    ///
    /// The state outlives the matcher: one that depends on the bindings must notice a new matcher.
    #[inline]
    pub fn set_and_local<T: Any + Send>(
        &mut self,
        init: impl FnOnce() -> T,
    ) -> (&mut DestinationSet, &mut T) {
        self.found.clear();
        self.local.take_if(|local| !local.is::<T>());
        let local = self.local.get_or_insert_with(|| Box::new(init()));
        let local = local.downcast_mut().expect("any other type was dropped");
        (&mut self.found, local)
    }
}

/// Distinct ids in the order they were first added. Adding and clearing take constant time.
#[derive(Clone, Debug)]
pub struct DestinationSet {
    /// Members up to `len`, then room, so that adding needs no branch on whether an id is new.
    members: Vec<Destination>,
    len: usize,
    added_in: Vec<u32>,
    round: u32,
}

impl Default for DestinationSet {
    fn default() -> Self {
        Self {
            members: Vec::new(),
            len: 0,
            added_in: Vec::new(),
            round: 1,
        }
    }
}

impl DestinationSet {
    /// Empties the set.
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
        self.round = self.round.wrapping_add(1);
        if self.round == 0 {
            self.added_in.fill(0);
            self.round = 1;
        }
    }

    /// Adds `id`, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, id: Destination) -> bool {
        let before = self.len;
        self.extend(&[id]);
        self.len != before
    }

    /// Adds each of `ids`.
    #[inline(always)]
    pub fn extend(&mut self, ids: &[Destination]) {
        let (room, round) = (window(&mut self.members, self.len, ids.len()), self.round);
        let (mut added_in, mut added) = (&mut self.added_in[..], 0);
        for &id in ids {
            if id as usize >= added_in.len() {
                grow(&mut self.added_in, id as usize + 1);
                added_in = &mut self.added_in;
            }
            room[added] = id;
            added += usize::from(std::mem::replace(&mut added_in[id as usize], round) != round);
        }
        self.len += added;
    }

    /// Adds the first `count` of `padded`, which goes on for [`LANES`] more and has no id from
    /// `limit` on. For long lists it is quicker than [`extend`](Self::extend), where each id waits
    /// to learn if the one before was new.
    #[inline(always)]
    pub(crate) fn extend_wide(
        &mut self,
        simd: impl Simd,
        padded: &[Destination],
        count: usize,
        limit: usize,
    ) {
        let (added_in, round) = (window(&mut self.added_in, 0, limit), self.round);
        let (room, mut added) = (window(&mut self.members, self.len, count + LANES), 0);
        for (ids, at) in padded[..count].chunks(LANES).zip((0..).step_by(LANES)) {
            let mut new = 0;
            for &id in ids.iter().rev() {
                let is_new = std::mem::replace(&mut added_in[id as usize], round) != round;
                new = 2 * new + u32::from(is_new);
            }
            simd.compress(lanes(padded, at), new as u16, lanes_mut(room, added));
            added += new.count_ones() as usize;
        }
        self.len += added;
    }

    /// The members.
    #[inline]
    pub fn as_slice(&self) -> &[Destination] {
        &self.members[..self.len]
    }
}

#[cold]
#[inline(never)]
fn grow<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) {
    buffer.resize(len.next_power_of_two(), T::default());
}

/// The `len` items of `buffer` from `start`, which it is grown to hold.
#[inline(always)]
pub(crate) fn window<T: Copy + Default>(buffer: &mut Vec<T>, start: usize, len: usize) -> &mut [T] {
    if buffer.len() < start + len {
        grow(buffer, start + len);
    }
    &mut buffer[start..start + len]
}

/// `rows` arrays, each with an item for every key of a block.
#[inline(always)]
pub(crate) fn grid<T: Copy + Default, const N: usize>(
    buffer: &mut Vec<T>,
    rows: usize,
) -> &mut [[T; N]] {
    window(buffer, 0, rows * N).as_chunks_mut().0
}
