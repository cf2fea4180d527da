//! Routing under a read lock, and changes under the write lock. A batch takes the lock once.

use std::sync::{Arc, RwLock};

use routebench_engine::{Message, Route, Router, Routes};
use routebench_harness::{Binder, Change, Halt, Routing, TargetError};
use routebench_matcher::{CacheUse, MatcherKind};
use routebench_workload::Workload;

use crate::engine::LockFree;

/// It guards no data of its own, so a panic under it leaves nothing to mend.
type Lock = Arc<RwLock<()>>;

#[derive(Clone)]
pub(super) struct LockedRouting {
    pub(super) inner: LockFree,
    lock: Lock,
}

impl LockedRouting {
    pub(super) fn build(workload: &Arc<Workload>, matcher: MatcherKind) -> Result<Self, Halt> {
        Ok(Self {
            inner: LockFree::build(workload, matcher)?,
            lock: Lock::default(),
        })
    }

    pub(super) fn router(&self) -> LockedRouter {
        LockedRouter(self.inner.engine.router(), self.lock.clone())
    }

    pub(super) fn locked_binder(&self) -> Box<dyn Binder> {
        Box::new(LockedBinder(self.inner.engine_binder(), self.lock.clone()))
    }
}

pub(super) struct LockedRouter(Router, Lock);

impl Routing for LockedRouter {
    #[inline]
    fn route(&mut self, message: &Message<'_>) -> Route<'_> {
        let _reading = self.1.read();
        self.0.route(message)
    }

    #[inline]
    fn route_batch(&mut self, messages: &[Message<'_>], routes: &mut Routes) {
        let _reading = self.1.read();
        self.0.route_batch(messages, routes);
    }

    fn cache_use(&self) -> CacheUse {
        self.0.cache_use()
    }
}

struct LockedBinder(Box<dyn Binder>, Lock);

impl Binder for LockedBinder {
    fn bind(&mut self, change: &Change) -> Result<(), TargetError> {
        let _writing = self.1.write();
        self.0.bind(change)
    }

    fn unbind(&mut self, change: &Change) -> Result<(), TargetError> {
        let _writing = self.1.write();
        self.0.unbind(change)
    }
}
