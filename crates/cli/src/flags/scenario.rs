//! The flags that override a scenario, the same on every command that takes one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use routebench_harness::{External, Scenario};
use routebench_matcher::Syntax;
use routebench_results::units::{parse_bytes, parse_count, parse_duration};
use routebench_results::{Budget, Stage};
use routebench_workload::{Imported, Spec};

use super::broker::BrokerFlags;
use super::load::LoadFlags;
use super::overrides::Overrides;
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Scenario")]
pub(crate) struct ScenarioFlags {
    /// Workload families: orders,iot
    #[arg(long, alias = "workload", value_name = "NAMES", value_delimiter = ',')]
    workloads: Vec<String>,
    /// Matchers to compare: trie,automaton [default: the scenario's, or all]
    #[arg(long, alias = "matcher", value_name = "NAMES", value_delimiter = ',')]
    matchers: Vec<String>,
    /// Engines to compare at stages route and deliver: lock-free,locked [default: lock-free]
    #[arg(long, alias = "engine", value_name = "NAMES", value_delimiter = ',')]
    engines: Vec<String>,
    /// Binding counts: 1k,100k,1M. A definitions file is grown to each
    #[arg(
        long,
        value_name = "COUNTS",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    bindings: Vec<String>,
    /// Hold a generated workload's queues at this count while its bindings grow [default: about
    /// one for every 4 bindings]
    #[arg(long, value_name = "COUNT", value_parser = parse_count, allow_hyphen_values = true)]
    queues: Option<u64>,
    /// What to time: match, route or deliver, or several [default: match for one topic exchange,
    /// otherwise route]
    #[arg(long, alias = "stages", value_name = "STAGES", value_delimiter = ',')]
    stage: Vec<String>,
    /// Threads or connections that publish: 1,2
    #[arg(
        long,
        value_name = "COUNTS",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    producers: Vec<String>,
    /// Timed seconds per cell, such as 2s or 250ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// How many rounds share that time [default: 9]
    #[arg(long, value_name = "COUNT", value_parser = parse_count, allow_hyphen_values = true)]
    rounds: Option<u64>,
    /// Decides every generated binding and message [default: 1]
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    seed: Option<u64>,
    /// The most messages to generate or read [default: 1M]
    #[arg(long, value_name = "COUNT", value_parser = parse_count, allow_hyphen_values = true)]
    pool: Option<u64>,
    /// Skip a matcher whose build takes longer [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true)]
    time_limit: Option<Duration>,
    /// Skip a matcher whose build takes more heap [default: 8GB, or half of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, allow_hyphen_values = true)]
    memory_limit: Option<u64>,
    /// Fail unless this holds too, such as 'p99 < 2us'; repeat for more
    #[arg(long, value_name = "RULE")]
    budget: Vec<Budget>,
    /// Add a matcher that is a program of its own; repeat for more
    #[arg(long, value_name = "NAME=COMMAND")]
    pub(crate) external: Vec<External>,
    /// The folder to write to, new or empty
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    pub(crate) broker: BrokerFlags,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Your own topology")]
struct InputFlags {
    /// A RabbitMQ definitions export, a folder of them, or Kubernetes or Terraform resources, in place of the scenario's workloads; - is standard input
    #[arg(long, value_name = "FILE")]
    definitions: Option<PathBuf>,
    /// Subscriptions in place of an export: a filter a line, then a tab and its subscriber
    #[arg(long, value_name = "FILE", requires = "syntax", conflicts_with_all = ["definitions", "vhost"])]
    subscriptions: Option<PathBuf>,
    /// How the subscriptions and the keys are written: mqtt, nats or amqp
    #[arg(long, value_name = "NAME", requires = "subscriptions")]
    syntax: Option<Syntax>,
    /// Its virtual host, if it has several in use
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
    /// Routing keys, one a line [default: messages derived from the bindings]
    #[arg(long, value_name = "FILE", conflicts_with = "messages")]
    keys: Option<PathBuf>,
    /// Routing keys with how often each comes: CSV, or the output of `uniq -c`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["keys", "messages"])]
    key_counts: Option<PathBuf>,
    /// The exchange that they are published to
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
    /// Messages as JSON Lines, or RabbitMQ's tracing log
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// The share of derived messages that reach no queue, from 0 to 1
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true)]
    unroutable: Option<f64>,
}

impl ScenarioFlags {
    /// The scenario called `name`, or else the preset `default`, with these flags applied.
    pub(crate) fn resolve(&self, name: Option<&Path>, default: &str) -> Result<Scenario, Failure> {
        let mut scenario =
            Scenario::open(name.unwrap_or(default.as_ref())).map_err(Failure::input)?;
        if self.input.definitions.is_some() || self.input.subscriptions.is_some() {
            // The scenario's sizes were meant for its own workloads.
            scenario.workloads.clear();
            scenario.bindings.clear();
            scenario.queues = None;
        }
        self.apply(&mut scenario)?;
        self.input.apply(&mut scenario)?;
        self.load.apply(&mut scenario, self.duration.is_some())?;
        self.broker.apply(&mut scenario, !self.stage.is_empty())?;
        let names_own_parts =
            !(self.matchers.is_empty() && self.external.is_empty() && self.engines.is_empty());
        if names_own_parts && scenario.is_on_broker() {
            return Err(Failure::input(
                "a broker routes with its own matcher; leave out --matchers, --engines and --external",
            ));
        } else if !self.engines.is_empty() && scenario.stages == [Stage::Match] {
            return Err(Failure::input(
                "stage match uses no engine; add --stage route or --stage deliver",
            ));
        }
        scenario.check().map_err(Failure::input)?;
        Ok(scenario)
    }

    fn apply(&self, s: &mut Scenario) -> Result<(), Failure> {
        let mut set = Overrides(&mut s.origins);
        set.list(
            ("workloads", "--workloads"),
            &mut s.workloads,
            &self.workloads,
            str::parse,
        )?;
        set.list(
            ("matchers", "--matchers"),
            &mut s.matchers,
            &self.matchers,
            str::parse,
        )?;
        set.list(
            ("engines", "--engines"),
            &mut s.engines,
            &self.engines,
            str::parse,
        )?;
        set.list(
            ("bindings", "--bindings"),
            &mut s.bindings,
            &self.bindings,
            parse_count,
        )?;
        set.list(("stage", "--stage"), &mut s.stages, &self.stage, str::parse)?;
        set.list(
            ("producers", "--producers"),
            &mut s.producers,
            &self.producers,
            parse_count,
        )?;
        set.one(("queues", "--queues"), &mut s.queues, self.queues);
        set.one(("duration", "--duration"), &mut s.duration, self.duration);
        set.one(("rounds", "--rounds"), &mut s.rounds, self.rounds);
        set.one(("seed", "--seed"), &mut s.seed, self.seed);
        set.one(("pool", "--pool"), &mut s.pool, self.pool);
        set.one(
            ("limits.time", "--time-limit"),
            &mut s.limits.time,
            self.time_limit,
        );
        set.one(
            ("limits.memory", "--memory-limit"),
            &mut s.limits.memory,
            self.memory_limit,
        );
        let budgets = (!self.budget.is_empty()).then(|| [&s.budgets[..], &self.budget].concat());
        set.one(("budgets", "--budget"), &mut s.budgets, budgets);
        Ok(())
    }
}

impl InputFlags {
    fn apply(&self, scenario: &mut Scenario) -> Result<(), Failure> {
        if let Some(definitions) = self.definitions.clone().or(self.subscriptions.clone()) {
            let imported = Imported {
                definitions,
                syntax: self.syntax,
                ..Imported::default()
            };
            // The scenario's own title would describe workloads that are not measured.
            (scenario.name, scenario.description) = (imported.name(), String::new());
            scenario.workloads.push(Spec::Imported(imported));
        }
        let mut applied = *self == Self::default();
        for workload in &mut scenario.workloads {
            let Spec::Imported(input) = workload else {
                continue;
            };
            if self.keys.is_some() || self.key_counts.is_some() || self.messages.is_some() {
                input.keys.clone_from(&self.keys);
                input.key_counts.clone_from(&self.key_counts);
                input.messages.clone_from(&self.messages);
                input.unroutable = None;
            }
            input.vhost = self.vhost.clone().or(input.vhost.take());
            input.exchange = self.exchange.clone().or(input.exchange.take());
            input.unroutable = self.unroutable.or(input.unroutable);
            applied = true;
        }
        applied.then_some(()).ok_or_else(|| {
            Failure::input(
                "--keys, --key-counts, --messages, --exchange, --vhost and --unroutable describe your own \
                 topology; add --definitions FILE",
            )
        })
    }
}
