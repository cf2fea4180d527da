//! The outcome of each contest on its own.

use routebench_results::{Cell, Contest, grouped, units};

use super::wording::{
    case_title, entrant, entrant_with_twin, front, is_ahead_of, noun, same_structure, sweep_title,
    twin,
};
use crate::document::Align::{Left, Right};
use crate::document::{Block, Entry, Table, Tone, listed};
use crate::figure::shown;
use crate::source::Source;

/// A change of lead spans at most this many steps of a sweep.
const LONGEST_CHANGE: usize = 8;

/// The best cell that `cell` is clearly ahead of, and by how much.
fn lead<'a>(contest: &Contest<'a>, cell: &Cell) -> Option<(&'a Cell, f64)> {
    let next = contest
        .ranked
        .iter()
        .find(|other| contest.beats(cell, other))?;
    Some((next, contest.lead(cell, next)?))
}

fn figure(contest: &Contest<'_>, cell: &Cell) -> String {
    shown(contest.metric, cell).unwrap_or_default()
}

/// The headline of a run with one contest.
pub(super) fn in_words(source: &Source<'_>, contest: &Contest<'_>) -> String {
    let (place, front) = (case_title(source, contest), front(contest));
    let name = |cell: &Cell| entrant_with_twin(contest, cell);
    let [best] = front[..] else {
        let each =
            (front.iter()).map(|cell| format!("{} at {}", name(cell), figure(contest, cell)));
        let metric = contest.metric.name();
        return format!(
            "On {place}, there is no clear lead in {metric} between {}.",
            listed(each)
        );
    };
    let Some((next, lead)) = lead(contest, best) else {
        let twin = twin(contest, best).unwrap_or_default();
        return format!("On {place}, {}.", same_structure(&best.id.matcher, twin));
    };
    let ahead = is_ahead_of(contest.metric, lead, &entrant(contest, next));
    let rank = if contest.ranked.len() > 2 {
        ", the next best"
    } else {
        ""
    };
    format!("On {place}, {} {ahead}{rank}.", name(best))
}

/// The contests of each workload and load, by rising binding count.
fn sweeps<'r, 'a>(
    source: &Source<'_>,
    contests: &'r [Contest<'a>],
) -> Vec<(String, Vec<&'r Contest<'a>>)> {
    let mut sweeps = grouped(contests, |contest| sweep_title(source, contest));
    (sweeps.values_mut()).for_each(|sweep| sweep.sort_by_key(|contest| contest.job.bindings));
    sweeps.into_iter().collect()
}

/// A row for each cell that nothing beat, with its own figure and its own lead.
pub(super) fn table(source: &Source<'_>, contests: &[Contest<'_>]) -> Vec<Block> {
    let row = |title: &str, contest: &Contest<'_>, cell: &Cell| {
        let is_alone = front(contest).len() == 1;
        let lead = lead(contest, cell)
            .map(|(next, lead)| format!("{} over {}", units::times(lead), entrant(contest, next)));
        let name = source.entry(&entrant_with_twin(contest, cell), cell);
        vec![
            Entry::new(title),
            units::exact(contest.job.bindings).into(),
            name.toned(if is_alone { Tone::Good } else { Tone::Plain }),
            figure(contest, cell).into(),
            Entry::new(match contest.ranked.len() {
                1 => "no rival ranked",
                _ if is_alone => "best",
                _ => "undecided",
            }),
            lead.into(),
        ]
    };
    let groups = sweeps(source, contests).into_iter().map(|(title, sweep)| {
        let cells = sweep
            .iter()
            .flat_map(|&it| front(it).into_iter().map(move |cell| (it, cell)));
        cells
            .map(|(contest, cell)| row(&title, contest, cell))
            .collect()
    });
    let columns = [
        ("workload", Left),
        ("bindings", Right),
        (noun(&contests[0]), Left),
        (contests[0].metric.name(), Right),
        ("result", Left),
        ("clear lead", Left),
    ];
    let mut key = format!("The best {} in each case.", noun(&contests[0]));
    if contests.iter().any(|contest| front(contest).len() > 1) {
        key += " Where the measurements do not separate several, each has a row.";
    }
    vec![
        Block::Paragraph(key),
        Block::Table(Table::new(columns, groups.collect())),
    ]
}

/// Each place in a sweep where the best entrant is clearly beaten by one that it had clearly beaten.
pub(super) fn changes_of_lead(source: &Source<'_>, contests: &[Contest<'_>]) -> Option<Block> {
    let overtakes = |before: &Contest<'_>, after: &Contest<'_>| {
        let [old, new] = [before, after].map(|it| entrant(it, front(it)[0]));
        let beats = |contest: &Contest<'_>, first: &str, second: &str| {
            let cell = |name| {
                contest
                    .ranked
                    .iter()
                    .find(|it| entrant(contest, it) == name)
            };
            cell(first)
                .zip(cell(second))
                .is_some_and(|(a, b)| contest.beats(a, b))
        };
        (beats(before, &old, &new) && beats(after, &new, &old)).then_some((new, old))
    };
    let mut sentences = Vec::new();
    for (title, sweep) in sweeps(source, contests) {
        // Undecided cases may lie between the two that show the change.
        let mut since = 0;
        for at in 1..sweep.len() {
            let mut earlier = sweep[since..at].iter().rev().take(LONGEST_CHANGE);
            let change = earlier.find_map(|it| Some((it, overtakes(it, sweep[at])?)));
            if let Some((before, (new, old))) = change {
                let [from, to] = [before, sweep[at]].map(|it| units::exact(it.job.bindings));
                sentences.push(format!(
                    "On {title}, {new} overtakes {old} between {from} and {to} bindings."
                ));
                since = at;
            }
        }
    }
    (!sentences.is_empty()).then_some(Block::List(sentences))
}
