//! What each gap in service did to the messages.

use routebench_results::load::{MessageList, Outage};
use routebench_results::{Cell, Copies, Status, units};

use super::Finding;
use super::carried::list;
use crate::document::Align::{Left, Right};
use crate::document::{Block, Entry, Table, at_most, span};
use crate::source::Source;

/// A line names this many stretches of messages.
const MOST_STRETCHES: usize = 6;

const KEY: &str = "An outage lasts from a lost connection until all connections are back and every \
    unconfirmed message has its answer. Latency counts as normal once it is at most twice what it \
    was before, and that time runs from the outage's start.";
const NUMBERING: &str = "Each producer numbers its messages from 0. The fields lost_messages and \
    redelivered_messages in results.json list up to 10,000 of each.";

pub(in crate::run) fn finding(source: &Source<'_>) -> Option<Finding> {
    let cells = Vec::from_iter(source.cells.iter().filter(|it| !it.load.outages.is_empty()));
    let outages = || cells.iter().flat_map(|cell| &cell.load.outages);
    let lengths = span(outages().map(|it| it.seconds), units::seconds)?;
    let count = units::plural(outages().count() as u64, "outage");
    let mut evidence = vec![table(source, &cells), Block::Caption(KEY.to_owned())];
    let lost = messages(source, &cells, "Lost", |cell| &cell.load.lost_messages);
    let repeated = messages(source, &cells, "Came twice", |cell| {
        &cell.load.redelivered_messages
    });
    if lost.is_some() || repeated.is_some() {
        evidence.extend(lost.into_iter().chain(repeated));
        evidence.push(Block::Caption(NUMBERING.to_owned()));
    }
    Some(Finding {
        evidence,
        ..Finding::new(format!(
            "The run had {count}, of {lengths}. {}",
            losses(&cells)
        ))
    })
}

fn losses(cells: &[&Cell]) -> String {
    let total = |count: fn(Copies) -> u64| {
        let copies = cells.iter().filter_map(|cell| cell.counts?.copies);
        copies.map(count).fold(0, u64::saturating_add)
    };
    // A run that ended early, or one shard of it, has not seen every copy to its end.
    let is_settled = |cell: &&Cell| {
        let has_ended = matches!(cell.status, Status::Ok | Status::Wrong);
        let copies = cell.counts.and_then(|it| it.copies);
        has_ended && cell.load.traffic.is_empty() && copies.is_some_and(|it| it.queued == 0)
    };
    let is_settled = cells.iter().all(is_settled);
    let verdict = match (total(|it| it.lost), total(|it| it.discarded)) {
        (0, _) if !is_settled => "It cannot tell whether confirmed messages were lost".to_owned(),
        (0, 0) => match total(|it| it.expected.saturating_sub(it.delivered)) {
            0 => "No confirmed message was lost".to_owned(),
            missing => format!(
                "Of messages that were unconfirmed or turned away, {} never arrived",
                copies_in_words(missing)
            ),
        },
        (0, dropped) => format!(
            "The target dropped {}, as its guarantee allows",
            copies_in_words(dropped)
        ),
        (lost, _) => format!("It lost {} of confirmed messages", copies_in_words(lost)),
    };
    match total(|it| it.redelivered.saturating_add(it.duplicated)) {
        0 if is_settled => format!("{verdict}, and none came twice."),
        0 => format!("{verdict}, and it saw no repeat."),
        repeats => format!("{verdict}, and {} came twice.", copies_in_words(repeats)),
    }
}

fn copies_in_words(count: u64) -> String {
    format!(
        "{} {}",
        units::grouped(count),
        if count == 1 { "copy" } else { "copies" }
    )
}

fn table(source: &Source<'_>, cells: &[&Cell]) -> Block {
    let row = |cell: &Cell, outage: &Outage| {
        let normal = outage.normal_after_seconds.map(units::seconds);
        let place = (source.cells.len() > 1).then(|| source.titles.case(&source.job(cell)));
        vec![
            place.into(),
            match source.has_one_contestant() {
                true => Entry::default(),
                false => source.entry(&source.name(cell), cell),
            },
            format!("{} s", units::number(outage.start)).into(),
            units::seconds(outage.seconds).into(),
            normal.unwrap_or_else(|| "not seen".to_owned()).into(),
        ]
    };
    let rows = |cell: &&Cell| cell.load.outages.iter().map(|it| row(cell, it)).collect();
    let columns = [
        ("workload", Left),
        ("broker", Left),
        ("outage at", Right),
        ("length", Right),
        ("latency normal after", Right),
    ];
    Block::Table(Table::new(columns, cells.iter().map(rows).collect()))
}

fn messages(
    source: &Source<'_>,
    cells: &[&Cell],
    fate: &str,
    lists: fn(&Cell) -> &[MessageList],
) -> Option<Block> {
    let line = |cell: &Cell,
                MessageList {
                    queue,
                    producer,
                    messages,
                }: &MessageList| {
        let stretches = messages
            .chunk_by(|a, b| b.abs_diff(*a) <= 1)
            .map(|it| match it {
                [first, .., last] if first < last => format!("{first} to {last}"),
                _ => it[0].to_string(),
            });
        let numbers = at_most(MOST_STRETCHES, Vec::from_iter(stretches).into_iter(), "");
        let noun = if messages.len() == 1 {
            "message"
        } else {
            "messages"
        };
        let whose = match source.cells.len() {
            1 => String::new(),
            _ => format!(" of {}", source.full_name(cell)),
        };
        format!("{fate} in queue {queue}{whose}: {noun} {numbers} of producer {producer}.")
    };
    let lines = cells
        .iter()
        .flat_map(|cell| lists(cell).iter().map(|it| line(cell, it)));
    list(lines.collect())
}
