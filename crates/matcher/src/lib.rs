//! Topic matchers for AMQP, MQTT and NATS, behind one trait. The default [`Syntax`] is RabbitMQ's.
//!
//! A matcher is built once from all its bindings and never changes, so any number of threads can
//! share it. Whatever a lookup needs to write lives in the caller's [`Scratch`].
//!
//! ```
//! use routebench_matcher::{Binding, Registry, Scratch};
//!
//! let bindings = [Binding::new("order.*.created", 0), Binding::new("order.eu.#", 1)];
//! let matcher = Registry::default().find("trie")?.build(&bindings)?;
//! let mut scratch = Scratch::default();
//! assert_eq!(matcher.match_key(b"order.eu.paid", &mut scratch), [1]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(test)]
mod agreement;
mod answers;
mod cache;
mod literal;
mod patterns;
mod registry;
mod reserved;
mod scratch;
mod shortcut;
mod simd;
mod split;
mod syntax;
mod tables;
pub mod topic;
mod union;
mod word_hasher;
mod words;

pub use answers::Answers;
pub use cache::CacheUse;
pub use literal::LITERAL;
pub use registry::{BuildError, MatcherKind, Registry, RewriteKeys, UnknownMatcher};
pub use scratch::{DestinationSet, Scratch};
pub use syntax::{Syntax, SyntaxError, UnknownSyntax};
pub use word_hasher::{WordHasher, WordHashes};

/// Declares each module and lists its `KIND`. The name and the `if` are for rustfmt, which looks
/// for modules in no other macro.
macro_rules! cfg_if {
    (if #[cfg(true)] { $(mod $matcher:ident;)* }) => {
        $(mod $matcher;)*
        /// The built-in matchers.
        pub const BUILT_IN: &[MatcherKind] = &[$($matcher::KIND),*];
    };
}

// A new matcher is one file and one line here.
cfg_if! {
    if #[cfg(true)] {
        mod linear;
        mod trie;
        mod automaton;
        mod shapes;
        mod anchors;
        mod shift_and;
        mod auto;
    }
}

/// The matcher that an engine uses unless told otherwise.
pub const DEFAULT: MatcherKind = auto::KIND;

/// The matcher that others are checked against. It is itself checked against [`GROUND_TRUTH`].
pub const REFERENCE: MatcherKind = trie::KIND;

/// The matcher that restates the rules most plainly.
pub const GROUND_TRUTH: MatcherKind = linear::KIND;

/// An opaque id of a queue or an exchange.
///
/// Keep ids dense, and below 2^31: a [`Scratch`] holds up to four bytes for each id below the highest it has met.
pub type Destination = u32;

/// A pattern and where its matches go. Repeating a binding is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binding<'a> {
    /// Words and wildcards, in the [`Syntax`] that the matcher is built for.
    pub pattern: &'a [u8],
    /// What a matching key is answered with.
    pub destination: Destination,
}

impl<'a> Binding<'a> {
    /// Binds `pattern`, as text or bytes, to `destination`.
    pub fn new(pattern: &'a (impl AsRef<[u8]> + ?Sized), destination: Destination) -> Self {
        let pattern = pattern.as_ref();
        Self {
            pattern,
            destination,
        }
    }
}

/// Finds the destinations whose patterns match a key.
///
/// Keys and patterns are bytes of any length: AMQP stops at 255, but a `CC` header does not.
pub trait Matcher: Send + Sync {
    /// The matching destinations, each once, in no particular order.
    fn match_key<'a>(&'a self, key: &[u8], scratch: &'a mut Scratch) -> &'a [Destination];

    /// Appends to `answers` what [`match_key`](Self::match_key) gives for each key, in order.
    ///
    /// Seeing many keys at once lets a matcher overlap their cache misses.
    fn match_batch(&self, keys: &[&[u8]], scratch: &mut Scratch, answers: &mut Answers) {
        for key in keys {
            answers.push(self.match_key(key, scratch));
        }
    }

    /// How this matcher decided to handle its bindings, if it had a choice.
    fn strategy(&self) -> Option<String> {
        None
    }
}
