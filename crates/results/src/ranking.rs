//! Which contestant wins each job, and when the measurements do not say.

use std::hash::Hash;

use indexmap::IndexMap;

use crate::load::Limit;
use crate::{Cell, CellId, Interval, Metric, Stage};

/// A smaller ratio is no lead: two builds of one matcher differ as much through memory layout alone.
pub const SMALLEST_LEAD: f64 = 1.02;

/// With fewer rounds than this on each side, two equal matchers' ranges lie apart over 5% of the time.
const FEWEST_ROUNDS: usize = 4;

/// A cell under load that sent fewer messages than this is not ranked.
const FEWEST_MESSAGES: u64 = 100;

/// The batch size of a cell whose id states none.
const USUAL_BATCH: u32 = 256;

/// The matcher that picks its structure from those of the others.
pub const AUTO: &str = "auto";

/// The one thing in which the cells of a contest differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dimension {
    /// The matcher, or the broker.
    Subject,
    /// The engine that the matcher is in, or the type of the broker's queues.
    Variety,
    /// The most messages to a call.
    Batch,
}

impl Dimension {
    /// Every dimension.
    pub const ALL: [Self; 3] = [Self::Variety, Self::Subject, Self::Batch];

    /// What `id` has in this dimension, such as `trie`, `locked` or `256`.
    pub fn of(self, id: &CellId) -> String {
        match (self, id.stage) {
            (Self::Subject, Stage::Broker) => id.target.clone(),
            (Self::Subject, _) => id.matcher.clone(),
            (Self::Variety, Stage::Broker) => id.queue_type.as_deref().unwrap_or("file").to_owned(),
            (Self::Variety, _) => id.target.clone(),
            (Self::Batch, _) => id.batch.unwrap_or(USUAL_BATCH).to_string(),
        }
    }

    /// Whether `ids` differ in this dimension.
    pub fn varies<'a>(self, ids: impl IntoIterator<Item = &'a CellId>) -> bool {
        let mut values = ids.into_iter().map(|id| self.of(id));
        let first = values.next();
        values.any(|value| Some(value) != first)
    }
}

/// Cells that were given one job, and differ in one thing.
#[derive(Debug)]
pub struct Contest<'a> {
    /// The job: an id with no contestant.
    pub job: CellId,
    /// What they differ in.
    pub dimension: Dimension,
    /// What they are ranked by: cost, rate or capacity, or latency where all were offered the same rate.
    pub metric: Metric,
    /// The `ok` cells that have that figure, best first.
    pub ranked: Vec<&'a Cell>,
    /// The other cells, in stored order: floors, and those with no figure to trust.
    pub unranked: Vec<&'a Cell>,
    winners: Vec<&'a Cell>,
}

/// Groups `cells` by job, in the order that the jobs first appear.
///
/// A ratio changes one thing, so engines are compared matcher by matcher, and queue types broker
/// by broker.
pub fn contests(cells: &[Cell]) -> Vec<Contest<'_>> {
    contests_in(cells, &[Dimension::Variety, Dimension::Subject])
}

/// Compares the cells of each job in the first of `dimensions` that varies among them.
pub fn contests_in<'a>(cells: &'a [Cell], dimensions: &[Dimension]) -> Vec<Contest<'a>> {
    let jobs = grouped(cells, |cell| CellId {
        batch: None,
        ..cell.id.job()
    });
    let contests = jobs.into_values().flat_map(|cells| {
        let varies = |it: &&Dimension| it.varies(cells.iter().map(|cell| &cell.id));
        let chosen = dimensions.iter().find(varies).or(dimensions.last());
        let chosen = chosen.copied().unwrap_or(Dimension::Subject);
        let held = |cell: &&Cell| Dimension::ALL.map(|it| (it != chosen).then(|| it.of(&cell.id)));
        let alike = grouped(cells, held).into_values();
        alike.map(move |cells| Contest::new(cells, chosen))
    });
    contests.collect()
}

/// `items` by `key`, in the order that the keys first appear. No group is empty.
pub fn grouped<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> IndexMap<K, Vec<T>> {
    let mut groups = IndexMap::<K, Vec<T>>::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}

impl Cell {
    /// Whether it fell behind its schedule, or some copies never reached a consumer.
    pub fn fell_short(&self) -> bool {
        let copies = self.counts.and_then(|it| it.copies);
        // A shard sends and receives different copies.
        let is_whole = self.load.traffic.is_empty();
        self.load.limited_by.is_some()
            || self.load.unsent > Some(0)
            || is_whole && copies.is_some_and(|it| it.delivered < it.expected)
    }

    /// Whether it was given a rate and fell short of it, so that its latencies leave out the worst.
    pub fn has_partial_latencies(&self) -> bool {
        self.is_paced() && self.load.capacity.is_none() && self.fell_short()
    }
}

impl Metric {
    /// Whether `cell` has this figure from enough rounds or turns to set it against another's.
    pub fn is_repeated(self, cell: &Cell) -> bool {
        let timeline = &cell.load.timeline;
        let repeats = match self.rounds(cell).len() {
            // A search is many runs.
            _ if self == Self::Capacity => return true,
            0 => (timeline.iter())
                .filter_map(|slice| self.of_latency(slice.latency_ns.as_ref()?))
                .count(),
            rounds => rounds,
        };
        // Slices of one unbroken run do not show how the machine drifted between two cells.
        let took_turns = timeline.is_empty() || cell.id.turns >= Some(FEWEST_ROUNDS as u32);
        repeats >= FEWEST_ROUNDS && took_turns
    }

    /// Whether the measurements show that `cell` is better than `other` in this figure.
    pub fn is_ahead(self, cell: &Cell, other: &Cell) -> bool {
        let Some((ours, theirs)) = self.value(cell).zip(self.value(other)) else {
            return false;
        };
        let at_least = Interval {
            low: ours,
            high: f64::MAX,
        };
        let our_range = (self.is_lower_bound(cell).then_some(at_least)).or(self.interval(cell));
        let ranges = our_range.zip(self.interval(other));
        let was_held_back =
            other.load.limited_by == Some(Limit::Generator) && self != Self::Capacity;
        self.advantage(ours, theirs) >= SMALLEST_LEAD
            && ranges.is_some_and(|(ours, theirs)| !ours.overlaps(theirs))
            && self.is_repeated(cell)
            && self.is_repeated(other)
            && !self.is_lower_bound(other)
            && !was_held_back
    }
}

impl<'a> Contest<'a> {
    fn new(cells: Vec<&'a Cell>, dimension: Dimension) -> Self {
        let job = cells[0].id.job();
        let is_search = cells.iter().any(|cell| cell.load.capacity.is_some());
        let is_paced = !is_search && cells.iter().any(|cell| cell.is_paced());
        let competes = |cell: &Cell| {
            let has_samples = cell.load.timeline.is_empty()
                || cell.counts.is_none_or(|it| it.published >= FEWEST_MESSAGES);
            // The latency of a part of the load says nothing against that of all of it.
            let did_the_job = !(is_paced && cell.fell_short());
            cell.is_ok() && !cell.floor && (is_search || has_samples) && did_the_job
        };
        let choices: &[Metric] = match job.stage {
            _ if is_search => &[Metric::Capacity],
            _ if is_paced => &[Metric::P99, Metric::P90],
            Stage::Deliver | Stage::Broker => &[Metric::Rate, Metric::Cost],
            Stage::Match | Stage::Route => &[Metric::Cost, Metric::Rate],
        };
        let figure = |metric: Metric, cell: &Cell| metric.value(cell).filter(|&value| value > 0.0);
        let lacking = |metric: &&Metric| {
            let lacks = |cell: &&&Cell| competes(cell) && figure(**metric, cell).is_none();
            let is_unsure = |cell: &&&Cell| is_paced && competes(cell) && !metric.is_repeated(cell);
            (
                cells.iter().filter(lacks).count(),
                cells.iter().filter(is_unsure).count(),
            )
        };
        let metric = *choices.iter().min_by_key(lacking).unwrap_or(&choices[0]);
        let (mut ranked, unranked): (Vec<_>, Vec<_>) = cells
            .into_iter()
            .partition(|cell| competes(cell) && figure(metric, cell).is_some());
        let merit = |cell: &Cell| metric.advantage(figure(metric, cell).unwrap_or(1.0), 1.0);
        ranked.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        let mut contest = Self {
            job,
            dimension,
            metric,
            ranked,
            unranked,
            winners: Vec::new(),
        };
        let is_beaten = |cell: &Cell| contest.beater(cell).is_some();
        let winners = contest.ranked.iter().copied().filter(|it| !is_beaten(it));
        contest.winners = winners.collect();
        contest
    }

    /// The ranked cells that no other [`beats`](Self::beats), best first.
    pub fn winners(&self) -> &[&'a Cell] {
        &self.winners
    }

    /// Whether `cell` is one of the [`winners`](Self::winners).
    pub fn is_winner(&self, cell: &Cell) -> bool {
        self.winners.iter().any(|it| std::ptr::eq(*it, cell))
    }

    /// Whether two cells measured one thing, as when [`AUTO`] chose the structure of a rival.
    pub fn is_same_structure(&self, cell: &Cell, other: &Cell) -> bool {
        // What other people's matchers say of themselves need not tell them apart.
        let is_described = |it: &Cell| it.strategy.is_some() && !it.description.third_party;
        let is_comparable = |it: &Cell| is_described(it) && it.cache_hit_rate.is_none();
        let are_alike =
            is_comparable(cell) && is_comparable(other) && cell.strategy == other.strategy;
        std::ptr::eq(cell, other) || self.dimension == Dimension::Subject && are_alike
    }

    /// The ranked cells with the same structure as `cell`, itself among them.
    pub fn alike(&self, cell: &Cell) -> Vec<&'a Cell> {
        let is_alike = |other: &&Cell| self.is_same_structure(cell, other);
        self.ranked.iter().copied().filter(is_alike).collect()
    }

    /// Whether `cell` is clearly ahead of `other`, each time that their structures were measured.
    pub fn beats(&self, cell: &Cell, other: &Cell) -> bool {
        self.metric.is_ahead(cell, other) && {
            let [ours, theirs] = [cell, other].map(|cell| self.alike(cell));
            (ours.iter()).all(|ours| {
                theirs
                    .iter()
                    .all(|theirs| self.metric.is_ahead(ours, theirs))
            })
        }
    }

    /// The best cell that [`beats`](Self::beats) `cell`.
    pub fn beater(&self, cell: &Cell) -> Option<&'a Cell> {
        self.ranked.iter().copied().find(|it| self.beats(it, cell))
    }

    /// How many times better than `other` the figure of `cell` is.
    pub fn lead(&self, cell: &Cell, other: &Cell) -> Option<f64> {
        let (ours, theirs) = self.metric.value(cell).zip(self.metric.value(other))?;
        Some(self.metric.advantage(ours, theirs)).filter(|lead| lead.is_finite())
    }

    /// How many times better than `cell` the best cell is.
    pub fn behind(&self, cell: &Cell) -> Option<f64> {
        self.lead(self.ranked.first()?, cell)
    }

    /// Every cell: the ranked ones first.
    pub fn cells(&self) -> impl Iterator<Item = &'a Cell> {
        self.ranked.iter().chain(&self.unranked).copied()
    }
}
