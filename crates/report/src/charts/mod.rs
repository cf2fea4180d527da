//! Which charts a run gets, and in what order.

mod capacity;
mod latency;
mod scaling;
mod timeline;

use indexmap::IndexMap;
use routebench_results::{Cell, CellId, Stage, grouped, units};

use crate::chart::{Chart, Plot, Point, Series, share_axes};
use crate::document::Block;
use crate::source::Source;

/// A section shows this many charts, and folds the others away.
const OPEN_CHARTS: usize = 6;

pub(crate) struct Section {
    /// What `--chart` calls it.
    pub(crate) name: &'static str,
    heading: &'static str,
    caption: &'static str,
    charts: fn(&Source<'_>) -> Vec<Chart>,
}

/// Those that only some runs have come first, since they show what such a run is about.
const SECTIONS: &[Section] = &[
    Section {
        name: "capacity",
        heading: "Latency against load",
        caption: "Each point is one run of the search. The shaded range runs from the rate that \
            held to the highest that passed. A run below the target line still fails if its \
            backlog grew or copies were dropped. A run is set aside if something other than the \
            target may explain its failure.",
        charts: capacity::runs,
    },
    Section {
        name: "broker-cpu",
        heading: "The broker's CPU",
        caption: "The CPU time of all the broker's nodes, divided by the messages sent. It \
            includes what the broker uses when it is idle.",
        charts: scaling::broker_cpu,
    },
    Section {
        name: "churn",
        heading: "Binding changes",
        caption: "How routing fares while bindings are added and removed.",
        charts: scaling::with_churn,
    },
    Section {
        name: "producers",
        heading: "Producers",
        caption: "The rate of all producers together.",
        charts: scaling::with_producers,
    },
    Section {
        name: "p99",
        heading: "Tail latency",
        caption: "One message in a hundred took longer than the p99. Whiskers show how it varied.",
        charts: scaling::tail,
    },
    Section {
        name: "rate",
        heading: "Rate",
        caption: "The messages that were carried to their consumers, sent as fast as possible.",
        charts: scaling::rate,
    },
    Section {
        name: "cost",
        heading: "Cost",
        caption: "The time per message. Whiskers are 95% intervals, or the range of under six rounds.",
        charts: scaling::cost,
    },
    Section {
        name: "latency",
        heading: "Latency",
        caption: "Each line goes as far into the tail as its samples support. The largest binding \
            counts come first.",
        charts: latency::by_percentile,
    },
    Section {
        name: "timeline",
        heading: "Over time",
        caption: "A stall shows as a spike in latency, and overload as a backlog that keeps growing.",
        charts: timeline::charts,
    },
    Section {
        name: "memory",
        heading: "Memory",
        caption: "The heap that each matcher holds once it is built.",
        charts: scaling::memory,
    },
    Section {
        name: "build",
        heading: "Build time",
        caption: "The time from a list of bindings to a matcher that is ready.",
        charts: scaling::build,
    },
];

/// The kinds of chart that [`Options::chart`](crate::Options::chart) can name.
pub fn chart_names() -> impl Iterator<Item = &'static str> {
    SECTIONS.iter().map(|section| section.name)
}

/// Every section, starting with the one that shows the run's answer.
pub(crate) fn sections(source: &Source<'_>) -> Vec<&'static Section> {
    let has_events = source.cells.iter().any(timeline::has_events);
    let mut sections = Vec::from_iter(SECTIONS);
    sections.sort_by_key(|section| !(has_events && section.name == "timeline"));
    sections
}

/// The charts of a page, section by section.
pub(crate) fn blocks(source: &Source<'_>) -> Vec<Vec<Block>> {
    // From stage `deliver` on, cost only repeats what the rate shows.
    let has_cost = source.cells.iter().any(|it| it.id.stage < Stage::Deliver);
    let shown = sections(source)
        .into_iter()
        .filter(|it| has_cost || it.name != "cost");
    let blocks = shown.filter_map(|section| {
        let charts = section.charts(source);
        if charts.is_empty() {
            return None;
        }
        let caption = Block::Caption(section.caption.to_owned());
        let mut blocks = vec![Block::Heading(section.heading), caption];
        blocks.extend(folded(charts));
        Some(blocks)
    });
    blocks.collect()
}

impl Section {
    pub(crate) fn charts(&self, source: &Source<'_>) -> Vec<Chart> {
        let mut charts = (self.charts)(source);
        share_axes(&mut charts);
        charts
    }
}

pub(crate) fn folded(mut charts: Vec<Chart>) -> Vec<Block> {
    let more = charts.split_off(OPEN_CHARTS.min(charts.len()));
    let mut blocks = vec![Block::Charts(charts)];
    if !more.is_empty() {
        let summary = units::plural(more.len() as u64, "more chart");
        blocks.push(Block::Folded(summary, vec![Block::Charts(more)]));
    }
    blocks
}

impl<'a> Source<'a> {
    /// The `ok` cells by job, with the largest binding counts first.
    fn jobs(&self) -> IndexMap<CellId, Vec<&'a Cell>> {
        let cells = self.cells.iter().filter(|cell| cell.is_ok());
        let mut jobs = grouped(cells, |cell| self.job(cell));
        jobs.sort_by(|a, _, b, _| b.bindings.cmp(&a.bindings));
        jobs
    }

    /// What a chart's key calls `cell`.
    fn label(&self, cell: &Cell) -> String {
        match self.name(cell) {
            name if cell.floor && !name.contains("floor") => format!("{name} (floor)"),
            name => name,
        }
    }

    /// One series for each contestant among `cells` that has any points.
    fn series(&self, cells: &[&Cell], points: impl Fn(&Cell) -> Vec<Point>) -> Vec<Series> {
        let contestants = grouped(cells.iter().copied(), |cell| self.label(cell));
        let series = contestants.into_iter().map(|(label, cells)| {
            let points = cells.iter().flat_map(|cell| points(cell));
            Series::new(
                self.warnings.marked(&label, &cells),
                self.style(cells[0]),
                points,
            )
        });
        series.filter(|it| !it.points.is_empty()).collect()
    }

    /// A chart of `cells`, whose series refer to their warnings.
    fn chart(
        &self,
        title: String,
        caption: String,
        plot: impl Into<Plot>,
        cells: &[&Cell],
    ) -> Chart {
        Chart {
            title,
            caption,
            plot: plot.into(),
            warnings: self.warnings.numbered(cells),
        }
    }
}

/// What a caption calls the latency of `job`. Charts share an axis only if their captions agree.
fn latency_name(job: &CellId) -> &'static str {
    match job.has_batch_latency() {
        true => "latency of a batch",
        false => "latency",
    }
}
