//! Answers, ahead of time, the keys that the bindings themselves spell out.
//!
//! `md.xnas.ACME.*` and `md.*.ACME.trade` together spell `md.xnas.ACME.trade`. Where most patterns
//! take part in such a key, those keys are likely to be the traffic, and one whole-key lookup
//! answers them. One position with few words, such as the kind of event, is filled in with each.
//!
//! This is no cache: it never learns from a lookup. Other keys take the long way.

use crate::literal::{Hits, Literal};
use crate::patterns::{FIRST_WORD, Groups, HASH, Patterns, STAR};
use crate::shapes::Overlaps;
use crate::simd::{BLOCK, Blocks, Kernel, Level, Simd, prefetch_keys};
use crate::tables::{Jagged, NO_HIT};
use crate::{Answers, Destination, Matcher, Scratch};

/// A shortcut that would store more destinations than this is not made.
const ROOM_PER_BINDING: usize = 8;

/// A position with more words than this is no enumeration, and is not guessed.
const MOST_GUESSES: usize = 8;

/// A position's few words are taken to be all there are, once each is used this often on average.
const USES_PER_WORD: usize = 3;
/// Fewer patterns say too little about the traffic.
const FEWEST_PATTERNS: usize = 16;

/// A position, and the number of a word that keys may have there.
type Guess = (usize, u32);

struct Shortcut {
    spelled: Literal,
    long_way: Box<dyn Matcher>,
}

/// The answers that came the long way.
#[derive(Default)]
pub(crate) struct Work(Answers);

/// The keys that overlapping patterns spell together, if most wildcard patterns take part.
pub(crate) fn spelled_together(patterns: &Patterns<'_>, overlaps: &Overlaps) -> Option<Jagged<u8>> {
    let (mut keys, mut words) = (Jagged::default(), Vec::new());
    let mut spelling = vec![false; patterns.len()];
    for overlap in overlaps.iter() {
        if spell(patterns, overlap, None, &mut words).is_some() {
            keys.push(words.join(&patterns.separator));
            for &pattern in overlap {
                spelling[pattern as usize] = true;
            }
        }
    }
    let wild = patterns.symbols.iter().zip(spelling);
    let wild = wild.filter(|(pattern, _)| pattern.iter().any(|&symbol| symbol < FIRST_WORD));
    if 2 * wild.clone().filter(|(_, spelling)| *spelling).count() <= wild.count() {
        return None;
    }

    for guess in guesses(patterns) {
        for overlap in overlaps.iter() {
            if spell(patterns, overlap, Some(guess), &mut words).is_some() {
                keys.push(words.join(&patterns.separator));
            }
        }
    }
    Some(keys)
}

/// The keys that patterns spell alone, if two in three do. A `*` may stand for an enumeration.
pub(crate) fn spelled_alone(patterns: &Patterns<'_>) -> Option<Jagged<u8>> {
    let positions = words_by_position(patterns);
    let is_enumeration = |position: usize| {
        let Position { guesses, literals } = &positions[position];
        guesses.len() <= MOST_GUESSES / 2 && *literals >= USES_PER_WORD * guesses.len().max(1)
    };
    // The position of each such pattern's only `*`, if it has one.
    let spellers = patterns
        .symbols
        .iter()
        .zip(0..)
        .filter_map(|(pattern, nth)| {
            let mut wildcards = (0..pattern.len()).filter(|&at| pattern[at] < FIRST_WORD);
            match (wildcards.next(), wildcards.next()) {
                (None, _) => Some((nth, None)),
                (Some(at), None) if pattern[at] == STAR && is_enumeration(at) => {
                    Some((nth, Some(at)))
                }
                _ => None,
            }
        });
    if patterns.len() < FEWEST_PATTERNS || 3 * spellers.clone().count() < 2 * patterns.len() {
        return None;
    }
    let (mut keys, mut words) = (Jagged::default(), Vec::new());
    for (nth, star) in spellers {
        let guesses = star.iter().flat_map(|&at| &positions[at].guesses);
        for guess in guesses
            .copied()
            .map(Some)
            .chain(star.is_none().then_some(None))
        {
            spell(patterns, &[nth], guess, &mut words)?;
            keys.push(words.join(&patterns.separator));
        }
    }
    Some(keys)
}

/// `long_way`, which holds `patterns`, behind a table of its answers to `keys`.
///
/// It comes back as the error if there are no keys, or the table would take too much room.
pub(crate) fn in_front_of(
    long_way: Box<dyn Matcher>,
    (patterns, keys): (&Patterns<'_>, Option<Jagged<u8>>),
    level: Level,
) -> Result<Box<dyn Matcher>, Box<dyn Matcher>> {
    match keys.and_then(|keys| table(&*long_way, patterns, &keys)) {
        Some(spelled) => Ok(level.compile(Shortcut { spelled, long_way })),
        None => Err(long_way),
    }
}

fn table(matcher: &dyn Matcher, patterns: &Patterns<'_>, keys: &Jagged<u8>) -> Option<Literal> {
    let mut texts: Vec<&[u8]> = keys.iter().collect();
    texts.sort_unstable();
    texts.dedup();
    // The matcher itself answers, so a key that was spelled amiss costs room but is never wrong.
    let (mut scratch, mut destinations) = (Scratch::default(), Jagged::default());
    for key in &texts {
        destinations.push(matcher.match_key(key, &mut scratch).iter().copied());
        if destinations.items().len() > ROOM_PER_BINDING * patterns.bindings() {
            return None;
        }
    }
    Literal::new(&Groups {
        texts,
        destinations,
    })
    .ok()
}

/// What the patterns have at one position.
#[derive(Clone, Default)]
struct Position {
    /// Its distinct words, up to one more than [`MOST_GUESSES`].
    guesses: Vec<Guess>,
    literals: usize,
}

/// A position counts from the start, so each pattern is read up to its first `#`.
fn words_by_position(patterns: &Patterns<'_>) -> Vec<Position> {
    let longest = patterns.symbols.iter().map(<[u32]>::len).max();
    let mut positions = vec![Position::default(); longest.unwrap_or(0)];
    for pattern in patterns.symbols.iter() {
        let fixed = pattern.iter().take_while(|&&symbol| symbol != HASH);
        for (at, (symbol, position)) in fixed.zip(&mut positions).enumerate() {
            let Some(word) = symbol.checked_sub(FIRST_WORD) else {
                continue;
            };
            position.literals += 1;
            if position.guesses.len() <= MOST_GUESSES && !position.guesses.contains(&(at, word)) {
                position.guesses.push((at, word));
            }
        }
    }
    positions
}

/// Each word of the position that has the fewest, where there is a choice at all.
fn guesses(patterns: &Patterns<'_>) -> Vec<Guess> {
    let all = words_by_position(patterns).into_iter().map(|it| it.guesses);
    let few = all.filter(|seen| (2..=MOST_GUESSES).contains(&seen.len()));
    few.min_by_key(Vec::len).unwrap_or_default()
}

/// Sets `words` to the only key that all of `overlap` match, if they and `guess` leave no choice.
fn spell<'a>(
    patterns: &Patterns<'a>,
    overlap: &[u32],
    guess: Option<Guess>,
    words: &mut Vec<&'a [u8]>,
) -> Option<()> {
    let overlap = overlap.iter().map(|&one| &patterns.symbols[one as usize]);
    let fixed = overlap
        .clone()
        .find(|pattern| pattern.last() != Some(&HASH))?;
    words.clear();
    for position in 0..fixed.len() {
        let literal = |pattern: &[u32]| pattern.get(position)?.checked_sub(FIRST_WORD);
        let word = match (overlap.clone().find_map(literal), guess) {
            (None, Some((at, word))) if at == position => word,
            // That key is spelled without the guess.
            (Some(_), Some((at, _))) if at == position => return None,
            (word, _) => word?,
        };
        words.push(patterns.words[word as usize]);
    }
    Some(())
}

/// Appends the answers of a block of keys, of which `long_way` gets those that are not known.
///
/// `late` is working space. `push_known` appends the answer of a key that `is_known`.
#[inline(always)]
pub(crate) fn answer_in_order(
    (long_way, keys): (&dyn Matcher, &[&[u8]]),
    (scratch, late, answers): (&mut Scratch, &mut Answers, &mut Answers),
    is_known: impl Fn(usize) -> bool,
    push_known: impl Fn(usize, &mut Scratch, &mut Answers),
) {
    let (mut others, mut count) = ([&[][..]; BLOCK], 0);
    for (nth, &key) in keys.iter().enumerate() {
        others[count] = key;
        count += usize::from(!is_known(nth));
    }
    late.clear();
    long_way.match_batch(&others[..count], scratch, late);
    let mut next_late = 0;
    for nth in 0..keys.len() {
        if is_known(nth) {
            push_known(nth, scratch, answers);
        } else {
            answers.push(late.get(next_late));
            next_late += 1;
        }
    }
}

impl Kernel for Shortcut {
    #[inline(always)]
    fn one<'a>(&'a self, _: impl Simd, key: &[u8], scratch: &'a mut Scratch) -> &'a [Destination] {
        match self.spelled.find(key) {
            [] => self.long_way.match_key(key, scratch),
            found => found,
        }
    }

    #[inline(always)]
    fn block(
        &self,
        _: impl Simd,
        [keys, later]: Blocks<'_>,
        scratch: &mut Scratch,
        answers: &mut Answers,
    ) {
        prefetch_keys(later);
        let mut hits: Hits = [NO_HIT; _];
        self.spelled.find_all(keys, &mut hits);
        let mut late = std::mem::take(&mut scratch.shortcut.0);
        answer_in_order(
            (&*self.long_way, keys),
            (scratch, &mut late, answers),
            |nth| hits[nth] != NO_HIT,
            |nth, _, answers| self.spelled.answer(&hits, nth, answers),
        );
        scratch.shortcut.0 = late;
    }

    fn describe(&self) -> String {
        let long_way = self.long_way.strategy().unwrap_or_default();
        format!("{}, then {long_way}", self.spelled.describe())
    }
}
