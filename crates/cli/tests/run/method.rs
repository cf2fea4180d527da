//! The rules of measuring: check first, keep to limits, lose nothing.

use std::process::Stdio;
use std::time::Duration;

use routebench_results::{Cell, Results, Stage, Status};

use crate::support::{Site, assert_untimed, cell};

crate::tests![
    a_sweep_gives_every_cell_its_figures,
    cells_say_what_they_measured_and_details_are_one_flag_away,
    a_wrong_matcher_gets_no_timing_and_fails_the_run,
    a_pool_that_always_matches_is_checked_on_misses_too,
    a_flaw_that_the_messages_never_show_is_found_at_the_edges_of_the_patterns,
    a_panic_fails_only_its_own_cell,
    the_same_table_has_the_same_size,
    a_hang_is_skipped_and_not_tried_on_more_bindings,
    a_runaway_build_is_skipped,
    a_slow_matcher_gets_fewer_rounds,
    heap_counts_what_any_thread_leaves_behind,
    keys_that_never_repeat_do_not_when_the_pool_wraps,
    a_cache_is_used_only_where_keys_really_repeat,
    rounds_alternate_between_matchers,
    rewritten_keys_and_floors_are_honoured,
    a_missed_budget_fails_the_run,
    stopping_a_run_keeps_its_finished_cells,
    the_example_plug_in_is_short_and_works,
];

const IOT: &str = "--workloads iot --bindings 100";

fn a_sweep_gives_every_cell_its_figures() {
    let site = Site::new();
    let ran = site.run(
        "--workloads orders --bindings 10,100 --matchers linear,trie --stage match,route \
         --producers 1,2 --rounds 2",
    );
    let results = ran.exited(0);
    assert_eq!((results.cells.len(), results.unfinished), (16, false));
    assert!(results.environment.clock_ns.unwrap() > 0.0);
    for cell in &results.cells {
        let (cost, rate) = (cell.ns_per_message, cell.messages_per_second);
        let producers = cost.unwrap() * rate.unwrap() / 1e9;
        assert!((producers - f64::from(cell.id.producers)).abs() < 1e-6);
        assert_eq!(cell.rounds.ns_per_message_single.len(), 2);
        assert!(cell.latency_ns.as_ref().unwrap().samples >= 2);
        assert!(cell.intervals.ns_per_message.is_some() && cell.bytes > Some(0));
        let counts = cell.counts.unwrap();
        assert!(counts.balanced() && counts.published == 300 && counts.routed > 0);
        let same_size = |it: &&routebench_results::Cell| it.id.bindings == cell.id.bindings;
        let first = results.cells.iter().find(same_size).unwrap();
        assert_eq!(cell.mean_fanout, first.mean_fanout);
    }
    assert!(ran.stdout.contains("trie") && site.path("out/report.html").is_file());
}

fn cells_say_what_they_measured_and_details_are_one_flag_away() {
    let flags = format!("{IOT} --matchers shapes,eager --stage match");
    let results = Site::new().run(&flags).exited(1);
    let [ours, theirs] = ["shapes", "eager"].map(|name| &cell(&results, name).description);
    assert!(ours.matcher.is_some() && !ours.third_party && theirs.third_party);
    let example = ours.example.as_ref().unwrap();
    assert!(example.pattern.starts_with("fleet.") && example.key.starts_with("fleet."));

    for (flag, has_details) in [("", false), ("--details", true)] {
        let site = Site::new();
        let ran = site.run(&format!("{IOT} --matchers auto --stage match,route {flag}"));
        let cells = ran.exited(0).cells;
        assert!(cells[0].strategy.is_some() && cells[0].strategy == cells[1].strategy);
        assert_eq!(ran.stdout.contains("All figures"), has_details);
    }
}

fn a_cache_is_used_only_where_keys_really_repeat() {
    // For each stage, whether it had hits, and whether it says that the cache was left out.
    let outcomes = |site: Site, flags: &str| {
        let ran = site.run(&format!(
            "{flags} --matchers auto --stage match,route,deliver"
        ));
        let outcome = |cell: &Cell| {
            let says_so = cell
                .notes
                .iter()
                .any(|it| it.contains("cache of recent keys"));
            (cell.cache_hit_rate.is_some(), says_so)
        };
        Vec::from_iter(ran.exited(0).cells.iter().map(outcome))
    };
    let with_keys = |keys: String, flags: &str| {
        let site = Site::new();
        site.write("filters.tsv", "a.*\tq1\n#.b\tq2\n");
        site.write("keys.txt", keys);
        outcomes(
            site,
            &format!("--subscriptions filters.tsv --syntax amqp {flags}"),
        )
    };
    let keys = String::from_iter((0..4).map(|nth| format!("a.{nth}\n")));
    assert_eq!(
        with_keys(keys.repeat(50), "--keys keys.txt"),
        [(true, false); 3]
    );
    // These repeat only because the pool wraps round, or because they were made up.
    assert_eq!(with_keys(keys, "--keys keys.txt"), [(false, true); 3]);
    assert_eq!(with_keys(String::new(), "--pool 70k"), [(false, true); 3]);
    assert_eq!(
        outcomes(Site::new(), &format!("{IOT} --pool 70k")),
        [(false, false); 3]
    );
}

fn a_wrong_matcher_gets_no_timing_and_fails_the_run() {
    let matchers = "--matchers trie,forgetful,eager,stutter,mute";
    let results = Site::new().run(&format!("{IOT} {matchers}")).exited(1);
    assert!(cell(&results, "trie").is_ok());
    assert_untimed(cell(&results, "forgetful"), "wrong", "left out queue");
    assert_untimed(cell(&results, "eager"), "wrong", "which does not match");
    assert_untimed(cell(&results, "stutter"), "wrong", "twice");
    assert_untimed(cell(&results, "mute"), "wrong", "batch call gave 0 answers");

    let stages = format!("{IOT} --matchers forgetful --stage route,deliver");
    let results = Site::new().run(&stages).exited(1);
    assert_eq!(results.cells.len(), 2);
    for cell in &results.cells {
        assert_untimed(cell, "wrong", "left out queue");
    }
}

fn a_pool_that_always_matches_is_checked_on_misses_too() {
    let site = Site::new();
    site.write("d.json", crate::input::DEFINITIONS);
    site.write("keys.txt", "eu.paid\n");
    let ran = site.run("--definitions d.json --keys keys.txt --stage match --matchers eager");
    assert_untimed(&ran.exited(1).cells[0], "wrong", "which does not match");
}

fn a_flaw_that_the_messages_never_show_is_found_at_the_edges_of_the_patterns() {
    let flaws = "--matchers hash-needs-word,star-spans,no-end-anchor,no-empty-word,any-case";
    let site = Site::new();
    let ran = site.run(&format!(
        "--workloads orders,iot --bindings 100 --pool 1 {flaws}"
    ));
    for cell in &ran.exited(1).cells {
        assert_untimed(cell, "wrong", "for the key");
    }
}

fn the_same_table_has_the_same_size() {
    let sizes = |duration| {
        let flags = "--workloads exact --bindings 10,100,1k --matchers auto,shapes";
        let results = Site::new()
            .run(&format!("{flags} --duration {duration}"))
            .exited(0);
        Vec::from_iter(results.cells.iter().map(|cell| cell.bytes.unwrap()))
    };
    assert_eq!(sizes("1ms"), sizes("60ms"));
}

fn a_panic_fails_only_its_own_cell() {
    let matchers = "--matchers stillborn,brittle,crashing,trie --producers 1,2";
    let results = Site::new().run(&format!("{IOT} {matchers}")).exited(1);
    assert_eq!(results.cells.len(), 8);
    assert_untimed(cell(&results, "crashing"), "failed", "the build crashed");
    assert_untimed(cell(&results, "stillborn"), "failed", "panicked: no luck");
    assert_untimed(cell(&results, "brittle"), "failed", "panicked: too fast");
    assert!(cell(&results, "trie").is_ok());
}

fn a_hang_is_skipped_and_not_tried_on_more_bindings() {
    let stuck = "--workloads iot --bindings 10,20 --matchers stuck --time-limit 50ms";
    let results = Site::new().run(stuck).exited(0);
    assert_untimed(&results.cells[0], "skipped", "the build passed the time");
    assert_untimed(&results.cells[1], "skipped", "not tried, since at 10");
    let stalling = format!("{IOT} --matchers stalling --time-limit 200ms");
    let results = Site::new().run(&stalling).exited(0);
    assert_untimed(&results.cells[0], "skipped", "passed the time limit");
}

fn a_runaway_build_is_skipped() {
    let greedy = format!("{IOT} --matchers hog,glutton,trie --memory-limit 50MB");
    let results = Site::new().run(&greedy).exited(0);
    assert_untimed(cell(&results, "hog"), "skipped", "memory limit of 50");
    assert_untimed(cell(&results, "glutton"), "skipped", "memory limit of 50");
    assert!(cell(&results, "trie").is_ok());
}

fn a_slow_matcher_gets_fewer_rounds() {
    let slow = format!("{IOT} --matchers slow --rounds 100");
    let results = Site::new().run(&slow).exited(0);
    let cell = &results.cells[0];
    assert!((4..=6).contains(&cell.rounds.ns_per_message.len()));
    assert!(cell.ns_per_message.unwrap() >= 19e6);
    assert_eq!(cell.latency_ns.as_ref().unwrap().p50, None);
    assert_eq!(cell.strategy.as_deref(), Some("mischief"));
}

fn heap_counts_what_any_thread_leaves_behind() {
    let matchers = format!("{IOT} --matchers trie,ballast,lazy");
    let results = Site::new().run(&matchers).exited(0);
    let bytes = |matcher| cell(&results, matcher).bytes.unwrap();
    assert!((bytes("ballast") - bytes("trie")).abs_diff(7_000_000) < 50_000);
    assert!(bytes("lazy") - bytes("trie") > 300 * 1000);
}

fn keys_that_never_repeat_do_not_when_the_pool_wraps() {
    let wrapping = "--matchers no-repeats --pool 2 --producers 1,2 --stage match,route";
    let results = Site::new().run(&format!("{IOT} {wrapping}")).exited(0);
    assert!(results.cells.iter().all(|cell| cell.is_ok()));
    assert_eq!(results.cells.len(), 4);
}

fn rounds_alternate_between_matchers() {
    let ran = Site::new().run(&format!("{IOT} --matchers a,b"));
    // The order flips each round: a b, b a, a b.
    assert!(ran.stderr.starts_with("<a><b><a><b>\n"), "{}", ran.stderr);
}

fn rewritten_keys_and_floors_are_honoured() {
    let both = "--workloads iot,orders --bindings 100 --matchers backwards,floor";
    let results = Site::new()
        .run(&format!("{both} --stage match,route"))
        .exited(0);
    assert_eq!(results.cells.len(), 8);
    for cell in &results.cells {
        match cell.id.stage {
            Stage::Match => assert!(cell.is_ok() && cell.floor == (cell.id.matcher == "floor")),
            _ => assert_untimed(cell, "skipped", "--stage match"),
        }
    }
}

fn a_missed_budget_fails_the_run() {
    for (budget, code) in [("memory < 1GB", 0), ("memory < 1kB", 1)] {
        let site = Site::new();
        let ran = site.run(&format!("{IOT} --matchers trie --budget '{budget}'"));
        assert_eq!(ran.exited(code).budgets[0].met, code == 0);
    }
}

fn stopping_a_run_keeps_its_finished_cells() {
    for signal in ["KILL", "INT", "TERM"] {
        let site = Site::new();
        let arguments = format!("{IOT} --pool 300 --matchers mute,trie --duration 1m --out out");
        let plain = site.command("rogues", &arguments);
        let mut command = std::process::Command::new("nohup");
        command.arg(plain.get_program()).args(plain.get_args());
        command.envs(plain.get_envs().filter_map(|(name, it)| Some((name, it?))));
        command
            .current_dir(site.path(""))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let saved = || Results::read(&site.path("out")).map_or(Vec::new(), |it| it.cells);
        while saved().is_empty() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(10));
        }
        let kill = format!("kill -HUP {0}; kill -{signal} {0}", child.id());
        let sent = std::process::Command::new("sh")
            .args(["-c", &kill])
            .status();
        assert!(sent.unwrap().success());
        let code = child.wait().unwrap().code();
        let statuses: Vec<_> = saved().iter().map(|cell| cell.status).collect();
        assert!(Results::read(&site.path("out")).unwrap().unfinished);
        match signal {
            "KILL" => assert_eq!(statuses, [Status::Wrong]),
            _ => {
                assert_eq!(statuses, [Status::Wrong, Status::Interrupted]);
                assert!(code == Some(130) && site.path("out/report.html").is_file());
            }
        }
    }
}

fn the_example_plug_in_is_short_and_works() {
    assert!(include_str!("../../examples/plug_in.rs").lines().count() < 40);
    let arguments = "--workloads exact,orders --bindings 100 --matchers lookup";
    let results = Site::new().run_as("example", arguments).exited(0);
    assert!(results.cells[0].ns_per_message.is_some() && results.cells[0].bytes > Some(0));
    assert_untimed(&results.cells[1], "skipped", "no wildcards");
}
