//! Routes any message: visits its exchange, and every exchange that bindings and alternates lead to.
//!
//! The set of visited exchanges is also the list of work, so cycles end and depth costs no stack.

use routebench_matcher::DestinationSet;

use super::{LookupScratch, Node, Side, Snapshot};
use crate::{
    DEFAULT_EXCHANGE, DIRECT_REPLY_PREFIX, Destination, ExchangeId, Message, Outcome, QueueId,
    Refusal, Route, Rule, Unknown,
};

/// The path of one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    /// What becomes of it.
    pub outcome: Outcome,
    /// The queues that get a copy.
    pub queues: Vec<QueueId>,
    /// Each exchange that it reaches, once, nearest first. A refused message has none.
    pub visits: Vec<Visit>,
}

/// A message at one exchange.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    /// The exchange.
    pub exchange: ExchangeId,
    /// How the message first got there.
    pub via: Via,
    /// Where its matching bindings lead, sorted and distinct.
    pub matched: Vec<Destination>,
    /// The alternate that was tried because nothing matched at first, whether or not it exists.
    pub alternate: Option<String>,
}

/// How a message gets to an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// It is published there.
    Publish,
    /// By a binding from this exchange.
    Binding(ExchangeId),
    /// As the alternate of this exchange.
    Alternate(ExchangeId),
}

/// Hears of each step of a walk. `step` counts exchanges in the order they are reached.
pub(super) trait Observer {
    fn reached(&mut self, _exchange: ExchangeId, _via: Via) {}
    fn matched(&mut self, _step: usize, _side: Side, _ids: &[u32]) {}
    fn tried_alternate(&mut self, _step: usize, _name: &str) {}
}

impl Observer for () {}

impl Observer for Vec<Visit> {
    fn reached(&mut self, exchange: ExchangeId, via: Via) {
        self.push(Visit {
            exchange,
            via,
            matched: Vec::new(),
            alternate: None,
        });
    }

    fn matched(&mut self, step: usize, side: Side, ids: &[u32]) {
        let matched = &mut self[step].matched;
        matched.extend(ids.iter().map(|&id| side.destination(id)));
        matched.sort_unstable();
        matched.dedup();
    }

    fn tried_alternate(&mut self, step: usize, name: &str) {
        self[step].alternate = Some(name.to_owned());
    }
}

#[derive(Default)]
pub(super) struct Walk {
    pub lookup: LookupScratch,
    visited: DestinationSet,
    queues: DestinationSet,
    /// Most publishes go where the one before went, which saves looking the name up.
    last_exchange: ExchangeId,
}

impl Walk {
    /// The exchange called `name`, if that is the one last entered.
    #[inline]
    pub fn again<'s>(&self, snapshot: &'s Snapshot, name: &str) -> Option<&'s Node> {
        let node = snapshot.get(self.last_exchange);
        node.filter(|node| same_name(&node.declared.exchange.name, name))
    }

    /// The exchange called `name`, if a client may publish to it.
    #[inline]
    pub fn enter<'s>(
        &mut self,
        snapshot: &'s Snapshot,
        name: &str,
    ) -> Result<(ExchangeId, &'s Node), Refusal> {
        let node = match self.again(snapshot, name) {
            Some(node) => node,
            None => {
                let found = snapshot.find(Side::Exchanges, name, &mut self.lookup);
                self.last_exchange = found.ok_or(Refusal::NoExchange)?;
                snapshot.node(self.last_exchange)
            }
        };
        if node.declared.exchange.internal {
            return Err(Refusal::InternalExchange);
        }
        Ok((self.last_exchange, node))
    }

    pub fn route(
        &mut self,
        snapshot: &Snapshot,
        message: &Message<'_>,
        observer: &mut impl Observer,
    ) -> Route<'_> {
        self.queues.clear();
        let unusual = self.visit_all(snapshot, message, observer).err();
        let queues = self.queues.as_slice();
        Route {
            outcome: unusual.unwrap_or_else(|| message.outcome(!queues.is_empty())),
            queues,
        }
    }

    fn visit_all(
        &mut self,
        snapshot: &Snapshot,
        message: &Message<'_>,
        observer: &mut impl Observer,
    ) -> Result<(), Outcome> {
        let (start, node) = self
            .enter(snapshot, message.exchange)
            .map_err(Outcome::Refused)?;
        if message.has_invalid_copies() {
            return Err(Outcome::Refused(Refusal::InvalidCopyHeader));
        }
        self.visited.clear();
        self.reach(start, Via::Publish, observer);
        if start == DEFAULT_EXCHANGE {
            self.follow(0, node, Side::Queues, message, observer);
            let is_reply = |key: &[u8]| key.starts_with(DIRECT_REPLY_PREFIX.as_bytes());
            return match message.keys().any(is_reply) {
                true => Err(undetermined(start, Unknown::DirectReply)),
                false => Ok(()),
            };
        }
        // The walk goes on past an unknown exchange, to find the queues that are certain.
        let (mut step, mut unknown) = (0, Ok(()));
        while let Some(&exchange) = self.visited.as_slice().get(step) {
            if let Err(cause) = self.visit(snapshot, step, message, observer) {
                unknown = unknown.and(Err(undetermined(exchange, cause)));
            }
            step += 1;
        }
        if unknown.is_ok() && self.queues.as_slice().is_empty() {
            // LavinMQ takes an alternate whenever no queue is found, even if a binding matched.
            let is_foreign = |&&id: &&ExchangeId| {
                snapshot.node(id).declared.alternate == Err(Unknown::OtherBroker)
            };
            if let Some(&exchange) = self.visited.as_slice().iter().find(is_foreign) {
                return Err(undetermined(exchange, Unknown::OtherBroker));
            }
        }
        unknown
    }

    /// Follows the bindings or the alternate of the exchange that was reached at `step`.
    #[inline]
    fn visit(
        &mut self,
        snapshot: &Snapshot,
        step: usize,
        message: &Message<'_>,
        observer: &mut impl Observer,
    ) -> Result<(), Unknown> {
        let exchange = self.visited.as_slice()[step];
        let node = snapshot.node(exchange);
        node.declared.rule?;
        // Reached from another exchange, the default exchange has no bindings.
        let matched = exchange != DEFAULT_EXCHANGE
            && self.follow(step, node, Side::Queues, message, observer)
                | self.follow(step, node, Side::Exchanges, message, observer);
        let delayed = node.declared.exchange.delays(message);
        if matched && !delayed {
            return Ok(());
        }
        let name = node.declared.alternate.as_ref().map_err(|&cause| cause)?;
        let alternate = name.as_ref().and_then(|name| {
            observer.tried_alternate(step, name);
            snapshot.find(Side::Exchanges, name, &mut self.lookup)
        });
        if let Some(alternate) = alternate {
            self.reach(alternate, Via::Alternate(exchange), observer);
        }
        match delayed && (alternate.is_some() || (matched && message.mandatory)) {
            true => Err(Unknown::Delayed),
            false => Ok(()),
        }
    }

    fn reach(&mut self, exchange: ExchangeId, via: Via, observer: &mut impl Observer) {
        if self.visited.insert(exchange) {
            observer.reached(exchange, via);
        }
    }

    /// Follows the matching bindings on one side of `node`, and says whether there were any.
    fn follow(
        &mut self,
        step: usize,
        node: &Node,
        side: Side,
        message: &Message<'_>,
        observer: &mut impl Observer,
    ) -> bool {
        let lookup = node.lookup(side);
        if lookup.is_empty() {
            return false;
        }
        let via = Via::Binding(self.visited.as_slice()[step]);
        let mut matched = false;
        let mut look_up = |message: &Message<'_>| {
            let found = lookup.find(message, &mut self.lookup);
            observer.matched(step, side, found);
            matched |= !found.is_empty();
            match side {
                Side::Queues => self.queues.extend(found),
                Side::Exchanges => {
                    let new = found.iter().filter(|&&id| self.visited.insert(id));
                    new.for_each(|&id| observer.reached(id, via));
                }
            }
        };
        if matches!(node.declared.rule, Ok(Rule::Direct | Rule::Topic)) && message.has_copies() {
            message
                .keys()
                .for_each(|key| look_up(&Message::new(message.exchange, key)));
        } else {
            look_up(message);
        }
        matched
    }
}

fn undetermined(exchange: ExchangeId, cause: Unknown) -> Outcome {
    Outcome::Undetermined { exchange, cause }
}

/// `==`, but with no call to `memcmp` for names of the usual lengths.
#[inline]
pub(super) fn same_name(one: &str, other: &str) -> bool {
    fn ends<const N: usize>(name: &str) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (name.as_bytes().first_chunk(), name.as_bytes().last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            // With AVX-512, `memcmp` takes over 100 ns on the dangling pointer of an empty string.
            0 => true,
            4..=8 => ends::<4>(one) == ends(other),
            9..=16 => ends::<8>(one) == ends(other),
            _ => one == other,
        }
}
