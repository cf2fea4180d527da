//! What a protocol must supply.

use routebench_engine::{Message, QueueId};
use routebench_harness::load::Stamp;
use routebench_harness::{Change, TargetError};

use super::shared::{Shared, Transport};
use crate::socket::LinkError;

/// Why a client cannot go on.
#[derive(Debug)]
pub(crate) enum ClientError {
    /// The connection or its node is gone, and another connection may do better.
    Lost(TargetError),
    /// Anything else, which ends the run.
    Fatal(TargetError),
}

impl From<LinkError> for ClientError {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Lost(_) | LinkError::Frozen(_) => Self::Lost(error.into()),
            _ => Self::Fatal(error.into()),
        }
    }
}

impl From<ClientError> for TargetError {
    fn from(error: ClientError) -> Self {
        let (ClientError::Lost(cause) | ClientError::Fatal(cause)) = error;
        cause
    }
}

/// What a broker has said.
#[derive(Debug)]
pub(crate) enum Event {
    /// A copy from `queue`. `receipt` is whatever [`Client::acknowledge`] needs.
    Delivered {
        queue: QueueId,
        stamp: Stamp,
        receipt: u64,
    },
    /// The answer to a message, or with `multiple` to all up to it. `number` counts the messages
    /// that this client has published, from 0.
    Confirmed {
        number: u64,
        multiple: bool,
        accepted: bool,
    },
    /// A message came back as unroutable.
    Returned(Stamp),
    /// The broker has stopped taking messages, for this reason.
    Alarm(String),
    /// The answer to [`Client::fence`] or to [`Deployment::request_change`].
    Replied,
}

/// One connection that is logged in. It only decodes and encodes: the driver moves the bytes.
pub(crate) trait Client: Transport {
    /// Whether a few acknowledgements may wait to share a write, which must not slow the broker.
    const DEFERS_ACKS: bool = false;

    /// The next event among the bytes that have been read. It answers pings itself.
    fn next_event(&mut self) -> Result<Option<Event>, ClientError>;

    /// Whether the broker's flow control lets another message leave now. If one is published all the
    /// same, the client holds it back.
    #[inline]
    fn can_publish(&self) -> bool {
        true
    }

    /// Acknowledges a delivery. Those of one client are acknowledged in the order that they came.
    fn acknowledge(&mut self, receipt: u64);

    /// Asks for an [`Event::Replied`] behind all that has been published. Without confirms, only
    /// that shows that the broker took it all.
    fn fence(&mut self) -> Result<(), ClientError>;
}

/// The queues of one consuming connection.
#[derive(Clone, Debug)]
pub(crate) struct Subscriber {
    /// Its place in [`Deployment::queue_groups`].
    pub(crate) group: usize,
    /// Which of the consumers that compete for these queues it is, from 0.
    pub(crate) rival: usize,
    pub(crate) queues: Vec<QueueId>,
}

/// A workload that is set up on a broker under the run's own names.
pub(crate) trait Deployment: Send + Sync + 'static {
    type Client: Client;

    /// What one sending thread keeps between messages.
    type Encoder: Send;

    /// Whether a binding belongs to a connection, so that each competing consumer needs its own.
    const BINDS_PER_CONSUMER: bool;

    /// Whether the broker hangs up on a consumer that falls behind, which then connects again.
    const DROPS_SLOW_CONSUMERS: bool = false;

    /// How many nodes the URL names.
    fn nodes(&self) -> usize;

    /// This shard's queues, in groups that share a connection.
    fn queue_groups(&self) -> Vec<Vec<QueueId>>;

    /// Opens a connection to `node` that is ready to publish.
    fn open_producer(&self, index: usize, node: usize) -> Result<Self::Client, ClientError>;

    /// Opens a connection to `node` that receives from the queues of `subscriber`, which may be
    /// none. Queues that are out of reach are left out, and given back to be tried again.
    fn open_consumer(
        &self,
        subscriber: &Subscriber,
        node: usize,
    ) -> Result<(Self::Client, Vec<QueueId>), ClientError>;

    /// The connection that setting up has already made for `subscriber`, on node `group % nodes`.
    fn existing_consumer(&self, _subscriber: &Subscriber) -> Option<Shared<Self::Client>> {
        None
    }

    fn encoder(&self) -> Self::Encoder;

    /// Encodes one message into the output of `client`.
    fn publish(
        encoder: &mut Self::Encoder,
        client: &mut Self::Client,
        message: Message<'_>,
        body: &[u8],
    ) -> Result<(), ClientError>;

    /// Makes a binding `present` or gone, if that cannot be asked on a consumer's connection.
    fn change_directly(&self, _change: &Change, _present: bool) -> Option<Result<(), ClientError>> {
        None
    }

    /// Asks, on the connection that consumes its queue, for a binding to be `present` or gone.
    fn request_change(
        &self,
        client: &mut Self::Client,
        change: &Change,
        present: bool,
    ) -> Result<(), ClientError>;

    /// Whether `queue` promises to keep accepted messages when a connection or a node is lost.
    fn keeps_through_outage(&self, _queue: QueueId) -> bool {
        false
    }

    /// Empties the queues, so that nothing is delivered behind the next [`Client::fence`].
    fn purge(&self) -> Result<(), TargetError> {
        Ok(())
    }

    /// What a reader of the results may want to know, such as the broker's version.
    fn notes(&self) -> Vec<String>;

    /// What it does otherwise than the workload asks, so that figures may mislead.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Removes what closing the connections would leave behind.
    fn remove(&self) -> Result<(), TargetError> {
        Ok(())
    }
}
