//! Stored runs on a machine whose speed changes.

use std::fs::File;

use flate2::read::GzDecoder;
use routebench_results::compare::{Compared, Verdict, side_by_side, stored};
use routebench_results::{Cell, Latency, Rate, Results, Stage, new_histogram};

use crate::{Noise, cell, run, searched, steady};

const MATCHERS: [&str; 5] = ["linear", "trie", "automaton", "shapes", "auto"];

fn gate(base: &Results, new: &Results) -> Vec<Compared> {
    stored(base, new, 0.05, 0.10)
}

fn verdicts(cells: &[Compared]) -> Vec<Verdict> {
    cells.iter().map(|cell| cell.verdict).collect()
}

/// Three runs of `ci` by one executable on a busy machine.
fn busy_runs() -> [Results; 3] {
    [1, 2, 3].map(|number| {
        let path = format!(
            "{}/tests/noisy-runs/ci-{number}.json.gz",
            env!("CARGO_MANIFEST_DIR")
        );
        serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(
            File::open(path).unwrap(),
        )))
        .unwrap()
    })
}

fn scaled(results: &Results, factor: f64, is_chosen: impl Fn(&Cell) -> bool) -> Results {
    let mut results = results.clone();
    for cell in results.cells.iter_mut().filter(|cell| is_chosen(cell)) {
        let mut rounds = cell.rounds.clone();
        rounds
            .ns_per_message
            .iter_mut()
            .for_each(|ns| *ns *= factor);
        cell.set_rounds(rounds);
    }
    results
}

/// Every matcher at two stages, with rounds that scatter by 2%.
fn quiet_run(noise: &mut Noise) -> Results {
    let cells = [Stage::Match, Stage::Route].map(|stage| {
        MATCHERS.map(|matcher| {
            let luck = noise.factor(0.01);
            let mut cell = cell(
                matcher,
                &[(); 9].map(|()| 100.0 * luck * noise.factor(0.02)),
            );
            cell.id.stage = stage;
            cell
        })
    });
    run(cells.into_iter().flatten())
}

fn calibrated(mut results: Results, ns: f64) -> Results {
    (results.cells.iter_mut()).for_each(|cell| cell.rounds.calibration_ns = vec![ns; 9]);
    results
}

#[test]
fn one_executable_on_a_busy_machine_never_fails_whichever_matchers_ran() {
    let runs = busy_runs();
    for chosen in 1..1 << MATCHERS.len() {
        let is_chosen = |name: &str| (0..5).any(|at| chosen >> at & 1 == 1 && MATCHERS[at] == name);
        let mut runs = runs.clone();
        (runs.iter_mut()).for_each(|run| run.cells.retain(|cell| is_chosen(&cell.id.matcher)));
        for (base, new) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
            for cell in gate(&runs[base], &runs[new]) {
                let is_wrong = matches!(cell.verdict, Verdict::Slower | Verdict::Faster);
                assert!(!is_wrong, "{chosen:05b}, {base} against {new}: {cell:?}");
            }
        }
    }
}

#[test]
fn a_slowdown_on_a_busy_machine_is_never_called_the_same() {
    let runs = busy_runs();
    for (base, new) in runs
        .iter()
        .flat_map(|base| runs.iter().map(move |new| (base, new)))
    {
        for matcher in MATCHERS {
            let cells = gate(base, &scaled(new, 1.3, |cell| cell.id.matcher == matcher));
            for cell in cells.iter().filter(|cell| cell.id.matcher == matcher) {
                assert!(
                    matches!(cell.verdict, Verdict::Slower | Verdict::Inconclusive),
                    "{cell:?}"
                );
            }
        }
    }
}

#[test]
fn thirty_percent_in_one_matcher_or_one_stage_of_a_quiet_run_fails() {
    let mut noise = Noise::new(3);
    type Chosen = fn(&Cell) -> bool;
    let slowed: [Chosen; 2] = [
        |it| it.id.matcher == "trie",
        |it| it.id.stage == Stage::Route,
    ];
    for is_slowed in slowed.repeat(10) {
        let (base, new) = (quiet_run(&mut noise), quiet_run(&mut noise));
        let cells = gate(&base, &scaled(&new, 1.3, is_slowed));
        let slower = cells
            .iter()
            .zip(&base.cells)
            .filter(|it| it.0.verdict == Verdict::Slower);
        let slower = Vec::from_iter(slower.map(|(_, cell)| is_slowed(cell)));
        assert!(!slower.is_empty() && !slower.contains(&false), "{cells:?}");
    }
}

#[test]
fn when_everything_moves_together_the_calibration_loop_says_what_did() {
    let base = run(MATCHERS.map(|matcher| steady(matcher, 100.0)));
    for (factor, calibration, verdict, words) in [
        (
            2.0,
            None,
            Verdict::Inconclusive,
            "by +100.0%, so the machine most likely changed speed",
        ),
        (
            2.0,
            Some(1.8),
            Verdict::Inconclusive,
            "loop by +80.0%, so the machine changed speed",
        ),
        (
            1.3,
            Some(1.0),
            Verdict::Inconclusive,
            "memory or code that they share",
        ),
        (2.0, Some(1.0), Verdict::Slower, ""),
    ] {
        let mut runs = [base.clone(), scaled(&base, factor, |_| true)];
        if let Some(ns) = calibration {
            runs = [
                calibrated(runs[0].clone(), 1.0),
                calibrated(runs[1].clone(), ns),
            ];
        }
        let cells = gate(&runs[0], &runs[1]);
        assert_eq!(verdicts(&cells), [verdict; 5]);
        assert!(
            cells[0].reason.as_deref().unwrap_or("").contains(words),
            "{cells:?}"
        );
    }
}

#[test]
fn a_matcher_that_ran_alone_is_judged_against_the_calibration_loop() {
    let alone = |cost, ns| calibrated(run([steady("auto", cost)]), ns);
    for (cost, ns, verdict) in [
        (140.0, 1.0, Verdict::Slower),
        (140.0, 1.4, Verdict::Inconclusive),
        (100.0, 0.7, Verdict::Inconclusive),
        (101.0, 1.0, Verdict::Same),
    ] {
        assert_eq!(
            verdicts(&gate(&alone(100.0, 1.0), &alone(cost, ns))),
            [verdict],
            "{cost} {ns}"
        );
    }
}

/// One unbroken run at a rate, which has no rounds.
fn on_broker(p99: u64, queue_type: &str) -> Results {
    let (mut cell, mut histogram) = (cell("broker", &[]), new_histogram());
    histogram.record_n(p99, 2000).unwrap();
    cell.latency_ns = Latency::of(&histogram);
    (cell.id.stage, cell.id.rate) = (Stage::Broker, Some(Rate::whole(1000)));
    cell.id.queue_type = Some(queue_type.to_owned());
    run([cell])
}

#[test]
fn a_run_that_left_messages_unsent_is_never_the_same_or_within_its_budget() {
    let (whole, mut partial) = (
        on_broker(1_000_000, "classic"),
        on_broker(1_000_000, "classic"),
    );
    partial.cells[0].load.unsent = Some(500);
    for (base, new, side) in [(&whole, &partial, "new"), (&partial, &partial, "base")] {
        let cell = gate(base, new).remove(0);
        assert_eq!(cell.verdict, Verdict::Inconclusive);
        let reason = format!("the {side} run did not carry all of its load");
        assert_eq!(cell.reason, Some(reason));
    }
    let budgets = ["p99 < 1s".parse().unwrap()];
    let met = [whole, partial].map(|mut run| run.check_budgets(&budgets));
    assert_eq!(met, [true, false]);
}

#[test]
fn a_figure_with_no_repeats_fails_nothing() {
    let cell = gate(
        &on_broker(1_000_000, "classic"),
        &on_broker(90_000_000, "classic"),
    )
    .remove(0);
    assert_eq!(cell.verdict, Verdict::Inconclusive);
    assert_eq!(cell.reason.unwrap(), "its p99 has no repeats behind it");
}

#[test]
fn runs_that_are_meant_to_differ_get_a_verdict_only_side_by_side() {
    let (classic, mut quorum) = (
        on_broker(1_000_000, "classic"),
        on_broker(9_000_000, "quorum"),
    );
    let gated = gate(&classic, &quorum).remove(0);
    assert_eq!(
        (gated.verdict, gated.changes.len()),
        (Verdict::Inconclusive, 1)
    );
    quorum.cells[0].id.payload = Some(4096);
    let beside = side_by_side(&classic, &quorum, 0.05, 0.1).remove(0);
    assert_eq!(beside.verdict, Verdict::Slower);
    assert!(
        beside
            .reason
            .unwrap()
            .ends_with("queue_type differs (classic against quorum)")
    );
}

fn watched(low: u64, high: u64) -> Results {
    let mut cell = searched("auto", Some(low), Some(low + 1));
    let capacity = cell.load.capacity.as_mut().unwrap();
    (capacity.best, capacity.watched_seconds) = (Some(high), Some(120.0));
    cell.id.set("watch", "2m in runs of 500ms");
    run([cell])
}

#[test]
fn a_capacity_is_lower_only_if_its_whole_range_is() {
    let base = watched(1000, 1400);
    assert_eq!(
        verdicts(&gate(&base, &watched(400, 1100))),
        [Verdict::Inconclusive]
    );
    assert_eq!(
        verdicts(&gate(&base, &watched(400, 800))),
        [Verdict::Slower]
    );
}

#[test]
fn capacities_of_different_methods_never_stand_side_by_side() {
    let bisected = run([searched("auto", Some(9000), Some(9100))]);
    let cell = side_by_side(&bisected, &watched(400, 800), 0.05, 0.1).remove(0);
    assert_eq!(
        (cell.verdict, cell.changes),
        (Verdict::Inconclusive, Vec::new())
    );
}
