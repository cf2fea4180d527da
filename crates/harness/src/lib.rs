//! Turns a scenario into measured cells.
//!
//! A [`Scenario`] says what to measure, a [`Plan`] resolves it, and [`sweep`] runs it. The sweep
//! builds and checks each subject once, as a [`Trial`], and then gives all cells that are compared
//! one turn after another. A turn is a closed-loop round, or a run of scheduled [`load`] on a
//! target that a [`Connector`] opens.

mod cache;
pub mod capacity;
mod check;
mod churn;
mod clock;
mod connector;
mod contestant;
mod description;
mod event;
mod expected;
mod feed;
mod halt;
mod heap;
mod interrupt;
pub mod load;
mod loaded_cell;
mod lookup;
pub mod machine;
mod meter;
mod plan;
mod rounds;
pub mod scenario;
mod supervisor;
mod sweep;
mod trial;

pub use churn::{Binder, Change};
pub use clock::Clock;
pub use connector::{Connector, EngineKind, NamedBroker, Subject};
pub use contestant::{BadExternal, Contestant, External};
pub use description::describe_stored;
pub use event::{Event, Listener, SlowStep};
pub use expected::Expected;
pub use feed::{MessageFeed, Messages};
pub use halt::{Halt, TargetError};
pub use heap::MeteredAllocator;
pub use interrupt::Interrupt;
pub use lookup::{Lookup, Pass, recycle};
pub use meter::{BrokerMeter, MeterError};
pub use plan::{Entrant, Offer, Plan, PlanError, Point};
pub use rounds::Series;
pub use scenario::{Scenario, ScenarioError, presets};
pub use sweep::{SweepError, sweep};
pub use trial::{Fixture, REHEARSAL_COMMAND, Routing, Trial, rehearse, routing_lookup};
