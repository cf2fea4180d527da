//! A session on its socket, as the driver's client.

use std::collections::VecDeque;
use std::time::Duration;

use routebench_harness::{Halt, Interrupt};

use super::session::{Features, Greeting, Heard, Session, Subscription};
use crate::client::{ProtocolError, Wire};
use crate::driver::{Client, ClientError, Event, Transport};
use crate::socket::Io;

/// How many requests may await their answers.
const REQUESTS_AT_ONCE: usize = 1000;

/// A ping follows each so many bytes of messages. Its answer shows that a broker which confirms
/// nothing is working through what the sockets hold, which a heartbeat would have to wait behind.
const BYTES_PER_PING: usize = 64 << 10;

pub(super) struct Connection<S> {
    pub(super) wire: Wire,
    pub(super) session: S,
    fences: Fences,
    bytes_since_ping: usize,
    /// What came while subscriptions were awaited.
    held: VecDeque<Event>,
}

/// Heartbeats and fences are all pings, and are told apart by counting the answers.
#[derive(Default)]
struct Fences {
    sent: u64,
    pongs: u64,
    /// The numbers, among all pings, of the fences that are unanswered.
    awaited: VecDeque<u64>,
}

impl<S: Session> Connection<S> {
    /// Connects and logs in.
    pub(super) fn open(
        greeting: Greeting<'_, S::Settings>,
    ) -> Result<(Self, Features), ClientError> {
        let (endpoint, heartbeat) = (greeting.endpoint, greeting.heartbeat);
        let mut wire = Wire::new(endpoint.connect()?, endpoint.timeout);
        let (session, features) = S::start(&mut wire, greeting)?;
        (wire.link).set_heartbeat(
            heartbeat.min(features.heartbeat.unwrap_or(heartbeat)),
            S::PING,
        );
        let connection = Self {
            wire,
            session,
            fences: Fences::default(),
            bytes_since_ping: 0,
            held: VecDeque::new(),
        };
        Ok((connection, features))
    }

    #[inline]
    pub(super) fn publish(&mut self, topic: [&[u8]; 2], body: &[u8]) {
        self.session.publish(&mut self.wire.output, topic, body);
        self.bytes_since_ping += topic[0].len() + topic[1].len() + body.len();
        if self.bytes_since_ping >= BYTES_PER_PING {
            self.ping();
        }
    }

    fn ping(&mut self) {
        self.wire.output.append(S::PING);
        (self.bytes_since_ping, self.fences.sent) = (0, self.fences.sent + 1);
    }

    /// Returns once the broker has all of `subscriptions`.
    pub(super) fn subscribe(
        &mut self,
        subscriptions: &[Subscription<'_>],
        interrupt: &Interrupt,
    ) -> Result<(), ClientError> {
        for some in subscriptions.chunks(REQUESTS_AT_ONCE) {
            for _ in 0..self.request(some, true)? {
                if interrupt.is_set() {
                    return Err(ClientError::Fatal(Halt::Interrupted.into()));
                }
                self.wire.wait_for("taken a subscription", |wire| {
                    while let Some(event) = decode(&mut self.session, &mut self.fences, wire)? {
                        match event {
                            Event::Replied => return Ok(Some(())),
                            other => self.held.push_back(other),
                        }
                    }
                    Ok(None)
                })?;
            }
        }
        Ok(())
    }

    /// Asks for `subscriptions` to be `present` or gone, and says how many replies will come.
    pub(super) fn request(
        &mut self,
        subscriptions: &[Subscription<'_>],
        present: bool,
    ) -> Result<usize, ClientError> {
        for subscription in subscriptions {
            self.session
                .request(&mut self.wire.output, subscription, present)?;
        }
        match S::ANSWERS_REQUESTS {
            true => Ok(subscriptions.len()),
            false => self.fence().map(|()| 1),
        }
    }
}

#[inline]
fn decode<S: Session>(
    session: &mut S,
    fences: &mut Fences,
    wire: &mut Wire,
) -> Result<Option<Event>, ProtocolError> {
    loop {
        match session.decode(&mut wire.input, &mut wire.output)? {
            None => return Ok(None),
            Some(Heard::Event(event)) => return Ok(Some(event)),
            Some(Heard::Pong) => fences.pongs += 1,
        }
        if fences
            .awaited
            .pop_front_if(|number| *number <= fences.pongs)
            .is_some()
        {
            return Ok(Some(Event::Replied));
        }
    }
}

impl<S: Session> Transport for Connection<S> {
    #[inline]
    fn io(&mut self) -> Io<'_> {
        self.wire.io()
    }

    fn close(&mut self) {
        self.session.leave(&mut self.wire.output);
        // The broker forgets the session just the same if it does not hear this.
        let _ = self.io().poll(Duration::ZERO);
    }
}

impl<S: Session> Client for Connection<S> {
    const DEFERS_ACKS: bool = true;

    #[inline]
    fn next_event(&mut self) -> Result<Option<Event>, ClientError> {
        match self.held.pop_front() {
            Some(event) => Ok(Some(event)),
            None => Ok(decode(&mut self.session, &mut self.fences, &mut self.wire)?),
        }
    }

    #[inline]
    fn acknowledge(&mut self, _receipt: u64) {
        self.session.acknowledge(&mut self.wire.output);
    }

    fn fence(&mut self) -> Result<(), ClientError> {
        self.ping();
        (self.fences.awaited).push_back(self.fences.sent + self.wire.link.heartbeats_sent);
        Ok(())
    }
}
