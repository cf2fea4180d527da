//! Figures that are derived from a cell, for both its sentences and its charts.

use routebench_results::{Cell, Latency, Metric, units};

use crate::document::Entry;

/// The broker's CPU time for each message that it was sent, in nanoseconds.
pub(crate) fn broker_cpu_per_message(cell: &Cell) -> Option<f64> {
    let published = cell.counts?.published;
    let ns = cell.load.broker_cpu_seconds? * 1e9 / published as f64;
    // A search's counts are those of one of its runs, and a shard's are those of its own messages.
    let counts_all = cell.load.capacity.is_none() && cell.load.traffic.is_empty();
    (cell.is_ok() && counts_all && ns.is_finite()).then_some(ns)
}

/// How many cores the broker kept busy, on average.
pub(crate) fn broker_cores_used(cell: &Cell) -> Option<f64> {
    let cores = cell.load.broker_cpu_seconds? / cell.load.broker_watched_seconds?;
    (cell.is_ok() && cores.is_finite()).then_some(cores)
}

/// The share of its cores that the broker kept busy.
pub(crate) fn broker_share(cell: &Cell) -> Option<f64> {
    Some(broker_cores_used(cell)? / cell.load.broker_cores?).filter(|it| it.is_finite())
}

/// Whether its messages followed a schedule that the user gave.
pub(crate) fn has_offered_rate(cell: &Cell) -> bool {
    let has_steps = cell.id.settings.contains_key("steps");
    (cell.is_paced() || has_steps) && cell.load.capacity.is_none()
}

/// The figure that shows whether a change in the load made `cell` slower.
pub(crate) fn speed_metric(cell: &Cell) -> Metric {
    match has_offered_rate(cell) {
        true => Metric::P99,
        false => Metric::Rate,
    }
}

/// The `metric` of `cell`, marked if it is only a lower bound.
pub(crate) fn shown(metric: Metric, cell: &Cell) -> Option<String> {
    let bound = if metric.is_lower_bound(cell) {
        "≥ "
    } else {
        ""
    };
    Some(bound.to_owned() + &metric.show(metric.value(cell)?))
}

/// The p99 of `latency`, or its maximum if it has too few samples.
pub(crate) fn tail(latency: &Option<Latency>) -> Entry {
    let Some(latency) = latency else {
        return Entry::default();
    };
    let (ns, name) = latency.p99.map_or((latency.max, "max"), |p99| (p99, "p99"));
    Entry::new(units::nanoseconds(ns as f64)).detailed(name)
}

/// A share such as `18%`, which is never rounded to nothing.
pub(crate) fn percent(share: f64) -> String {
    match share * 100.0 {
        small if small > 0.0 && small < 0.95 => "under 1%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}
