use routebench_results::load::Shard;
use routebench_results::{Budget, Cell, Stage, Status};

use crate::{run, searched, steady};

fn misses(budget: &str) -> Vec<String> {
    let sized = |matcher, cost, bytes| Cell {
        bytes: Some(bytes),
        ..steady(matcher, cost)
    };
    let mut results = run([
        sized("automaton", 50.0, 4_000_000),
        sized("trie", 200.0, 1_000_000),
        steady("peer", 1.0).ended(Status::Skipped, "unsupported"),
    ]);
    let met = results.check_budgets(&[budget.parse().unwrap()]);
    assert_eq!(met, results.budgets[0].misses.is_empty());
    results.budgets.remove(0).misses
}

#[test]
fn budgets_that_hold_pass() {
    for budget in [
        "cost < 2us",
        "COST<=0.2 µs",
        "automaton ns_per_message < 60ns",
        "automaton >= 3x trie",
        "automaton at least 4X trie on orders at 1k",
        "trie memory >= 4x automaton at 1000 on orders",
        "memory at most 4MiB",
    ] {
        assert_eq!(misses(budget), [""; 0], "{budget}");
    }
}

#[test]
fn a_miss_names_the_cell_and_its_figure() {
    let trie = "trie on orders at 1k (match)";
    assert_eq!(misses("cost < 200ns"), [format!("{trie}: cost is 200 ns")]);
    assert_eq!(
        misses("trie >= 2x automaton"),
        [format!("{trie}: 0.25x automaton")]
    );
}

#[test]
fn an_upper_bound_on_a_ratio_limits_how_much_worse_a_matcher_is() {
    assert_eq!(
        misses("automaton memory < 2x trie"),
        ["automaton on orders at 1k (match): 4.00x trie"]
    );
    assert_eq!(misses("trie <= 1.15x automaton").len(), 1);
    for budget in ["automaton cost <= 0.25x trie", "trie at most 4x automaton"] {
        assert_eq!(misses(budget), [""; 0], "{budget}");
    }
}

/// Both engines at two stages, and the default one under churn too.
fn engine_misses(budget: &str) -> (u64, Vec<String>) {
    let cell = |target: &str, stage, churn, cost| {
        let mut cell = steady("auto", cost);
        (cell.id.target, cell.id.stage, cell.id.churn) = (target.to_owned(), stage, churn);
        if stage == Stage::Deliver {
            (cell.id.consumers, cell.id.payload, cell.id.turns) = (Some(1), Some(16), Some(5));
        }
        cell
    };
    let mut results = run([
        cell("lock-free", Stage::Route, None, 80.0),
        cell("lock-free", Stage::Route, Some(1_000), 160.0),
        cell("lock-free", Stage::Deliver, None, 100.0),
        cell("locked", Stage::Route, None, 80.0),
        cell("locked", Stage::Deliver, None, 200.0),
    ]);
    results.check_budgets(&[budget.parse().unwrap()]);
    let check = results.budgets.remove(0);
    let found = |miss: &String| miss.rsplit(": ").next().unwrap().to_owned();
    (check.cells, check.misses.iter().map(found).collect())
}

#[test]
fn a_ratio_can_be_against_the_cell_that_differs_in_one_setting() {
    for (budget, cells, misses) in [
        ("cost >= 2x engine=locked with stage=deliver", 1, &[][..]),
        (
            "cost >= 2x Engine = LOCKED with churn = 0, batch=256 on orders",
            2,
            &["1.00x engine=LOCKED"],
        ),
        ("cost >= 0.75x stage=route", 2, &["0.40x stage=route"]),
        ("auto >= 0.8x churn=0 at 1k", 1, &["0.50x churn=0"]),
        (
            "cost >= 1x engine=locked with churn=1k",
            1,
            &["engine=locked did not run beside it"],
        ),
        (
            "cost < 150ns with engine=locked payload=16",
            1,
            &["cost is 200 ns"],
        ),
        (
            "cost < 1s with producers=2",
            0,
            &["it applies to no cell of this run"],
        ),
    ] {
        let (covered, found) = engine_misses(budget);
        assert_eq!(found, misses, "{budget}");
        assert_eq!(covered, cells, "{budget}");
    }
}

#[test]
fn the_time_of_changes_is_that_of_the_slower_kind() {
    let latency = |ns| {
        let mut histogram = routebench_results::new_histogram();
        histogram.record_n(ns, 1_000).unwrap();
        routebench_results::Latency::of(&histogram)
    };
    let mut cell = steady("auto", 50.0);
    (cell.load.bind_ns, cell.load.unbind_ns) = (latency(100), latency(900));
    let mut results = run([cell]);
    assert!(results.check_budgets(&["change_p99 <= 900ns".parse().unwrap()]));
    assert!(!results.check_budgets(&["change_p99 < 900ns".parse().unwrap()]));
}

#[test]
fn a_shard_does_not_miss_a_budget_for_another_shards_cells() {
    let mut shard = run([steady("a", 100.0)]);
    shard.shard = Some(Shard {
        index: 0,
        count: 2,
        run_id: None,
        start_at: None,
        cells: 1,
    });
    assert!(shard.check_budgets(&["cost < 1ns on iot".parse().unwrap()]));
    assert!(!shard.check_budgets(&["cost < 1ns on orders".parse().unwrap()]));
}

#[test]
fn a_lower_bound_never_helps_a_budget_to_pass() {
    let is_met = |budget: &str| {
        let bounded = searched("trie", Some(1000), None);
        let cells = [searched("auto", Some(3000), Some(3100)), bounded];
        run(cells).check_budgets(&[budget.parse().unwrap()])
    };
    assert!(!is_met("auto >= 2x trie") && !is_met("trie capacity < 2k"));
    assert!(is_met("trie >= 0.3x auto") && is_met("trie capacity > 900"));
}

#[test]
fn a_budget_never_passes_unmeasured() {
    assert!(misses("trie p99 < 1s")[0].ends_with("p99 was not measured"));
    assert!(misses("peer cost < 1s")[0].ends_with("skipped"));
    assert!(misses("trie >= 0.001x peer")[0].ends_with("skipped"));
    assert_eq!(
        misses("cost < 1s at 5M"),
        ["it applies to no cell of this run"]
    );
}

#[test]
fn a_bad_budget_says_what_is_wrong() {
    for (budget, cause) in [
        ("p99 2us", "has no <"),
        ("p95 < 2us", "unknown metric \"p95\""),
        ("p99 < 2", "is not a duration"),
        ("p99 < -2us", "positive"),
        ("memory < 1e999MB", "positive"),
        ("cost >= 3x trie", "only one matcher"),
        ("rate >= 2x motor=locked", "unknown setting \"motor\""),
        ("rate >= 2x stage=fly", "unknown stage"),
        ("p99 < 2us with churn", "such as stage=route"),
        ("p99 < 2us with churn=often", "bad value for churn"),
        ("< 2us", "must start with"),
        ("é < é at é", "unknown metric"),
    ] {
        let error = budget.parse::<Budget>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
