//! The cache of recent keys never changes an answer, and steps aside when keys do not repeat.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use routebench_matcher::{Answers, Binding, CacheUse, DEFAULT, Matcher, REFERENCE, Scratch};

fn sorted(destinations: &[u32]) -> Vec<u32> {
    let mut sorted = destinations.to_vec();
    sorted.sort_unstable();
    sorted
}

/// Keys of up to 300 bytes, many of which differ from another in one byte or only in length.
fn key(nth: u32) -> Vec<u8> {
    let filler = "x".repeat(nth as usize % 150);
    format!("{}.{filler}{}{filler}.{}", nth % 3, nth / 150, nth % 5).into_bytes()
}

/// Looks up `count` random keys of `distinct`, with two matchers that share the scratch space.
fn look_up(scratch: &mut Scratch, distinct: u32, count: usize) -> CacheUse {
    let wide = (10..90).map(|id| Binding::new("1.#", id));
    let first = Vec::from_iter(wide.chain([Binding::new("#.2", 0), Binding::new("0.*.*", 1)]));
    let sets = [first, vec![Binding::new("*.*.2", 7)]];
    let matchers = sets.map(|set| [DEFAULT, REFERENCE].map(|kind| kind.build(&set).unwrap()));
    let (mut random, before) = (Xoshiro256PlusPlus::seed_from_u64(3), scratch.cache_use());
    let (mut answers, mut other) = (Answers::default(), Scratch::default());
    for turn in 0..count / 100 {
        let [cached, reference]: &[Box<dyn Matcher>; 2] = &matchers[turn % 2];
        let keys = Vec::from_iter((0..100).map(|_| key(random.random_range(0..distinct))));
        let keys = Vec::from_iter(keys.iter().map(Vec::as_slice));
        answers.clear();
        cached.match_batch(&keys[..70], scratch, &mut answers);
        (keys[70..].iter()).for_each(|key| answers.push(cached.match_key(key, scratch)));
        for (key, answer) in keys.iter().zip(answers.iter()) {
            assert_eq!(sorted(answer), sorted(reference.match_key(key, &mut other)));
        }
    }
    scratch.cache_use() - before
}

#[test]
fn few_keys_are_answered_from_the_cache_whatever_matchers_came_before() {
    let mut scratch = Scratch::default();
    // The later rounds find the cache full of the answers of matchers that are gone.
    for _ in 0..8 {
        let CacheUse { lookups, hits } = look_up(&mut scratch, 200, 10_000);
        assert_eq!(lookups, 10_000);
        assert!(hits > 9_000, "{hits}");
    }
}

#[test]
fn more_keys_than_fit_are_soon_left_to_the_matcher() {
    for (distinct, most_hits) in [(3_000, 2_000), (u32::MAX, 0)] {
        let CacheUse { lookups, hits } = look_up(&mut Scratch::default(), distinct, 20_000);
        assert_eq!(lookups, 20_000);
        assert!(hits <= most_hits, "{hits}");
    }
}

#[test]
fn a_bypassed_cache_is_tried_again_and_then_holds_keys_that_come_in_a_fixed_order() {
    let keys = Vec::from_iter((0..2000).map(|nth| nth.to_string()));
    let (matcher, mut scratch) = (
        DEFAULT.build(&[Binding::new("*", 1)]).unwrap(),
        Scratch::default(),
    );
    let mut lap = || {
        let before = scratch.cache_use();
        (keys.iter())
            .for_each(|key| assert_eq!(matcher.match_key(key.as_bytes(), &mut scratch), [1]));
        (scratch.cache_use() - before).hits
    };
    let hits = Vec::from_iter((0..140).map(|_| lap()));
    assert!(hits[1] == 0 && hits[139] > 1990, "{hits:?}");
}

#[test]
fn it_can_be_left_out() {
    let (bindings, mut scratch) = ([Binding::new("*", 1)], Scratch::default());
    let matcher = DEFAULT.without_cache().build(&bindings).unwrap();
    (0..3).for_each(|_| assert_eq!(matcher.match_key(b"a", &mut scratch), [1]));
    assert_eq!(scratch.cache_use(), CacheUse::default());
}
