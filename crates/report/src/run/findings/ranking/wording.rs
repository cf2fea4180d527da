//! The words for a contest's entrants and for the gaps between them.

use routebench_results::{AUTO, Cell, CellId, Contest, Dimension, Metric, Stage, units};

use crate::document::{Entry, Tone};
use crate::figure::percent;
use crate::source::Source;

/// What kind of thing competes.
pub(super) fn noun(contest: &Contest<'_>) -> &'static str {
    match (contest.dimension, contest.job.stage) {
        (Dimension::Subject, Stage::Broker) => "broker",
        (Dimension::Subject, _) => "matcher",
        (Dimension::Variety, Stage::Broker) => "queue type",
        (Dimension::Variety, _) => "engine",
        (Dimension::Batch, _) => "batch size",
    }
}

/// What sets `cell` apart from the others of `contest`.
pub(super) fn entrant(contest: &Contest<'_>, cell: &Cell) -> String {
    let value = contest.dimension.of(&cell.id);
    match contest.dimension {
        Dimension::Batch => format!("batch {value}"),
        _ => value,
    }
}

/// The rival that built the same structure as `cell`: of several, the one that it is named for.
pub(super) fn twin<'a>(contest: &Contest<'a>, cell: &Cell) -> Option<&'a str> {
    let is_other = |it: &&Cell| it.id.matcher != cell.id.matcher && it.id.matcher != AUTO;
    let others = contest.alike(cell).into_iter().filter(is_other);
    let twin = others.min_by_key(|it| (!is_named_in_strategy(it), &it.id.matcher))?;
    Some(&twin.id.matcher)
}

/// Whether its structure is its own, and not another matcher's that it fell back on.
fn is_named_in_strategy(cell: &Cell) -> bool {
    (cell.strategy.as_ref()).is_some_and(|it| it.contains(&cell.id.matcher))
}

/// Such as `auto (chose shapes)`, or `auto (98% cache hits)`.
pub(super) fn entrant_with_twin(contest: &Contest<'_>, cell: &Cell) -> String {
    match (entrant(contest, cell), twin(contest, cell)) {
        (name, Some(twin)) if name == AUTO => format!("{name} (chose {twin})"),
        (name, Some(twin)) => format!("{name} (same as {twin})"),
        (name, None) => match cell.cache_hit_rate {
            Some(rate) => format!("{name} ({} cache hits)", percent(rate)),
            None => name,
        },
    }
}

/// Says that `name` and `twin` built the same structure.
pub(super) fn same_structure(name: &str, twin: &str) -> String {
    match name {
        AUTO => format!("{name} chose {twin}, so the two are the same structure"),
        _ => format!("{name} and {twin} built the same structure"),
    }
}

/// The winners, with one cell for each structure: that of `auto` if it chose this one.
pub(super) fn front<'a>(contest: &Contest<'a>) -> Vec<&'a Cell> {
    let stands_for_all = |cell: &&Cell| {
        let chosen = contest
            .alike(cell)
            .into_iter()
            .min_by_key(|it| (it.id.matcher != AUTO, !is_named_in_strategy(it)));
        chosen.is_some_and(|it| std::ptr::eq(it, *cell))
    };
    contest
        .winners()
        .iter()
        .copied()
        .filter(stands_for_all)
        .collect()
}

/// Such as `orders, 2 producers, trie`: all that sets `contest` apart but its binding count.
pub(super) fn sweep_title(source: &Source<'_>, contest: &Contest<'_>) -> String {
    title(source, contest, |job| source.titles.sweep(job))
}

/// Such as `orders at 1k, 2 producers, trie`.
pub(super) fn case_title(source: &Source<'_>, contest: &Contest<'_>) -> String {
    title(source, contest, |job| source.titles.case(job))
}

fn title(source: &Source<'_>, contest: &Contest<'_>, start: impl Fn(&CellId) -> String) -> String {
    let cell = contest.ranked[0];
    let is_held = |it: &Dimension| *it != contest.dimension && source.varies(*it, cell.id.stage);
    let held = Dimension::ALL
        .into_iter()
        .filter(is_held)
        .map(|it| match it {
            Dimension::Batch => format!("batch {}", it.of(&cell.id)),
            _ => it.of(&cell.id),
        });
    Vec::from_iter([start(&source.job(cell))].into_iter().chain(held)).join(", ")
}

/// Such as `the fastest`.
pub(super) fn the_best(metric: Metric) -> String {
    match metric {
        Metric::Cost | Metric::Rate => "the fastest".to_owned(),
        Metric::Capacity => "the best in capacity".to_owned(),
        latency => format!("the best in {} latency", latency.name()),
    }
}

/// Such as `is the fastest matcher`.
pub(super) fn is_best(metric: Metric, of_what: &str) -> String {
    match metric {
        Metric::Cost | Metric::Rate => format!("is the fastest {of_what}"),
        Metric::Capacity => format!("has the highest capacity of any {of_what}"),
        latency => format!("has the lowest {} latency of any {of_what}", latency.name()),
    }
}

/// Such as `is 2.00 times as fast as trie`.
pub(super) fn is_ahead_of(metric: Metric, lead: f64, rival: &str) -> String {
    let times = units::times(lead).replace('x', " times");
    match metric {
        Metric::Cost | Metric::Rate => format!("is {times} as fast as {rival}"),
        Metric::Capacity => format!("has {times} the capacity of {rival}"),
        latency => format!(
            "has a {} latency {times} lower than {rival}",
            latency.name()
        ),
    }
}

/// Where a ranked `cell` stands among others, for a table.
pub(crate) fn standing(contest: &Contest<'_>, cell: &Cell) -> Entry {
    let Some(beater) = contest.beater(cell) else {
        return match front(contest).len() {
            1 => Entry::new("best").toned(Tone::Good),
            _ => Entry::new("undecided"),
        };
    };
    let times = contest
        .lead(beater, cell)
        .map(units::times)
        .unwrap_or_default();
    Entry::new(match std::ptr::eq(beater, contest.ranked[0]) {
        true => format!("{times} behind"),
        false => format!("{times} behind {}", entrant(contest, beater)),
    })
}
