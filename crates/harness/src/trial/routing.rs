//! Stage `route`: messages go through an engine's exchanges to the ids of their queues.

use std::ops::Range;
use std::sync::Arc;

use routebench_engine::{Message, Route, Router, Routes};
use routebench_matcher::CacheUse;
use routebench_workload::Workload;

use crate::lookup::{Answer, Probe, Stopwatch, Timing, checksum};
use crate::{Halt, Lookup, MessageFeed, Pass, recycle};

/// One thread's way to have an engine route messages.
pub trait Routing: Send + 'static {
    /// Routes one message.
    fn route(&mut self, message: &Message<'_>) -> Route<'_>;

    /// Replaces `routes` with those of `messages`.
    fn route_batch(&mut self, messages: &[Message<'_>], routes: &mut Routes);

    /// How many of its lookups so far came from a cache of recent keys.
    fn cache_use(&self) -> CacheUse;
}

impl Routing for Router {
    #[inline]
    fn route(&mut self, message: &Message<'_>) -> Route<'_> {
        Self::route(self, message)
    }

    #[inline]
    fn route_batch(&mut self, messages: &[Message<'_>], routes: &mut Routes) {
        Self::route_batch(self, messages, routes);
    }

    fn cache_use(&self) -> CacheUse {
        Self::cache_use(self)
    }
}

/// A [`Lookup`] that sends the messages of `workload` through `router`.
pub fn routing_lookup(router: impl Routing, workload: &Arc<Workload>) -> Box<dyn Lookup> {
    Box::new(RouteLookup {
        router: (router, Routes::default()),
        feed: MessageFeed::new(workload.clone()),
        spare: Vec::new(),
    })
}

struct RouteLookup<R> {
    router: (R, Routes),
    feed: MessageFeed,
    spare: Vec<Message<'static>>,
}

impl<R: Routing> Lookup for RouteLookup<R> {
    fn answer(&mut self, probes: &[Probe], pass: Pass) -> Result<Vec<Answer>, Halt> {
        let (router, routes) = &mut self.router;
        let messages = probes.iter().map(Probe::message);
        let answer = |route: Route<'_>| Answer::new(route.outcome, route.queues);
        if pass == Pass::Batch {
            router.route_batch(&Vec::from_iter(messages), routes);
            return Ok(routes.iter().map(answer).collect());
        }
        Ok(messages.map(|it| answer(router.route(&it))).collect())
    }

    fn time(
        &mut self,
        pass: Pass,
        positions: Range<u64>,
        watch: &mut Stopwatch,
    ) -> Result<Timing, Halt> {
        let mut messages = recycle(std::mem::take(&mut self.spare));
        self.feed.at(positions).append_to(&mut messages);
        let timing = watch.time(
            pass,
            (&mut self.router, &messages),
            |(router, _), message| checksum(router.route(message).queues),
            |(router, routes), batch| {
                router.route_batch(batch, routes);
                checksum(routes.queues())
            },
        );
        self.spare = recycle(messages);
        Ok(timing)
    }

    fn cache_use(&self) -> CacheUse {
        self.router.0.cache_use()
    }
}
