//! Adds up the shards' parts of one cell on a broker.

use super::traffic::settle;
use super::{EXAMPLES, MergeError, Part, distinct};
use crate::load::{Limit, Load, Outage, SHARD_WARNING, Slice, faults_in_words};
use crate::{Cell, Counts, Histogram, Latency, Status};

/// `parts` are all the shards, in order.
pub(super) fn add(parts: &[Part]) -> Result<Cell, MergeError> {
    let cells = one_cell_each(parts)?;
    let mut whole = Cell::new(cells[0].id.without_shard());
    whole.description.clone_from(&cells[0].description);
    whole.id.producers = whole.id.producers.saturating_mul(parts.len() as u32);
    whole.id.consumers = (whole.id.consumers).map(|each| each.saturating_mul(parts.len() as u32));
    whole.workload_digest.clone_from(&cells[0].workload_digest);
    whole.notes = distinct(cells.iter().flat_map(|cell| &cell.notes));
    for (part, cell) in parts.iter().zip(&cells) {
        let named = |line| format!("{}: {line}", part.shard);
        let warnings = cell.warnings.iter().filter(|&it| it != SHARD_WARNING);
        whole.warnings.extend(warnings.map(named));
        whole.load.outages.extend(&cell.load.outages);
        (whole.load.lost_messages).extend_from_slice(&cell.load.lost_messages);
        (whole.load.redelivered_messages).extend_from_slice(&cell.load.redelivered_messages);
        whole.load.faults.extend(cell.load.faults.iter().map(named));
    }

    whole.load.outages = joined(std::mem::take(&mut whole.load.outages));

    let mut counts = Counts::default();
    (cells.iter().flat_map(|cell| &cell.counts)).for_each(|part| counts.add(part));
    let copies = counts.copies.get_or_insert_default();
    settle(&cells, copies, &mut whole.load.faults);
    let copies = *copies;
    whole.load.faults.truncate(EXAMPLES);
    whole.mean_fanout =
        (counts.published > 0).then(|| copies.expected as f64 / counts.published as f64);
    whole.counts = Some(counts);

    let ended = |status| {
        let (part, cell) = parts.iter().zip(&cells).find(|it| it.1.status == status)?;
        let reason = cell.reason.as_deref().unwrap_or_default();
        Some((status, format!("{}: {reason}", part.shard)))
    };
    let ending = ended(Status::Failed)
        .or_else(|| ended(Status::Skipped))
        .or_else(|| Some((Status::Wrong, faults_in_words(&copies, 0)?)))
        .or_else(|| ended(Status::Wrong));
    if let Some((status, reason)) = ending {
        return Ok(whole.ended(status, reason));
    }
    whole.messages_per_second = total(&cells, |it| it.messages_per_second);
    whole.latency_ns = add_latencies(cells.iter().map(|it| &it.latency_ns))?;
    whole.load = Load {
        outages: whole.load.outages,
        lost_messages: whole.load.lost_messages,
        redelivered_messages: whole.load.redelivered_messages,
        ..add_load(&cells)?
    };
    whole
        .notes
        .push("latency covers the copies that one shard both sent and received".to_owned());
    Ok(whole)
}

/// Each shard sees the same failure, so outages that overlap are one.
fn joined(mut outages: Vec<Outage>) -> Vec<Outage> {
    outages.sort_by(|a, b| a.start.total_cmp(&b.start));
    outages.dedup_by(|later, first| {
        let delay = later.start - first.start;
        let overlaps = delay <= first.seconds;
        if overlaps {
            first.seconds = first.seconds.max(delay + later.seconds);
            let normal = first.normal_after_seconds.zip(later.normal_after_seconds);
            first.normal_after_seconds = normal.map(|(first, later)| first.max(delay + later));
        }
        overlaps
    });
    outages
}

fn one_cell_each(parts: &[Part]) -> Result<Vec<&Cell>, MergeError> {
    let mut cells: Vec<&Cell> = Vec::new();
    for part in parts {
        let damaged = |cause: &str| MergeError::Damaged(part.file.clone(), cause.to_owned());
        let [cell] = &part.results.cells[..] else {
            return Err(damaged("a shard on a broker has exactly one cell"));
        };
        let has_run = matches!(cell.status, Status::Ok | Status::Wrong);
        if has_run && cell.load.traffic.len() != parts.len() {
            return Err(damaged("it lacks its counts for the other shards"));
        } else if cell.counts.is_some_and(|counts| !counts.balanced()) {
            return Err(damaged("its counts do not add up"));
        }
        let first = cells.first().copied().unwrap_or(cell);
        // A shard that never connected may not know what the broker is called.
        let jobs = [cell, first].map(|it| (it.id.without_shard().job(), &it.workload_digest));
        if jobs[0] != jobs[1] {
            return Err(part.foreign(&parts[0], "workload"));
        }
        cells.push(cell);
    }
    Ok(cells)
}

fn total(cells: &[&Cell], figure: fn(&Cell) -> Option<f64>) -> Option<f64> {
    cells
        .iter()
        .filter_map(|it| figure(it))
        .reduce(|a, b| a + b)
}

fn highest(figures: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    figures.flatten().reduce(f64::max)
}

fn add_load(cells: &[&Cell]) -> Result<Load, MergeError> {
    let loads = || cells.iter().map(|cell| &cell.load);
    let limited_by = |limit| loads().find_map(|it| it.limited_by.filter(|&it| it == limit));
    let blocked = total(cells, |it| it.load.blocked_seconds);
    Ok(Load {
        offered_per_second: total(cells, |it| it.load.offered_per_second),
        accepted_per_second: total(cells, |it| it.load.accepted_per_second),
        delivered_per_second: total(cells, |it| it.load.delivered_per_second),
        unsent: loads()
            .filter_map(|it| it.unsent)
            .reduce(u64::saturating_add),
        limited_by: limited_by(Limit::Target).or_else(|| limited_by(Limit::Generator)),
        service_ns: add_latencies(loads().map(|it| &it.service_ns))?,
        confirm_ns: add_latencies(loads().map(|it| &it.confirm_ns))?,
        bind_ns: add_latencies(loads().map(|it| &it.bind_ns))?,
        unbind_ns: add_latencies(loads().map(|it| &it.unbind_ns))?,
        blocked_seconds: blocked.map(|sum| sum / cells.len() as f64),
        cpu_seconds: total(cells, |it| it.load.cpu_seconds),
        // Shards that watch the broker all watch the same one.
        broker_cpu_seconds: highest(loads().map(|it| it.broker_cpu_seconds)),
        broker_watched_seconds: highest(loads().map(|it| it.broker_watched_seconds)),
        broker_memory_bytes: loads().filter_map(|it| it.broker_memory_bytes).max(),
        broker_cores: highest(loads().map(|it| it.broker_cores)),
        timeline: add_timelines(&loads().map(|it| &it.timeline[..]).collect::<Vec<_>>())?,
        ..Load::default()
    })
}

/// All shards cut time alike, but some go on for longer.
fn add_timelines(timelines: &[&[Slice]]) -> Result<Vec<Slice>, MergeError> {
    let length = timelines.iter().map(|it| it.len()).max().unwrap_or(0);
    let sum = |index: usize| {
        let slices = || timelines.iter().filter_map(|it| it.get(index));
        let depths = timelines
            .iter()
            .filter_map(|it| it.get(index).or(it.last()));
        Ok(Slice {
            start: slices().map(|it| it.start).fold(0.0, f64::max),
            seconds: slices().map(|it| it.seconds).fold(0.0, f64::max),
            published: slices().map(|it| it.published).fold(0, u64::saturating_add),
            delivered: slices().map(|it| it.delivered).fold(0, u64::saturating_add),
            // Clocks that differ a little can show a copy arriving before it was sent.
            depth: depths
                .map(|it| it.depth)
                .fold(0, i64::saturating_add)
                .max(0),
            latency_ns: add_latencies(slices().map(|it| &it.latency_ns))?,
            broker_cpu_seconds: highest(slices().map(|it| it.broker_cpu_seconds)),
            broker_memory_bytes: slices().filter_map(|it| it.broker_memory_bytes).max(),
        })
    };
    (0..length).map(sum).collect()
}

fn add_latencies<'a>(
    parts: impl Iterator<Item = &'a Option<Latency>>,
) -> Result<Option<Latency>, MergeError> {
    let mut sum: Option<Histogram> = None;
    for part in parts.flatten() {
        let part = part.histogram()?;
        match &mut sum {
            Some(sum) => sum.add(part).map_err(|cause| {
                MergeError::Damaged("a histogram".to_owned(), cause.to_string())
            })?,
            None => sum = Some(part),
        }
    }
    Ok(sum.as_ref().and_then(Latency::of))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_that_several_shards_saw_is_one_outage() {
        let outage = |start, seconds, normal_after_seconds| Outage {
            start,
            seconds,
            normal_after_seconds,
        };
        let seen = vec![
            outage(4.0, 2.0, Some(3.0)),
            outage(9.0, 1.0, None),
            outage(4.5, 2.0, Some(2.0)),
            outage(9.0, 0.5, Some(1.0)),
        ];
        assert_eq!(
            joined(seen),
            [outage(4.0, 2.5, Some(3.0)), outage(9.0, 1.0, None)]
        );
    }
}
