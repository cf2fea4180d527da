//! What the reports say in words.

use routebench_report::{html, summary, text};
use routebench_results::load::{SetAside, Step};
use routebench_results::{Description, Example, Stage, Status};

use crate::{assert_says, fixture, render, sweep};

#[test]
fn it_names_each_winner_its_lead_and_where_the_lead_changes() {
    let text = text(&sweep(&[
        ("a", &[10.0, 20.0, 45.0, 90.0]),
        ("b", &[30.0, 40.0, 45.0, 45.0]),
    ]));
    assert_says(&text, "orders 10 a 10.0 ns best 3.00x over b");
    assert_says(
        &text,
        "orders 1k a 45.0 ns undecided orders 1k b 45.0 ns undecided",
    );
    assert_says(
        &text,
        "On orders, b overtakes a between 100 and 10k bindings.",
    );
}

#[test]
fn an_undecided_case_is_no_change_of_lead() {
    let text = text(&sweep(&[
        ("a", &[10.0, 20.1, 30.0]),
        ("b", &[30.0, 20.0, 60.0]),
    ]));
    assert!(!text.contains("overtakes"), "{text}");
}

#[test]
fn narrow_wins_do_not_outweigh_a_heavy_loss() {
    let text = text(&sweep(&[
        ("a", &[10.0, 10.0, 968.0]),
        ("b", &[11.0, 11.0, 100.0]),
    ]));
    assert_says(&text, "Overall, b is the fastest matcher.");
    assert_says(&text, "b 3 of 3 1 a 2.00x behind 3 of 3 2");
}

#[test]
fn a_matcher_is_not_best_overall_by_skipping_the_hard_cases() {
    let text = text(&sweep(&[
        ("a", &[5.0]),
        ("b", &[10.0, 10.0]),
        ("c", &[20.0, 20.0]),
    ]));
    assert_says(
        &text,
        "Overall, b is the fastest matcher that is ranked in every case.",
    );
    assert_says(&text, "a 2.00x ahead 1 of 2");
    // Nor by leaving its only rival to run them alone.
    let mut results = sweep(&[("a", &[5.0; 3]), ("b", &[10.0; 3])]);
    results.cells[2].status = Status::Skipped;
    assert_says(
        &summary(&results),
        "Overall, no matcher is clearly the fastest.",
    );
    // A case that it was never given is not held against it.
    results.cells.remove(2);
    assert_says(&summary(&results), "Overall, a is the fastest matcher.");
}

#[test]
fn a_winner_that_is_not_ranked_everywhere_is_the_winner_only_where_it_is() {
    let mut results = sweep(&[("a", &[5.0; 3]), ("b", &[10.0; 3])]);
    (results.cells[2].status, results.cells[4].status) = (Status::Skipped, Status::Skipped);
    assert_says(
        &summary(&results),
        "Overall, a is the fastest matcher in the 2 cases in which it is ranked.",
    );
}

#[test]
fn a_row_is_highlighted_only_under_a_headline_that_names_a_winner() {
    let is_bold =
        |costs| render("markdown", &sweep(&[("a", &[10.0; 2]), ("b", costs)])).contains("**a**");
    assert_eq!([is_bold(&[20.0; 2]), is_bold(&[10.0; 2])], [true, false]);
}

#[test]
fn a_matcher_that_answered_from_its_cache_says_so_and_is_nobodys_twin() {
    let mut results = sweep(&[("auto", &[5.0]), ("shapes", &[10.0])]);
    (results.cells.iter_mut()).for_each(|it| it.strategy = Some("7 shapes".to_owned()));
    results.cells[0].cache_hit_rate = Some(0.98);
    assert_says(
        &summary(&results),
        "auto (98% cache hits) is 2.00 times as fast as shapes",
    );
    assert!(render("csv", &results).contains(",0.98"));

    let mut results = sweep(&[("auto", &[5.0; 3]), ("trie", &[10.0; 3])]);
    (
        results.cells[0].cache_hit_rate,
        results.cells[1].cache_hit_rate,
    ) = (Some(1.0), Some(0.8));
    assert_says(
        &summary(&results),
        "In 2 cases, auto answered 80% to 100% of its wildcard lookups from a cache.",
    );
}

#[test]
fn one_clear_case_among_noisy_ones_makes_no_winner_overall() {
    let mut results = sweep(&[("a", &[10.0; 3]), ("b", &[15.0, 10.0, 10.0])]);
    assert_says(&summary(&results), "Overall, a is the fastest matcher.");
    let noisy = results.cells[2].intervals.ns_per_message.as_mut().unwrap();
    noisy.high = 40.0;
    assert_says(
        &summary(&results),
        "Overall, no matcher is clearly the fastest.",
    );
}

#[test]
fn no_winner_is_named_between_auto_and_the_matcher_that_it_chose() {
    let chosen = |costs: &[(&str, &[f64])]| {
        let mut results = sweep(costs);
        for cell in results
            .cells
            .iter_mut()
            .filter(|it| it.id.matcher != "trie")
        {
            cell.strategy = Some("7 shapes in 1 table".to_owned());
        }
        text(&results)
    };
    assert_says(
        &chosen(&[("auto", &[13.0]), ("shapes", &[10.0])]),
        "On orders at 10 bindings, auto chose shapes, so the two are the same structure.",
    );
    let text = chosen(&[
        ("auto", &[13.0; 2]),
        ("shapes", &[10.0; 2]),
        ("trie", &[26.0; 2]),
    ]);
    assert_says(
        &text,
        "Overall, auto (which always chose shapes) is the fastest matcher.",
    );
    assert_says(&text, "auto (chose shapes) 13.0 ns best 2.00x over trie");
}

#[test]
fn three_rounds_name_no_winner_however_large_the_gap() {
    let mut results = sweep(&[("a", &[10.0]), ("b", &[900.0])]);
    (results.cells.iter_mut()).for_each(|it| it.rounds.ns_per_message.truncate(3));
    assert_says(
        &text(&results),
        "too few rounds or turns to say which matcher is the fastest",
    );
}

#[test]
fn engines_and_batch_sizes_are_compared_one_thing_at_a_time() {
    let mut results = sweep(&[]);
    for (engine, cost) in [("lock-free", 10.0), ("locked", 40.0)] {
        for (batch, cost) in [(None, cost), (Some(1), 3.0 * cost)] {
            for producers in [1, 2] {
                let mut cell = sweep(&[("auto", &[cost])]).cells.remove(0);
                (cell.id.stage, cell.id.target) = (Stage::Route, engine.to_owned());
                (cell.id.batch, cell.id.producers) = (batch, producers);
                cell.messages_per_second = Some(f64::from(producers) * 1e9 / cost);
                results.cells.push(cell);
            }
        }
    }
    let text = text(&results);
    assert_says(&text, "Overall, lock-free is the fastest engine.");
    assert_says(&text, "locked 4.00x behind 4 of 4");
    assert_says(&text, "Overall, batch 256 is the fastest batch size.");
    assert_says(&text, "batch 1 3.00x behind 4 of 4");
    assert_says(
        &text,
        "Going from 1 producer to 2, each of the 4 variants reaches 2.00x its rate",
    );
    let chart = render("svg", &results);
    assert_eq!(chart.matches(r#"class="title""#).count(), 1);
    assert_says(&chart, "auto (locked), batch 1 at 2: 16.7M/s");
}

#[test]
fn the_summary_of_a_large_run_leads_with_the_answer_and_fits_two_screens() {
    let costs = [10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0].map(|cost| [cost; 3]);
    let names = ["a", "b", "c", "d", "e", "f", "g"].into_iter();
    let one = sweep(&Vec::from_iter(names.zip(costs.iter().map(|it| &it[..]))));
    let mut results = sweep(&[]);
    for workload in ["orders", "iot", "market", "tasks"] {
        let mut cells = one.cells.clone();
        (cells.iter_mut()).for_each(|cell| cell.id.workload = workload.to_owned());
        results.cells.extend(cells);
    }
    let summary = summary(&results);
    assert_eq!(
        summary.lines().nth(3),
        Some("Overall, a is the fastest matcher.")
    );
    assert!(summary.lines().count() <= 60, "{summary}");
}

#[test]
fn a_warning_stands_beside_its_figure_in_every_format() {
    let mut results = sweep(&[("a", &[10.0, 20.0]), ("b", &[30.0, 40.0])]);
    results.cells[1]
        .warnings
        .push("the pool was cut short".to_owned());
    let formats = ["text", "markdown", "html", "svg"].map(|it| render(it, &results));
    for written in formats.into_iter().chain([summary(&results)]) {
        let written = written.replace('\\', "");
        assert_says(&written, "a [1]");
        assert_says(&written, "[1] the pool was cut short");
    }
    let csv = render("csv", &results);
    let rows = Vec::from_iter(
        csv.lines()
            .map(|row| row.contains("the pool was cut short")),
    );
    assert_eq!(rows, [false, false, true, false, false]);
}

#[test]
fn each_workload_and_matcher_is_introduced() {
    let mut results = sweep(&[("auto", &[10.0]), ("theirs", &[20.0])]);
    results.cells[0].description = Description {
        workload: Some("events with `*` anywhere".to_owned()),
        example: Some(Example {
            pattern: "a.*".to_owned(),
            key: "a.b".to_owned(),
        }),
        matcher: Some("picks a strategy".to_owned()),
        third_party: false,
    };
    results.cells[1].description.third_party = true;
    assert_says(
        &summary(&results),
        "workload orders: Events with * anywhere. For example, the pattern \"a.*\" matches the key \
         \"a.b\". - matcher auto: Picks a strategy. It is the default. - matcher theirs: It is \
         other people's code",
    );
}

#[test]
fn a_lower_bound_is_shown_as_one() {
    let mut results = fixture();
    results.cells.retain(|cell| cell.load.capacity.is_some());
    assert!(!text(&results).contains('≥'));
    results.cells[0].load.capacity.as_mut().unwrap().failed = None;
    assert_says(&text(&results), "≥ 6.40M/s");
}

#[test]
fn a_range_of_few_rounds_is_not_passed_off_as_a_95_percent_interval() {
    assert_says(&text(&fixture()), "only their range");
    assert!(!text(&sweep(&[("a", &[10.0])])).contains("only their range"));
}

#[test]
fn a_floor_is_called_one_once() {
    let mut results = sweep(&[("floor", &[1.0, 2.0])]);
    results.cells.iter_mut().for_each(|cell| cell.floor = true);
    let page = html(&results);
    assert!(page.contains(">floor</text>") && !page.contains("(floor)"));
}

#[test]
fn a_broker_is_described_by_its_rate() {
    let mut results = sweep(&[("rabbitmq", &[50_000.0])]);
    results.cells[0].id.stage = Stage::Broker;
    results.cells[0].id.target = "rabbitmq".to_owned();
    results.cells[0].messages_per_second = Some(20_000.0);
    assert_says(&text(&results), "rabbitmq had a rate of 20.0k/s.");
    assert!(!text(&results).contains("cost"));
}

#[test]
fn wide_intervals_get_a_warning() {
    let mut results = sweep(&[("a", &[10.0])]);
    assert!(!text(&results).contains("varied widely"));
    results.cells[0]
        .intervals
        .ns_per_message
        .as_mut()
        .unwrap()
        .high = 20.0;
    assert_says(&text(&results), "the rounds varied widely");
}

#[test]
fn the_page_has_each_part_in_order() {
    let page = html(&fixture());
    let mut rest = &page[page.find("<main>").unwrap()..];
    for part in [
        "hasty on orders at 1k (match): wrong",
        "In process, the engine carried 6.40M/s",
        "target: p99 within 5.00 ms",
        "What was measured",
        "hash (floor)",
        "p99.9",
        "latency in each slice of time",
        "backlog",
        "heap held",
        "time to build",
        "All figures",
        "cost &lt; 2us: met by 9 cells",
        "mqtt on orders at 1k (match)",
        "AMD EPYC",
        "routebench run --workloads orders",
    ] {
        rest = &rest[rest
            .find(part)
            .unwrap_or_else(|| panic!("no {part:?} in its place"))..];
    }
    assert!(!page.contains("http://") && !page.contains("https://"));
}

#[test]
fn the_capacity_chart_shows_the_range_of_the_sentence_and_how_each_run_counts() {
    let mut results = fixture();
    results.cells.retain(|cell| cell.load.capacity.is_some());
    let capacity = results.cells[0].load.capacity.as_mut().unwrap();
    let step = |rate, passed, set_aside| Step {
        rate,
        passed,
        set_aside,
        latency_ns: Some(1_000_000),
        ..Step::default()
    };
    capacity.steps = vec![
        step(1_000, false, None),
        step(2_000, false, Some(SetAside::OtherPrograms)),
        step(3_000, true, None),
        step(4_000, false, None),
        step(5_000, true, None),
    ];
    (capacity.passed, capacity.failed, capacity.need) = (Some(3_000), Some(4_000), Some(2_500));
    let page = html(&results);
    for part in [
        "carried 3.00k/s in its long runs and 5.00k/s at best",
        "carried: 3.00k/s to 5.00k/s",
        "needed: 2.50k/s",
        "set aside at 1.00k/s",
        "set aside at 2.00k/s: 1.00 ms; other programs took the cores",
        "failed at 4.00k/s",
        "passed at 5.00k/s",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn a_note_on_all_cells_of_a_matcher_names_only_the_matcher() {
    let mut results = sweep(&[("a", &[10.0, 20.0]), ("b", &[30.0, 40.0])]);
    for (at, note) in [(0, "whole"), (1, "whole"), (1, "part"), (2, "part")] {
        results.cells[at].notes.push(note.to_owned());
    }
    assert_says(
        &summary(&results),
        "- a: whole - a on orders at 100 (match) and b on orders at 10 (match): part",
    );
}
