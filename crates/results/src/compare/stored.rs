//! Compares two stored runs.
//!
//! Rounds show how a figure varies within a run, but not how the machine changed between the two.
//! A change must therefore clear the threshold, an allowance for drift, and as much as the
//! [`Machine`] is seen to have moved.

use std::collections::HashMap;

use super::change::{Estimate, log_ratio, values};
use super::machine::{Machine, Witnesses, scatter};
use super::{Change, Compared, FEWEST_ROUNDS, Figure, Verdict};
use crate::load::Capacity;
use crate::stats::{MEDIAN_PENALTY, UNREPEATED, critical_value, median, median_interval, spread};
use crate::{Cell, CellId, Metric, Results, grouped};

/// The chance that any cell's interval misses.
const RISK: f64 = 0.05;
/// A tail and a parallel build feel a busy neighbour this many times as much as a median does.
const SENSITIVITY: f64 = 3.0;

type Sides<'a> = [Option<&'a Cell>; 2];
type Key = fn(&CellId) -> CellId;

/// Gates each cell of `new` against `base`. `threshold` and `drift` are shares: 0.05 for 5%.
///
/// A cell that was measured again under another setting has figures, but no verdict.
pub fn stored(base: &Results, new: &Results, threshold: f64, drift: f64) -> Vec<Compared> {
    let keys: [Key; 2] = [CellId::clone, CellId::with_default_settings];
    compare([base, new], &keys, (threshold, drift), true)
}

/// Like [`stored`], for two runs whose difference in settings, target or machine is the question.
pub fn side_by_side(base: &Results, new: &Results, threshold: f64, drift: f64) -> Vec<Compared> {
    let keys: [Key; 4] = [
        CellId::clone,
        CellId::with_default_settings,
        |id| CellId::new(&id.workload, id.bindings, &id.matcher, id.stage, 1),
        |id| CellId::new(&id.workload, id.bindings, "", id.stage, 1),
    ];
    compare([base, new], &keys, (threshold, drift), false)
}

fn compare(
    runs: [&Results; 2],
    keys: &[Key],
    (threshold, drift): (f64, f64),
    is_gate: bool,
) -> Vec<Compared> {
    let pairs = pair_up(runs, keys);
    let alike = pairs.iter().filter_map(|&(id, [base, new])| {
        let cells = Compared::screen(id, base, new).ok()?;
        (cells[0].id == cells[1].id).then_some(cells)
    });
    let alike = Vec::from_iter(alike);
    let usual_scatter = scatter(&alike);
    let points = grouped(alike, |cells| (&cells[0].id.workload, cells[0].id.bindings));
    let points = points.iter().map(|(at, all)| (*at, Witnesses::new(all)));
    let points = HashMap::<_, _>::from_iter(points);
    let machines = runs[0].environment.differences(&runs[1].environment);
    let rule = Rule {
        threshold,
        drift,
        risk: RISK / pairs.len().max(1) as f64,
        is_gate,
    };
    let compare = |&(id, [base, new]): &(&CellId, Sides<'_>)| {
        let cells = match Compared::screen(id, base, new) {
            Ok(cells) => cells,
            Err(verdict) => return *verdict,
        };
        let unlike = [machines.clone(), id.differences(&cells[1].id)].concat();
        if !has_one_method(cells) || (is_gate && !machines.is_empty()) {
            let reason = unlike.join("; ");
            return Compared::without_figures(id, Verdict::Inconclusive, reason);
        }
        // What moved with a setting or a processor says nothing of a change in the machine.
        let point = points.get(&(&id.workload, id.bindings));
        let witnesses = match point.filter(|_| unlike.is_empty()) {
            Some(witnesses) => witnesses,
            None => &Witnesses::new(&[cells]),
        };
        let machine = witnesses.machine_under(cells, usual_scatter);
        let mut compared = rule.judge(cells, &machine);
        if !unlike.is_empty() {
            if is_gate {
                compared.leave_undecided();
            }
            compared.reason = Some(unlike.join("; "));
        }
        compared
    };
    pairs.iter().map(compare).collect()
}

/// Pairs cells by the first of `keys` that they share, in order. Those left over stand alone.
fn pair_up<'a>([base, new]: [&'a Results; 2], keys: &[Key]) -> Vec<(&'a CellId, Sides<'a>)> {
    let ranked = |run: &'a Results| run.cells.iter().filter(|cell| !cell.floor);
    let mut pairs = Vec::from_iter(ranked(base).map(|cell| (&cell.id, [Some(cell), None])));
    let mut added = Vec::from_iter(ranked(new));
    for key in keys {
        let mut groups = grouped(added, |cell| key(&cell.id));
        for (id, [_, partner]) in pairs.iter_mut().filter(|(_, sides)| sides[1].is_none()) {
            let group = groups.get_mut(&key(id)).filter(|group| !group.is_empty());
            *partner = group.map(|group| group.remove(0));
        }
        added = groups.into_values().flatten().collect();
    }
    pairs.extend(added.into_iter().map(|cell| (&cell.id, [None, Some(cell)])));
    pairs
}

/// Figures that were made by different methods never stand beside each other.
fn has_one_method(cells: [&Cell; 2]) -> bool {
    let [base, new] = cells.map(|cell| {
        let has = |setting| cell.id.settings.contains_key(setting);
        (has("latency"), has(Capacity::WATCH), cell.id.rate.is_some())
    });
    base == new
}

struct Rule {
    threshold: f64,
    drift: f64,
    risk: f64,
    is_gate: bool,
}

impl Rule {
    fn judge(&self, cells: [&Cell; 2], machine: &Machine<'_>) -> Compared {
        let (id, mut metrics) = (&cells[0].id, Metric::tracked(cells[0]));
        let main = metrics[0];
        if cells.map(|cell| main.value(cell) > Some(0.0)) == [true, false] {
            let search = cells[1].load.capacity.as_ref();
            let reason = format!("the new run has no {} for it", main.name());
            return match search.and_then(|search| search.at_least.as_ref()) {
                Some(cause) => Compared::without_figures(
                    id,
                    Verdict::Inconclusive,
                    format!("{reason}: {cause}"),
                ),
                None => Compared::without_figures(id, Verdict::Missing, reason),
            };
        }
        if !self.is_gate && main == Metric::P99 {
            metrics.extend([Metric::P50, Metric::Rate]);
        }
        let changes = metrics
            .into_iter()
            .filter_map(|metric| self.change(metric, main, cells, machine));
        let mut compared = Compared::new(id, Figure::Of(main), changes.collect());
        // Latencies that leave out the worst can still show that the new run is slower.
        let partial = match cells.map(Cell::has_partial_latencies) {
            [true, _] => Some("base"),
            [_, true] if compared.verdict != Verdict::Slower => Some("new"),
            _ => None,
        };
        if let Some(side) = partial {
            compared.leave_undecided();
            compared.reason = Some(format!("the {side} run did not carry all of its load"));
        }
        if compared.verdict == Verdict::Inconclusive && compared.reason.is_none() {
            compared.reason = match self.margin(main, cells) {
                Some(_) => machine.in_words(self.threshold),
                None => Some(format!("its {} has no repeats behind it", main.name())),
            };
        }
        compared
    }

    fn change(
        &self,
        metric: Metric,
        main: Metric,
        cells: [&Cell; 2],
        machine: &Machine<'_>,
    ) -> Option<Change> {
        let (figure, values) = (Figure::Of(metric), values(metric, cells)?);
        if metric == Metric::Memory || cells[0] == cells[1] {
            return Change::exact(figure, values, self.threshold);
        }
        let margin = self.margin(metric, cells);
        let estimate = Estimate {
            centre: log_ratio(values)?,
            margin: margin.unwrap_or_else(|| rough_margin(metric, cells)),
        };
        let loss = metric.advantage(values[0], values[1]).ln();
        let moved = machine.explains(loss.signum());
        let allowance = match metric {
            Metric::P99 | Metric::Build if metric != main => {
                SENSITIVITY * (self.drift.ln_1p() + moved)
            }
            Metric::P99 => SENSITIVITY * self.drift.ln_1p() + moved,
            _ => self.drift.ln_1p() + moved,
        };
        // Builds follow each other at once, and a tail under load has the luck of its whole run.
        let has_close_repeats =
            metric == Metric::Build || (metric == Metric::P99 && metric == main);
        let least = if has_close_repeats {
            UNREPEATED.ln()
        } else {
            0.0
        };
        let mut change = Change::judge(
            figure,
            values,
            estimate,
            self.threshold,
            allowance.max(least),
        );
        let is_in_doubt = match change.verdict {
            // A machine that sped up would hide a loss.
            Verdict::Same => metric == main && loss + machine.gain() > self.threshold.ln_1p(),
            _ => self.is_gate && margin.is_none(),
        };
        // The lower of two figures may be far higher than measured, if it is only a bound.
        if is_in_doubt || metric.is_lower_bound(cells[usize::from(values[1] < values[0])]) {
            change.verdict = Verdict::Inconclusive;
        }
        Some(change)
    }

    /// The logarithm of the ratio's uncertainty, unless a side has no repeats to show it.
    fn margin(&self, metric: Metric, cells: [&Cell; 2]) -> Option<f64> {
        if metric == Metric::Capacity {
            return capacity_margin(cells);
        }
        let (mut variance, mut freedom, mut reach, mut tails) = (0.0, 0, 0.0_f64, 0.0);
        for cell in cells {
            let logs = Vec::from_iter(metric.rounds(cell).iter().map(|round| round.ln()));
            let spread = spread(&logs).filter(|_| logs.len() >= FEWEST_ROUNDS)?;
            variance += (MEDIAN_PENALTY * spread).powi(2) / logs.len() as f64;
            freedom += logs.len() - 1;
            // Rounds that fall into a fast and a slow group can have a small spread and a wide interval.
            let (middle, interval) = (median(&logs)?, median_interval(&logs)?);
            reach = reach.hypot((middle - interval.low).max(interval.high - middle));
            // One disturbed round can decide the p99 of all samples.
            tails += (metric.value(cell)?.ln() - middle).abs();
        }
        Some(reach.max(critical_value(self.risk, freedom) * variance.sqrt()) + tails)
    }
}

/// The whole range of the lower search must lie below the other. One with no rounds saw too little.
fn capacity_margin(cells: [&Cell; 2]) -> Option<f64> {
    let [base, new] = [
        cells[0].load.capacity.as_ref()?,
        cells[1].load.capacity.as_ref()?,
    ];
    if base.watched_seconds.is_none() {
        return Some(rough_margin(Metric::Capacity, cells));
    }
    let lower = if new.passed < base.passed { new } else { base };
    log_ratio(lower.range()?.map(|rate| rate as f64))
}

/// For a figure without rounds enough: both intervals whole, and never very little.
fn rough_margin(metric: Metric, cells: [&Cell; 2]) -> f64 {
    let intervals = cells.iter().filter_map(|cell| metric.interval(cell));
    let widths = intervals.filter_map(|interval| log_ratio([interval.low, interval.high]));
    widths.sum::<f64>().max(UNREPEATED.ln())
}
