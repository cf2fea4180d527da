//! Routes messages and hands them to the workers of their queues.

use std::time::Duration;

use crossbeam::utils::Backoff;
use routebench_matcher::CacheUse;

use super::lane::{Outlet, Parcel};
use super::{Payload, Sharding};
use crate::{Message, Outcome, OutcomeCounts, Router, Routes};

/// How long [`Publisher::publish`] sleeps between tries, once spinning has not helped.
const RETRY: Duration = Duration::from_micros(100);

/// The message was not taken, because one of its queues or the way there is full.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a queue of the message is full, or its worker is behind")]
pub struct Full<P>(pub P);

/// The message was not taken, and may never be, because a worker is gone.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a worker is gone")]
pub struct Closed<P>(pub P);

/// One thread's way to publish. Its messages stay in order in every queue.
///
/// The messages that it takes are numbered from 0, whatever their outcome.
pub struct Publisher<P> {
    router: Router,
    routes: Routes,
    sharding: Sharding,
    lanes: Vec<Outlet<P>>,
    /// With several workers, the queues of this call at each of them.
    shares: Vec<Share>,
    /// The workers that the message in hand goes to.
    targets: Vec<usize>,
    taken: u64,
    counts: OutcomeCounts,
    copies: u64,
    rejected: Option<Vec<u64>>,
}

/// Queues by their numbers at one worker.
#[derive(Clone, Default)]
struct Share {
    queues: Vec<u32>,
    /// How many of them belong to packed parcels. The rest are those of the message in hand.
    packed: usize,
}

impl Share {
    #[inline]
    fn in_hand(&self) -> &[u32] {
        &self.queues[self.packed..]
    }
}

impl<P: Payload> Publisher<P> {
    pub(super) fn new(router: Router, sharding: Sharding, lanes: Vec<Outlet<P>>) -> Self {
        Self {
            router,
            routes: Routes::default(),
            sharding,
            shares: vec![Share::default(); lanes.len()],
            lanes,
            targets: Vec::new(),
            taken: 0,
            counts: OutcomeCounts::default(),
            copies: 0,
            rejected: None,
        }
    }

    /// Takes messages in order until one meets a full queue or lane, and says how many it took.
    /// It never waits, and takes each message for all its queues or for none.
    ///
    /// `payload` is called with the index of each taken message that has a queue.
    pub fn try_publish_batch(
        &mut self,
        messages: &[Message<'_>],
        payload: impl FnMut(usize) -> P,
    ) -> usize {
        let rooms =
            (self.lanes.iter_mut()).map(|lane| lane.begin(messages.len(), &mut self.rejected));
        // Routing more than can be sent would only be wasted.
        let most = rooms.fold(0, usize::saturating_add).max(1);
        let messages = &messages[..messages.len().min(most)];
        self.router.route_batch(messages, &mut self.routes);
        let taken = match self.lanes.len() {
            1 => self.pack_for_one_worker(payload),
            _ => self.pack_for_several_workers(payload),
        };
        for lane in &mut self.lanes {
            lane.send(self.taken);
        }
        for &outcome in &self.routes.outcomes()[..taken] {
            self.counts.add(outcome);
        }
        self.taken += taken as u64;
        taken
    }

    /// Takes the whole message or none of it, and never waits.
    #[inline]
    pub fn try_publish(&mut self, message: &Message<'_>, payload: P) -> Result<Outcome, Full<P>> {
        let [lane] = &mut self.lanes[..] else {
            return self.try_publish_as_batch(message, payload);
        };
        lane.begin(1, &mut self.rejected);
        let route = self.router.route_into(message, &mut self.routes);
        if !route.queues.is_empty() {
            if !lane.admits(route.queues) {
                return Err(Full(payload));
            }
            let parcel = Parcel {
                payload,
                version: self.routes.version,
                copies: route.queues.len() as u32,
                index: 0,
            };
            lane.send_alone(parcel, route.queues, self.taken);
        }
        self.counts.add(route.outcome);
        self.copies += route.queues.len() as u64;
        self.taken += 1;
        Ok(route.outcome)
    }

    fn try_publish_as_batch(
        &mut self,
        message: &Message<'_>,
        payload: P,
    ) -> Result<Outcome, Full<P>> {
        let mut payload = Some(payload);
        let taken = self.try_publish_batch(std::slice::from_ref(message), |_| {
            payload.take().expect("there is one message")
        });
        match payload {
            Some(payload) if taken == 0 => Err(Full(payload)),
            _ => Ok(self.routes.outcomes()[0]),
        }
    }

    /// Waits until the message can be taken. Waiting is not lock-free: it needs a worker to run.
    pub fn publish(&mut self, message: &Message<'_>, mut payload: P) -> Result<Outcome, Closed<P>> {
        let backoff = Backoff::new();
        while !self.lanes.iter().any(Outlet::is_abandoned) {
            match self.try_publish(message, payload) {
                Ok(outcome) => return Ok(outcome),
                Err(Full(back)) => payload = back,
            }
            if backoff.is_completed() {
                std::thread::sleep(RETRY);
            }
            backoff.snooze();
        }
        Err(Closed(payload))
    }

    /// The routes from the last publishing call. They may go on past the messages that it took.
    pub fn routes(&self) -> &Routes {
        &self.routes
    }

    /// The messages taken, by outcome.
    pub fn counts(&self) -> OutcomeCounts {
        self.counts
    }

    /// The copies that those messages were routed to.
    pub fn copies(&self) -> u64 {
        self.copies
    }

    /// How many of its topic lookups came from its cache of recent keys.
    pub fn cache_use(&self) -> CacheUse {
        self.router.cache_use()
    }

    /// How many messages, from the first on, have been dealt with by every one of their queues.
    pub fn confirmed(&mut self) -> u64 {
        for lane in &mut self.lanes {
            lane.read_receipts(&mut self.rejected);
            lane.drop_spent_beyond(0);
        }
        self.lanes
            .iter()
            .filter_map(Outlet::oldest_on_the_way)
            .min()
            .unwrap_or(self.taken)
    }

    /// From now on, keeps the numbers of rejected messages until they are
    /// [taken](Self::take_rejected).
    pub fn record_rejections(&mut self) {
        self.rejected.get_or_insert_default();
    }

    /// The numbers, in order, of the [`confirmed`](Self::confirmed) messages that a full queue
    /// rejected, since the last call.
    pub fn take_rejected(&mut self) -> Vec<u64> {
        let confirmed = self.confirmed();
        let rejected = self
            .rejected
            .iter_mut()
            .flat_map(|numbers| numbers.extract_if(.., |number| *number < confirmed));
        let mut rejected: Vec<_> = rejected.collect();
        rejected.sort_unstable();
        rejected.dedup();
        rejected
    }

    /// Packs the routed messages until one is not admitted, sends their queues, and says how many.
    ///
    /// With one worker a queue's number is its id, so the routes are sent as they lie.
    #[inline]
    fn pack_for_one_worker(&mut self, mut payload: impl FnMut(usize) -> P) -> usize {
        let (lane, routes) = (&mut self.lanes[0], &self.routes);
        let mut taken = 0;
        for queues in routes.queue_lists() {
            if !queues.is_empty() {
                if !lane.admits(queues) {
                    break;
                }
                lane.pack(Parcel {
                    payload: payload(taken),
                    version: routes.version,
                    copies: queues.len() as u32,
                    index: taken as u32,
                });
            }
            taken += 1;
        }
        for queues in routes.queues_of_first(taken) {
            lane.queues.send_slice(queues);
            self.copies += queues.len() as u64;
        }
        taken
    }

    /// The same, where a message is packed only if all its workers admit it.
    fn pack_for_several_workers(&mut self, mut payload: impl FnMut(usize) -> P) -> usize {
        let (lanes, shares, targets) = (&mut self.lanes, &mut self.shares, &mut self.targets);
        for share in shares.iter_mut() {
            share.queues.clear();
            share.packed = 0;
        }
        let mut taken = 0;
        for queues in self.routes.queue_lists() {
            targets.clear();
            for &queue in queues {
                let (worker, number) = self.sharding.place(queue);
                if shares[worker].in_hand().is_empty() {
                    targets.push(worker);
                }
                shares[worker].queues.push(number);
            }
            if !(targets.iter()).all(|&worker| lanes[worker].admits(shares[worker].in_hand())) {
                break;
            }
            if !targets.is_empty() {
                let payloads = std::iter::repeat_n(payload(taken), targets.len());
                for (&worker, payload) in targets.iter().zip(payloads) {
                    let share = &mut shares[worker];
                    lanes[worker].pack(Parcel {
                        payload,
                        version: self.routes.version,
                        copies: share.in_hand().len() as u32,
                        index: taken as u32,
                    });
                    share.packed = share.queues.len();
                }
            }
            taken += 1;
        }
        for (lane, share) in lanes.iter_mut().zip(shares).filter(|(_, it)| it.packed > 0) {
            lane.queues.send_slice(&share.queues[..share.packed]);
            self.copies += share.packed as u64;
        }
        taken
    }
}
