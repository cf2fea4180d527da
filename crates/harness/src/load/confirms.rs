//! The messages that a broker has yet to answer. Answers come in any order, and some twice.

use std::collections::VecDeque;
use std::ops::Range;

use routebench_results::Histogram;

use super::recorder::record;

const ANSWERED: u64 = u64::MAX;

/// How far the oldest unanswered message may trail the newest. The producer then waits for it.
const MAX_SPAN: usize = 1 << 22;

/// Separate stretches of rejected messages. Beyond that, neighbours are joined.
const MAX_STRETCHES: usize = 1 << 20;

/// A window that has been full is filled again once this part of it is free. A broker that answers
/// messages one by one would otherwise get each of the next ones in a write of its own.
const REFILL_PARTS: usize = 16;

pub(super) struct Confirms {
    window: usize,
    is_full: bool,
    /// The scheduled time of each message from `first` on.
    scheduled: VecDeque<u64>,
    first: u64,
    unanswered: usize,
    rejected: Vec<Range<u64>>,
}

impl Confirms {
    pub(super) fn new(window: usize) -> Self {
        Self {
            window,
            is_full: false,
            scheduled: VecDeque::new(),
            first: 0,
            unanswered: 0,
            rejected: Vec::new(),
        }
    }

    /// How many more messages may be sent.
    pub(super) fn room(&self) -> usize {
        match self.is_full {
            true => 0,
            false => (self.window - self.unanswered).min(MAX_SPAN - self.scheduled.len()),
        }
    }

    pub(super) fn unanswered(&self) -> usize {
        self.unanswered
    }

    pub(super) fn sent(&mut self, scheduled: &[u64]) {
        self.scheduled.extend(scheduled);
        self.unanswered += scheduled.len();
        self.is_full = self.unanswered == self.window;
    }

    pub(super) fn settle(
        &mut self,
        sequence: u64,
        multiple: bool,
        accepted: bool,
        (now, latency): (u64, &mut Histogram),
    ) {
        let Some(last) = sequence.checked_sub(self.first) else {
            return;
        };
        let start = if multiple { 0 } else { last };
        for offset in start..last.saturating_add(1).min(self.scheduled.len() as u64) {
            let scheduled = std::mem::replace(&mut self.scheduled[offset as usize], ANSWERED);
            if scheduled != ANSWERED {
                self.unanswered -= 1;
                record(latency, now.saturating_sub(scheduled), 1);
                if !accepted {
                    add_to(&mut self.rejected, self.first + offset);
                }
            }
        }
        while self.scheduled.pop_front_if(|it| *it == ANSWERED).is_some() {
            self.first += 1;
        }
        self.is_full &= self.window - self.unanswered < self.window.div_ceil(REFILL_PARTS);
    }

    /// The rejected and the unanswered sequence numbers, each in sorted, disjoint stretches.
    pub(super) fn verdicts(&mut self) -> (Vec<Range<u64>>, Vec<Range<u64>>) {
        let mut rejected = std::mem::take(&mut self.rejected);
        rejected.sort_unstable_by_key(|stretch| stretch.start);
        rejected.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        let mut unanswered = Vec::new();
        for (sequence, &scheduled) in (self.first..).zip(&self.scheduled) {
            if scheduled != ANSWERED {
                add_to(&mut unanswered, sequence);
            }
        }
        (rejected, unanswered)
    }
}

fn add_to(stretches: &mut Vec<Range<u64>>, sequence: u64) {
    let is_full = stretches.len() >= MAX_STRETCHES;
    match stretches.last_mut() {
        Some(last) if last.end == sequence || is_full => {
            *last = last.start.min(sequence)..last.end.max(sequence + 1);
        }
        _ => stretches.push(sequence..sequence + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_window_is_refilled_a_sixteenth_at_a_time() {
        let (mut confirms, mut latency) = (Confirms::new(64), routebench_results::new_histogram());
        confirms.sent(&[0; 63]);
        assert_eq!(confirms.room(), 1);
        confirms.sent(&[0]);
        let rooms = [0, 1, 2, 3, 4].map(|sequence| {
            confirms.settle(sequence, false, true, (10, &mut latency));
            confirms.room()
        });
        assert_eq!(rooms, [0, 0, 0, 4, 5]);
    }

    #[test]
    fn answers_may_come_in_any_order_and_overlap() {
        let (mut confirms, mut latency) = (Confirms::new(8), routebench_results::new_histogram());
        confirms.sent(&[0; 8]);
        assert_eq!(confirms.room(), 0);
        confirms.settle(5, false, false, (10, &mut latency));
        confirms.settle(1, false, true, (10, &mut latency));
        confirms.settle(2, true, false, (10, &mut latency));
        confirms.settle(1, true, true, (10, &mut latency));
        confirms.settle(99, false, true, (10, &mut latency));
        assert_eq!((confirms.room(), latency.len()), (4, 4));
        assert_eq!(
            confirms.verdicts(),
            (vec![0..1, 2..3, 5..6], vec![3..5, 6..8])
        );
    }
}
