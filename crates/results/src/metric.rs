//! The figures of a cell that can be ranked, budgeted, compared and charted, behind one name each.

use serde::Serialize;

use crate::stats::median_interval;
use crate::{Cell, Interval, Latency, units};

/// One of a cell's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// Nanoseconds per message through the batch interface.
    Cost,
    /// Nanoseconds per message, one call at a time.
    Single,
    /// Messages per second.
    Rate,
    /// Median latency in nanoseconds.
    P50,
    /// 90th percentile of latency.
    P90,
    /// 99th percentile of latency.
    P99,
    /// 99.9th percentile of latency.
    P999,
    /// The highest latency.
    Max,
    /// Bytes of heap.
    Memory,
    /// Seconds to build.
    Build,
    /// The highest rate that met a latency target throughout a search.
    Capacity,
    /// 99th percentile of the time that a bind or an unbind took under churn, whichever is higher.
    #[serde(rename = "change_p99")]
    ChangeP99,
}

impl Metric {
    /// Every metric of messages and builds, in the order of a table's columns.
    pub const ALL: [Self; 11] = [
        Self::Capacity,
        Self::Cost,
        Self::Single,
        Self::Rate,
        Self::P50,
        Self::P90,
        Self::P99,
        Self::P999,
        Self::Max,
        Self::Memory,
        Self::Build,
    ];

    /// Every metric that a budget or a flag can name.
    pub(crate) fn nameable() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().chain([Self::ChangeP99])
    }

    /// What budgets, flags and tables call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cost => "cost",
            Self::Single => "single",
            Self::Rate => "rate",
            Self::P50 => "p50",
            Self::P90 => "p90",
            Self::P99 => "p99",
            Self::P999 => "p999",
            Self::Max => "max",
            Self::Memory => "memory",
            Self::Build => "build",
            Self::Capacity => "capacity",
            Self::ChangeP99 => "change_p99",
        }
    }

    /// The metric with this name or this field in `results.json`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let name = match name.as_str() {
            "ns_per_message" => "cost",
            "ns_per_message_single" => "single",
            "messages_per_second" => "rate",
            "p99.9" => "p999",
            "bytes" => "memory",
            "build_seconds" => "build",
            name => name,
        };
        Self::nameable().find(|metric| metric.name() == name)
    }

    /// What the gate and the history follow in a cell like this one, the main figure first.
    pub fn tracked(cell: &Cell) -> Vec<Self> {
        let main: &[Self] = match &cell.load.capacity {
            Some(_) => &[Self::Capacity],
            None if cell.is_paced() => &[Self::P99],
            None if cell.ns_per_message.is_none() => &[Self::Rate, Self::P99],
            None => &[Self::Cost, Self::Single, Self::P99],
        };
        [main, &[Self::Memory, Self::Build]].concat()
    }

    /// Its value in `cell`, if measured.
    pub fn value(self, cell: &Cell) -> Option<f64> {
        match self {
            Self::Cost => cell.ns_per_message,
            Self::Single => cell.ns_per_message_single,
            Self::Rate => cell.messages_per_second,
            Self::Build => cell.build_seconds,
            Self::Memory => Some(cell.bytes? as f64),
            Self::Capacity => Some(cell.load.capacity.as_ref()?.passed? as f64),
            Self::ChangeP99 => {
                let changes = [&cell.load.bind_ns, &cell.load.unbind_ns];
                let each = changes.into_iter().flatten().filter_map(|it| it.p99);
                each.max().map(|ns| ns as f64)
            }
            _ => self.of_latency(cell.latency_ns.as_ref()?),
        }
    }

    /// Whether its value in `cell` is only a lower bound: a search ended before the target failed.
    pub fn is_lower_bound(self, cell: &Cell) -> bool {
        let search = cell
            .load
            .capacity
            .as_ref()
            .filter(|_| self == Self::Capacity);
        search.is_some_and(|search| search.at_least.is_some() || search.failed.is_none())
    }

    /// Whether it is read from the latencies of messages.
    pub(crate) fn is_latency(self) -> bool {
        matches!(
            self,
            Self::P50 | Self::P90 | Self::P99 | Self::P999 | Self::Max
        )
    }

    /// Its value in `latency`, if it is a percentile that has samples enough or the maximum.
    pub fn of_latency(self, latency: &Latency) -> Option<f64> {
        let ns = match self {
            Self::P50 => latency.p50,
            Self::P90 => latency.p90,
            Self::P99 => latency.p99,
            Self::P999 => latency.p999,
            Self::Max => Some(latency.max),
            _ => None,
        };
        ns.map(|ns| ns as f64)
    }

    /// Its value in each of `cell`'s rounds, where those are stored.
    pub fn rounds(self, cell: &Cell) -> &[f64] {
        match self {
            Self::Cost => &cell.rounds.ns_per_message,
            Self::Single => &cell.rounds.ns_per_message_single,
            Self::Rate => &cell.rounds.messages_per_second,
            Self::P99 => &cell.rounds.p99_ns,
            Self::Build => &cell.rounds.build_seconds,
            _ => &[],
        }
    }

    /// The interval around its value in `cell`, where there is one.
    pub fn interval(self, cell: &Cell) -> Option<Interval> {
        let stored = match self {
            Self::Cost => cell.intervals.ns_per_message,
            Self::Single => cell.intervals.ns_per_message_single,
            Self::Rate => cell.intervals.messages_per_second,
            Self::P99 => cell.intervals.p99_ns,
            Self::Build => cell.intervals.build_seconds,
            Self::Capacity => cell.load.capacity.as_ref().and_then(|capacity| {
                let high = capacity.failed?.max(capacity.best.unwrap_or(0));
                let (low, high) = (capacity.passed? as f64, high as f64);
                Some(Interval { low, high })
            }),
            _ => None,
        };
        // A cell under load is one long round, whose slices of time stand in for rounds.
        let stored = stored.or_else(|| {
            let slices = cell.load.timeline.iter();
            let values = slices.filter_map(|slice| self.of_latency(slice.latency_ns.as_ref()?));
            median_interval(&values.collect::<Vec<_>>())
        })?;
        // The p99 of all samples can lie outside the p99 of most rounds.
        let value = self.value(cell)?;
        Some(Interval {
            low: stored.low.min(value),
            high: stored.high.max(value),
        })
    }

    /// The longer side of its interval in `cell`, as a share of the value.
    pub fn uncertainty(self, cell: &Cell) -> Option<f64> {
        let (value, interval) = self.value(cell).zip(self.interval(cell))?;
        let share = (interval.high - value).max(value - interval.low) / value;
        Some(share).filter(|share| share.is_finite())
    }

    /// `value` with its unit, for people.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Rate | Self::Capacity => units::rate(value),
            Self::Memory => units::bytes(value),
            Self::Build => units::seconds(value),
            _ => units::nanoseconds(value),
        }
    }

    /// Whether more of it is better.
    pub(crate) fn is_gain(self) -> bool {
        matches!(self, Self::Rate | Self::Capacity)
    }

    /// How many times better `ours` is than `theirs`.
    pub fn advantage(self, ours: f64, theirs: f64) -> f64 {
        match self.is_gain() {
            true => ours / theirs,
            false => theirs / ours,
        }
    }
}
