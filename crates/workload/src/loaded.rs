//! Makes a workload of any size from the user's topology and messages.

use std::collections::HashSet;
use std::sync::Arc;

use routebench_engine::{ExchangeId, Topology};

use crate::pool::{FRESH_DIGITS, MESSAGE_ID_BYTES};
use crate::random::Seed;
use crate::text::counted;
use crate::{Error, Pool, Workload, derive, grow};

/// The user's files, in memory.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(crate) file: String,
    pub(crate) topology: Arc<Topology>,
    pub(crate) traffic: Traffic,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug)]
pub(crate) enum Traffic {
    Own(Pool),
    Derived {
        unroutable: f64,
        /// The only exchange to publish to.
        exchange: Option<ExchangeId>,
    },
}

impl Loaded {
    /// The mean memory that the key, the arguments and the destination's name of a binding take.
    pub(crate) fn binding_bytes(&self) -> usize {
        mean(self.topology.bindings().map(|binding| {
            let name = self.topology.destination_name(binding.destination);
            binding.key.len() + binding.arguments.footprint() + name.len()
        }))
    }

    /// The most messages in a pool for `bindings`, and the mean memory of a key with its headers.
    pub(crate) fn pool_estimate(
        &self,
        bindings: usize,
        binding_bytes: usize,
        most: usize,
    ) -> (usize, usize) {
        let Traffic::Own(pool) = &self.traffic else {
            return (derive::affordable(most, 0, binding_bytes), binding_bytes);
        };
        let tenants = bindings.div_ceil(self.topology.bindings().len().max(1));
        let sizes = (pool.iter()).map(|it| it.routing_key.len() + it.headers.footprint());
        (
            most.min(pool.len().saturating_mul(tenants.max(1))),
            mean(sizes),
        )
    }

    pub(crate) fn build(
        &self,
        name: &str,
        bindings: usize,
        messages: usize,
        seed: Seed,
    ) -> Result<Workload, Error> {
        let (mut notes, mut warnings) = (Vec::new(), self.warnings.clone());
        let own = self.topology.bindings().len();
        let mut topology = Arc::clone(&self.topology);
        if bindings < own {
            topology = Arc::new(grow::sample(&topology, bindings, seed));
            warnings.push(format!(
                "The topology is a sample of {bindings} of the file's {own} bindings, so its \
                 fan-out is lower than the file's."
            ));
        }
        let mut pool = self.messages(&topology, messages, seed, &mut notes, &mut warnings)?;
        if bindings > own {
            let failed = |problem| Error::invalid(&self.file, problem);
            let growth = grow::Growth::plan(&self.topology, &pool, bindings).map_err(failed)?;
            notes.push(growth.note(&pool));
            let most = match self.traffic {
                Traffic::Own(_) => messages,
                Traffic::Derived { .. } => pool.len(),
            };
            (topology, pool) = (growth.topology().into(), growth.pool(&pool, most, seed));
        }
        if matches!(self.traffic, Traffic::Own(_)) && ends_in_message_ids(&topology, &pool) {
            pool.mark_message_ids();
            let note =
                "Every key ends in an id of its own, so ids are renewed when the pool wraps.";
            notes.push(note.to_owned());
        }
        Ok(Workload {
            notes,
            warnings,
            has_own_queues: true,
            has_derived_messages: matches!(self.traffic, Traffic::Derived { .. }),
            ..Workload::new(name, topology, pool)
        })
    }

    fn messages(
        &self,
        topology: &Topology,
        count: usize,
        seed: Seed,
        notes: &mut Vec<String>,
        warnings: &mut Vec<String>,
    ) -> Result<Pool, Error> {
        match self.traffic {
            Traffic::Own(ref pool) if pool.len() <= count => Ok(pool.clone()),
            Traffic::Own(ref pool) => {
                warnings.push(format!(
                    "The pool is {count} of the {} that were read, evenly spaced.",
                    counted(pool.len(), "message")
                ));
                Ok(pool.filter(|index| index * count % pool.len() < count))
            }
            Traffic::Derived {
                unroutable,
                exchange,
            } => {
                let (pool, share) = derive::messages(topology, exchange, count, unroutable, seed)
                    .map_err(|error| Error::invalid(&self.file, error))?;
                notes.push(format!(
                    "Messages are derived from the bindings, evenly, and {:.1}% of them are \
                     unroutable{}. Real traffic may be skewed: bring it with --keys or --messages.",
                    100.0 * share,
                    if share < unroutable / 2.0 {
                        ", as the exchanges take almost anything"
                    } else {
                        ""
                    }
                ));
                if pool.len() < count {
                    warnings.push(format!(
                        "The pool has only {}, as they visit many exchanges or carry many headers.",
                        counted(pool.len(), "message")
                    ));
                }
                Ok(pool)
            }
        }
    }
}

fn mean(sizes: impl ExactSizeIterator<Item = usize>) -> usize {
    let count = sizes.len().max(1);
    sizes.sum::<usize>() / count
}

/// Whether each key ends in a word of its own, with 12 hex digits last, that no binding names.
/// Such keys never come again in real traffic, and other ids would route the same.
fn ends_in_message_ids(topology: &Topology, pool: &Pool) -> bool {
    const ENOUGH_TO_TELL: usize = 1000;
    fn id(text: &[u8]) -> Option<&[u8; MESSAGE_ID_BYTES]> {
        text.last_chunk()
    }
    let is_hex = |id: &&[u8; MESSAGE_ID_BYTES]| id.iter().all(u8::is_ascii_hexdigit);
    let mut ids = HashSet::with_hasher(hashbrown::DefaultHashBuilder::default());
    let unique = pool.iter().all(|message| {
        let id = id(message.routing_key).filter(is_hex);
        !message.exchange.is_empty() && id.is_some_and(|id| ids.insert(*id))
    });
    let could_match = |id: &[u8; MESSAGE_ID_BYTES]| {
        (is_hex(&id) && ids.contains(id)) || id.iter().all(|digit| FRESH_DIGITS.contains(digit))
    };
    let mut words = topology
        .bindings()
        .flat_map(|it| topology.syntax().words(it.key));
    unique && pool.len() >= ENOUGH_TO_TELL && !words.any(|word| id(word).is_some_and(could_match))
}
