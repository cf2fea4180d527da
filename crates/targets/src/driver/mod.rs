//! Drives a broker for the load generator, whatever its protocol.
//!
//! A protocol supplies a [`Client`], which turns bytes into [`Event`]s, and a [`Deployment`], which
//! sets a workload up and opens clients on it. All else is here once: the threads that connections
//! share, their pace of opening, confirms, acknowledgements, churn, and moving to another node.

mod binder;
mod connections;
mod consumer;
mod deferred;
mod outages;
mod protocol;
mod publisher;
mod reconnect;
mod shared;
mod target;

pub(crate) use self::protocol::{Client, ClientError, Deployment, Event, Subscriber};
pub(crate) use self::shared::{CLOSE_WAIT, Shared, Transport};
pub(crate) use self::target::BrokerTarget;
