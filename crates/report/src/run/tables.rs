//! The tables with a row for each cell.

use routebench_results::load::Fit;
use routebench_results::{
    Cell, Contest, Copies, Counts, Dimension, Metric, Stage, Status, contests_in, units,
};

use super::findings::carried::Outcome;
use super::findings::ranking;
use crate::document::Align::{Left, Right};
use crate::document::{Align, Block, Entry, Table, Tone};
use crate::figure::{broker_cpu_per_message, broker_share, has_offered_rate, percent, shown, tail};
use crate::source::Source;

type Column = (&'static str, Align, Entry);

/// A row for each cell that `columns` has something to say about, after what identifies it.
fn table(source: &Source<'_>, columns: impl Fn(&Cell, &Contest<'_>) -> Vec<Column>) -> Table {
    let mut header = Vec::new();
    let mut row = |cell: &Cell, contest: &Contest<'_>| {
        let figures = columns(cell, contest);
        figures.iter().find(|(.., entry)| !entry.text.is_empty())?;
        let mut all = vec![
            (
                "workload",
                Left,
                source.titles.sweep(&source.job(cell)).into(),
            ),
            ("bindings", Right, units::exact(cell.id.bindings).into()),
            (
                source.contestant_noun(),
                Left,
                source.entry(&source.name(cell), cell),
            ),
        ];
        all.extend(figures);
        header = all.iter().map(|&(name, align, _)| (name, align)).collect();
        Some(all.into_iter().map(|(.., entry)| entry).collect())
    };
    let contests = contests_in(source.cells, &Dimension::ALL);
    let groups = contests.iter().map(|contest| {
        let rows = contest.cells().filter_map(|cell| row(cell, contest));
        rows.collect()
    });
    let groups = groups.collect();
    Table::new(header, groups)
}

/// The main figures. `wide` adds those that a terminal has no room for.
pub(super) fn figures(source: &Source<'_>, wide: bool) -> Vec<Block> {
    let cells = || source.cells.iter().filter(|cell| cell.is_ok());
    let queued = cells().all(|cell| cell.id.stage >= Stage::Deliver);
    let has_queued = cells().any(|cell| cell.id.stage >= Stage::Deliver);
    let has_rates = |cell: &Cell| has_offered_rate(cell) && cell.load.accepted_per_second.is_some();
    let cost_says_all = cells().all(|cell| cell.id.producers == 1 && cell.ns_per_message.is_some());
    let has_room = |metric, cell: &Cell| match metric {
        Metric::P90 => false,
        Metric::Rate if has_rates(cell) => false,
        _ if wide => true,
        Metric::Cost => cell.id.stage < Stage::Deliver,
        Metric::Single | Metric::Memory | Metric::Build => !has_queued,
        Metric::Rate => queued || !cost_says_all,
        Metric::P50 => queued,
        Metric::Max => queued && !has_rates(cell),
        Metric::P999 => false,
        _ => true,
    };
    let table = table(source, |cell, contest| {
        let figure = |metric: Metric| {
            let entry = Entry::from(shown(metric, cell).filter(|_| cell.is_ok()));
            let entry = match metric {
                _ if metric == contest.metric => {
                    entry.detailed(margin(metric, cell).unwrap_or_default())
                }
                _ if has_room(metric, cell) => entry,
                _ => Entry::default(),
            };
            (metric.name(), Right, entry)
        };
        let load = &cell.load;
        let rates = [
            ("offered", load.offered_per_second),
            ("accepted", load.accepted_per_second),
            ("delivered", load.delivered_per_second),
        ];
        let is_shown = cell.is_ok() && (has_offered_rate(cell) || wide && load.capacity.is_none());
        let rate = |(name, rate): (_, Option<f64>)| {
            (
                name,
                Right,
                rate.filter(|_| is_shown).map(units::rate).into(),
            )
        };
        let fan_out = cell.mean_fanout.filter(|_| wide).map(units::number);
        let mut columns = vec![("result", Left, standing(cell, contest))];
        columns.extend(rates.map(rate));
        columns.extend(Metric::ALL.map(figure));
        columns.push(("cache hits", Right, cell.cache_hit_rate.map(percent).into()));
        columns.push(("fan-out", Right, fan_out.into()));
        columns
    });
    if table.is_empty() {
        return Vec::new();
    }
    let key = key(source, &table);
    vec![Block::Table(table), Block::Caption(key)]
}

fn key(source: &Source<'_>, table: &Table) -> String {
    let unqueued = || {
        source
            .cells
            .iter()
            .filter(|cell| cell.id.stage < Stage::Deliver)
    };
    let has_few_rounds = |cell: &Cell| {
        let main = Metric::tracked(cell)[0];
        (2..6).contains(&main.rounds(cell).len())
    };
    let has_margins = table.entries().any(|it| it.detail.starts_with('±'));
    let clock = source.results.environment.clock_ns.map(units::nanoseconds);
    let clock = clock.filter(|_| unqueued().any(|cell| cell.latency_ns.is_some()));
    let meanings = [
        (
            table.has_column("delivered"),
            "Offered and accepted count messages. Delivered counts copies, one for each queue that a message goes to.",
        ),
        (
            table.has_column("cost"),
            "Cost is the time per message and producer, in batches.",
        ),
        (
            table.has_column("single"),
            "Single is the same, one call at a time.",
        ),
        (
            table.has_column("cache hits"),
            "Cache hits are the lookups that the matcher answered from its cache of recent keys.",
        ),
        (
            table.has_column("fan-out"),
            "Fan-out is the mean number of queues per message.",
        ),
        (has_margins, "A ± gives a 95% interval."),
        (
            has_margins && source.cells.iter().any(has_few_rounds),
            "With under six rounds, that is only their range.",
        ),
        (
            table.entries().any(|it| it.text == "undecided"),
            "Undecided means that nothing is clearly ahead of it, and it is not clearly the best.",
        ),
    ];
    let meanings = meanings
        .into_iter()
        .filter(|it| it.0)
        .map(|it| it.1.to_owned());
    let clock = clock.map(|cost| format!("Latencies include a clock reading of {cost}."));
    Vec::from_iter(source.titles.shared().chain(meanings).chain(clock)).join(" ")
}

fn margin(metric: Metric, cell: &Cell) -> Option<String> {
    let percent = metric
        .uncertainty(cell)
        .filter(|_| cell.is_ok() && !metric.is_lower_bound(cell))?
        * 100.0;
    let sign = if metric == Metric::Capacity {
        '+'
    } else {
        '±'
    };
    Some(format!("{sign}{:.0}%", percent.ceil()))
}

fn standing(cell: &Cell, contest: &Contest<'_>) -> Entry {
    let is_ranked = contest
        .ranked
        .iter()
        .any(|other| std::ptr::eq(*other, cell));
    let search = cell.load.capacity.as_ref();
    let shortfall = Outcome::of(cell).shortfall().filter(|_| search.is_none());
    let (text, tone) = match (cell.status, shortfall) {
        (Status::Wrong | Status::Failed, _) => (cell.status.to_string(), Tone::Bad),
        (Status::Skipped | Status::Interrupted, _) => (cell.status.to_string(), Tone::Faint),
        (_, Some(shortfall)) => return shortfall,
        _ if cell.floor => ("floor".to_owned(), Tone::Faint),
        _ if search.is_some_and(|it| it.fit() == Fit::CannotTell) => {
            ("unknown".to_owned(), Tone::Faint)
        }
        _ if search.is_some_and(|it| it.passed.is_none()) => ("missed".to_owned(), Tone::Bad),
        _ if is_ranked && contest.ranked.len() > 1 => return ranking::standing(contest, cell),
        _ if has_offered_rate(cell) => ("carried".to_owned(), Tone::Plain),
        _ if is_ranked => ("ok".to_owned(), Tone::Plain),
        _ => ("unranked".to_owned(), Tone::Faint),
    };
    Entry::new(text).toned(tone)
}

/// The counts and the figures that only cells under load have.
pub(super) fn load(source: &Source<'_>) -> Vec<Block> {
    let counts = table(source, |cell, _| {
        let copies = cell
            .counts
            .and_then(|counts| Some((counts, counts.copies?)));
        copies.map_or_else(Vec::new, |(counts, copies)| fates(counts, copies))
    });
    let timings = table(source, |cell, _| timings(cell));
    let mut key = Vec::new();
    if timings.has_column("service") {
        key.push("With a rate, latency runs from the scheduled time, and service time from the actual send.");
    }
    if source
        .cells
        .iter()
        .any(|it| it.id.stage >= Stage::Deliver && !it.is_paced())
    {
        key.push("With no rate, latency runs from the send.");
    }
    if timings.has_column("blocked") {
        key.push(
            "Blocked is how long the average producer waited for the target to take a message.",
        );
    }
    let captioned = [
        (
            counts,
            "What became of the messages, and of the copies that queues should have got."
                .to_owned(),
        ),
        (timings, key.join(" ")),
    ];
    let shown = captioned.into_iter().filter(|(table, _)| !table.is_empty());
    let blocks = shown.flat_map(|(table, key)| {
        [
            Some(Block::Table(table)),
            (!key.is_empty()).then_some(Block::Caption(key)),
        ]
    });
    blocks.flatten().collect()
}

fn fates(counts: Counts, copies: Copies) -> Vec<Column> {
    let always = |name, count| (name, Right, Entry::new(units::grouped(count)));
    let if_any = |name, count| {
        (
            name,
            Right,
            (count > 0).then(|| units::grouped(count)).into(),
        )
    };
    let fault = |name, count| {
        let tone = if count > 0 { Tone::Bad } else { Tone::Plain };
        (name, Right, Entry::new(units::grouped(count)).toned(tone))
    };
    vec![
        always("published", counts.published),
        if_any("matched no binding", counts.dropped),
        if_any("no binding, returned", counts.returned),
        if_any("refused", counts.refused),
        if_any("undetermined", counts.undetermined),
        always("copies due", copies.expected),
        always("delivered", copies.delivered),
        if_any("overflowed", copies.overflowed),
        if_any("still queued", copies.queued),
        if_any("dropped as allowed", copies.discarded),
        if_any("unconfirmed", copies.unconfirmed),
        if_any("repeated as allowed", copies.redelivered),
        fault("lost", copies.lost),
        fault("duplicated", copies.duplicated),
        fault("misrouted", copies.misrouted),
    ]
}

fn timings(cell: &Cell) -> Vec<Column> {
    if !cell.is_ok() {
        return Vec::new();
    }
    let load = &cell.load;
    let time = |seconds: Option<f64>| seconds.filter(|&s| s > 0.0).map(units::seconds).into();
    let unsent = load.unsent.filter(|&count| count > 0);
    vec![
        ("unsent", Right, unsent.map(units::grouped).into()),
        ("service", Right, tail(&load.service_ns)),
        ("confirm", Right, tail(&load.confirm_ns)),
        ("bind", Right, tail(&load.bind_ns)),
        ("unbind", Right, tail(&load.unbind_ns)),
        ("blocked", Right, time(load.blocked_seconds)),
        ("driver CPU", Right, time(load.cpu_seconds)),
        (
            "broker CPU per message",
            Right,
            broker_cpu_per_message(cell).map(units::nanoseconds).into(),
        ),
        (
            "of its cores",
            Right,
            broker_share(cell).map(percent).into(),
        ),
        (
            "broker memory",
            Right,
            load.broker_memory_bytes
                .map(|it| units::bytes(it as f64))
                .into(),
        ),
    ]
}
