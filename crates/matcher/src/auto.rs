//! Chooses and combines strategies, from the bindings alone and the same way every time.
//!
//! The first row that applies decides:
//!
//! | Bindings | Strategy |
//! |---|---|
//! | no wildcard | the whole-key table |
//! | together they spell out whole keys | those keys' answers in a table, in front of shapes |
//! | they fit in 1,024 bits | shift-and |
//! | a key reaches many queues, and a small automaton is deterministic | that automaton |
//! | any other | shapes or anchors, whichever is expected to cost less |
//!
//! Shift-and and anchors also get a table in front, where most patterns spell out keys alone.
//! All but the whole-key table stand behind each thread's cache of recent keys.

use crate::anchors::{Anchors, Plan};
use crate::automaton::{self, Automaton};
use crate::patterns::{FIRST_WORD, Patterns, STAR};
use crate::shapes::{self, Shapes};
use crate::shift_and::ShiftAnd;
use crate::simd::Level;
use crate::union::Union;
use crate::{
    Binding, BuildError, Matcher, MatcherKind, Scratch, Syntax, cache, literal, reserved, shortcut,
};

pub(crate) const KIND: MatcherKind = MatcherKind::for_syntaxes(
    "auto",
    "picks the structure that suits the bindings, and caches keys that repeat",
    &Syntax::ALL,
    |syntax, all| reserved::guard(syntax, all, |some| build(syntax, some, Level::best(), true)),
)
.with_uncached(|syntax, all| {
    reserved::guard(syntax, all, |some| {
        build(syntax, some, Level::best(), false)
    })
});

/// Past this many patterns, an automaton with wildcards no longer stays in cache.
const FEW_PATTERNS: usize = 4000;
/// From this many destinations a key, removing duplicates costs more than an automaton's walk.
const WIDE_FANOUT: usize = 6;
/// The same where anchors are in use, since they skip words that an automaton has to read.
const WIDE_FANOUT_OF_ANCHORS: usize = 24;
const SAMPLED_KEYS: usize = 64;
/// How many patterns may lend their words to a sampled key.
const DONORS: usize = 8;

// Costs, in the units of `Plan::cost`.
/// What anchors spend on a key before their first probe, and shapes do not.
const ANCHORS_OVERHEAD: f32 = 150.0;
/// Anchors do not beat shapes that read words for less than this, so they are not planned.
const CHEAP_WORDS: f32 = 520.0;
/// Up to here, two matchers that each read the key cannot beat one.
const CHEAP_ANCHORS: f32 = 1500.0;
/// Merging the answers of two matchers.
const UNION: f32 = 300.0;
/// Past this, no words are rare enough to be anchors, and the automaton's bound is the better one.
const COSTLY_ANCHORS: f32 = 7000.0;

type Built = Result<Box<dyn Matcher>, BuildError>;

pub(crate) fn build(syntax: Syntax, bindings: &[Binding<'_>], level: Level, cached: bool) -> Built {
    if !bindings.iter().any(|one| syntax.has_wildcard(one.pattern)) {
        return literal::build(bindings, level);
    }
    let matcher = for_wildcards(&Patterns::new(syntax, bindings)?, level)?;
    Ok(match cached {
        true => cache::in_front_of(matcher),
        false => matcher,
    })
}

fn for_wildcards(patterns: &Patterns<'_>, level: Level) -> Built {
    if patterns.symbols.iter().all(shapes::has_shape) {
        return for_shaped(patterns, level);
    }
    if let Some(small) = ShiftAnd::new(patterns) {
        return Ok(with_shortcut(level.compile(small), patterns, level));
    }
    let plan = Plan::new(patterns);
    if plan.cost > CHEAP_ANCHORS
        && let Some(divided) = divide(patterns, plan.cost, level)?
    {
        return Ok(divided);
    }
    for_any(patterns, &plan, level)
}

fn for_shaped(patterns: &Patterns<'_>, level: Level) -> Built {
    let (shapes, overlaps) = Shapes::new(patterns)?;
    let (cost, word_cost) = (shapes.cost(), shapes.word_cost());
    let keys = shortcut::spelled_together(patterns, &overlaps);
    let shapes = match shortcut::in_front_of(level.compile(shapes), (patterns, keys), level) {
        Ok(shortened) => return Ok(shortened),
        Err(shapes) => shapes,
    };
    if let Some(small) = ShiftAnd::new(patterns) {
        return Ok(with_shortcut(level.compile(small), patterns, level));
    }
    let plan = (word_cost > CHEAP_WORDS).then(|| Plan::new(patterns));
    if let Some(plan) = plan.filter(|plan| plan.cost + ANCHORS_OVERHEAD < cost) {
        drop(shapes);
        return for_any(patterns, &plan, level);
    }
    Ok(merged(&*shapes, patterns, WIDE_FANOUT, level).unwrap_or(shapes))
}

fn for_any(patterns: &Patterns<'_>, plan: &Plan, level: Level) -> Built {
    if plan.cost > COSTLY_ANCHORS {
        return automaton::compile(patterns, level);
    }
    let anchors = level.compile(Anchors::new(patterns, plan, level)?);
    let merged = merged(&*anchors, patterns, WIDE_FANOUT_OF_ANCHORS, level);
    Ok(merged.unwrap_or_else(|| with_shortcut(anchors, patterns, level)))
}

/// Shapes beside a matcher of the other patterns, if that is cheaper than `undivided`.
///
/// That takes very many shapes over common words, which only `shapes` compares in bulk.
fn divide(
    patterns: &Patterns<'_>,
    undivided: f32,
    level: Level,
) -> Result<Option<Box<dyn Matcher>>, BuildError> {
    let shapeless = patterns.subset(|one| !shapes::has_shape(one));
    if 2 * shapeless.len() >= patterns.len() {
        return Ok(None);
    }
    let (shapes, _) = Shapes::new(&patterns.subset(shapes::has_shape))?;
    let plan = Plan::new(&shapeless);
    if shapes.cost() + plan.cost.min(COSTLY_ANCHORS) + UNION >= undivided {
        return Ok(None);
    }
    let rest = match ShiftAnd::new(&shapeless) {
        Some(small) => level.compile(small),
        None => for_any(&shapeless, &plan, level)?,
    };
    Ok(Some(Box::new(Union([level.compile(shapes), rest]))))
}

fn with_shortcut(
    matcher: Box<dyn Matcher>,
    patterns: &Patterns<'_>,
    level: Level,
) -> Box<dyn Matcher> {
    let keys = shortcut::spelled_alone(patterns);
    shortcut::in_front_of(matcher, (patterns, keys), level).unwrap_or_else(|plain| plain)
}

/// A deterministic automaton, whose lists are merged, if `matcher` gives `wide` answers.
fn merged(
    matcher: &dyn Matcher,
    patterns: &Patterns<'_>,
    wide: usize,
    level: Level,
) -> Option<Box<dyn Matcher>> {
    if !(2..=FEW_PATTERNS).contains(&patterns.len()) || fanout(matcher, patterns) < wide {
        return None;
    }
    let automaton = Automaton::new(patterns, automaton::budget(patterns)).ok()?;
    automaton
        .is_deterministic()
        .then(|| level.compile(automaton))
}

/// The mean number of destinations, over keys made from some patterns with others' words as stars.
fn fanout(matcher: &dyn Matcher, patterns: &Patterns<'_>) -> usize {
    let chosen = (0..patterns.len()).step_by(patterns.len().div_ceil(SAMPLED_KEYS));
    let mut scratch = Scratch::default();
    let destinations = chosen.clone().map(|own| {
        let word = |position: usize| {
            let donors = (own..own + DONORS).map(|one| &patterns.symbols[one % patterns.len()]);
            let mut words = donors.filter_map(|one| one.get(position)?.checked_sub(FIRST_WORD));
            words
                .next()
                .map_or(&[][..], |word| patterns.words[word as usize])
        };
        let length = patterns.symbols[own]
            .iter()
            .filter(|&&symbol| symbol >= STAR)
            .count();
        let key = (0..length)
            .map(word)
            .collect::<Vec<_>>()
            .join(&patterns.separator);
        matcher.match_key(&key, &mut scratch).len()
    });
    destinations.sum::<usize>() / chosen.len()
}
