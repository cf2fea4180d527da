//! What binding changes, or more producers, do to each contestant.

use routebench_results::{Cell, CellId, Metric, grouped, units};

use super::Finding;
use crate::document::Align::{Left, Right};
use crate::document::{Block, Entry, Table, listed, span};
use crate::figure::{has_offered_rate, percent, speed_metric, tail};
use crate::source::Source;

/// A headline names up to this many contestants one by one.
const MOST_NAMES: usize = 2;

/// The setting whose effect is in question.
#[derive(Clone, Copy)]
struct Setting {
    level: fn(&CellId) -> u64,
    clear: fn(&mut CellId),
    /// The headings of its column and of that of its effect.
    columns: [&'static str; 2],
    /// Writes a ratio for the table.
    show: fn(f64) -> String,
}

const CHURN: Setting = Setting {
    level: |id| id.churn.unwrap_or(0),
    clear: |id| id.churn = None,
    columns: ["changes/s", "against none"],
    show: units::change,
};

const PRODUCERS: Setting = Setting {
    level: |id| id.producers.into(),
    clear: |id| id.producers = 0,
    columns: ["producers", "against the fewest"],
    show: units::times,
};

/// Cells that differ in one setting, in its rising order. The first is the baseline.
struct Series<'a> {
    cells: Vec<&'a Cell>,
    metric: Metric,
}

impl Series<'_> {
    /// The figure of `cell` over that of the baseline.
    fn ratio(&self, cell: &Cell) -> Option<f64> {
        let ratio = self.metric.value(cell)? / self.metric.value(self.cells[0])?;
        (ratio.is_finite() && ratio > 0.0).then_some(ratio)
    }

    /// `ratio` as `show` writes it, and whether the measurements bear it out.
    fn change(&self, cell: &Cell, show: fn(f64) -> String) -> Entry {
        let (metric, baseline) = (self.metric, self.cells[0]);
        let Some(ratio) = self.ratio(cell).filter(|_| !std::ptr::eq(cell, baseline)) else {
            return Entry::default();
        };
        Entry::new(show(ratio)).detailed(match () {
            () if metric.is_ahead(cell, baseline) || metric.is_ahead(baseline, cell) => "",
            () if metric.is_repeated(cell) && metric.is_repeated(baseline) => "(within the noise)",
            () => "(too few rounds to tell)",
        })
    }
}

fn series_of<'a>(source: &Source<'a>, Setting { level, clear, .. }: Setting) -> Vec<Series<'a>> {
    let cells = source.cells.iter().filter(|cell| {
        let has_figure = speed_metric(cell).value(cell).is_some_and(|it| it > 0.0);
        let is_whole = cell.load.capacity.is_none() && !cell.has_partial_latencies();
        cell.is_ok() && !cell.floor && is_whole && has_figure
    });
    let groups = grouped(cells, |cell| {
        let mut job = source.job(cell);
        clear(&mut job);
        (source.name(cell), job, speed_metric(cell))
    });
    let all_series = groups.into_iter().map(|((.., metric), mut cells)| {
        cells.sort_by_key(|cell| level(&cell.id));
        Series { cells, metric }
    });
    all_series.filter(|series| series.cells.len() > 1).collect()
}

/// Each contestant's range of ratios at the top of the `all_series` that are like the first.
fn ranges(
    source: &Source<'_>,
    all_series: &[Series<'_>],
    level: fn(&CellId) -> u64,
    show: fn(f64) -> String,
) -> Vec<(String, String)> {
    let ends = |it: &Series<'_>| [0, it.cells.len() - 1].map(|at| level(&it.cells[at].id));
    let alike = all_series
        .iter()
        .filter(|it| it.metric == all_series[0].metric && ends(it) == ends(&all_series[0]));
    let tops = alike.filter_map(|it| Some((source.name(it.cells[0]), it.ratio(it.cells.last()?)?)));
    let mut by_name = grouped(tops, |(name, _)| name.clone());
    let count = by_name.len();
    if count > MOST_NAMES {
        by_name = grouped(by_name.into_values().flatten(), |_| {
            format!("each of the {count} variants")
        });
    }
    let ranges = by_name
        .into_iter()
        .filter_map(|(name, tops)| Some((name, span(tops.into_iter().map(|top| top.1), show)?)));
    ranges.collect()
}

fn table(source: &Source<'_>, all_series: &[Series<'_>], setting: Setting) -> Block {
    let Setting {
        level,
        clear,
        columns: [setting, against],
        show,
    } = setting;
    let rows = |series: &Series<'_>| {
        let row = |cell: &&Cell| {
            let mut job = source.job(cell);
            clear(&mut job);
            let figure = |metric: Metric| {
                metric
                    .value(cell)
                    .filter(|_| metric == series.metric)
                    .map(|it| metric.show(it))
            };
            vec![
                source.titles.sweep(&job).into(),
                units::exact(job.bindings).into(),
                source.entry(&source.name(cell), cell),
                units::exact(level(&cell.id)).into(),
                series.change(cell, show),
                figure(Metric::Rate).into(),
                figure(Metric::P99).into(),
                tail(&cell.load.bind_ns),
            ]
        };
        series.cells.iter().map(row).collect()
    };
    let columns = [
        ("workload", Left),
        ("bindings", Right),
        (source.contestant_noun(), Left),
        (setting, Right),
        (against, Left),
        ("rate", Right),
        ("p99", Right),
        ("one bind", Right),
    ];
    Block::Table(Table::new(columns, all_series.iter().map(rows).collect()))
}

/// The headline's figures are measurements, so this says when they may be only noise.
fn caution(all_series: &[Series<'_>]) -> Option<Block> {
    let is_unsure = |it: &Series<'_>| {
        (it.cells.last()).is_some_and(|top| !it.change(top, percent).detail.is_empty())
    };
    let unsure = all_series.iter().filter(|it| is_unsure(it)).count();
    let text = match (unsure, all_series.len()) {
        (0, _) => return None,
        (unsure, all) if unsure == all => {
            "The measurements do not show that this is more than noise.".to_owned()
        }
        (unsure, all) => format!(
            "In {unsure} of the {all} cases, the measurements do not show that this is more than noise."
        ),
    };
    Some(Block::Paragraph(text))
}

pub(in crate::run) fn of_churn(source: &Source<'_>) -> Option<Finding> {
    let (level, mut all_series) = (CHURN.level, series_of(source, CHURN));
    all_series.retain(|series| level(&series.cells[0].id) == 0);
    let changes = units::exact(level(&all_series.first()?.cells.last()?.id));
    let effects = match all_series[0].metric {
        Metric::Rate => {
            let ranges = ranges(source, &all_series, level, percent).into_iter();
            listed(ranges.map(|(name, kept)| format!("{name} keeps {kept} of its rate")))
        }
        _ => {
            let ranges = ranges(source, &all_series, level, units::times).into_iter();
            listed(ranges.map(|(name, times)| {
                format!("the p99 latency of {name} is {times} what it is with none")
            }))
        }
    };
    Some(Finding {
        headline: format!("With {changes} binding changes a second, {effects}."),
        evidence: Vec::from_iter(caution(&all_series)),
        is_own_table: true,
        digest: vec![table(source, &all_series, CHURN)],
    })
}

pub(in crate::run) fn of_producers(source: &Source<'_>) -> Option<Finding> {
    let (level, mut all_series) = (PRODUCERS.level, series_of(source, PRODUCERS));
    all_series.retain(|series| !has_offered_rate(series.cells[0]));
    let first = &all_series.first()?.cells;
    let [fewest, most] = [first[0], first.last()?].map(|cell| level(&cell.id));
    let ranges = ranges(source, &all_series, level, units::times).into_iter();
    let gains = listed(ranges.map(|(name, times)| format!("{name} reaches {times} its rate")));
    let fewest = units::plural(fewest, "producer");
    Some(Finding {
        headline: format!("Going from {fewest} to {most}, {gains}."),
        evidence: Vec::from_iter(caution(&all_series)),
        is_own_table: true,
        digest: vec![table(source, &all_series, PRODUCERS)],
    })
}
