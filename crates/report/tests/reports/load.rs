//! What the reports say of cells under load.

use routebench_report::{html, summary, text};
use routebench_results::load::{Backlog, Limit, MessageList, Outage, Slice, Traffic};
use routebench_results::{
    Cell, CellId, Copies, Counts, Latency, Rate, Results, Rounds, Stage, Status, new_histogram,
};

use crate::{assert_says, render, sweep};

fn latency(ns: u64, samples: u64) -> Option<Latency> {
    let mut histogram = new_histogram();
    histogram.record_n(ns, samples).unwrap();
    Latency::of(&histogram)
}

fn slice(second: u32, ns: u64, samples: u64) -> Slice {
    Slice {
        start: second.into(),
        seconds: 1.0,
        latency_ns: latency(ns, samples),
        ..Slice::default()
    }
}

/// Ten seconds at 3,000 messages a second, of which 1,000 match no binding.
fn carried(broker: &str, bindings: u64) -> Cell {
    let mut cell = Cell::new(CellId::new("orders", bindings, "broker", Stage::Broker, 1));
    (cell.id.target, cell.id.rate) = (broker.to_owned(), Some(Rate::whole(3000)));
    cell.counts = Some(Counts {
        published: 30_000,
        routed: 29_000,
        dropped: 1000,
        copies: Some(Copies {
            expected: 60_000,
            delivered: 60_000,
            ..Copies::default()
        }),
        ..Counts::default()
    });
    (cell.messages_per_second, cell.latency_ns) = (Some(3000.0), latency(2000, 60_000));
    cell.load.offered_per_second = Some(3000.0);
    cell.load.accepted_per_second = Some(3000.0);
    cell.load.delivered_per_second = Some(6000.0);
    cell.load.timeline = (0..10).map(|second| slice(second, 2000, 6000)).collect();
    cell
}

fn metered(mut cell: Cell, cpu_seconds: f64) -> Cell {
    (
        cell.load.broker_cpu_seconds,
        cell.load.broker_watched_seconds,
    ) = (Some(cpu_seconds), Some(10.0));
    (cell.load.broker_cores, cell.load.broker_memory_bytes) = (Some(2.0), Some(150_000_000));
    for slice in &mut cell.load.timeline {
        slice.broker_cpu_seconds = Some(cpu_seconds / 10.0);
        slice.broker_memory_bytes = Some(140_000_000);
    }
    cell
}

fn copies(cell: &mut Cell) -> &mut Copies {
    cell.counts.as_mut().unwrap().copies.as_mut().unwrap()
}

fn run(cells: impl IntoIterator<Item = Cell>) -> Results {
    let mut results = sweep(&[]);
    results.cells.extend(cells);
    results
}

fn headline(results: &Results) -> String {
    let page = html(results);
    let rest = page.split_once(r#"<p class="headline">"#).unwrap().1;
    rest.split_once('<').unwrap().0.to_owned()
}

#[test]
fn a_sizing_run_leads_with_the_rate_the_losses_and_the_brokers_cost() {
    let mut cell = metered(carried("broker", 1000), 3.0);
    cell.load.backlogs.push(Backlog {
        start: 2.0,
        seconds: 3.0,
        peak: 18_000,
        drain_seconds: Some(1.5),
    });
    let results = run([cell]);
    assert_says(
        &summary(&results),
        "The broker carried the offered 3k/s, with a p99 latency of 2.00 µs. Nothing was lost: all \
         60,000 copies reached their consumers. Of the 30,000 messages, 1,000 matched no binding, \
         so no queue was due a copy. The broker used 100 µs of CPU time per message, which is 15% \
         of its 2 cores. Its memory peaked at 150 MB. - At 2.00 s the consumers paused for 3.00 s. \
         The backlog peaked at 18,000 copies, and took 1.50 s to drain.",
    );
    assert_says(&summary(&results), "carried 3.00k/s 3.00k/s 6.00k/s");
    assert!(!text(&results).contains("dropped"));
    let timeline = render("svg", &results);
    for part in [
        "consumers paused",
        "broker at 4.00 s: 15%",
        "broker at 4.00 s: 140 MB",
    ] {
        assert_says(&timeline, part);
    }
}

#[test]
fn a_target_that_fell_short_is_never_plain_ok() {
    type Spoil = fn(&mut Cell);
    let cases: [(Spoil, _, _); 4] = [
        (
            |it| it.load.limited_by = Some(Limit::Target),
            "a did not carry the offered 3k/s",
            "fell behind",
        ),
        (
            |it| it.load.limited_by = Some(Limit::Generator),
            "This run cannot tell whether a carries",
            "generator limit",
        ),
        (
            |it| (copies(it).delivered, copies(it).discarded) = (59_000, 1000),
            "a took the offered 3k/s, but did not deliver",
            "dropped copies",
        ),
        (
            |it| it.status = Status::Failed,
            "a has no result at the offered 3k/s",
            "failed",
        ),
    ];
    for (spoil, start, result) in cases {
        let mut cell = carried("a", 1000);
        spoil(&mut cell);
        assert!(headline(&run([cell.clone()])).starts_with(start), "{start}");
        let both = run([cell, carried("b", 1000)]);
        assert_eq!(
            headline(&both),
            "The offered rate was carried in 1 of 2 cases."
        );
        assert_says(&text(&both), &format!("1k a {result}"));
    }
}

#[test]
fn brokers_are_compared_by_their_cpu_in_one_chart_with_allowed_drops_named() {
    let brokers = [("rabbit", 6.0), ("mosquitto", 0.9), ("nats", 0.3)];
    let cells = [10, 1000].map(|n| brokers.map(|(name, cpu)| metered(carried(name, n), cpu)));
    let mut results = run(cells.into_iter().flatten());
    let nats = copies(&mut results.cells[5]);
    (nats.delivered, nats.discarded) = (59_000, 1000);
    assert_eq!(
        headline(&results),
        "On orders at 1k bindings, CPU time per message ranged from 30.0 µs on mosquitto to 200 µs on rabbit."
    );
    let summary = summary(&results);
    assert_says(
        &summary,
        "Copies dropped, as the target's guarantee allows: 1,000 on nats.",
    );
    assert!(!summary.contains("Nothing was lost"));
    let chart = render("svg", &results);
    assert_eq!(chart.matches(r#"class="title""#).count(), 1);
    assert_says(&chart, "nats at 10: 10.0 µs");
}

#[test]
fn queue_types_and_exchange_types_share_one_chart_over_binding_counts() {
    let mut results = run([]);
    for workload in ["direct", "headers"] {
        for (queue_type, bindings) in ["classic", "quorum"]
            .map(|it| [(it, 10), (it, 1000)])
            .concat()
        {
            let mut cell = carried("broker", bindings);
            (cell.id.workload, cell.id.queue_type) =
                (workload.to_owned(), Some(queue_type.to_owned()));
            results.cells.push(cell);
        }
    }
    let chart = render("svg", &results);
    assert_eq!(chart.matches(r#"class="title""#).count(), 1);
    assert_eq!(chart.matches(r#"class="series"#).count(), 4);
    assert_says(&chart, "headers, broker (quorum) at 1k: 2.00 µs");
}

#[test]
fn a_churn_run_leads_with_the_slowdown() {
    let cells = [(None, 1e6), (Some(100), 0.999e6), (Some(1000), 0.8e6)].map(|(churn, rate)| {
        let mut cell = Cell::new(CellId::new("orders", 1000, "auto", Stage::Route, 1));
        cell.id.churn = churn;
        let rates = [0.99, 1.0, 1.01].repeat(2).into_iter().map(|it| it * rate);
        cell.set_rounds(Rounds {
            messages_per_second: rates.collect(),
            ..Rounds::default()
        });
        cell
    });
    let results = run(cells);
    assert_eq!(
        headline(&results),
        "With 1k binding changes a second, auto keeps 80% of its rate."
    );
    assert_says(
        &summary(&results),
        "-0.1% (within the noise) 999k/s orders 1k auto 1k -20.0% 800k/s",
    );
}

#[test]
fn charts_of_one_figure_share_their_axis() {
    let mut results = sweep(&[("a", &[10.0, 20.0]), ("b", &[30.0, 40.0])]);
    let mut slow = sweep(&[("a", &[1000.0, 2000.0]), ("b", &[3000.0, 4000.0])]).cells;
    slow.iter_mut()
        .for_each(|it| it.id.workload = "slow".to_owned());
    results.cells.extend(slow);
    let charts = render("svg", &results);
    assert_eq!(
        [">10 ns<", ">1 µs<"].map(|tick| charts.matches(tick).count()),
        [2, 2]
    );
}

#[test]
fn a_last_sliver_draws_no_plunge_and_a_stall_is_not_hidden() {
    let mut cell = carried("a", 1000);
    cell.load.timeline[4] = slice(4, 900_000, 5);
    cell.load.timeline.push(slice(10, 50, 5));
    let page = html(&run([cell]));
    assert_says(&page, "p99 latency in each slice");
    assert_says(&page, "a at 5.00 s: 900 µs; the highest of only 5 samples");
    assert!(!page.contains("50.0 ns"));
}

#[test]
fn a_failover_run_leads_with_its_outage_and_names_each_message() {
    let messages = |messages: &[u64]| {
        let (queue, messages) = ("billing".to_owned(), messages.to_vec());
        vec![MessageList {
            queue,
            producer: 0,
            messages,
        }]
    };
    let mut cell = carried("broker", 1000);
    cell.load.outages.push(Outage {
        start: 4.0,
        seconds: 1.25,
        normal_after_seconds: Some(3.0),
    });
    (
        copies(&mut cell).redelivered,
        cell.load.redelivered_messages,
    ) = (4, messages(&[7, 8, 9, 12]));
    let results = run([cell.clone()]);
    assert_eq!(
        headline(&results),
        "The run had 1 outage, of 1.25 s. No confirmed message was lost, and 4 copies came twice."
    );
    assert_says(&summary(&results), "- 4.00 s 1.25 s 3.00 s");
    assert_says(
        &summary(&results),
        "Came twice in queue billing: messages 7 to 9 and 12 of producer 0.",
    );
    assert_says(&render("svg", &results), ">outage<");

    let mut unconfirmed = cell.clone();
    (
        copies(&mut unconfirmed).delivered,
        copies(&mut unconfirmed).unconfirmed,
    ) = (58_000, 2000);
    assert_says(
        &headline(&run([unconfirmed])),
        "Of messages that were unconfirmed or turned away, 2,000 copies never arrived",
    );

    cell.status = Status::Failed;
    assert_says(
        &headline(&run([cell.clone()])),
        "It cannot tell whether confirmed messages were lost",
    );

    (copies(&mut cell).delivered, copies(&mut cell).lost) = (59_999, 1);
    (cell.status, cell.load.lost_messages) = (Status::Wrong, messages(&[41]));
    let text = text(&run([cell]));
    assert_says(&text, "It lost 1 copy of confirmed messages");
    assert_says(&text, "Lost in queue billing: message 41 of producer 0.");
    assert!(!text.contains("Nothing was lost"));
}

#[test]
fn a_cell_that_dropped_copies_is_never_the_cheap_or_the_quick_one() {
    let dropping = |mut cell: Cell| {
        (copies(&mut cell).delivered, copies(&mut cell).discarded) = (30_000, 30_000);
        cell
    };
    let brokers = [
        dropping(metered(carried("a", 10), 1.0)),
        metered(carried("b", 10), 2.0),
    ];
    let said = summary(&run(brokers));
    assert_says(
        &said,
        "CPU time per message cannot be compared, because 1 of the 2 cases",
    );
    assert!(!said.contains("ranged from"));

    let mut churned = dropping(carried("a", 10));
    (churned.id.churn, churned.latency_ns) = (Some(100), latency(1000, 30_000));
    assert!(!summary(&run([carried("a", 10), churned])).contains("what it is with none"));
}

#[test]
fn no_broker_is_said_to_carry_the_rate_of_another() {
    let mut fast = carried("b", 1000);
    fast.id.rate = Some(Rate::whole(50_000));
    let said = summary(&run([carried("a", 1000), fast]));
    assert_says(&said, "The offered rate was carried in all 2 cases.");
}

#[test]
fn a_shard_has_no_cpu_time_per_message_of_its_own() {
    let mut cell = metered(carried("broker", 1000), 3.0);
    cell.load.traffic.push(Traffic::default());
    assert!(!text(&run([cell])).contains("of CPU time per message"));
}
