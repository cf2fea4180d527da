//! Which entrant is best over many contests.
//!
//! It is judged by the geometric mean, as counting wins would crown one that wins narrowly and
//! loses badly.

use indexmap::IndexMap;
use routebench_results::stats::geometric_mean;
use routebench_results::{AUTO, Cell, Contest, Metric, SMALLEST_LEAD, units};

use super::wording::{entrant, is_best, noun, same_structure, the_best};
use crate::document::Align::{Left, Right};
use crate::document::{Block, Entry, Table, Tone, listed, span};
use crate::figure::percent;
use crate::run::findings::Finding;
use crate::source::Source;

/// An entrant's cell in each contest that ranks it, by the contest's place.
type Record<'a> = IndexMap<usize, &'a Cell>;

/// One entrant against another, over the cases that both ran.
struct Gap {
    /// How many times better the first is.
    ratio: f64,
    /// Whether that is a lead: beyond the noise of all cases, and borne out by the decided ones.
    is_lead: bool,
    is_same_structure: bool,
}

impl Gap {
    fn between(contests: &[Contest<'_>], ours: &Record<'_>, theirs: &Record<'_>) -> Option<Self> {
        let (mut ratios, mut decided, mut variance) = (Vec::new(), Vec::new(), 0.0);
        let mut is_same_structure = true;
        for (&place, &cell) in ours {
            let (contest, Some(&other)) = (&contests[place], theirs.get(&place)) else {
                continue;
            };
            let ratio = contest.lead(cell, other)?;
            let is_decided = contest.beats(cell, other) || contest.beats(other, cell);
            is_same_structure &= contest.is_same_structure(cell, other);
            ratios.push(ratio);
            decided.push(if is_decided { ratio } else { 1.0 });
            let least = least_lead(contest.metric, cell, other).unwrap_or(1.0);
            variance += (ratio / least).ln().powi(2);
        }
        let ratio = geometric_mean(&ratios)?;
        // The cases' errors are independent, so they add in squares.
        let error = variance.sqrt() / ratios.len() as f64;
        Some(Self {
            ratio,
            is_lead: ratio.min(geometric_mean(&decided)?) >= SMALLEST_LEAD && ratio.ln() > error,
            is_same_structure,
        })
    }
}

/// The lead of `cell` over `other` if both intervals are read in favour of `other`.
fn least_lead(metric: Metric, cell: &Cell, other: &Cell) -> Option<f64> {
    let (ours, theirs) = metric.interval(cell).zip(metric.interval(other))?;
    Some(
        metric
            .advantage(ours.low, theirs.high)
            .min(metric.advantage(ours.high, theirs.low)),
    )
}

struct Standings<'r, 'a> {
    contests: &'r [Contest<'a>],
    /// Best first, and those that ran the most cases before all others.
    records: IndexMap<String, Record<'a>>,
}

impl<'r, 'a> Standings<'r, 'a> {
    fn new(contests: &'r [Contest<'a>]) -> Self {
        let mut records = IndexMap::<String, Record<'a>>::new();
        for (place, contest) in contests.iter().enumerate() {
            for &cell in &contest.ranked {
                records
                    .entry(entrant(contest, cell))
                    .or_default()
                    .insert(place, cell);
            }
        }
        let most = records.values().map(Record::len).max();
        let lag = |record: &Record<'_>| {
            let lags = record
                .iter()
                .filter_map(|(&place, cell)| contests[place].behind(cell));
            geometric_mean(&Vec::from_iter(lags)).unwrap_or(f64::MAX)
        };
        // The bits of positive numbers are in their order.
        records.sort_by_cached_key(|_, it| (Some(it.len()) < most, lag(it).to_bits()));
        let mut standings = Self { contests, records };
        // Of two that are one structure, neither is the better, and `auto` is the one that users get.
        if let Some(auto) = standings
            .records
            .get_index_of(AUTO)
            .filter(|&it| standings.is_complete(it))
            && standings.gap(auto).is_some_and(|gap| gap.is_same_structure)
        {
            standings.records.move_index(auto, 0);
        }
        standings
    }

    /// The first entrant against the one at `place`.
    fn gap(&self, place: usize) -> Option<Gap> {
        Gap::between(self.contests, &self.records[0], &self.records[place])
    }

    fn is_complete(&self, place: usize) -> bool {
        self.records[place].len() == self.records[0].len()
    }

    fn name(&self, place: usize) -> &str {
        self.records.get_index(place).map_or("", |(name, _)| name)
    }

    /// Whether the first entrant was given a case that it has no figure for.
    fn was_left_unranked(&self) -> bool {
        let mut others = (self.contests.iter().enumerate())
            .filter(|(place, _)| !self.records[0].contains_key(place));
        others.any(|(_, contest)| {
            contest
                .cells()
                .any(|it| entrant(contest, it) == self.name(0))
        })
    }

    /// Whether the first entrant leads another, and all that are not the same structure.
    fn has_sole_winner(&self) -> bool {
        let rivals = (1..self.records.len()).filter(|&place| self.is_complete(place));
        let gaps = Vec::from_iter(rivals.filter_map(|place| self.gap(place)));
        gaps.iter().any(|it| it.is_lead) && gaps.iter().all(|it| it.is_lead || it.is_same_structure)
    }

    /// A sentence for each entrant whose figures owe something to a cache.
    fn caches(&self) -> impl Iterator<Item = String> {
        self.records.iter().filter_map(|(name, record)| {
            let rates = Vec::from_iter(record.values().filter_map(|it| it.cache_hit_rate));
            let cases = units::plural(rates.len() as u64, "case");
            let share = span(rates.into_iter(), percent)?;
            Some(format!(
                "In {cases}, {name} answered {share} of its wildcard lookups from a cache."
            ))
        })
    }

    fn headline(&self, scope: &str) -> String {
        let (first, noun) = (self.name(0), noun(&self.contests[0]));
        let (mut twin, mut close, mut behind, mut is_qualified) = (None, Vec::new(), 0, false);
        for place in 1..self.records.len() {
            match self.gap(place) {
                Some(gap) if gap.is_lead => behind += 1,
                _ if !self.is_complete(place) => is_qualified = true,
                Some(gap) if gap.is_same_structure => twin = Some(self.name(place)),
                _ => close.push(self.name(place)),
            }
        }
        let first = match twin {
            Some(twin) if behind == 0 && close.is_empty() && !is_qualified => {
                return format!("In every case, {}.", same_structure(first, twin));
            }
            Some(twin) if first == AUTO => format!("{first} (which always chose {twin})"),
            Some(twin) => format!("{first} (the same structure as {twin})"),
            None => first.to_owned(),
        };
        let (cases, best) = (self.records[0].len(), the_best(self.contests[0].metric));
        match (close.is_empty(), behind) {
            (_, 0) => format!("{scope}, no {noun} is clearly {best}."),
            (false, ..) => format!(
                "{scope}, {first} is among {best}, with no clear lead over {}.",
                listed(close)
            ),
            (true, ..) => {
                let among = match is_qualified {
                    true if cases == self.contests.len() => {
                        " that is ranked in every case".to_owned()
                    }
                    true => format!(" that is ranked in {}", units::plural(cases as u64, "case")),
                    false if self.was_left_unranked() => {
                        let cases = units::plural(cases as u64, "case");
                        format!(" in the {cases} in which it is ranked")
                    }
                    false => String::new(),
                };
                format!(
                    "{scope}, {first} {}{among}.",
                    is_best(self.contests[0].metric, noun)
                )
            }
        }
    }

    fn row(&self, source: &Source<'_>, place: usize) -> Vec<Entry> {
        let (record, name) = (&self.records[place], self.name(place));
        let reverse = Gap::between(self.contests, record, &self.records[0]);
        let against = match self.gap(place) {
            _ if place == 0 => String::new(),
            None => "no case in common".to_owned(),
            Some(gap) if gap.is_same_structure => "the same structure".to_owned(),
            Some(gap) if gap.is_lead => format!("{} behind", units::times(gap.ratio)),
            Some(gap) if reverse.is_some_and(|it| it.is_lead) => {
                format!("{} ahead", units::times(1.0 / gap.ratio))
            }
            Some(gap) if gap.ratio >= 1.0 => {
                format!("undecided (measured {} behind)", units::times(gap.ratio))
            }
            Some(gap) => format!(
                "undecided (measured {} ahead)",
                units::times(1.0 / gap.ratio)
            ),
        };
        let unbeaten = record
            .iter()
            .filter(|&(&at, cell)| self.contests[at].is_winner(cell));
        let name = Entry {
            symbols: Vec::from_iter(
                (source.name(record[0]) == name).then(|| source.style(record[0])),
            ),
            ..Entry::new(name).toned(if place == 0 && self.has_sole_winner() {
                Tone::Good
            } else {
                Tone::Plain
            })
        };
        vec![
            name,
            against.into(),
            format!("{} of {}", record.len(), self.contests.len()).into(),
            unbeaten.count().to_string().into(),
        ]
    }
}

/// `contests` are two or more, of one dimension and metric. `scope` opens the headline.
pub(super) fn finding(source: &Source<'_>, contests: &[Contest<'_>], scope: &str) -> Finding {
    let standings = Standings::new(contests);
    let (first, metric) = (standings.name(0), contests[0].metric.name());
    let columns = [
        (noun(&contests[0]).to_owned(), Left),
        (format!("against {first}"), Left),
        ("cases ranked".to_owned(), Right),
        ("unbeaten in".to_owned(), Right),
    ];
    let rows = (0..standings.records.len()).map(|place| standings.row(source, place));
    let key = format!(
        "Each ratio compares {metric}, as a geometric mean over the cases in which both are ranked."
    );
    Finding {
        evidence: vec![
            Block::Table(Table::new(columns, vec![rows.collect()])),
            Block::Caption(Vec::from_iter([key].into_iter().chain(standings.caches())).join(" ")),
        ],
        ..Finding::new(standings.headline(scope))
    }
}
