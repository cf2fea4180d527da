//! Holds every matcher, on every instruction set, equal to the plain rule on random inputs.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use crate::automaton::Automaton;
use crate::patterns::Patterns;
use crate::simd::Level;
use crate::{
    Answers, BUILT_IN, Binding, GROUND_TRUTH, Matcher, Scratch, Syntax, auto, literal, shapes,
};

/// A binding that owns its pattern.
type Owned = (Vec<u8>, u32);

/// Each registered matcher, and each compiled one on each instruction set and budget.
fn every_matcher(bindings: &[Binding<'_>]) -> Vec<(String, Box<dyn Matcher>)> {
    let registered = BUILT_IN
        .iter()
        .filter(|kind| kind.name != GROUND_TRUTH.name);
    let mut all: Vec<_> = registered
        .map(|kind| (kind.name.to_owned(), kind.build(bindings).unwrap()))
        .collect();
    let patterns = Patterns::new(Syntax::Amqp, bindings).unwrap();
    for level in Level::available() {
        for budget in [1 << 14, 150, 0] {
            let automaton = level.compile(Automaton::new(&patterns, budget).unwrap());
            all.push((format!("automaton within {budget}, {level:?}"), automaton));
        }
        let anchors = crate::anchors::build(Syntax::Amqp, bindings, level).unwrap();
        all.push((format!("anchors, {level:?}"), anchors));
        let shift_and = crate::shift_and::build(Syntax::Amqp, bindings, level).unwrap();
        all.push((format!("shift-and, {level:?}"), shift_and));
        let shapes = shapes::build(Syntax::Amqp, bindings, level).unwrap();
        all.push((format!("shapes, {level:?}"), shapes));
        all.push((
            format!("auto, {level:?}"),
            auto::build(Syntax::Amqp, bindings, level, false).unwrap(),
        ));
    }
    all
}

fn sorted(destinations: &[u32]) -> Vec<u32> {
    let mut sorted = destinations.to_vec();
    sorted.sort_unstable();
    sorted
}

fn assert_answers(name: &str, matcher: &dyn Matcher, keys: &[&[u8]], expected: &[Vec<u32>]) {
    let (mut scratch, mut answers) = (Scratch::default(), Answers::default());
    matcher.match_batch(keys, &mut scratch, &mut answers);
    assert_eq!(answers.len(), keys.len(), "{name}");
    for ((key, expected), batched) in keys.iter().zip(expected).zip(answers.iter()) {
        let shown = key.escape_ascii();
        assert_eq!(&sorted(batched), expected, "{name}, batch: {shown}");
        let single = sorted(matcher.match_key(key, &mut scratch));
        assert_eq!(&single, expected, "{name}, single: {shown}");
    }
}

fn borrowed(bindings: &[Owned]) -> Vec<Binding<'_>> {
    bindings
        .iter()
        .map(|one| Binding::new(&one.0, one.1))
        .collect()
}

fn assert_agreement(bindings: &[Owned], keys: &[Vec<u8>]) {
    let bindings = borrowed(bindings);
    let keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
    let (truth, mut scratch) = (GROUND_TRUTH.build(&bindings).unwrap(), Scratch::default());
    let answer = |key: &&[u8]| sorted(truth.match_key(key, &mut scratch));
    let expected: Vec<_> = keys.iter().map(answer).collect();
    for (name, matcher) in every_matcher(&bindings) {
        assert_answers(&name, &*matcher, &keys, &expected);
    }
}

/// Words that differ late, in length alone, or in bytes that padding could be confused with.
fn awkward_words() -> Vec<Vec<u8>> {
    let mut words: Vec<Vec<u8>> = [&b""[..], b"a", b"a\0", b"\0", b"\xff", b"**", b"a#", b"/"]
        .map(Vec::from)
        .into();
    for len in [3, 7, 8, 15, 16, 17, 32, 33, 63, 64, 130] {
        words.push(vec![b'w'; len]);
        words.push([&vec![b'w'; len - 1][..], b"x"].concat());
    }
    words
}

/// The proportions of one random workload.
#[derive(Debug)]
struct Recipe {
    bindings: usize,
    destinations: u32,
    vocabulary: usize,
    most_words: usize,
    stars: f64,
    inner_hashes: f64,
    last_hashes: f64,
    repeats: f64,
}

impl Recipe {
    fn draw(rng: &mut impl Rng, bindings: usize) -> Self {
        Self {
            bindings,
            destinations: *[3, 50, 5000].choose(rng).unwrap(),
            vocabulary: *[1, 2, 4, 12, 300].choose(rng).unwrap(),
            most_words: *[2, 4, 4, 7, 7, 20, 70].choose(rng).unwrap(),
            stars: *[0.0, 0.2, 0.6].choose(rng).unwrap(),
            inner_hashes: *[0.0, 0.0, 0.02, 0.3].choose(rng).unwrap(),
            last_hashes: *[0.0, 0.3].choose(rng).unwrap(),
            repeats: *[0.0, 0.2, 0.9].choose(rng).unwrap(),
        }
    }

    /// Bindings, and keys that match them, nearly match them or are unrelated.
    fn cook(&self, rng: &mut impl Rng) -> (Vec<Owned>, Vec<Vec<u8>>) {
        let mut words = awkward_words();
        words.shuffle(rng);
        words.extend((0..self.vocabulary).map(|nth| format!("n{nth}").into_bytes()));
        let (known, others) = words.split_at(self.vocabulary);
        let mut patterns: Vec<Vec<&[u8]>> = Vec::new();
        while patterns.len() < self.bindings {
            let earlier = patterns
                .choose(rng)
                .filter(|_| rng.random_bool(self.repeats));
            let pattern = earlier.cloned().unwrap_or_else(|| self.pattern(rng, known));
            patterns.push(pattern);
        }
        let keys = (0..70).map(|_| {
            let mut key: Vec<&[u8]> = Vec::new();
            for &word in patterns.choose(rng).map_or(&[&b"#"[..]][..], Vec::as_slice) {
                match word {
                    b"#" => key.extend((0..rng.random_range(0..4)).map(|_| pick(rng, known))),
                    b"*" => key.push(pick(rng, known)),
                    literal => key.push(literal),
                }
            }
            let at = rng.random_range(0..=key.len());
            match rng.random_range(0..10) {
                0 => key.truncate(at),
                1 => key.insert(at, pick(rng, known)),
                2 if at < key.len() => key[at] = pick(rng, others),
                3 if at < key.len() => key[at] = [b"*", b"#"][at % 2],
                _ => {}
            }
            key.join(&b'.')
        });
        let keys = keys.collect();
        let bind = |words: &Vec<&[u8]>| (words.join(&b'.'), rng.random_range(0..self.destinations));
        (patterns.iter().map(bind).collect(), keys)
    }

    fn pattern<'a>(&self, rng: &mut impl Rng, words: &'a [Vec<u8>]) -> Vec<&'a [u8]> {
        let word = |_| match () {
            () if rng.random_bool(self.inner_hashes) => &b"#"[..],
            () if rng.random_bool(self.stars) => b"*",
            () => pick(rng, words),
        };
        let mut pattern: Vec<_> = (0..self.most_words).map(word).collect();
        pattern.truncate(rng.random_range(0..=2 * self.most_words));
        pattern.extend(rng.random_bool(self.last_hashes).then_some(&b"#"[..]));
        pattern
    }
}

fn pick<'a>(rng: &mut impl Rng, words: &'a [Vec<u8>]) -> &'a [u8] {
    words.choose(rng).unwrap()
}

#[test]
fn matchers_agree_on_workloads_of_every_proportion() {
    let workloads =
        std::env::var("ROUTEBENCH_WORKLOADS").map_or(48, |count| count.parse().unwrap());
    for seed in 0..workloads {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let bindings = [0, 1, 5, 20, 40, 90, 300, 1500][seed as usize % 8];
        let (bindings, keys) = Recipe::draw(&mut rng, bindings).cook(&mut rng);
        assert_agreement(&bindings, &keys);
    }
}

#[test]
fn matchers_agree_on_tables_that_outgrow_the_cache() {
    let pattern = |nth: u32| match nth % 3 {
        0 => format!("*.tenant{nth}.#"),
        1 => format!("a{}.*.b{}.c{}", nth % 7, nth % 11, nth % 97),
        _ => format!("a{}.tenant{}", nth % 7, nth - 2),
    };
    let bindings: Vec<_> = (0..15_000)
        .map(|nth| (pattern(nth).into_bytes(), nth / 2))
        .collect();
    let key = |nth: u32| {
        pattern(nth * 149)
            .replace('*', "a2")
            .replace(".#", "")
            .into_bytes()
    };
    assert_agreement(&bindings, &(0..70).map(key).collect::<Vec<_>>());
}

/// Long patterns and wide answers reach the floating probes and the ways to merge long lists.
#[test]
fn matchers_agree_on_names_bound_anywhere_in_a_path() {
    let name = |nth: u32| format!("{}{}", "folder-".repeat(nth as usize % 7), nth % 500);
    let pattern = |nth: u32| match nth % 6 {
        0 => format!("#.{}.#", name(nth % 40)),
        1 => format!("root.#.{}.*.{}.#", name(nth), name(nth + 2)),
        2 => format!("#.{}.#.{}.#", name(nth), name(nth + 3)),
        3 => format!("*.*.#.{}.{}.#.*", name(nth), name(nth + 1)),
        4 => format!("root.#.{}", name(nth)),
        _ => format!("root.{}.#", name(nth % 4)),
    };
    // Ids that differ only in their upper half look alike to the quick test for repeats.
    let bindings: Vec<_> = (0..1500)
        .map(|nth| (pattern(nth).into_bytes(), nth % 301 + ((nth % 2) << 16)))
        .collect();
    let key = |nth: u32| {
        let names = (nth * nth % 900..).take(nth as usize % 21).map(name);
        names
            .fold("root".to_owned(), |key, name| key + "." + &name)
            .into_bytes()
    };
    assert_agreement(&bindings, &(0..100).map(key).collect::<Vec<_>>());
}

/// Some masks take a length modulo 256, and the small dictionary hashes only a word's two ends.
#[test]
fn matchers_agree_on_words_that_only_start_or_end_alike() {
    let long = |middle: &str| format!("same-start-{middle}-same-ending");
    for bound in [
        vec!["a".into()],
        vec![long("x")],
        vec![long("x"), long("y")],
    ] {
        let pattern = |(word, id)| (format!("#.{word}.#").into_bytes(), id);
        let bindings: Vec<_> = bound.iter().zip(0..).map(pattern).collect();
        let longer = (250..262).map(|more| bound[0].clone() + &"\0".repeat(more));
        let keys = longer.chain(["a".into(), long("x"), long("y"), long("z")]);
        assert_agreement(&bindings, &Vec::from_iter(keys.map(String::into_bytes)));
    }
}

fn text(alphabet: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(alphabet), 0..12)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn matchers_agree_on_arbitrary_bytes(
        bindings in prop::collection::vec((text(b"a.*.#.\xff"), 0..6u32), 0..12),
        keys in prop::collection::vec(text(b"aa..*#\xff"), 0..40),
    ) {
        assert_agreement(&bindings, &keys);
    }

    #[test]
    fn matchers_agree_in_mqtt_and_nats(
        mut bindings in prop::collection::vec((text(b"a$./+#*>"), 0..6u32), 0..60),
        keys in prop::collection::vec(text(b"aa$..//*#"), 0..40),
    ) {
        bindings.extend(["+/#", "$/+", "*.>"].map(|pattern| (pattern.into(), 6)));
        let keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
        for syntax in [Syntax::Mqtt, Syntax::Nats] {
            let mut valid = borrowed(&bindings);
            valid.retain(|binding| syntax.check_pattern(binding.pattern).is_ok());
            let truth = GROUND_TRUTH.build_for(syntax, &valid).unwrap();
            let answer = |key: &&[u8]| sorted(truth.match_key(key, &mut Scratch::default()));
            let expected: Vec<_> = keys.iter().map(answer).collect();
            for kind in BUILT_IN {
                let matcher = kind.build_for(syntax, &valid).unwrap();
                assert_answers(kind.name, &*matcher, &keys, &expected);
            }
        }
    }

    #[test]
    fn the_literal_matcher_takes_wildcards_as_text(
        mut bindings in prop::collection::vec((text(b"a.#"), 0..6u32), 0..40),
        long in 0..300usize,
    ) {
        bindings.push((vec![b'*'; long], 7));
        let longer = vec![b'*'; long + 1];
        let texts = bindings.iter().map(|binding| &binding.0[..]);
        let keys: Vec<_> = texts.chain([&b"a"[..], b"", &longer]).collect();
        let equal = |key: &&[u8]| {
            let bound = bindings.iter().filter(|binding| binding.0 == *key);
            let distinct: std::collections::BTreeSet<_> = bound.map(|binding| binding.1).collect();
            distinct.into_iter().collect()
        };
        let expected: Vec<_> = keys.iter().map(equal).collect();
        let matcher = literal::build(&borrowed(&bindings), Level::best()).unwrap();
        assert_answers("literal", &*matcher, &keys, &expected);
    }
}
