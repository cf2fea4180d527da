//! Names matchers, so that the command line, tests and benchmarks all see the same ones.

use crate::{BUILT_IN, Binding, Matcher, Syntax, SyntaxError};

type Build = fn(&[Binding<'_>]) -> Result<Box<dyn Matcher>, BuildError>;
type BuildFor = fn(Syntax, &[Binding<'_>]) -> Result<Box<dyn Matcher>, BuildError>;

#[derive(Clone, Copy, Debug)]
enum Builder {
    Amqp(Build),
    Several(&'static [Syntax], BuildFor),
}

/// Turns each key into the one that a matcher with another syntax is given in its place.
pub type RewriteKeys = fn(bindings: &[Binding<'_>], keys: &[&[u8]]) -> Vec<Vec<u8>>;

/// A matching algorithm: its name and how to build it.
#[derive(Clone, Copy, Debug)]
pub struct MatcherKind {
    /// What `--matchers` calls it.
    pub name: &'static str,
    /// One line on how it works.
    pub summary: &'static str,
    /// Set for a matcher that cannot read AMQP keys as they are, which an engine therefore cannot use.
    pub rewrite_keys: Option<RewriteKeys>,
    /// Whether it builds itself while it matches, so that its build includes a pass over the keys.
    pub lazy: bool,
    /// Whether it only shows a lower bound on cost. Its answers are neither checked nor ranked.
    pub floor: bool,
    builder: Builder,
    /// Builds it with no cache of recent keys, if it usually has one.
    uncached: Option<BuildFor>,
}

impl MatcherKind {
    /// A matcher of AMQP patterns, made by `build`. It is refused for any other syntax.
    pub const fn new(name: &'static str, summary: &'static str, build: Build) -> Self {
        Self::with_builder(name, summary, Builder::Amqp(build))
    }

    /// A matcher for each of `syntaxes`. `build` is only given patterns that are valid in its syntax.
    pub const fn for_syntaxes(
        name: &'static str,
        summary: &'static str,
        syntaxes: &'static [Syntax],
        build: BuildFor,
    ) -> Self {
        Self::with_builder(name, summary, Builder::Several(syntaxes, build))
    }

    const fn with_builder(name: &'static str, summary: &'static str, builder: Builder) -> Self {
        Self {
            name,
            summary,
            rewrite_keys: None,
            lazy: false,
            floor: false,
            builder,
            uncached: None,
        }
    }

    pub(crate) const fn with_uncached(mut self, build: BuildFor) -> Self {
        self.uncached = Some(build);
        self
    }

    /// Whether it keeps a cache of recent keys in each [`Scratch`](crate::Scratch).
    pub const fn has_cache(&self) -> bool {
        self.uncached.is_some()
    }

    /// The same matcher with no cache of recent keys, for a benchmark whose keys repeat more than
    /// real ones would. It changes only `auto`.
    #[must_use]
    pub const fn without_cache(mut self) -> Self {
        if let (Builder::Several(_, build), Some(uncached)) =
            (&mut self.builder, self.uncached.take())
        {
            *build = uncached;
        }
        self
    }

    /// Sets [`rewrite_keys`](field@Self::rewrite_keys).
    pub const fn with_rewritten_keys(mut self, rewrite: RewriteKeys) -> Self {
        self.rewrite_keys = Some(rewrite);
        self
    }

    /// Sets [`lazy`](field@Self::lazy).
    pub const fn built_lazily(mut self) -> Self {
        self.lazy = true;
        self
    }

    /// Sets [`floor`](field@Self::floor).
    pub const fn as_floor(mut self) -> Self {
        self.floor = true;
        self
    }

    /// Builds a matcher for `bindings` in the AMQP syntax.
    pub fn build(&self, bindings: &[Binding<'_>]) -> Result<Box<dyn Matcher>, BuildError> {
        self.build_for(Syntax::Amqp, bindings)
    }

    /// Builds a matcher whose patterns and keys are in `syntax`.
    pub fn build_for(
        &self,
        syntax: Syntax,
        bindings: &[Binding<'_>],
    ) -> Result<Box<dyn Matcher>, BuildError> {
        if !self.supports(syntax) {
            let matcher = self.name;
            return Err(BuildError::UnsupportedSyntax { matcher, syntax });
        }
        for Binding { pattern, .. } in bindings {
            let invalid = |cause| BuildError::Invalid {
                pattern: String::from_utf8_lossy(pattern).into_owned(),
                syntax,
                cause,
            };
            syntax.check_pattern(pattern).map_err(invalid)?;
        }
        match self.builder {
            Builder::Amqp(build) => build(bindings),
            Builder::Several(_, build) => build(syntax, bindings),
        }
    }

    /// Whether it knows `syntax`.
    pub fn supports(&self, syntax: Syntax) -> bool {
        match self.builder {
            Builder::Amqp(_) => syntax == Syntax::Amqp,
            Builder::Several(syntaxes, _) => syntaxes.contains(&syntax),
        }
    }

    /// How keys in `syntax` must be rewritten for it. Only AMQP keys ever are.
    pub fn key_rewriter(&self, syntax: Syntax) -> Option<RewriteKeys> {
        self.rewrite_keys.filter(|_| syntax == Syntax::Amqp)
    }
}

/// Why a matcher declines a set of bindings.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// It cannot express a pattern.
    #[error("the pattern {pattern:?} is not supported: {reason}")]
    Unsupported {
        /// The first such pattern.
        pattern: String,
        /// What about it the matcher lacks.
        reason: String,
    },
    /// The protocol does not allow a pattern.
    #[error("the pattern {pattern:?} is not valid in {syntax}: {cause}")]
    Invalid {
        /// The first such pattern.
        pattern: String,
        /// The syntax that it was read in.
        syntax: Syntax,
        /// The rule that it breaks.
        cause: SyntaxError,
    },
    /// The matcher was not written for the syntax.
    #[error("the matcher `{matcher}` does not know the {syntax} syntax")]
    UnsupportedSyntax {
        /// The matcher's name.
        matcher: &'static str,
        /// The syntax asked for.
        syntax: Syntax,
    },
    /// Its tables would pass the limit that the text names.
    #[error("the bindings are too large for this matcher: {0}")]
    TooLarge(String),
}

impl BuildError {
    /// Declines `pattern`.
    pub fn unsupported(pattern: &[u8], reason: impl Into<String>) -> Self {
        Self::Unsupported {
            pattern: String::from_utf8_lossy(pattern).into_owned(),
            reason: reason.into(),
        }
    }
}

/// A name that is not in the [`Registry`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown matcher {name:?}; use one of: {}", known.join(", "))]
pub struct UnknownMatcher {
    /// The name asked for.
    pub name: String,
    /// The names there are.
    pub known: Vec<&'static str>,
}

/// The matchers that a program offers. The default holds the built-in ones.
#[derive(Clone, Debug)]
pub struct Registry(Vec<MatcherKind>);

impl Default for Registry {
    fn default() -> Self {
        Self(BUILT_IN.to_vec())
    }
}

impl Registry {
    /// Adds `kind`, in place of any matcher of the same name.
    #[must_use]
    pub fn with(mut self, kind: MatcherKind) -> Self {
        match self.position(kind.name) {
            Some(at) => self.0[at] = kind,
            None => self.0.push(kind),
        }
        self
    }

    /// All matchers, in the order they were added.
    pub fn kinds(&self) -> &[MatcherKind] {
        &self.0
    }

    /// The matcher called `name`, in any letter case.
    pub fn find(&self, name: &str) -> Result<MatcherKind, UnknownMatcher> {
        let found = self.position(name).map(|at| self.0[at]);
        found.ok_or_else(|| UnknownMatcher {
            name: name.to_owned(),
            known: self.0.iter().map(|kind| kind.name).collect(),
        })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0
            .iter()
            .position(|kind| kind.name.eq_ignore_ascii_case(name))
    }
}
