//! Whether the offered rate was carried, and whether every copy arrived.

use std::collections::BTreeSet;

use routebench_results::load::{Backlog, Limit};
use routebench_results::{BROKER, Cell, CellId, Copies, Counts, Metric, Status, grouped, units};

use super::Finding;
use crate::document::{Block, Entry, Tone, at_most, some_of};
use crate::figure::has_offered_rate;
use crate::source::Source;

/// A list of cells or pauses has this many lines at most.
const MOST_LINES: usize = 8;

/// How a cell fared under the load that it was offered.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::run) enum Outcome {
    Carried,
    FellBehind,
    /// The load generator could not offer the rate.
    Untested,
    /// It kept up, but some copies never reached a consumer.
    Dropped,
    /// It was wrong, failed or was interrupted.
    Ended,
}

impl Outcome {
    pub(in crate::run) fn of(cell: &Cell) -> Self {
        match cell.load.limited_by {
            _ if !cell.is_ok() => Self::Ended,
            Some(Limit::Generator) => Self::Untested,
            Some(Limit::Target) => Self::FellBehind,
            None if cell.load.unsent > Some(0) => Self::FellBehind,
            None if cell.fell_short() => Self::Dropped,
            None => Self::Carried,
        }
    }

    /// What a table says of an `ok` cell that did not do all that was asked.
    pub(in crate::run) fn shortfall(self) -> Option<Entry> {
        let text = match self {
            Self::Carried | Self::Ended => return None,
            Self::FellBehind => "fell behind",
            Self::Untested => "generator limit",
            Self::Dropped => "dropped copies",
        };
        Some(Entry::new(text).toned(Tone::Bad))
    }
}

/// What a sentence calls the contestant of `cell`.
pub(in crate::run) fn subject(source: &Source<'_>, cell: &Cell) -> String {
    match source.name(cell) {
        name if name.starts_with(BROKER) && cell.id.target == BROKER => format!("the {name}"),
        name => name,
    }
}

fn offered(cell: &Cell) -> String {
    match (cell.id.rate, cell.load.offered_per_second) {
        (Some(rate), _) => format!("the offered {rate}"),
        (None, Some(mean)) => format!("the offered load ({} on average)", units::rate(mean)),
        (None, None) => "the offered load".to_owned(),
    }
}

/// A sentence without its capital or its full stop.
fn in_words(subject: &str, cell: &Cell) -> String {
    let offered = offered(cell);
    let reached = cell.messages_per_second.map(units::rate);
    match Outcome::of(cell) {
        Outcome::Carried => {
            let mut tails = [Metric::P99, Metric::P90, Metric::Max].into_iter();
            let tail = tails.find_map(|it| Some((it.name(), it.show(it.value(cell)?))));
            let tail = tail.map(|(name, value)| format!(", with a {name} latency of {value}"));
            format!("{subject} carried {offered}{}", tail.unwrap_or_default())
        }
        Outcome::FellBehind => {
            let reached = reached.map(|rate| format!(": it fell behind, at {rate}"));
            format!(
                "{subject} did not carry {offered}{}",
                reached.unwrap_or_default()
            )
        }
        Outcome::Untested => {
            let reached = reached
                .map(|rate| format!(", at {rate}"))
                .unwrap_or_default();
            format!(
                "this run cannot tell whether {subject} carries {offered}: the load generator was the limit{reached}"
            )
        }
        Outcome::Dropped => format!("{subject} took {offered}, but did not deliver every copy"),
        Outcome::Ended => {
            let ending = match cell.status {
                Status::Wrong => "a check of its answers failed",
                Status::Interrupted => "the run was interrupted",
                _ => "the run failed",
            };
            format!("{subject} has no result at {offered}: {ending}")
        }
    }
}

/// Names keep their letter case, so only the report's own words get a capital.
pub(in crate::run) fn sentence(text: &str) -> String {
    match text.starts_with("the ") || text.starts_with("this run ") {
        true => format!("T{}.", &text[1..]),
        false => format!("{text}."),
    }
}

pub(in crate::run) fn finding(source: &Source<'_>) -> Option<Finding> {
    let is_offered =
        |cell: &&Cell| has_offered_rate(cell) && cell.status != Status::Skipped && !cell.floor;
    let cells = Vec::from_iter(source.cells.iter().filter(is_offered));
    let short = cells
        .iter()
        .filter(|cell| Outcome::of(cell) != Outcome::Carried);
    let short = short.map(|cell| {
        let place = source.titles.case(&CellId {
            rate: None,
            ..source.job(cell)
        });
        format!("On {place}, {}.", in_words(&subject(source, cell), cell))
    });
    let short = Vec::from_iter(short);
    let rates_of = |cells: &[&Cell]| BTreeSet::from_iter(cells.iter().map(|cell| cell.id.rate));
    let by_name = grouped(cells.iter().copied(), |cell| subject(source, cell));
    let rates = rates_of(&cells);
    let headline = match cells[..] {
        [] => return None,
        [cell] => {
            return Some(Finding::new(sentence(&in_words(
                &subject(source, cell),
                cell,
            ))));
        }
        _ if short.is_empty() && !by_name.values().all(|own| rates_of(own) == rates) => {
            format!("The offered rate was carried in all {} cases.", cells.len())
        }
        _ if short.is_empty() => {
            let names = by_name.into_keys();
            let rates = match (rates.first(), rates.last()) {
                (Some(Some(low)), Some(Some(high))) if low < high => {
                    format!("every offered rate, from {low} to {high}")
                }
                (Some(Some(rate)), _) => format!("the offered {rate} in every case"),
                _ => "the offered load in every case".to_owned(),
            };
            sentence(&format!("{} carried {rates}", at_most(5, names, "")))
        }
        _ => format!(
            "The offered rate was carried in {} of {} cases.",
            cells.len() - short.len(),
            cells.len()
        ),
    };
    Some(Finding {
        evidence: Vec::from_iter(list(short)),
        ..Finding::new(headline)
    })
}

pub(super) fn list(mut lines: Vec<String>) -> Option<Block> {
    let more = lines.split_off(MOST_LINES.min(lines.len())).len() as u64;
    lines.extend(
        (more > 0).then(|| format!("There are {} more in results.json.", units::grouped(more))),
    );
    (!lines.is_empty()).then_some(Block::List(lines))
}

/// What became of the copies of the whole run.
pub(in crate::run) fn deliveries(source: &Source<'_>) -> Option<Block> {
    let counted = source.cells.iter().filter(|it| it.load.capacity.is_none());
    let counted = Vec::from_iter(counted.filter_map(|it| Some((it, it.counts?.copies?))));
    let mut total = Counts::default();
    (counted.iter().filter_map(|(cell, _)| cell.counts)).for_each(|it| total.add(&it));
    let copies = total.copies.filter(|it| it.expected > 0)?;
    let of_whom = |count: fn(&Copies) -> u64, fate: &str| {
        let cells = counted.iter().filter(|(_, copies)| count(copies) > 0);
        let names = grouped(cells, |(cell, _)| subject(source, cell));
        let each = names.iter().map(|(name, cells)| {
            let sum = cells
                .iter()
                .fold(0_u64, |sum, it| sum.saturating_add(count(&it.1)));
            match source.has_one_contestant() {
                true => units::grouped(sum),
                false => format!("{} on {name}", units::grouped(sum)),
            }
        });
        (!names.is_empty()).then(|| format!("Copies {fate}: {}.", some_of(each, "")))
    };
    let has_ended_well =
        (source.cells.iter()).all(|it| matches!(it.status, Status::Ok | Status::Skipped));
    // A shard cannot see what became of the copies that it sent to the others.
    let is_whole = counted.iter().all(|(cell, _)| cell.load.traffic.is_empty());
    let is_complete =
        has_ended_well && is_whole && counted.iter().all(|(_, it)| it.delivered == it.expected);
    let [delivered, expected] = [copies.delivered, copies.expected].map(units::grouped);
    let unmatched = total.dropped.saturating_add(total.returned);
    let sentences = [
        is_complete
            .then(|| format!("Nothing was lost: all {expected} copies reached their consumers.")),
        (is_whole && copies.delivered < copies.expected)
            .then(|| format!("Of {expected} copies, {delivered} reached their consumers.")),
        of_whom(|it| it.lost, "lost"),
        of_whom(
            |it| it.discarded,
            "dropped, as the target's guarantee allows",
        ),
        of_whom(
            |it| it.overflowed,
            "turned away by full or unavailable queues",
        ),
        of_whom(|it| it.queued, "still queued at the end"),
        of_whom(
            |it| it.unconfirmed,
            "not yet confirmed when the target failed",
        ),
        of_whom(
            |it| it.redelivered,
            "delivered again, as a guarantee of at least once allows",
        ),
        (unmatched > 0).then(|| {
            let [unmatched, all] = [unmatched, total.published].map(units::grouped);
            format!(
                "Of the {all} messages, {unmatched} matched no binding, so no queue was due a copy."
            )
        }),
    ];
    let text = Vec::from_iter(sentences.into_iter().flatten()).join(" ");
    (!text.is_empty()).then_some(Block::Paragraph(text))
}

/// The backlog that each pause of the consumers built up.
pub(in crate::run) fn pauses(source: &Source<'_>) -> Option<Block> {
    let in_words = |cell: &Cell, pause: &Backlog| {
        let (start, length) = (units::number(pause.start), units::seconds(pause.seconds));
        let drained = match pause.drain_seconds {
            Some(seconds) => format!("took {} to drain", units::seconds(seconds)),
            None => "had not drained when the next pause or the end of the run came".to_owned(),
        };
        let whose = match source.cells.len() {
            1 => "the consumers".to_owned(),
            _ => format!("the consumers of {}", source.full_name(cell)),
        };
        let peak = units::grouped(pause.peak);
        format!(
            "At {start} s {whose} paused for {length}. The backlog peaked at {peak} copies, and {drained}."
        )
    };
    let lines = source
        .cells
        .iter()
        .flat_map(|cell| cell.load.backlogs.iter().map(|it| in_words(cell, it)));
    list(lines.collect())
}
