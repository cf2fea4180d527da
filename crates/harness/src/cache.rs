//! Keeps a matcher's cache of recent keys from flattering it.

use std::collections::HashSet;

use routebench_engine::Destination;
use routebench_matcher::CacheUse;
use routebench_workload::Workload;

/// With this many messages for each that a cache can hold, a pool's wrapping round adds few hits.
const REPEATS: usize = 16;

/// A lower hit rate hardly changes a figure. It comes of trying whether the cache is worth using.
const LEAST_RATE: f64 = 0.05;

/// Why a cache would answer more of these keys in a benchmark than in real traffic, if it would.
pub(crate) fn objection(workload: &Workload) -> Option<&'static str> {
    let (topology, syntax) = (&workload.topology, workload.syntax());
    // Without a wildcard, no matcher has a cache.
    topology.bindings().find(|it| syntax.has_wildcard(it.key))?;
    if workload.has_derived_messages {
        return Some("derived messages do not show how often real keys repeat");
    }
    // Messages that never meet a cache must not vouch for those that do.
    let mut may_meet_one = vec![false; topology.exchanges().len()];
    for binding in topology.bindings() {
        let goes_on = matches!(binding.destination, Destination::Exchange(_));
        let known = &mut may_meet_one[binding.source as usize];
        *known = *known || goes_on || syntax.has_wildcard(binding.key);
    }
    let messages = workload.pool.iter().map(|it| (it.exchange, it.routing_key));
    let messages = messages.filter(|it| {
        topology
            .exchange_id(it.0)
            .is_some_and(|id| may_meet_one[id as usize])
    });
    let messages = Vec::from_iter(messages.take(REPEATS * CacheUse::MOST_KEYS));
    let most = messages.len() / REPEATS;
    let is_fair = most == CacheUse::MOST_KEYS
        || (1..=most).contains(&HashSet::<_>::from_iter(messages).len());
    (!is_fair).then_some("few of these keys repeat, other than by being sent over and over")
}

/// The share of lookups that the cache answered, if it was in use.
pub(crate) fn hit_rate(usage: CacheUse) -> Option<f64> {
    Some(usage.hits as f64 / usage.lookups.max(1) as f64).filter(|&rate| rate >= LEAST_RATE)
}

#[cfg(test)]
mod tests {
    use routebench_engine::{Message, Table, Topology};

    use super::*;

    #[test]
    fn messages_for_a_direct_exchange_do_not_make_up_for_topic_keys_that_never_repeat() {
        let is_fair = |topic_keys: usize| {
            let mut topology = Topology::default();
            let queue = Destination::Queue(topology.add_queue("q"));
            for (exchange, pattern) in [("amq.topic", "#"), ("amq.direct", "beat")] {
                let source = topology.mention_exchange(exchange);
                topology.bind(source, pattern.as_bytes(), queue, Table::default());
            }
            let keys = Vec::from_iter((0..160).map(|nth| (nth % topic_keys).to_string()));
            let beats = std::iter::repeat_n(Message::new("amq.direct", "beat"), 70_000);
            let pool = beats.chain(keys.iter().map(|key| Message::new("amq.topic", key)));
            objection(&Workload::new("test", topology, pool.collect())).is_none()
        };
        assert_eq!([10, 11, 160].map(is_fair), [true, false, false]);
    }
}
