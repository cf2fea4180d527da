//! Builds one subject on one [`Fixture`] and checks its answers, so that cells can time it.

mod build;
mod external;
mod fixture;
mod matching;
mod rehearsal;
mod routing;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use routebench_results::{Cell, CellId, Rounds, Stage};
use routebench_workload::Workload;

use self::build::{Built, Repeats};
pub use self::fixture::Fixture;
pub use self::rehearsal::{REHEARSAL_COMMAND, rehearse};
pub use self::routing::{Routing, routing_lookup};
use crate::plan::Entrant;
use crate::rounds::{Cursor, Worker};
use crate::scenario::Limits;
use crate::supervisor::{Step, Supervisor};
use crate::{Contestant, Expected, Halt, Interrupt, Plan, Subject, cache, machine};

/// How long a matcher's answers are checked for, if the sample lasts that long.
const CHECK_TIME: Duration = Duration::from_millis(200);

/// A subject that has been built and checked. Every cell that names it times this one instance.
pub struct Trial {
    /// A way into the subject for each producer of the rounds so far.
    pub(crate) workers: Vec<Worker>,
    subject: Option<Arc<dyn Subject>>,
    pub(crate) supervisor: Supervisor,
    pub(crate) workload: Arc<Workload>,
    pub(crate) expected: Option<Arc<Expected>>,
    /// Whether its timed answers can be compared with `expected`.
    pub(crate) verifies_answers: bool,
    pub(crate) cursor: Cursor,
    is_lazy: bool,
    /// What all its cells have in common.
    template: Cell,
}

impl Trial {
    /// Builds the subject of `entrant` within the limits, and checks it against the reference.
    pub fn prepare(
        fixture: &Fixture,
        entrant: Entrant<'_>,
        plan: &Plan,
        interrupt: &Interrupt,
    ) -> Result<Self, Halt> {
        let (scenario, workload, matcher) = (&plan.scenario, &fixture.workload, entrant.matcher);
        let limits = Limits {
            memory: scenario.limits.memory.min(machine::free_memory() / 2),
            ..scenario.limits
        };
        let is_plain_match = fixture.stage == Stage::Match && !plan.is_scheduled(Stage::Match);
        if !is_plain_match && matcher.for_engine().is_none() {
            let reason = "this matcher can be timed only with --stage match, and no rate";
            return Err(Halt::Declined(reason.to_owned()));
        }
        let has_cache = matcher.linked().is_some_and(|kind| kind.has_cache());
        let cache_objection = has_cache.then(|| cache::objection(workload)).flatten();
        let mut supervisor = Supervisor::new(limits, interrupt);
        let Built {
            subject,
            mut lookup,
            seconds,
            bytes,
        } = match matcher {
            Contestant::External(external) => external::start(&mut supervisor, workload, external)?,
            &Contestant::Linked(kind) => {
                if let (Some(executable), Some(_)) = (&plan.executable, &fixture.sample) {
                    let rehearse = || rehearsal::run(executable, kind, workload, limits, interrupt);
                    let mut rehearsals = fixture.rehearsals.borrow_mut();
                    rehearsals
                        .entry(kind.name)
                        .or_insert_with(rehearse)
                        .clone()?;
                }
                let repeats = Repeats {
                    most: fixture.sample.as_ref().map_or(1, |_| scenario.rounds as _),
                    within: (scenario.duration / 10).min(Duration::from_secs(1)),
                };
                let kind = cache_objection.map_or(kind, |_| kind.without_cache());
                build::linked(&supervisor, workload, entrant.engine, kind, repeats)?
            }
        };

        let mut template = Cell::new(CellId::new("", 0, "", fixture.stage, 1));
        template.floor = matcher.linked().is_some_and(|kind| kind.floor);
        template.bytes = bytes;
        let note = |reason| format!("The cache of recent keys was left out, because {reason}.");
        template.notes.extend(cache_objection.map(note));
        template.set_rounds(Rounds {
            build_seconds: seconds,
            ..Rounds::default()
        });
        let sample = fixture.sample.clone().filter(|_| !template.floor);
        if let Some(sample) = &sample {
            template.mean_fanout = Some(sample.mean_fanout);
            template.counts = Some(sample.counts);
        }
        let (topology, built) = (workload.topology.clone(), subject.clone());
        let check = move || {
            if let Some(sample) = sample {
                sample.check(&mut *lookup, CHECK_TIME, &topology)?;
            }
            // The check's own keys leave a cache in a state that traffic would not.
            if lookup.cache_use().lookups > 0 {
                lookup = built.lookup()?;
            }
            Ok((lookup.strategy(), lookup))
        };
        let step = Step::new("checking its answers", CHECK_TIME);
        (template.strategy, lookup) = supervisor.run(step, check)?;
        template.strategy = template.strategy.or_else(|| subject.strategy());

        Ok(Self {
            workers: vec![Worker::new(lookup)],
            subject: Some(subject),
            supervisor,
            workload: workload.clone(),
            expected: fixture.expected.clone(),
            verifies_answers: matcher.linked().is_some_and(|kind| !kind.floor),
            // The first lap is for the check, and for a matcher that builds itself as it goes.
            cursor: Cursor::at(workload.pool.len() as u64),
            is_lazy: matcher.linked().is_some_and(|kind| kind.lazy),
            template,
        })
    }

    /// Fails once a turn has ended in a hang or a panic, which may have left it in any state.
    pub(crate) fn subject(&self) -> Result<&Arc<dyn Subject>, Halt> {
        self.supervisor.earlier_halt()?;
        Ok(self.subject.as_ref().expect("only a drop takes it"))
    }

    /// `blank`, with what building and checking showed.
    pub fn cell(&self, blank: Cell) -> Cell {
        Cell {
            id: blank.id,
            workload_digest: blank.workload_digest,
            notes: [blank.notes, self.template.notes.clone()].concat(),
            warnings: self.workload.warnings.clone(),
            ..self.template.clone()
        }
    }

    /// The heap that the subject holds, if that is known.
    pub(crate) fn bytes(&self) -> u64 {
        self.template.bytes.unwrap_or(0)
    }

    /// How long its first build took.
    pub(crate) fn build_time(&self) -> std::time::Duration {
        let seconds = self.template.rounds.build_seconds.first();
        std::time::Duration::from_secs_f64(seconds.copied().unwrap_or(0.0))
    }

    /// Makes sure that there are `count` workers.
    pub(crate) fn ensure_workers(&mut self, count: usize) -> Result<(), Halt> {
        while self.workers.len() < count {
            let mut lookup = self.subject()?.lookup()?;
            if self.is_lazy {
                let filling = build::Filling::new(&self.supervisor, &self.workload);
                let fill = move || filling.fill(&mut *lookup).map(|_| lookup);
                lookup = self.supervisor.build(Step::BUILD, fill)?;
            }
            self.workers.push(Worker::new(lookup));
        }
        Ok(())
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        let built = (std::mem::take(&mut self.workers), self.subject.take());
        if self.supervisor.interrupt.is_set() {
            // Freeing millions of nodes takes seconds, and the process is about to end.
            std::mem::forget(built);
        } else {
            // A plug-in that panics only now has already been measured.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(built)));
        }
    }
}
