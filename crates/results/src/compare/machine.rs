//! How far the machine's own speed moved between two stored runs, while one cell was measured.
//!
//! Cells of one workload and size take turns, so they meet the same machine. What the other
//! matchers lost there is put down to it. With few others to go by, the calibration loop and the
//! scatter of the rounds stand in. All amounts are logarithms, and a loss of speed is positive.

use std::collections::HashMap;

use super::FEWEST_ROUNDS;
use super::change::{log_ratio, values};
use crate::stats::{UNREPEATED, median};
use crate::{Cell, Metric, Stage, grouped, units};

/// The median of this many other matchers is trusted alone.
const ENOUGH_OTHERS: usize = 3;

type Pair<'a> = [&'a Cell; 2];

pub(super) struct Machine<'a> {
    witnesses: &'a Witnesses,
    /// The typical loss of the other matchers at each stage. Code may slow one stage alone.
    others_by_stage: &'a [f64],
    /// The [`scatter`] here or in the whole runs, whichever is more.
    scatter: f64,
}

/// What the cells of one workload and size show of the machine.
pub(super) struct Witnesses {
    /// For each contestant, the typical loss of the others at each stage.
    others_by_stage: HashMap<String, Vec<f64>>,
    /// The typical loss of each contestant.
    matchers: Vec<f64>,
    calibration: Option<f64>,
    scatter: f64,
}

impl Witnesses {
    pub(super) fn new(all: &[Pair<'_>]) -> Self {
        let losses = all.iter().filter_map(|&pair| {
            let id = &pair[0].id;
            Some((id.contestant(), id.stage, loss(pair)?))
        });
        let losses = Vec::from_iter(losses);
        let typical = |some: Vec<&(String, Stage, f64)>| median_of(some.iter().map(|it| it.2));
        let others_by_stage = |name: String| {
            let stages = grouped(losses.iter().filter(|it| it.0 != name), |it| it.1);
            (name, stages.into_values().filter_map(typical).collect())
        };
        let names = grouped(all, |pair| pair[0].id.contestant()).into_keys();
        let by_name = grouped(&losses, |it| &it.0);
        Self {
            others_by_stage: names.map(others_by_stage).collect(),
            matchers: by_name.into_values().filter_map(typical).collect(),
            calibration: median_of(all.iter().filter_map(|pair| calibration(*pair))),
            scatter: scatter(all),
        }
    }

    /// The machine under `cells`, which are among the witnesses.
    ///
    /// A machine whose rounds scatter elsewhere can also hold one speed for a whole cell, and
    /// another in the next run. So the `usual_scatter` of the runs counts too.
    pub(super) fn machine_under(&self, cells: Pair<'_>, usual_scatter: f64) -> Machine<'_> {
        let others = self.others_by_stage.get(&cells[0].id.contestant());
        Machine {
            witnesses: self,
            others_by_stage: others.map_or(&[], Vec::as_slice),
            scatter: self.scatter.max(usual_scatter),
        }
    }
}

impl Machine<'_> {
    /// How much of a loss (`direction` 1) or a gain (-1) the machine may account for.
    pub(super) fn explains(&self, direction: f64) -> f64 {
        let has_enough = self.witnesses.matchers.len() > ENOUGH_OTHERS;
        self.moved(direction) + if has_enough { 0.0 } else { self.scatter }
    }

    /// How much faster the machine became, if it did.
    pub(super) fn gain(&self) -> f64 {
        self.moved(-1.0)
    }

    fn moved(&self, direction: f64) -> f64 {
        let stages = self.others_by_stage.iter().map(|loss| loss * direction);
        let calibration = self
            .witnesses
            .calibration
            .map(|loss| (loss * direction).max(0.0));
        let moved = match (stages.reduce(f64::min), calibration) {
            // The loop does not feel a neighbour's use of memory, but that has its limits.
            (Some(others), Some(calibration)) => others.min(calibration + UNREPEATED.ln()),
            (others, calibration) => others.or(calibration).unwrap_or(0.0),
        };
        moved.max(0.0)
    }

    /// What moved by more than `threshold`, if all matchers did so together or the calibration did.
    pub(super) fn in_words(&self, threshold: f64) -> Option<String> {
        let is_large = |loss: &f64| loss.abs() > threshold.ln_1p();
        let change = |loss: f64| units::change(loss.exp());
        let one_way = |typical: &f64| {
            self.witnesses
                .matchers
                .iter()
                .all(|loss| loss * typical > 0.0)
        };
        let together = median(&self.witnesses.matchers)
            .filter(|it| self.witnesses.matchers.len() > 1 && is_large(it) && one_way(it));
        let all_moved =
            together.map(|loss| format!("all times moved together, by {}", change(loss)));
        Some(match (all_moved, self.witnesses.calibration) {
            (Some(all), None) => format!("{all}, so the machine most likely changed speed"),
            (Some(all), Some(own)) if is_large(&own) && one_way(&own) => {
                format!(
                    "{all}, and the calibration loop by {}, so the machine changed speed",
                    change(own)
                )
            }
            (Some(all), Some(own)) => format!(
                "{all}, but the calibration loop by {}, so the cause is the machine's memory or code that they share",
                change(own)
            ),
            (None, Some(own)) if is_large(&own) => {
                format!(
                    "the calibration loop moved by {}, so the machine changed speed",
                    change(own)
                )
            }
            (None, _) => return None,
        })
    }
}

fn median_of(values: impl Iterator<Item = f64>) -> Option<f64> {
    median(&Vec::from_iter(values))
}

fn loss(cells: Pair<'_>) -> Option<f64> {
    let main = Metric::tracked(cells[0])[0];
    let [base, new] = values(main, cells)?;
    Some(main.advantage(base, new).ln()).filter(|loss| loss.is_finite())
}

fn calibration([base, new]: Pair<'_>) -> Option<f64> {
    log_ratio([
        median(&base.rounds.calibration_ns)?,
        median(&new.rounds.calibration_ns)?,
    ])
}

/// How far the typical round lies from the best one, in both runs together.
pub(super) fn scatter(pairs: &[Pair<'_>]) -> f64 {
    let side = |side: usize| {
        median_of(
            pairs
                .iter()
                .filter_map(|pair| lead_of_best_round(pair[side])),
        )
    };
    (0..2).filter_map(side).sum()
}

fn lead_of_best_round(cell: &Cell) -> Option<f64> {
    let main = Metric::tracked(cell)[0];
    let rounds = Some(main.rounds(cell)).filter(|rounds| rounds.len() >= FEWEST_ROUNDS)?;
    let typical = median(rounds)?;
    let leads = rounds
        .iter()
        .map(|&round| main.advantage(round, typical).ln());
    leads.reduce(f64::max)
}
