//! Decides when acknowledgements are written.
//!
//! A broker with a backlog sends a copy for each acknowledgement. Written one by one, each would
//! cost both sides a system call and a wake-up. So a few may wait, but only a small part of what
//! the broker has shown that it will send unacknowledged, and only for a moment.

use std::time::{Duration, Instant};

/// One in this many of the copies that may be unacknowledged can have its acknowledgement wait.
const PARTS: usize = 16;

const LONGEST_DELAY: Duration = Duration::from_millis(2);

pub(super) struct DeferredAcks {
    prefetch: usize,
    connections: Vec<Connection>,
    /// The connections that have had any waiting since `oldest`.
    listed: Vec<usize>,
    oldest: Instant,
}

#[derive(Clone, Default)]
struct Connection {
    /// The most copies that have been unacknowledged at once, up to the prefetch.
    window: usize,
    waiting: usize,
    is_listed: bool,
}

impl DeferredAcks {
    pub(super) fn new(prefetch: usize) -> Self {
        Self {
            prefetch,
            connections: Vec::new(),
            listed: Vec::new(),
            oldest: Instant::now(),
        }
    }

    /// Counts `acks` of a connection that had `unacknowledged` copies, and says if they can wait.
    pub(super) fn can_wait(&mut self, number: usize, acks: usize, unacknowledged: usize) -> bool {
        let count = self.connections.len().max(number + 1);
        self.connections.resize(count, Connection::default());
        let connection = &mut self.connections[number];
        let shown = (connection.waiting + unacknowledged).min(self.prefetch);
        connection.window = connection.window.max(shown);
        connection.waiting += acks;
        if connection.waiting >= connection.window / PARTS {
            connection.waiting = 0;
            return false;
        }
        if self.listed.is_empty() {
            self.oldest = Instant::now();
        }
        if !std::mem::replace(&mut connection.is_listed, true) {
            self.listed.push(number);
        }
        true
    }

    /// For how long the consumer may sleep before some are overdue.
    pub(super) fn time_left(&self) -> Duration {
        match self.listed[..] {
            [] => Duration::MAX,
            _ => LONGEST_DELAY.saturating_sub(self.oldest.elapsed()),
        }
    }

    /// Gives `write` each connection whose acknowledgements are overdue, or with `all` are waiting.
    pub(super) fn release(&mut self, all: bool, mut write: impl FnMut(usize)) {
        if !all && !self.time_left().is_zero() {
            return;
        }
        for number in self.listed.drain(..) {
            let connection = &mut self.connections[number];
            connection.is_listed = false;
            if std::mem::take(&mut connection.waiting) > 0 {
                write(number);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many single acknowledgements wait, after the broker has sent `burst` copies at once.
    fn waiting_after(prefetch: usize, burst: usize) -> usize {
        let mut acks = DeferredAcks::new(prefetch);
        assert!(!acks.can_wait(3, burst, burst));
        (0..).take_while(|_| acks.can_wait(3, 1, 1)).count()
    }

    #[test]
    fn only_a_sixteenth_of_what_the_broker_sends_ahead_can_wait() {
        assert_eq!(waiting_after(1000, 1000), 61);
        assert_eq!(waiting_after(1000, 50_000), 61);
        assert_eq!(waiting_after(1000, 20), 0);
        assert_eq!(waiting_after(10, 1000), 0);
    }

    #[test]
    fn those_that_wait_are_written_once_when_they_are_overdue() {
        let (mut acks, mut written) = (DeferredAcks::new(1000), Vec::new());
        assert!(acks.can_wait(3, 1, 1000) && acks.can_wait(3, 1, 999));
        assert!(acks.time_left() <= LONGEST_DELAY);
        std::thread::sleep(LONGEST_DELAY);
        acks.release(false, |number| written.push(number));
        assert_eq!(acks.time_left(), Duration::MAX);
        acks.release(true, |number| written.push(number));
        assert_eq!(written, [3]);
    }
}
