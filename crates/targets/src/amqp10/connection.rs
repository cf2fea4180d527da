//! An AMQP 1.0 connection, as the driver's client.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use routebench_engine::QueueId;

use super::frame::{self, AMQP_HEADER, Frame, HEARTBEAT, SASL_HEADER, SENDER};
use super::receiver::Pacing;
use super::requests;
use super::sessions::Sessions;
use crate::amqp::Endpoint;
use crate::client::{ProtocolError, Wire};
use crate::driver::{CLOSE_WAIT, Client, ClientError, Event, Transport};
use crate::socket::{Io, WaitStart};

/// Every broker takes frames of this size.
const SMALLEST_FRAME_MAX: u32 = 512;

pub(super) struct Connection {
    pub(super) wire: Wire,
    pub(super) sessions: Sessions,
    channel_max: usize,
    /// What came while it was being set up.
    held: VecDeque<Event>,
    /// For a producer, when the broker last let it send.
    last_room: Option<WaitStart>,
}

impl Connection {
    /// Connects, logs in and begins one session.
    pub(super) fn open(
        endpoint: &Endpoint,
        name: &str,
        pacing: Pacing,
    ) -> Result<Self, ClientError> {
        let mut wire = Wire::new(endpoint.connect()?, endpoint.timeout);
        let (mechanism, response) = endpoint.sasl_login();
        exchange_headers(&mut wire, SASL_HEADER)?;
        wire.output
            .append(&requests::sasl_init(mechanism, response.as_bytes()));
        if next_frame(&mut wire)? != (Frame::SaslOutcome { is_ok: true }) {
            return Err(
                ProtocolError::refused("the login", "check the user and the password").into(),
            );
        }
        exchange_headers(&mut wire, AMQP_HEADER)?;
        // RabbitMQ counts this in whole seconds.
        let silence = (endpoint.timeout.as_secs() / 2).clamp(1, 30) as u32 * 1000;
        wire.output
            .append(&requests::open(name, endpoint.vhost(), silence));
        let Frame::Open {
            frame_max,
            channel_max,
            idle_milliseconds,
        } = next_frame(&mut wire)?
        else {
            return Err(ProtocolError::malformed("it did not open the connection").into());
        };
        let interval = idle_milliseconds.map_or(silence, |asked| asked.min(silence)) / 2;
        wire.link
            .set_heartbeat(Duration::from_millis(interval.into()), HEARTBEAT);
        let mut connection = Self {
            wire,
            sessions: Sessions::new(
                frame_max.clamp(SMALLEST_FRAME_MAX, frame::FRAME_MAX) as usize,
                pacing,
            ),
            channel_max: channel_max as usize,
            held: VecDeque::new(),
            last_room: None,
        };
        connection.begin()?;
        Ok(connection)
    }

    fn begin(&mut self) -> Result<(), ClientError> {
        let channel = self.sessions.receivers.len();
        self.wire.output.append(&requests::begin(channel as u16));
        self.wait_until("begun a session", |sessions| {
            sessions.receivers.len() > channel
        })
    }

    fn wait_until(
        &mut self,
        awaited: &'static str,
        is_done: impl Fn(&Sessions) -> bool,
    ) -> Result<(), ClientError> {
        self.wire.wait_for(awaited, |wire| {
            while let Some(event) = self.sessions.decode(&mut wire.input, &mut wire.output)? {
                self.held.push_back(event);
            }
            Ok(is_done(&self.sessions).then_some(()))
        })
    }

    /// Returns once it may send. The broker answers each message if it `has_confirms`.
    pub(super) fn attach_sender(&mut self, has_confirms: bool) -> Result<(), ClientError> {
        self.sessions.sender.is_settled = !has_confirms;
        self.wire
            .output
            .append(&requests::attach(0, SENDER, None, !has_confirms));
        self.wait_until(NO_ROOM, |sessions| sessions.sender.has_room())?;
        self.last_room = Some(self.wire.link.clock.now());
        Ok(())
    }

    /// Starts to receive from each queue at its address, and gives back those that are out of reach.
    pub(super) fn attach_receivers(
        &mut self,
        queues: &[(QueueId, String)],
    ) -> Result<Vec<QueueId>, ClientError> {
        let per_session = self.sessions.links_per_session;
        if queues.len().div_ceil(per_session) > self.channel_max + 1 {
            let most = per_session * (self.channel_max + 1);
            let cause = format!(
                "the broker lets one connection receive from {most} queues; raise --consumers"
            );
            return Err(ClientError::Fatal(cause.into()));
        }
        for (channel, queues) in queues.chunks(per_session).enumerate() {
            if channel > 0 {
                self.begin()?;
            }
            for (queue, address) in queues {
                let handle = self.sessions.receivers[channel].add(*queue);
                self.wire.output.append(&requests::attach(
                    channel as u16,
                    handle,
                    Some(address.clone()),
                    false,
                ));
            }
            self.sessions.attaching = queues.len();
            self.wait_until("attached a queue", |sessions| sessions.attaching == 0)?;
        }
        // The links' first credit must not wait for the run to start.
        self.wire.io().write()?;
        self.sessions.out_of_reach.sort_unstable();
        Ok(std::mem::take(&mut self.sessions.out_of_reach))
    }
}

/// AMQP 1.0 has no word for an alarm: the broker only stops widening the window.
const NO_ROOM: &str = "let a producer send, as in a memory or disk alarm,";

fn exchange_headers(wire: &mut Wire, header: &[u8]) -> Result<(), ClientError> {
    wire.output.append(header);
    wire.wait_for("sent its greeting", |wire| {
        match wire.input.take(header.len()) {
            Some(answer) if answer != header => Err(ProtocolError::malformed(
                "it does not speak AMQP 1.0, as RabbitMQ does from 4.0",
            )),
            answer => Ok(answer.map(drop)),
        }
    })
}

fn next_frame(wire: &mut Wire) -> Result<Frame, ClientError> {
    wire.wait_for("answered the login", |wire| {
        while let Some((_, frame, length)) = frame::read(wire.input.unread())? {
            wire.input.take(length);
            match frame {
                Frame::Ignored => {}
                Frame::End { error, .. } => return Err(error),
                other => return Ok(Some(other)),
            }
        }
        Ok(None)
    })
}

impl Transport for Connection {
    #[inline]
    fn io(&mut self) -> Io<'_> {
        self.wire.io()
    }

    fn close(&mut self) {
        self.wire.output.append(&requests::close());
        let deadline = Instant::now() + CLOSE_WAIT;
        while Instant::now() < deadline && self.wire.io().poll(CLOSE_WAIT).is_ok() {
            loop {
                match frame::read(self.wire.input.unread()) {
                    Ok(Some((
                        _,
                        Frame::End {
                            is_connection: true,
                            ..
                        },
                        _,
                    )))
                    | Err(_) => return,
                    Ok(Some((.., length))) => _ = self.wire.input.take(length),
                    Ok(None) => break,
                }
            }
        }
    }
}

impl Client for Connection {
    const DEFERS_ACKS: bool = true;

    #[inline]
    fn next_event(&mut self) -> Result<Option<Event>, ClientError> {
        if let Some(event) = self.held.pop_front() {
            return Ok(Some(event));
        }
        let event = self
            .sessions
            .decode(&mut self.wire.input, &mut self.wire.output)?;
        if let (None, Some(since)) = (&event, &mut self.last_room) {
            match self.sessions.sender.take_progress() {
                true => *since = self.wire.link.clock.now(),
                false => self.wire.link.check_progress(*since, NO_ROOM)?,
            }
        }
        Ok(event)
    }

    #[inline]
    fn can_publish(&self) -> bool {
        self.sessions.sender.has_room()
    }

    #[inline]
    fn acknowledge(&mut self, receipt: u64) {
        self.sessions.acknowledge(&mut self.wire.output, receipt);
    }

    fn fence(&mut self) -> Result<(), ClientError> {
        self.sessions.fence(&mut self.wire.output);
        Ok(())
    }
}
