//! A topology with the messages to send through it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use routebench_engine::{
    DIRECT_REPLY_PREFIX, Destination, Exchange, ExchangeId, Message, OTHER_BROKER, Rule, Topology,
};
use routebench_matcher::{Binding, Syntax};

use crate::Pool;
use crate::digest::digest;

/// A topology with the messages to send through it.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What results call it.
    pub name: String,
    /// Its exchanges, queues and bindings.
    pub topology: Arc<Topology>,
    /// Its messages; there is at least one.
    pub pool: Pool,
    /// 16 hex digits over the topology and the pool, the same on every platform and release.
    pub digest: String,
    /// What a reader of its results should know, such as where the messages came from.
    pub notes: Vec<String>,
    /// What changes the meaning of every figure measured on it, such as messages that were left
    /// out. Reports show these beside the figure.
    pub warnings: Vec<String>,
    /// Whether its queues are declared by a user's file, so that their durability means something.
    pub has_own_queues: bool,
    /// Whether its messages were made up to fit a user's bindings, so that nobody knows how often
    /// the real ones repeat.
    pub has_derived_messages: bool,
}

/// What a bare topic matcher is given: the patterns of one exchange and the keys sent to it.
#[derive(Debug)]
pub struct MatchStage<'a> {
    /// The exchange.
    pub exchange: ExchangeId,
    /// Its bindings. A queue is its id; an exchange is its id plus the number of queues.
    pub bindings: Vec<Binding<'a>>,
    /// The messages that are published to it.
    pub pool: Cow<'a, Pool>,
    /// What is left out, if the workload has more than this. It is one more of the workload's
    /// [`warnings`](Workload::warnings), for this stage only.
    pub note: Option<String>,
}

/// A workload that gives a topic matcher nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no message is published to a topic exchange; measure it with --stage route")]
pub struct NoTopicExchange;

impl Workload {
    /// Puts the parts together and computes their digest.
    pub fn new(name: impl Into<String>, topology: impl Into<Arc<Topology>>, pool: Pool) -> Self {
        let topology = topology.into();
        Self {
            name: name.into(),
            digest: digest(&topology, &pool),
            topology,
            pool,
            notes: Vec::new(),
            warnings: Vec::new(),
            has_own_queues: false,
            has_derived_messages: false,
        }
    }

    /// How its patterns and keys are written.
    pub fn syntax(&self) -> Syntax {
        self.topology.syntax()
    }

    /// This workload with other messages. It keeps its name and its digest.
    #[must_use]
    pub fn with_pool(&self, pool: Pool) -> Self {
        Self {
            name: self.name.clone(),
            topology: Arc::clone(&self.topology),
            pool,
            digest: self.digest.clone(),
            notes: self.notes.clone(),
            warnings: self.warnings.clone(),
            has_own_queues: self.has_own_queues,
            has_derived_messages: self.has_derived_messages,
        }
    }

    /// The number of bindings.
    pub fn bindings(&self) -> usize {
        self.topology.bindings().len()
    }

    /// Whether any message could be undetermined. If not, nobody needs to route them all to see.
    pub fn may_be_undetermined(&self) -> bool {
        let is_unusual = |it: &Exchange| {
            it.rule().is_err() || it.is_delayed() || it.arguments.get(OTHER_BROKER).is_some()
        };
        let is_reply = |it: Message<'_>| {
            let prefix = DIRECT_REPLY_PREFIX.as_bytes();
            it.exchange.is_empty() && it.keys().any(|key| key.starts_with(prefix))
        };
        self.topology.exchanges().iter().any(is_unusual)
            || self.topology.policies().len() > 1
            || self.pool.iter().any(is_reply)
    }

    /// The part that stage `match` measures: the topic exchange that most messages are sent to.
    pub fn match_stage(&self) -> Result<MatchStage<'_>, NoTopicExchange> {
        let (exchange, messages) = self.busiest_topic_exchange().ok_or(NoTopicExchange)?;
        let name = &self.topology.exchange(exchange).name;
        let queues = self.topology.queue_count() as u32;
        let from_it = self.topology.bindings().filter(|b| b.source == exchange);
        let bindings: Vec<Binding> = from_it
            .map(|binding| match binding.destination {
                Destination::Queue(id) => Binding::new(binding.key, id),
                Destination::Exchange(id) => Binding::new(binding.key, queues + id),
            })
            .collect();
        let all_messages = messages == self.pool.len();
        let pool = if all_messages {
            Cow::Borrowed(&self.pool)
        } else {
            let sent_to_it = |index| self.pool.message(index).exchange == name;
            Cow::Owned(self.pool.filter(sent_to_it))
        };
        let note = (!all_messages || bindings.len() < self.bindings()).then(|| {
            format!(
                "Stage match covers only the topic exchange {name:?}: {} of {} bindings and \
                 {messages} of {} messages. Stage route covers all.",
                bindings.len(),
                self.bindings(),
                self.pool.len()
            )
        });
        Ok(MatchStage {
            exchange,
            bindings,
            pool,
            note,
        })
    }

    fn busiest_topic_exchange(&self) -> Option<(ExchangeId, usize)> {
        let mut sent = BTreeMap::new();
        let (looked_at, weight) = match self.pool.is_uniform() {
            true => (1, self.pool.len()),
            false => (self.pool.len(), 1),
        };
        for message in self.pool.iter().take(looked_at) {
            if let Some(id) = self.topology.exchange_id(message.exchange) {
                let exchange = self.topology.exchange(id);
                if exchange.rule() == Ok(Rule::Topic) && !exchange.internal {
                    *sent.entry(id).or_insert(0) += weight;
                }
            }
        }
        sent.into_iter().max_by_key(|&(_, messages)| messages)
    }
}
