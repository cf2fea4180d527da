//! Limits that a run must keep: `p99 < 2us`, `automaton >= 3x trie on orders at 100k`.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{BudgetCheck, Cell, CellId, Contest, Metric, Results, Status, contests, units};

mod parse;
mod setting;

pub use parse::BadBudget;
use setting::Setting;

/// A limit on a figure, or on the ratio of two cells' figures. It is stored as written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Budget {
    text: String,
    matcher: Option<String>,
    rule: Rule,
    workload: Option<String>,
    settings: Vec<Setting>,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Absolute(Metric, Bound),
    /// At least so many times as good, or at most so many times as bad, as the cell that differs
    /// only in having `rival`. That is judged by `metric`, or else by what ranks the job.
    Relative {
        metric: Option<Metric>,
        bound: Bound,
        rival: Setting,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Bound {
    upper: bool,
    inclusive: bool,
    limit: f64,
}

impl Bound {
    fn admits(self, value: f64) -> bool {
        match value == self.limit {
            true => self.inclusive,
            false => self.upper == (value < self.limit),
        }
    }
}

impl Budget {
    /// The matchers that it names, so that a typo can be refused before any work starts.
    pub fn matchers(&self) -> impl Iterator<Item = &str> {
        let rival = match self.rival() {
            Some(Setting::Matcher(name)) => Some(name.as_str()),
            _ => None,
        };
        self.matcher.as_deref().into_iter().chain(rival)
    }

    /// The engines that it names.
    pub fn engines(&self) -> impl Iterator<Item = &str> {
        let settings = self.settings.iter().chain(self.rival());
        settings.filter_map(|setting| match setting {
            Setting::Engine(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The workload that it is limited to.
    pub fn workload(&self) -> Option<&str> {
        self.workload.as_deref()
    }

    fn rival(&self) -> Option<&Setting> {
        match &self.rule {
            Rule::Absolute(..) => None,
            Rule::Relative { rival, .. } => Some(rival),
        }
    }

    /// The cells that others are compared with, by their ids without the rival setting.
    fn rivals<'a>(&self, cells: &'a [Cell]) -> HashMap<CellId, &'a Cell> {
        let entry = |cell: &'a Cell| {
            let rival = self.rival().filter(|rival| rival.holds(&cell.id))?;
            Some((rival.blanked(&cell.id), cell))
        };
        cells.iter().filter_map(entry).collect()
    }

    fn covers(&self, cell: &Cell) -> bool {
        let matcher = match &self.matcher {
            Some(name) => name.eq_ignore_ascii_case(&cell.id.matcher),
            None => !cell.floor && cell.status != Status::Skipped,
        };
        let same_workload = |name: &str| name.eq_ignore_ascii_case(&cell.id.workload);
        matcher
            && self.workload().is_none_or(same_workload)
            && self.settings.iter().all(|setting| setting.holds(&cell.id))
            && !self.rival().is_some_and(|rival| rival.holds(&cell.id))
    }

    /// A figure that is missing is a miss: a budget never passes unmeasured.
    fn check(
        &self,
        cell: &Cell,
        contest: &Contest<'_>,
        rivals: &HashMap<CellId, &Cell>,
    ) -> Result<(), String> {
        let figure = |metric: Metric, cell: &Cell| match metric.value(cell) {
            _ if !cell.is_ok() => Err(format!("{}: {}", cell.id, cell.status)),
            _ if metric.is_latency() && cell.has_partial_latencies() => {
                Err(format!("{}: it did not carry all of its load", cell.id))
            }
            Some(value) => Ok(value),
            None => Err(format!("{}: {} was not measured", cell.id, metric.name())),
        };
        let (kept, found) = match &self.rule {
            Rule::Absolute(metric, bound) => {
                let value = figure(*metric, cell)?;
                if bound.upper {
                    refuse_lower_bound(*metric, cell)?;
                }
                let found = format!("{} is {}", metric.name(), metric.show(value));
                (bound.admits(value), found)
            }
            Rule::Relative {
                metric,
                bound,
                rival,
            } => {
                // `memory < 2x trie` must never pass for a matcher that takes ten times as much.
                let is_ceiling = bound.upper && !metric.is_some_and(Metric::is_gain);
                let metric = metric.unwrap_or(contest.metric);
                let other = rivals
                    .get(&rival.blanked(&cell.id))
                    .ok_or_else(|| format!("{}: {rival} did not run beside it", cell.id))?;
                let (ours, theirs) = (figure(metric, cell)?, figure(metric, other)?);
                let demands_more = is_ceiling || !bound.upper;
                refuse_lower_bound(metric, if demands_more { other } else { cell })?;
                let ratio = match is_ceiling {
                    true => metric.advantage(theirs, ours),
                    false => metric.advantage(ours, theirs),
                };
                let found = format!("{} {rival}", units::times(ratio));
                (ratio.is_finite() && bound.admits(ratio), found)
            }
        };
        kept.then_some(()).ok_or(format!("{}: {found}", cell.id))
    }
}

/// For a figure that would help a budget to pass by being too low.
fn refuse_lower_bound(metric: Metric, cell: &Cell) -> Result<(), String> {
    match metric.is_lower_bound(cell) {
        true => Err(format!(
            "{}: its {} is only a lower bound",
            cell.id,
            metric.name()
        )),
        false => Ok(()),
    }
}

impl Results {
    /// Checks `budgets`, stores how each fared, and tells whether all were met.
    pub fn check_budgets(&mut self, budgets: &[Budget]) -> bool {
        let contests = contests(&self.cells);
        let check = |budget: &Budget| {
            let rivals = budget.rivals(&self.cells);
            let (mut cells, mut misses) = (0, Vec::new());
            for contest in &contests {
                for cell in contest.cells().filter(|cell| budget.covers(cell)) {
                    cells += 1;
                    misses.extend(budget.check(cell, contest, &rivals).err());
                }
            }
            if cells == 0 {
                misses.push("it applies to no cell of this run".to_owned());
            }
            BudgetCheck {
                budget: budget.text.clone(),
                met: misses.is_empty(),
                cells,
                misses,
            }
        };
        self.budgets = budgets.iter().map(check).collect();
        // A budget's cells may all be another shard's. The merged run is checked again.
        if self.shard.as_ref().is_some_and(|shard| shard.count > 1) {
            self.budgets.retain(|check| check.cells > 0);
        }
        self.budgets.iter().all(|check| check.met)
    }
}

impl FromStr for Budget {
    type Err = BadBudget;

    fn from_str(text: &str) -> Result<Self, BadBudget> {
        parse::budget(text)
    }
}

impl TryFrom<String> for Budget {
    type Error = BadBudget;

    fn try_from(text: String) -> Result<Self, BadBudget> {
        text.parse()
    }
}

impl From<Budget> for String {
    fn from(budget: Budget) -> Self {
        budget.text
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
