//! One thread's way into the engine.
//!
//! Routing takes no lock, writes to no shared memory while the topology stands still, and
//! allocates only until the router's scratch space has grown to fit. Where an exchange is bound
//! to queues alone, its matcher's answer is the route, and nothing is copied or merged again.

use std::sync::Arc;

use arc_swap::{ArcSwap, Cache};
use routebench_matcher::{Answers, CacheUse, Matcher};

use super::walk::{Walk, same_name};
use super::{Explanation, Lookup, LookupScratch, Node, Routes, Side, Snapshot};
use crate::{DEFAULT_EXCHANGE, Message, Outcome, Route, Rule};

/// The most keys handed to a matcher at once.
const LONGEST_RUN: usize = 256;
/// Fewer messages in a row for one exchange are routed one by one.
const SHORTEST_RUN: usize = 4;

/// Routes messages, each against the topology as it is when the call starts.
///
/// Between calls it holds on to the last snapshot that it read, and so to that one's matchers.
pub struct Router {
    snapshot: Cache<Arc<ArcSwap<Snapshot>>, Arc<Snapshot>>,
    work: Work,
}

#[derive(Default)]
struct Work {
    walk: Walk,
    lookup: LookupScratch,
    /// The matcher's answers for keys that the overlay may correct.
    uncorrected: Answers,
}

/// An exchange where one lookup gives the whole route of a message with one key.
#[derive(Clone, Copy)]
struct Shortcut<'s> {
    lookup: &'s Lookup,
    by_key: bool,
    /// Whether a message that matches nothing must still be walked.
    walks_misses: bool,
}

impl Router {
    pub(crate) fn new(snapshots: Arc<ArcSwap<Snapshot>>) -> Self {
        Self {
            snapshot: Cache::new(snapshots),
            work: Work::default(),
        }
    }

    /// Says where `message` goes.
    #[inline]
    pub fn route(&mut self, message: &Message<'_>) -> Route<'_> {
        self.work.route_one(self.snapshot.load(), message)
    }

    /// Replaces `routes` with the route of each message, all from one snapshot.
    ///
    /// Messages in a row for one exchange are matched together, so their cache misses overlap.
    #[inline]
    pub fn route_batch(&mut self, messages: &[Message<'_>], routes: &mut Routes) {
        if let [message] = messages {
            self.route_into(message, routes);
        } else {
            let snapshot = self.snapshot.load();
            routes.reset(messages.len(), snapshot.version);
            self.work.route_many(snapshot, messages, routes);
        }
    }

    /// Routes a batch of one message, and gives its route too.
    #[inline(always)]
    pub(crate) fn route_into(&mut self, message: &Message<'_>, routes: &mut Routes) -> Route<'_> {
        let snapshot = self.snapshot.load();
        routes.reset(1, snapshot.version);
        let route = self.work.route_one(snapshot, message);
        routes.set(0, route);
        route
    }

    /// How many of its topic lookups came from its cache of recent keys.
    pub fn cache_use(&self) -> CacheUse {
        self.work.lookup.matcher.cache_use() + self.work.walk.lookup.matcher.cache_use()
    }

    /// Routes `message`, and records each step. Unlike [`route`](Self::route), this allocates.
    pub fn explain(&mut self, message: &Message<'_>) -> Explanation {
        let mut visits = Vec::new();
        let route = self
            .work
            .walk
            .route(self.snapshot.load(), message, &mut visits);
        Explanation {
            outcome: route.outcome,
            queues: route.queues.to_vec(),
            visits,
        }
    }
}

impl Work {
    #[inline(always)]
    fn route_one<'a>(&'a mut self, snapshot: &'a Snapshot, message: &Message<'_>) -> Route<'a> {
        if let Some(lookup) = self
            .walk
            .again(snapshot, message.exchange)
            .and_then(Node::only_lookup)
            && message.headers.is_empty()
        {
            let queues = lookup.find(message, &mut self.lookup);
            return Route {
                outcome: message.outcome(!queues.is_empty()),
                queues,
            };
        }
        self.look_up_and_route(snapshot, message)
    }

    fn route_many(&mut self, snapshot: &Snapshot, messages: &[Message<'_>], routes: &mut Routes) {
        let mut start = 0;
        while let Some(&Message { exchange, .. }) = messages.get(start) {
            let same = |other: &&Message<'_>| {
                std::ptr::eq(other.exchange, exchange) || same_name(other.exchange, exchange)
            };
            let length = messages[start..]
                .iter()
                .take(LONGEST_RUN)
                .take_while(same)
                .count();
            let run = &messages[start..start + length];
            let shortcut = self.shortcut(snapshot, exchange);
            if length >= SHORTEST_RUN
                && let Some(shortcut) = shortcut.filter(|shortcut| shortcut.by_key)
                && let Some(matcher) = shortcut.lookup.matcher()
            {
                self.route_run(snapshot, shortcut, matcher, run, start, routes);
            } else {
                for (index, message) in (start..).zip(run) {
                    routes.set(index, self.route(snapshot, shortcut, message));
                }
            }
            start += length;
        }
    }

    #[inline]
    fn shortcut<'s>(&mut self, snapshot: &'s Snapshot, exchange: &str) -> Option<Shortcut<'s>> {
        let (id, node) = self.walk.enter(snapshot, exchange).ok()?;
        let by_name = id == DEFAULT_EXCHANGE;
        let shortcut = Shortcut {
            lookup: node.lookup(Side::Queues),
            by_key: node.declared.rule.ok()? != Rule::Headers,
            // A name that is no queue's may be a direct reply-to address.
            walks_misses: by_name || !matches!(node.declared.alternate, Ok(None)),
        };
        let ends_here = by_name || node.lookup(Side::Exchanges).is_empty();
        (ends_here && !node.declared.exchange.is_delayed()).then_some(shortcut)
    }

    /// Kept out of line, so that the usual path of [`Router::route`] stays short.
    #[inline(never)]
    fn look_up_and_route<'a>(
        &'a mut self,
        snapshot: &'a Snapshot,
        message: &Message<'_>,
    ) -> Route<'a> {
        let shortcut = self.shortcut(snapshot, message.exchange);
        self.route(snapshot, shortcut, message)
    }

    #[inline]
    fn route<'a>(
        &'a mut self,
        snapshot: &'a Snapshot,
        shortcut: Option<Shortcut<'a>>,
        message: &Message<'_>,
    ) -> Route<'a> {
        if let Some(shortcut) = shortcut
            && !message.has_copies()
        {
            let queues = shortcut.lookup.find(message, &mut self.lookup);
            if !(shortcut.walks_misses && queues.is_empty()) {
                return Route {
                    outcome: message.outcome(!queues.is_empty()),
                    queues,
                };
            }
        }
        self.walk.route(snapshot, message, &mut ())
    }

    /// Routes `run`, whose first message is number `start` in the batch, with two matcher calls:
    /// one for the keys that no change concerns, straight into `routes`, and one for the others.
    fn route_run(
        &mut self,
        snapshot: &Snapshot,
        shortcut: Shortcut<'_>,
        matcher: &dyn Matcher,
        run: &[Message<'_>],
        start: usize,
        routes: &mut Routes,
    ) {
        let overlay = shortcut.lookup.overlay.as_ref();
        let mut keys: [&[u8]; LONGEST_RUN] = [&[]; LONGEST_RUN];
        let keys = &mut keys[..run.len()];
        let mut has_headers = false;
        for (key, message) in keys.iter_mut().zip(run) {
            *key = message.routing_key;
            has_headers |= !message.headers.is_empty();
        }
        let mut is_special = [0; LONGEST_RUN];
        if let Some(overlay) = overlay {
            overlay.flag_touched(keys, &mut is_special, &mut self.lookup.overlay);
        }
        if has_headers {
            is_special
                .iter_mut()
                .zip(run)
                .for_each(|(flag, message)| *flag |= u8::from(message.has_copies()));
        }

        // The few special messages change places with the last ones.
        let mut order: [u8; LONGEST_RUN] = std::array::from_fn(|offset| offset as u8);
        let mut front = run.len();
        for offset in memchr::memrchr_iter(1, &is_special[..run.len()]) {
            front -= 1;
            keys.swap(offset, front);
            order.swap(offset, front);
        }
        let (ordinary, special) = order[..run.len()].split_at(front);
        matcher.match_batch(
            &keys[..front],
            &mut self.lookup.matcher,
            &mut routes.answers,
        );
        routes.set_from_last_answers(start, run, ordinary);
        if shortcut.walks_misses {
            for offset in ordinary.iter().map(|&offset| usize::from(offset)) {
                if routes.outcomes[start + offset] != Outcome::Routed {
                    routes.set(
                        start + offset,
                        self.walk.route(snapshot, &run[offset], &mut ()),
                    );
                }
            }
        }

        self.uncorrected.clear();
        if overlay.is_some() && !special.is_empty() {
            matcher.match_batch(
                &keys[front..],
                &mut self.lookup.matcher,
                &mut self.uncorrected,
            );
        }
        for (place, &offset) in special.iter().enumerate() {
            let message = &run[usize::from(offset)];
            let corrected = overlay.filter(|_| !message.has_copies()).map(|overlay| {
                overlay.correct(
                    message,
                    self.uncorrected.get(place),
                    &mut self.lookup.overlay,
                )
            });
            let route =
                match corrected.filter(|queues| !(shortcut.walks_misses && queues.is_empty())) {
                    Some(queues) => Route {
                        outcome: message.outcome(!queues.is_empty()),
                        queues,
                    },
                    None => self.walk.route(snapshot, message, &mut ()),
                };
            routes.set(start + usize::from(offset), route);
        }
    }
}
