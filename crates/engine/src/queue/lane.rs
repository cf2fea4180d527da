//! The link from one publisher to one worker. Neither end ever waits for the other.
//!
//! Parcels and the numbers of their queues travel to the worker, and receipts and spent payloads
//! travel back, each in a pipe of its own. They lie end to end there, so the worker takes in
//! whatever has gathered at once, whether it was published in batches or one by one.

use std::collections::VecDeque;
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache};

use super::pipe::{Receiver, Sender, pipe};
use super::{Payload, prefetch};

/// A lane takes no further message once this many bytes are on their way.
const MOST_BYTES: usize = 8 << 20;

/// A publisher with room to spare reads its receipts only after this many messages, since each
/// look takes cache lines from the worker's core.
const RECEIPTS_EVERY: usize = 256;

/// Room for this many queue numbers is prefetched with each parcel's.
const USUAL_COPIES: usize = 4;

/// The most spent payloads that a publisher keeps, to drop one for each new one.
const MOST_TO_DROP: usize = 512;

/// How many payloads before its drop each one is prefetched.
const DROP_AHEAD: usize = 8;

/// A routed message for one worker.
pub(super) struct Parcel<P> {
    pub payload: P,
    /// The version of the snapshot that routed it.
    pub version: u64,
    /// How many of the queue numbers in the lane are its own.
    pub copies: u32,
    /// Its place among the messages of its publishing call.
    pub index: u32,
}

impl<P: Payload> Parcel<P> {
    /// What it takes up of [`MOST_BYTES`].
    #[inline]
    pub fn bytes(&self) -> usize {
        self.payload.footprint() + self.copies as usize * size_of::<u32>()
    }
}

/// What a worker reports of the oldest parcels that are on their way.
pub(super) enum Receipt {
    /// A queue rejected the parcel with this many before it.
    Rejected(usize),
    /// This many have been dealt with, and so are no longer on their way.
    Stored { parcels: usize, bytes: usize },
}

/// What a worker cannot take. It publishes a new one before the receipt for what filled a queue.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Pressure {
    pub out_of_memory: bool,
    pub full_count: usize,
    /// A bit for each queue.
    full: Vec<u64>,
}

impl Pressure {
    #[inline]
    pub fn is_full(&self, queue: u32) -> bool {
        self.full
            .get(queue as usize / 64)
            .is_some_and(|bits| bits >> (queue % 64) & 1 == 1)
    }

    /// Marks a full queue as having room, or the other way round.
    pub fn flip(&mut self, queue: u32) {
        self.full_count = if self.is_full(queue) {
            self.full_count - 1
        } else {
            self.full_count + 1
        };
        self.full
            .resize(self.full.len().max(queue as usize / 64 + 1), 0);
        self.full[queue as usize / 64] ^= 1 << (queue % 64);
    }
}

/// The publisher's end.
pub(super) struct Outlet<P> {
    parcels: Sender<Parcel<P>>,
    pub queues: Sender<u32>,
    receipts: Receiver<Receipt>,
    spent: Receiver<P>,
    /// An allocator's cache for a thread holds only a few blocks. So one of these is dropped for
    /// each parcel, and the next payload takes its place there.
    to_drop: VecDeque<P>,
    pressure_source: Cache<Arc<ArcSwap<Pressure>>, Arc<Pressure>>,
    /// As of the last [`begin`](Self::begin), unless the worker could take everything.
    pressure: Option<Arc<Pressure>>,
    /// The parcels of this call, and their bytes.
    packed: Vec<Parcel<P>>,
    packed_bytes: usize,
    /// How many parcels this call may pack.
    allowed: usize,
    /// The sequence number of each parcel that has been sent and has no receipt.
    on_the_way: VecDeque<u64>,
    bytes_on_the_way: usize,
    /// The length of `on_the_way` at which receipts are next read.
    receipts_due: usize,
    window: usize,
}

/// The worker's end.
pub(super) struct Inlet<P> {
    pub parcels: Receiver<Parcel<P>>,
    /// The queues of each parcel, end to end, by their numbers at the worker.
    pub queues: Receiver<u32>,
    pub receipts: Sender<Receipt>,
    /// Payloads from this lane that no queue needs any more.
    pub spent: Sender<P>,
}

pub(super) fn lane<P>(window: usize, pressure: Arc<ArcSwap<Pressure>>) -> (Outlet<P>, Inlet<P>) {
    let (parcels, queues, receipts, spent) = (pipe(), pipe(), pipe(), pipe());
    let outlet = Outlet {
        parcels: parcels.0,
        queues: queues.0,
        receipts: receipts.1,
        spent: spent.1,
        to_drop: VecDeque::new(),
        pressure_source: Cache::new(pressure),
        pressure: None,
        packed: Vec::new(),
        packed_bytes: 0,
        allowed: 0,
        on_the_way: VecDeque::new(),
        bytes_on_the_way: 0,
        receipts_due: 0,
        window: window.max(1),
    };
    let inlet = Inlet {
        parcels: parcels.1,
        queues: queues.1,
        receipts: receipts.0,
        spent: spent.0,
    };
    (outlet, inlet)
}

impl<P: Payload> Outlet<P> {
    /// Starts a call that has `messages` to publish, and says how many parcels fit at most.
    ///
    /// It reads receipts before pressure, so the room they free is not spent on a queue they filled.
    #[inline]
    pub fn begin(&mut self, messages: usize, rejected: &mut Option<Vec<u64>>) -> usize {
        // Only a call that panicked while it made a payload leaves any.
        self.packed.clear();
        self.packed_bytes = 0;
        if messages > 1
            || self.on_the_way.len() >= self.receipts_due
            || self.bytes_on_the_way >= MOST_BYTES
        {
            self.read_receipts(rejected);
            // The transfers between cores then overlap with routing.
            let coming = match messages {
                1 => RECEIPTS_EVERY,
                _ => messages.min(self.window - self.on_the_way.len()),
            };
            self.parcels.prefetch(coming);
            self.queues.prefetch(coming * USUAL_COPIES);
        }
        let pressure = self.pressure_source.load();
        if !pressure.out_of_memory && pressure.full_count == 0 {
            self.pressure = None;
        } else if !(self.pressure.as_ref()).is_some_and(|known| Arc::ptr_eq(known, pressure)) {
            self.pressure = Some(pressure.clone());
        }
        let blocked = pressure.out_of_memory || self.bytes_on_the_way >= MOST_BYTES;
        self.allowed = if blocked {
            0
        } else {
            self.window - self.on_the_way.len()
        };
        self.allowed
    }

    /// Adds the numbers of rejected messages to `rejected`, if it is there.
    pub fn read_receipts(&mut self, rejected: &mut Option<Vec<u64>>) {
        while let Some(receipts) = self.receipts.receive(usize::MAX) {
            for receipt in receipts {
                match receipt {
                    Receipt::Rejected(place) => {
                        if let Some(numbers) = rejected {
                            numbers.push(self.on_the_way[place]);
                        }
                    }
                    Receipt::Stored { parcels, bytes } => {
                        self.on_the_way.drain(..parcels);
                        self.bytes_on_the_way -= bytes;
                    }
                }
            }
        }
        while let Some(spent) = self.spent.receive(usize::MAX) {
            self.to_drop.extend(spent);
        }
        self.drop_spent_beyond(MOST_TO_DROP);
        self.receipts_due = self.window.min(self.on_the_way.len() + RECEIPTS_EVERY);
    }

    /// Drops spent payloads until at most `kept` are left.
    #[inline]
    pub fn drop_spent_beyond(&mut self, kept: usize) {
        while self.to_drop.len() > kept {
            self.drop_one_spent();
        }
    }

    #[inline(always)]
    fn drop_one_spent(&mut self) {
        if let Some(later) = self.to_drop.get(DROP_AHEAD) {
            prefetch::for_dropping(later);
        }
        self.to_drop.pop_front();
    }

    /// Whether a message for these queues, by their numbers at the worker, may be packed.
    #[inline]
    pub fn admits(&self, queues: &[u32]) -> bool {
        let has_full =
            |pressure: &Arc<Pressure>| queues.iter().any(|&queue| pressure.is_full(queue));
        self.packed.len() < self.allowed
            && self.bytes_on_the_way + self.packed_bytes < MOST_BYTES
            && !self.pressure.as_ref().is_some_and(has_full)
    }

    #[inline(always)]
    pub fn pack(&mut self, parcel: Parcel<P>) {
        self.packed_bytes += parcel.bytes();
        self.packed.push(parcel);
        self.drop_one_spent();
    }

    /// Hands over the packed parcels, whose queues must have been sent. The first message of the
    /// call has the number `first_sequence`.
    #[inline]
    pub fn send(&mut self, first_sequence: u64) {
        if self.packed.is_empty() {
            return;
        }
        let sequence = |parcel: &Parcel<P>| first_sequence + u64::from(parcel.index);
        self.on_the_way.extend(self.packed.iter().map(sequence));
        self.bytes_on_the_way += self.packed_bytes;
        self.parcels.send(self.packed.drain(..));
    }

    /// Hands over a message that is alone in its call, without packing it first.
    #[inline(always)]
    pub fn send_alone(&mut self, parcel: Parcel<P>, queues: &[u32], sequence: u64) {
        self.on_the_way.push_back(sequence);
        self.bytes_on_the_way += parcel.bytes();
        self.queues.send_slice(queues);
        self.parcels.send_one(parcel);
        self.drop_one_spent();
    }

    /// The sequence number of the oldest message that has no receipt.
    pub fn oldest_on_the_way(&self) -> Option<u64> {
        self.on_the_way.front().copied()
    }

    pub fn is_abandoned(&self) -> bool {
        self.parcels.is_abandoned()
    }
}
