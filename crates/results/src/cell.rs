//! One measurement: a matcher on a workload under given conditions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::load::Load;
use crate::stats::{Interval, median, median_interval};
use crate::{CellId, Counts, Description, Latency};

/// How a cell ended. Only `Ok` cells are ranked or compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Checked and measured.
    Ok,
    /// It gave a wrong answer, or lost, repeated or misrouted a message.
    Wrong,
    /// It declined the workload, or would not fit its budget.
    Skipped,
    /// The user stopped the run.
    Interrupted,
    /// The matcher, the broker or the machine failed.
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Wrong => "wrong",
            Self::Skipped => "skipped",
            Self::Interrupted => "interrupted",
            Self::Failed => "failed",
        })
    }
}

/// Each round's figure, in the order measured. A list is empty if its figure has no rounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rounds {
    /// Cost per producer through the batch interface.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ns_per_message: Vec<f64>,
    /// Cost per producer, one call at a time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ns_per_message_single: Vec<f64>,
    /// The rate of all producers together.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages_per_second: Vec<f64>,
    /// The 99th percentile of each latency round that has samples enough.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub p99_ns: Vec<f64>,
    /// The time of each build.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub build_seconds: Vec<f64>,
    /// The time of a fixed loop after each round, which shows how fast the machine itself was.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calibration_ns: Vec<f64>,
}

/// A 95% interval for the median of each list in [`Rounds`] that has two figures or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Intervals {
    /// For [`Rounds::ns_per_message`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ns_per_message: Option<Interval>,
    /// For [`Rounds::ns_per_message_single`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ns_per_message_single: Option<Interval>,
    /// For [`Rounds::messages_per_second`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages_per_second: Option<Interval>,
    /// For [`Rounds::p99_ns`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99_ns: Option<Interval>,
    /// For [`Rounds::build_seconds`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_seconds: Option<Interval>,
}

/// What was measured, how it ended, and its figures. A figure that was not measured is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// What was measured.
    #[serde(flatten)]
    pub id: CellId,
    /// How it ended.
    pub status: Status,
    /// Why, unless it ended well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A digest of the workload's bindings and messages: equal digests mean the same input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_digest: Option<String>,
    /// What the workload and the matcher are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Description,
    /// How the matcher chose to handle these bindings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<String>,
    /// The share of timed lookups that the matcher's cache of recent keys answered, if it was in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_hit_rate: Option<f64>,
    /// Whether this is only a lower bound on cost, which is neither checked nor ranked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub floor: bool,
    /// Cost per producer through the batch interface: the median over rounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ns_per_message: Option<f64>,
    /// Cost per producer, one call at a time: the median over rounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ns_per_message_single: Option<f64>,
    /// The rate of all producers together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub messages_per_second: Option<f64>,
    /// Queues per message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_fanout: Option<f64>,
    /// Time to build the matcher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_seconds: Option<f64>,
    /// Heap that the matcher holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Latency per message, with the cost of reading the clock left in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<Latency>,
    /// What became of the messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
    /// Each round's figures. Set them with [`set_rounds`](Self::set_rounds).
    #[serde(default, skip_serializing_if = "is_default")]
    pub rounds: Rounds,
    /// How sure the medians are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub intervals: Intervals,
    /// What may make the figures mislead, such as more threads than cores.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What else a reader may want to know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What only a cell under load has.
    #[serde(flatten)]
    pub load: Load,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Cell {
    /// An `ok` cell with no figures yet.
    pub fn new(id: CellId) -> Self {
        Self {
            id,
            status: Status::Ok,
            reason: None,
            workload_digest: None,
            description: Description::default(),
            strategy: None,
            cache_hit_rate: None,
            floor: false,
            ns_per_message: None,
            ns_per_message_single: None,
            messages_per_second: None,
            mean_fanout: None,
            build_seconds: None,
            bytes: None,
            latency_ns: None,
            counts: None,
            rounds: Rounds::default(),
            intervals: Intervals::default(),
            warnings: Vec::new(),
            notes: Vec::new(),
            load: Load::default(),
        }
    }

    /// This cell with all that says what was measured, and no figure.
    #[must_use]
    pub fn without_figures(&self) -> Self {
        Self {
            workload_digest: self.workload_digest.clone(),
            description: self.description.clone(),
            warnings: self.warnings.clone(),
            notes: self.notes.clone(),
            ..Self::new(self.id.clone())
        }
    }

    /// This cell, ended with `status` for `reason`.
    #[must_use]
    pub fn ended(mut self, status: Status, reason: impl Into<String>) -> Self {
        self.status = status;
        self.reason = Some(reason.into());
        self
    }

    /// Whether it was checked and measured.
    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }

    /// Whether its messages followed a schedule, so that its rate is the one it was given.
    pub fn is_paced(&self) -> bool {
        // A rate that changes in steps is not in the id.
        self.id.rate.is_some() || self.load.service_ns.is_some()
    }

    /// Stores `rounds`, and sets the median and interval of each figure that has any.
    pub fn set_rounds(&mut self, mut rounds: Rounds) {
        let summarise = |values: &mut Vec<f64>, figure: &mut Option<f64>| {
            // JSON has no infinity, which a round of no messages would give.
            values.retain(|value| value.is_finite());
            *figure = median(values).or(*figure);
            median_interval(values)
        };
        self.intervals = Intervals {
            ns_per_message: summarise(&mut rounds.ns_per_message, &mut self.ns_per_message),
            ns_per_message_single: summarise(
                &mut rounds.ns_per_message_single,
                &mut self.ns_per_message_single,
            ),
            messages_per_second: summarise(
                &mut rounds.messages_per_second,
                &mut self.messages_per_second,
            ),
            // The cell's own p99 comes from the whole histogram.
            p99_ns: summarise(&mut rounds.p99_ns, &mut None),
            build_seconds: summarise(&mut rounds.build_seconds, &mut self.build_seconds),
        };
        self.rounds = rounds;
    }
}
