//! Sets `auto` against the fastest peer of each cell, as Markdown.
//!
//! `figures RESULTS...` prints the tables for the cells of those runs. With `--into COPY PAGE` first,
//! it also stores the cells in one compact file, and puts the tables between the marks in `PAGE`.
//! The marks bear the copy's name for the summary, and that name with `-cells` for the cells.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use routebench::matcher::{BUILT_IN, DEFAULT, REFERENCE};
use routebench_results::stats::geometric_mean;
use routebench_results::{Cell, Results, Status, contests, units, write_atomically};

/// The family on which the peers are weakest.
const TANGLE: &str = "tangle";

/// One job's cells.
struct Row<'a> {
    ours: &'a Cell,
    /// The fastest peer, through whichever of its calls is faster.
    peer: &'a Cell,
    all: Vec<&'a Cell>,
    /// Peers that might have been faster, had they kept to the limits or been right.
    left_out: Vec<&'a str>,
}

fn is_peer(cell: &Cell) -> bool {
    BUILT_IN.iter().all(|kind| kind.name != cell.id.matcher)
}

/// No peer has a batch call, so none is charged for our buffer of answers.
fn best_cost(cell: &Cell) -> Option<f64> {
    Some(cell.ns_per_message?.min(cell.ns_per_message_single?))
}

type Ratio = fn(&Row) -> Option<f64>;

const BATCH: Ratio = |row| Some(best_cost(row.peer)? / row.ours.ns_per_message?);
const SINGLE: Ratio = |row| Some(best_cost(row.peer)? / row.ours.ns_per_message_single?);
const HEAP: Ratio = |row| Some(row.peer.bytes? as f64 / row.ours.bytes? as f64);
const BUILD: Ratio = |row| Some(row.peer.build_seconds? / row.ours.build_seconds?);
const TRIE: Ratio = |row| {
    let trie = row.all.iter().find(|it| it.id.matcher == REFERENCE.name)?;
    Some(trie.ns_per_message? / row.ours.ns_per_message?)
};

const COLUMNS: [(&str, Ratio); 5] = [
    ("Batch", BATCH),
    ("Single", SINGLE),
    ("Heap", HEAP),
    ("Build", BUILD),
    ("Over `trie`", TRIE),
];

/// A job is never left out: that could only flatter the means.
fn rows(results: &Results) -> Result<Vec<Row<'_>>, String> {
    let mut rows = Vec::new();
    for contest in contests(&results.cells) {
        let (job, all) = (contest.job, contest.ranked);
        let is_faulty = |cell: &Cell| !matches!(cell.status, Status::Ok | Status::Skipped);
        let mut left_out = Vec::new();
        for cell in contest.unranked {
            if is_faulty(cell) && !is_peer(cell) {
                return Err(format!("{} is {}", cell.id, cell.status));
            }
            let reason = cell.reason.as_deref().unwrap_or_default();
            if is_faulty(cell) || reason.contains("limit") {
                left_out.push(cell.id.matcher.as_str());
            }
        }
        let ours = all.iter().find(|cell| cell.id.matcher == DEFAULT.name);
        let peers = all.iter().filter(|cell| is_peer(cell));
        let timed = peers.filter_map(|&cell| Some((best_cost(cell)?, cell)));
        let fastest = timed.min_by(|a, b| a.0.total_cmp(&b.0));
        let (Some(&ours), Some((_, peer))) = (ours, fastest) else {
            return Err(format!(
                "{job} needs timings of {} and a peer",
                DEFAULT.name
            ));
        };
        rows.push(Row {
            ours,
            peer,
            all,
            left_out,
        });
    }
    Ok(rows)
}

fn line(cells: impl IntoIterator<Item = String>) -> String {
    let cells = cells.into_iter().map(|cell| cell.replace('|', "\\|"));
    format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn head(first: &[&str]) -> String {
    let titles = first.iter().chain(COLUMNS.iter().map(|column| &column.0));
    line(titles.clone().map(|it| it.to_string())) + &line(titles.map(|_| "---".to_owned()))
}

fn summary(rows: &[Row]) -> String {
    let sizes: BTreeSet<_> = rows.iter().map(|row| row.ours.id.bindings).collect();
    let mut table = head(&["Cells"]);
    let mut add = |title: &str, keep: &dyn Fn(&Cell) -> bool, sum: fn(&[f64]) -> Option<f64>| {
        let figure = |(_, ratio): (&str, Ratio)| {
            let kept = rows.iter().filter(|row| keep(row.ours));
            let ratios: Option<Vec<_>> = kept.map(ratio).collect();
            ratios
                .and_then(|it| sum(&it))
                .map_or_else(String::new, units::times)
        };
        table += &line([title.to_owned()].into_iter().chain(COLUMNS.map(figure)));
    };
    add("Mean of all", &|_| true, geometric_mean);
    for size in sizes {
        let title = format!("Mean at {}", units::exact(size));
        add(&title, &|cell| cell.id.bindings == size, geometric_mean);
    }
    if rows.iter().any(|row| row.ours.id.workload == TANGLE) {
        let plain = |cell: &Cell| cell.id.workload != TANGLE;
        add("Mean without tangle", &plain, geometric_mean);
    }
    add("Worst", &|_| true, |it| it.iter().copied().reduce(f64::min));
    table
}

fn details(rows: &[Row]) -> String {
    let mut table = head(&[
        "Cell",
        "Left out",
        "Fastest peer",
        "Its cost",
        "`auto`",
        "Cache hits",
    ]);
    for row in rows {
        let id = &row.ours.id;
        let cost = |ns: Option<f64>| ns.map_or_else(String::new, units::nanoseconds);
        let first = [
            format!("{} {}", id.workload, units::exact(id.bindings)),
            row.left_out.join(", "),
            row.peer.id.matcher.clone(),
            cost(best_cost(row.peer)),
            cost(row.ours.ns_per_message),
            (row.ours.cache_hit_rate).map_or_else(String::new, |it| format!("{:.0}%", 100.0 * it)),
        ];
        let ratios = COLUMNS.map(|(_, ratio)| ratio(row).map_or_else(String::new, units::times));
        table += &line(first.into_iter().chain(ratios));
    }
    table
}

fn machine(results: &Results) -> String {
    let machine = &results.environment;
    format!(
        "Measured on {} with {}, {}, {} build.\n",
        machine.cpu,
        units::plural(machine.cores.into(), "core"),
        machine.compiler,
        machine.profile,
    )
}

/// The summary, and the table of cells.
fn figures(results: &Results) -> Result<[String; 2], String> {
    let rows = rows(results)?;
    Ok([summary(&rows), details(&rows) + "\n" + &machine(results)])
}

/// `page` with `table` between the marks for `name`, if it has them.
fn splice(page: &str, name: &str, table: &str) -> Option<String> {
    let (open, close) = (format!("<!-- {name} -->\n"), format!("<!-- /{name} -->"));
    let (before, rest) = page.split_once(&open)?;
    Some([before, &open, table, &close, rest.split_once(&close)?.1].concat())
}

fn run(arguments: &[PathBuf]) -> Result<(), Box<dyn Error>> {
    let (into, sources) = match arguments {
        [flag, copy, page, sources @ ..] if flag == "--into" => (Some((copy, page)), sources),
        sources => (None, sources),
    };
    let [first, others @ ..] = sources else {
        return Err("usage: figures [--into COPY PAGE] RESULTS...".into());
    };
    let mut results = Results::read(first)?;
    for other in others {
        results.cells.extend(Results::read(other)?.cells);
    }
    let [summary, cells] = figures(&results)?;
    println!("\n{summary}\n{cells}");
    if let Some((copy, page)) = into {
        let name = copy.file_stem().unwrap_or_default().to_string_lossy();
        let text = splice(&fs::read_to_string(page)?, &name, &summary)
            .ok_or(format!("{} has no marks for {name}", page.display()))?;
        let text = splice(&text, &format!("{name}-cells"), &cells).unwrap_or(text);
        write_atomically(copy, &serde_json::to_vec(&results)?)?;
        write_atomically(page, text.as_bytes())?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let outcome = run(&arguments).inspect_err(|error| eprintln!("error: {error}"));
    outcome.map_or(ExitCode::from(2), |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use routebench_results::{CellId, Environment, Stage};

    use super::*;

    fn cell(workload: &str, matcher: &str, batch: f64, single: f64) -> Cell {
        Cell {
            ns_per_message: Some(batch),
            ns_per_message_single: Some(single),
            floor: matcher == "floor",
            ..Cell::new(CellId::new(workload, 1000, matcher, Stage::Match, 1))
        }
    }

    #[test]
    fn the_fastest_peer_is_taken_at_its_faster_call_and_a_floor_is_no_peer() {
        let mut results = Results::new(Environment::default(), serde_json::Value::Null);
        results.cells = vec![
            cell("iot", "auto", 10.0, 20.0),
            cell("iot", "floor", 1.0, 1.0),
            cell("iot", "steady", 45.0, 45.0),
            cell("iot", "quick", 50.0, 40.0),
            cell("tangle", "auto", 10.0, 20.0),
            cell("tangle", "steady", 160.0, 160.0),
            cell("iot", "hasty", 2.0, 2.0).ended(Status::Wrong, "left out a queue"),
        ];
        let text = figures(&results).unwrap().concat();
        assert!(text.contains("| Mean of all | 8.00x | 4.00x |"), "{text}");
        assert!(text.contains("| Mean without tangle | 4.00x | 2.00x |"));
        assert!(text.contains("| iot 1k | hasty | quick | 40.0 ns | 10.0 ns |"));
        results.cells.remove(4);
        assert!(figures(&results).is_err());
    }
}
