//! A workload made ready for one stage: the messages to time, and the right answers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use routebench_engine::{
    Destination, Engine, Exchange, ExchangeType, Message, Outcome, Table, Topology,
};
use routebench_matcher::{GROUND_TRUTH, MatcherKind, REFERENCE};
use routebench_results::{Stage, units};
use routebench_workload::Workload;

use super::matching::{Keys, MatcherSubject};
use super::routing::routing_lookup;
use crate::check::Sample;
use crate::scenario::Limits;
use crate::supervisor::{Step, Supervisor};
use crate::{Expected, Halt, Interrupt, Lookup};

/// How long the linear scan gets to confirm the reference.
const GROUND_TRUTH_TIME: Duration = Duration::from_millis(50);

/// What all subjects share at one workload, size and stage.
pub struct Fixture {
    pub(super) stage: Stage,
    /// The part of the workload that this stage times.
    pub(crate) workload: Arc<Workload>,
    /// The routes of all its messages, if every answer is to be checked while it is timed.
    pub(crate) expected: Option<Arc<Expected>>,
    pub(super) sample: Option<Arc<Sample>>,
    /// How each matcher's rehearsal went, by its name.
    pub(super) rehearsals: RefCell<HashMap<&'static str, Result<(), Halt>>>,
}

impl Fixture {
    /// Takes the reference's answers on a sample of the messages, and has the linear scan confirm
    /// them.
    pub fn new(whole: &Arc<Workload>, stage: Stage, interrupt: &Interrupt) -> Result<Self, Halt> {
        let mut fixture = Self::unchecked(whole, stage)?;
        let (timed, whole) = (fixture.workload.clone(), whole.clone());
        // The scenario's limits are for the matchers under test.
        let unlimited = Limits {
            time: Duration::MAX,
            memory: u64::MAX,
        };
        let take = move || {
            // Undetermined messages are not timed, but they are checked and counted.
            let checked = if stage == Stage::Match { timed } else { whole };
            let sample = Sample::take(&mut *lookup(&checked, stage, REFERENCE)?, &checked)?;
            let mut truth = lookup(&checked, stage, GROUND_TRUTH)?;
            let confirmed = sample.check(&mut *truth, GROUND_TRUTH_TIME, &checked.topology);
            confirmed.map_err(|fault| {
                let names = (REFERENCE.name, GROUND_TRUTH.name);
                Halt::Wrong(format!("{} and {} disagree: {fault}", names.0, names.1))
            })?;
            Ok(sample)
        };
        let sample = Supervisor::new(unlimited, interrupt).build(Step::BUILD, take)?;
        fixture.sample = Some(Arc::new(sample));
        Ok(fixture)
    }

    /// A fixture whose trials check nothing: for repeats of a cell that has been checked, and for
    /// counting instructions, where no step may depend on the clock.
    pub fn unchecked(whole: &Arc<Workload>, stage: Stage) -> Result<Self, Halt> {
        Ok(Self {
            stage,
            workload: match stage {
                Stage::Match => busiest_topic_exchange(whole)?,
                Stage::Route => determined(whole)?,
                Stage::Deliver | Stage::Broker => whole.clone(),
            },
            expected: None,
            sample: None,
            rehearsals: RefCell::default(),
        })
    }

    /// Has the reference route every message, so that each answer can be checked as it is timed.
    pub(crate) fn checking_every_answer(mut self, interrupt: &Interrupt) -> Result<Self, Halt> {
        let (workload, expected) = Expected::of(&self.workload, interrupt)?;
        (self.workload, self.expected) = (workload, Some(expected));
        Ok(self)
    }
}

fn lookup(
    workload: &Arc<Workload>,
    stage: Stage,
    kind: MatcherKind,
) -> Result<Box<dyn Lookup>, Halt> {
    if stage == Stage::Match {
        return MatcherSubject::build(&Keys::new(workload, kind)?, kind)?.lookup();
    }
    let engine = Engine::new(workload.topology.clone(), kind)?;
    Ok(routing_lookup(engine.router(), workload))
}

/// The workload that is just that exchange, with a queue in place of each destination.
fn busiest_topic_exchange(whole: &Arc<Workload>) -> Result<Arc<Workload>, Halt> {
    let stage = (whole.match_stage()).map_err(|none| Halt::Declined(none.to_string()))?;
    let Some(note) = stage.note else {
        return Ok(whole.clone());
    };
    let name = &whole.topology.exchange(stage.exchange).name;
    let mut topology = Topology::default();
    topology.set_syntax(whole.syntax());
    let exchange = topology.add_exchange(Exchange::new(name, ExchangeType::Topic));
    for binding in whole
        .topology
        .bindings()
        .filter(|it| it.source == stage.exchange)
    {
        let name = whole.topology.destination_name(binding.destination);
        let queue = match binding.destination {
            Destination::Queue(_) => topology.add_queue(name),
            Destination::Exchange(_) => topology.add_queue(&format!("exchange {name}")),
        };
        topology.bind(
            exchange,
            binding.key,
            Destination::Queue(queue),
            Table::default(),
        );
    }
    let keys = stage.pool.keys(0..stage.pool.len());
    let mut part = whole.with_pool(keys.map(|key| Message::new(name, key)).collect());
    part.topology = Arc::new(topology);
    part.warnings.push(note);
    Ok(Arc::new(part))
}

/// The workload, less the messages whose route nobody can know.
fn determined(whole: &Arc<Workload>) -> Result<Arc<Workload>, Halt> {
    let (topology, pool) = (&whole.topology, &whole.pool);
    if !whole.may_be_undetermined() {
        return Ok(whole.clone());
    }
    let (mut router, mut first) = (Engine::new(topology.clone(), REFERENCE)?.router(), None);
    let kept = pool.filter(|index| match router.route(&pool.message(index)).outcome {
        Outcome::Undetermined { exchange, cause } => {
            first.get_or_insert((&topology.exchange(exchange).name, cause));
            false
        }
        _ => true,
    });
    let Some((exchange, cause)) = first else {
        return Ok(whole.clone());
    };
    let text = format!(
        "{} of {} are undetermined and not timed. The first reaches the exchange {exchange:?}: \
         {cause}.",
        units::grouped((pool.len() - kept.len()) as u64),
        units::plural(pool.len() as u64, "message"),
    );
    if kept.is_empty() {
        return Err(Halt::Declined(text));
    }
    let mut part = whole.with_pool(kept);
    part.warnings.push(text);
    Ok(Arc::new(part))
}
