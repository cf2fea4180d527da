//! Stage `match`: keys go straight to one matcher.

use std::ops::Range;
use std::sync::Arc;

use routebench_engine::Message;
use routebench_matcher::{Answers, CacheUse, Matcher, MatcherKind, RewriteKeys, Scratch};
use routebench_workload::{MatchStage, Pool, Workload};

use crate::lookup::{Answer, Probe, Stopwatch, Timing, checksum};
use crate::{Halt, Lookup, MessageFeed, Messages, Pass, Subject, recycle};

self_cell::self_cell!(
    /// The patterns and keys of one topic exchange, with the workload that they lie in.
    pub(super) struct Topic {
        owner: Arc<Workload>,
        #[covariant]
        dependent: MatchStage,
    }
);

impl Topic {
    pub(super) fn of(workload: &Arc<Workload>) -> Result<Arc<Self>, Halt> {
        let topic = Self::try_new(workload.clone(), |workload| workload.match_stage());
        Ok(Arc::new(
            topic.map_err(|none| Halt::Declined(none.to_string()))?,
        ))
    }
}

/// A topic exchange's keys, in the syntax of one matcher.
#[derive(Clone)]
pub(super) struct Keys {
    topic: Arc<Topic>,
    rewrite: Option<RewriteKeys>,
    /// The whole pool rewritten at once, where its keys stay the same from lap to lap.
    rewritten: Option<Arc<Pool>>,
}

impl Keys {
    pub(super) fn new(workload: &Arc<Workload>, kind: MatcherKind) -> Result<Self, Halt> {
        let mut keys = Self {
            topic: Topic::of(workload)?,
            rewrite: kind.key_rewriter(workload.syntax()),
            rewritten: None,
        };
        let pool = &workload.pool;
        // A floor looks up keys that it holds, so new ones would be of no use to it.
        if keys.rewrite.is_some() && (kind.floor || !pool.never_repeats()) {
            let all = Vec::from_iter(pool.keys(0..pool.len()));
            keys.rewritten = Some(Arc::new(keys.in_own_syntax(&all, |all| {
                all.iter().map(|key| Message::new("", key)).collect()
            })?));
        }
        Ok(keys)
    }

    fn in_own_syntax<T>(
        &self,
        keys: &[&[u8]],
        work: impl FnOnce(&[&[u8]]) -> T,
    ) -> Result<T, Halt> {
        let Some(rewrite) = self.rewrite else {
            return Ok(work(keys));
        };
        let rewritten = rewrite(&self.topic.borrow_dependent().bindings, keys);
        if rewritten.len() != keys.len() {
            return Err(Halt::failed("rewrite_keys must give one key for each key"));
        }
        Ok(work(&Vec::from_iter(rewritten.iter().map(Vec::as_slice))))
    }
}

pub(super) struct MatcherSubject {
    matcher: Arc<dyn Matcher>,
    keys: Keys,
}

impl MatcherSubject {
    pub(super) fn build(keys: &Keys, kind: MatcherKind) -> Result<Arc<dyn Subject>, Halt> {
        let (workload, stage) = (keys.topic.borrow_owner(), keys.topic.borrow_dependent());
        Ok(Arc::new(Self {
            matcher: kind.build_for(workload.syntax(), &stage.bindings)?.into(),
            keys: keys.clone(),
        }))
    }
}

impl Subject for MatcherSubject {
    fn lookup(&self) -> Result<Box<dyn Lookup>, Halt> {
        Ok(Box::new(MatchLookup {
            matcher: self.matcher.clone(),
            feed: MessageFeed::new(self.keys.topic.borrow_owner().clone()),
            keys: self.keys.clone(),
            spare: Vec::new(),
            space: Default::default(),
        }))
    }
}

struct MatchLookup {
    matcher: Arc<dyn Matcher>,
    feed: MessageFeed,
    keys: Keys,
    spare: Vec<&'static [u8]>,
    space: (Scratch, Answers),
}

impl Lookup for MatchLookup {
    fn answer(&mut self, probes: &[Probe], pass: Pass) -> Result<Vec<Answer>, Halt> {
        let (matcher, (scratch, answers)) = (&*self.matcher, &mut self.space);
        let keys = Vec::from_iter(probes.iter().map(|probe| probe.key.as_slice()));
        self.keys.in_own_syntax(&keys, |keys| {
            if pass == Pass::Batch {
                answers.clear();
                matcher.match_batch(keys, scratch, answers);
                return answers.iter().map(Answer::matched).collect();
            }
            let answer = |key: &&[u8]| Answer::matched(matcher.match_key(key, scratch));
            keys.iter().map(answer).collect()
        })
    }

    fn time(
        &mut self,
        pass: Pass,
        positions: Range<u64>,
        watch: &mut Stopwatch,
    ) -> Result<Timing, Halt> {
        let matcher = &*self.matcher;
        let mut time = |keys: &[&[u8]]| {
            watch.time(
                pass,
                (&mut self.space, keys),
                |(scratch, _), key| checksum(matcher.match_key(key, scratch)),
                |(scratch, answers), batch| {
                    answers.clear();
                    matcher.match_batch(batch, scratch, answers);
                    checksum(answers.destinations())
                },
            )
        };
        let mut keys = recycle(std::mem::take(&mut self.spare));
        let timing = if let Some(pool) = &self.keys.rewritten {
            Messages::new(pool, positions).append_keys_to(&mut keys);
            Ok(time(&keys))
        } else {
            self.feed.at(positions).append_keys_to(&mut keys);
            self.keys.in_own_syntax(&keys, time)
        };
        self.spare = recycle(keys);
        timing
    }

    fn strategy(&self) -> Option<String> {
        self.matcher.strategy()
    }

    fn cache_use(&self) -> CacheUse {
        self.space.0.cache_use()
    }
}
