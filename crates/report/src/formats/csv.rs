//! One row for each cell, with the field names of `results.json` and no rounding.

use routebench_results::{Cell, Copies, Counts, Metric, Results};

use super::{Format, Options, RenderError};
use crate::figure::{broker_cpu_per_message, broker_share};
use crate::warnings::{cautions, warnings_of};

pub(super) const FORMAT: Format = Format {
    name: "csv",
    summary: "one row for each cell, unrounded",
    extensions: &["csv"],
    render,
};

type Column = (&'static str, fn(&Cell) -> Option<String>);

const COLUMNS: &[Column] = &[
    ("workload", |c| text(&c.id.workload)),
    ("bindings", |c| number(c.id.bindings)),
    ("matcher", |c| text(&c.id.matcher)),
    ("stage", |c| text(c.id.stage.name())),
    ("producers", |c| number(c.id.producers)),
    ("rate", |c| number(c.id.rate?.per_second())),
    ("consumers", |c| number(c.id.consumers?)),
    ("payload", |c| number(c.id.payload?)),
    ("churn", |c| number(c.id.churn?)),
    ("status", |c| text(&c.status.to_string())),
    ("reason", |c| text(c.reason.as_ref()?)),
    ("floor", |c| number(c.floor)),
    ("ns_per_message", |c| figure(c, Metric::Cost)),
    ("ns_per_message_low", |c| {
        number(Metric::Cost.interval(ok(c)?)?.low)
    }),
    ("ns_per_message_high", |c| {
        number(Metric::Cost.interval(ok(c)?)?.high)
    }),
    ("ns_per_message_single", |c| figure(c, Metric::Single)),
    ("messages_per_second", |c| figure(c, Metric::Rate)),
    ("mean_fanout", |c| number(c.mean_fanout?)),
    ("build_seconds", |c| figure(c, Metric::Build)),
    ("bytes", |c| figure(c, Metric::Memory)),
    ("p50_ns", |c| figure(c, Metric::P50)),
    ("p90_ns", |c| figure(c, Metric::P90)),
    ("p99_ns", |c| figure(c, Metric::P99)),
    ("p999_ns", |c| figure(c, Metric::P999)),
    ("max_ns", |c| figure(c, Metric::Max)),
    ("capacity_passed", |c| figure(c, Metric::Capacity)),
    ("capacity_failed", |c| {
        number(c.load.capacity.as_ref()?.failed?)
    }),
    ("published", |c| messages(c, |n| n.published)),
    ("routed", |c| messages(c, |n| n.routed)),
    ("dropped", |c| messages(c, |n| n.dropped)),
    ("returned", |c| messages(c, |n| n.returned)),
    ("refused", |c| messages(c, |n| n.refused)),
    ("undetermined", |c| messages(c, |n| n.undetermined)),
    ("expected", |c| copies(c, |n| n.expected)),
    ("delivered", |c| copies(c, |n| n.delivered)),
    ("overflowed", |c| copies(c, |n| n.overflowed)),
    ("queued", |c| copies(c, |n| n.queued)),
    ("discarded", |c| copies(c, |n| n.discarded)),
    ("unconfirmed", |c| copies(c, |n| n.unconfirmed)),
    ("lost", |c| copies(c, |n| n.lost)),
    ("duplicated", |c| copies(c, |n| n.duplicated)),
    ("misrouted", |c| copies(c, |n| n.misrouted)),
    ("strategy", |c| text(c.strategy.as_ref()?)),
    ("warnings", |c| {
        text(&Vec::from_iter(warnings_of(c)).join("; "))
    }),
    ("target", |c| text(&c.id.target)),
    ("batch", |c| number(c.id.batch?)),
    ("queue_type", |c| text(c.id.queue_type.as_ref()?)),
    ("turns", |c| number(c.id.turns?)),
    ("settings", |c| {
        let settings = c.id.settings.iter();
        text(&Vec::from_iter(settings.map(|(name, value)| format!("{name}={value}"))).join("; "))
    }),
    ("redelivered", |c| copies(c, |n| n.redelivered)),
    ("offered_per_second", |c| {
        number(ok(c)?.load.offered_per_second?)
    }),
    ("accepted_per_second", |c| {
        number(ok(c)?.load.accepted_per_second?)
    }),
    ("delivered_per_second", |c| {
        number(ok(c)?.load.delivered_per_second?)
    }),
    ("unsent", |c| number(c.load.unsent?)),
    ("limited_by", |c| {
        text(serde_json::json!(c.load.limited_by?).as_str()?)
    }),
    ("broker_cpu_seconds", |c| {
        number(ok(c)?.load.broker_cpu_seconds?)
    }),
    ("broker_cpu_ns_per_message", |c| {
        number(broker_cpu_per_message(c)?)
    }),
    ("broker_share_of_cores", |c| number(broker_share(c)?)),
    ("broker_memory_bytes", |c| {
        number(ok(c)?.load.broker_memory_bytes?)
    }),
    ("backlog_peak", |c| {
        number(c.load.backlogs.iter().map(|it| it.peak).max()?)
    }),
    ("outages", |c| {
        number(Some(c.load.outages.len()).filter(|&it| it > 0)?)
    }),
    ("outage_seconds", |c| {
        number(
            c.load
                .outages
                .iter()
                .map(|it| it.seconds)
                .reduce(|a, b| a + b)?,
        )
    }),
    ("notes", |c| text(&c.notes.join("; "))),
    ("cache_hit_rate", |c| number(c.cache_hit_rate?)),
];

fn render(results: &Results, _: &Options) -> Result<String, RenderError> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = COLUMNS
        .iter()
        .map(|(name, _)| *name)
        .chain(["run_warnings"]);
    let run_warnings = text(
        &[cautions(results), results.warnings.clone()]
            .concat()
            .join("; "),
    );
    writer.write_record(header).map_err(RenderError::encoding)?;
    for cell in &results.cells {
        let row = COLUMNS
            .iter()
            .map(|(_, field)| field(cell))
            .chain([run_warnings.clone()])
            .map(Option::unwrap_or_default);
        writer.write_record(row).map_err(RenderError::encoding)?;
    }
    let bytes = writer.into_inner().map_err(RenderError::encoding)?;
    String::from_utf8(bytes).map_err(RenderError::encoding)
}

/// A leading apostrophe keeps a spreadsheet from running a name as a formula.
fn text(text: &str) -> Option<String> {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let guard = if formula { "'" } else { "" };
    Some(format!("{guard}{}", crate::document::visible(text)))
}

fn number(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn ok(cell: &Cell) -> Option<&Cell> {
    cell.is_ok().then_some(cell)
}

fn figure(cell: &Cell, metric: Metric) -> Option<String> {
    number(metric.value(ok(cell)?)?)
}

fn messages(cell: &Cell, field: fn(Counts) -> u64) -> Option<String> {
    number(field(cell.counts?))
}

fn copies(cell: &Cell, field: fn(Copies) -> u64) -> Option<String> {
    number(field(cell.counts?.copies?))
}
