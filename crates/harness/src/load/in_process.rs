//! Makes a target of a subject that has been built and checked in this process.
//!
//! At stages `match` and `route` a message is done once its destinations are read.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use routebench_matcher::CacheUse;

use super::idler::Idler;
use super::spec::CellLoad;
use super::target::{Batch, Ends, Publisher, Receipt, Target, TargetCapabilities};
use crate::lookup::Stopwatch;
use crate::{Connector, Expected, Halt, Listener, Lookup, Pass, Subject, TargetError};

pub(crate) struct SubjectConnector(pub(crate) Arc<dyn Subject>);

impl Connector for SubjectConnector {
    fn capabilities(&self, load: &CellLoad) -> TargetCapabilities {
        TargetCapabilities {
            ordered: load.settings().consumers_per_queue == 1,
            ..TargetCapabilities::IN_PROCESS
        }
    }

    fn connect(&self, load: &CellLoad, _: &Listener) -> Result<Box<dyn Target>, Halt> {
        if load.variant.consumers > 0 {
            return self.0.open_queues(load);
        }
        let publisher = |_| {
            Ok(LookupPublisher {
                lookup: self.0.lookup()?,
                watch: Stopwatch::new(load.variant.batch, None),
                expected: load.expected.clone(),
                unverified: None,
                idler: Idler::new(&load.variant),
            })
        };
        Ok(Box::new(Lookups {
            publishers: (0..load.variant.producers)
                .map(publisher)
                .collect::<Result<_, Halt>>()?,
            subject: (load.variant.churn > 0).then(|| self.0.clone()),
        }))
    }
}

struct Lookups {
    publishers: Vec<LookupPublisher>,
    /// Only under churn, since readying it for changes starts a thread.
    subject: Option<Arc<dyn Subject>>,
}

impl Target for Lookups {
    fn open(&mut self, _: bool) -> Result<Ends<'_>, TargetError> {
        Ok(Ends {
            publishers: self
                .publishers
                .iter_mut()
                .map(|it| Box::new(it) as _)
                .collect(),
            consumers: Vec::new(),
            binder: self.subject.as_ref().and_then(|it| Some(it.binder()? as _)),
        })
    }
}

/// Aligned, so that two threads' ends never share a cache line.
#[repr(align(128))]
struct LookupPublisher {
    lookup: Box<dyn Lookup>,
    watch: Stopwatch,
    expected: Arc<Expected>,
    /// The last batch and its checksum, which is verified once its latency has been taken.
    unverified: Option<(Range<u64>, u32)>,
    idler: Idler,
}

impl Publisher for &mut LookupPublisher {
    fn publish(&mut self, _: usize, batch: Batch<'_>) -> Result<usize, TargetError> {
        let this = &mut **self;
        let timing = this
            .lookup
            .time(Pass::Batch, batch.positions(), &mut this.watch)?;
        this.unverified = Some((batch.positions(), timing.checksum));
        Ok(batch.stamps.len())
    }

    fn wait(
        &mut self,
        timeout: Duration,
        _: &mut Vec<(usize, Receipt)>,
    ) -> Result<(), TargetError> {
        if let Some((positions, checksum)) = self.unverified.take() {
            self.expected.verify(positions, checksum)?;
        }
        self.idler.wait_to_send(false, timeout);
        Ok(())
    }

    fn cache_use(&self) -> CacheUse {
        self.lookup.cache_use()
    }
}
