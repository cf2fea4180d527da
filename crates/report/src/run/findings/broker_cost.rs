//! What the load cost the broker itself.

use routebench_results::{Cell, grouped, units};

use super::Finding;
use super::carried::{Outcome, sentence, subject};
use crate::document::Align::{Left, Right};
use crate::document::{Block, Table};
use crate::figure::{
    broker_cores_used, broker_cpu_per_message, broker_share, has_offered_rate, percent,
};
use crate::source::Source;

const KEY: &str = "CPU time is that of all the broker's nodes, and includes what they use when \
    idle. The share is of all their cores. Memory is the peak of what they held.";

fn metered<'a>(source: &Source<'a>) -> Vec<(&'a Cell, f64)> {
    let figure = |cell| Some((cell, broker_cpu_per_message(cell)?));
    source.cells.iter().filter_map(figure).collect()
}

/// The cost of a run's only metered cell.
pub(in crate::run) fn in_words(source: &Source<'_>) -> Option<Block> {
    let [(cell, ns)] = metered(source)[..] else {
        return None;
    };
    let cores = match (
        broker_share(cell),
        cell.load.broker_cores,
        broker_cores_used(cell),
    ) {
        (Some(share), Some(cores), _) => format!(
            ", which is {} of its {}",
            percent(share),
            cores_in_words(cores)
        ),
        (.., Some(used)) => format!(", which kept {used:.2} cores busy"),
        _ => String::new(),
    };
    let (subject, time) = (subject(source, cell), units::nanoseconds(ns));
    let mut text = sentence(&format!(
        "{subject} used {time} of CPU time per message{cores}"
    ));
    if let Some(bytes) = cell.load.broker_memory_bytes {
        text += &format!(" Its memory peaked at {}.", units::bytes(bytes as f64));
    }
    Some(Block::Paragraph(text))
}

fn cores_in_words(cores: f64) -> String {
    match cores.fract() == 0.0 {
        true => units::plural(cores as u64, "core"),
        false => format!("{} cores", units::number(cores)),
    }
}

/// The range of the cost over several cells. It has no interval, so it names no winner.
pub(in crate::run) fn finding(source: &Source<'_>) -> Option<Finding> {
    let metered = Some(metered(source)).filter(|cells| cells.len() > 1)?;
    // The cost of a part of the load says nothing against that of all of it.
    let whole = metered.iter().filter(|(cell, _)| !cell.fell_short());
    let whole = Vec::from_iter(whole.copied());
    let mut jobs = grouped(whole.iter().copied(), |(cell, _)| source.job(cell));
    jobs.sort_by_cached_key(|job, cells| (cells.len() > 1, job.bindings));
    let headline = match jobs.last() {
        Some((job, cells)) if cells.len() > 1 => {
            let [(cheap, least), (dear, most)] = extremes(cells)?;
            let [cheap, dear] = [cheap, dear].map(|cell| subject(source, cell));
            let place = source.titles.case(job);
            format!(
                "On {place}, CPU time per message ranged from {least} on {cheap} to {most} on {dear}."
            )
        }
        _ if whole.len() < 2 => format!(
            "CPU time per message cannot be compared, because {} of the {} cases did not carry \
             their whole load.",
            metered.len() - whole.len(),
            metered.len()
        ),
        _ => {
            let [(cheap, least), (dear, most)] = extremes(&whole)?;
            let [cheap, dear] = [cheap, dear].map(|cell| match source.has_one_contestant() {
                true => source.titles.case(&source.job(cell)),
                false => source.full_name(cell),
            });
            format!(
                "The broker's CPU time per message ranged from {least} for {cheap} to {most} for {dear}."
            )
        }
    };
    Some(Finding {
        digest: table(source),
        is_own_table: true,
        ..Finding::new(headline)
    })
}

fn extremes<'a>(cells: &[(&'a Cell, f64)]) -> Option<[(&'a Cell, String); 2]> {
    let least = cells.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let most = cells.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some([least, most].map(|&(cell, ns)| (cell, units::nanoseconds(ns))))
}

fn table(source: &Source<'_>) -> Vec<Block> {
    let row = |(cell, ns): (&Cell, f64)| {
        let p99 = cell.latency_ns.as_ref().and_then(|it| it.p99);
        vec![
            source.titles.sweep(&source.job(cell)).into(),
            units::exact(cell.id.bindings).into(),
            source.entry(&source.name(cell), cell),
            units::nanoseconds(ns).into(),
            broker_cores_used(cell).map(|it| format!("{it:.2}")).into(),
            broker_share(cell).map(percent).into(),
            cell.load
                .broker_memory_bytes
                .map(|it| units::bytes(it as f64))
                .into(),
            p99.map(|ns| units::nanoseconds(ns as f64)).into(),
            (Outcome::of(cell).shortfall())
                .unwrap_or_else(|| has_offered_rate(cell).then(|| "carried".to_owned()).into()),
        ]
    };
    let jobs = grouped(metered(source), |(cell, _)| source.job(cell)).into_values();
    let groups = jobs.map(|cells| cells.into_iter().map(row).collect());
    let columns = [
        ("workload", Left),
        ("bindings", Right),
        ("broker", Left),
        ("CPU per message", Right),
        ("cores used", Right),
        ("share", Right),
        ("memory", Right),
        ("p99", Right),
        ("result", Left),
    ];
    vec![
        Block::Table(Table::new(columns, groups.collect())),
        Block::Caption(KEY.to_owned()),
    ]
}
