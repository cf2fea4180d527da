//! Makes one run on a target, from opening its ends to the outcome.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use cpu_time::ProcessTime;
use routebench_matcher::CacheUse;

use super::consumer::ConsumerThread;
use super::gauges::Progress;
use super::measured::Measured;
use super::monitor::Monitor;
use super::producer::ProducerThread;
use super::run::{LONGEST_WAIT, Run, nanos};
use super::spec::{CellLoad, RunSpec};
use super::target::{Ends, TargetCapabilities};
use super::threads::{LEAD, Threads};
use crate::Halt;
use crate::churn::Churn;
use crate::supervisor::Watchdog;

/// Runs `spec`. An error means that it could not start; any later one is in the result.
pub(crate) fn execute(
    (load, spec): (&CellLoad, &RunSpec),
    (mut ends, capabilities): (Ends<'_>, TargetCapabilities),
    churn: Option<&mut Churn>,
    watchdog: &Watchdog,
    progress: &dyn Fn(&Progress),
) -> Result<Measured, Halt> {
    let queues = ends.consumers.iter_mut().map(|it| it.queues()).collect();
    let run = &Run::new((load, spec), capabilities, ends.publishers.len(), queues)?;
    let mut producers =
        Vec::from_iter((0..ends.publishers.len()).map(|at| ProducerThread::new(run, at)));
    let mut consumers =
        Vec::from_iter((0..ends.consumers.len()).map(|at| ConsumerThread::new(run, at)));
    if churn.is_some() && ends.binder.is_none() {
        return Err(Churn::unsupported());
    }
    let cache_use =
        |ends: &Ends<'_>| -> CacheUse { ends.publishers.iter().map(|it| it.cache_use()).sum() };
    let cache_use_before = cache_use(&ends);
    await_agreed_start(run, watchdog)?;

    let (threads, cpu) = (Threads::new(run), ProcessTime::try_now());
    let clock = || threads.elapsed();
    let (began, backlogs) = thread::scope(|scope| {
        let receiving = consumers.iter_mut().zip(&mut ends.consumers);
        for ((state, end), gauge) in receiving.zip(&run.gauges.consumers) {
            threads.spawn(scope, ("consumer", gauge), || {
                state.consume(&mut **end, &clock)
            });
        }
        let sending = producers.iter_mut().zip(&mut ends.publishers);
        for ((state, end), gauge) in sending.zip(&run.gauges.producers) {
            let producing = Producing(run);
            threads.spawn(scope, ("producer", gauge), || {
                state.produce(&mut **end, &clock)?;
                drop(producing);
                state.listen(&mut **end, &clock)
            });
        }
        if let (Some(churn), Some(binder), [gauge]) =
            (churn, &mut ends.binder, &run.gauges.binders[..])
        {
            threads.spawn(scope, ("churn", gauge), || {
                churn.run(&mut **binder, || {
                    gauge.show_life();
                    !run.is_sent() && !run.is_stopping()
                })
            });
        }
        threads.start();
        (
            Instant::now() + LEAD,
            Monitor::new(run, watchdog, progress).watch(),
        )
    });
    let (now, elapsed) = (Instant::now(), threads.elapsed());
    let in_run = |time: Instant| elapsed.saturating_sub(nanos(now.saturating_duration_since(time)));
    let outages = ends.publishers[0].outages().into_iter();
    (run.outages).get_or_init(|| outages.map(|it| in_run(it.start)..in_run(it.end)).collect());
    let cpu = cpu.and_then(|began| began.try_elapsed()).ok();
    Ok(Measured {
        began,
        backlogs,
        cache_use: cache_use(&ends) - cache_use_before,
        ..Measured::new(run, producers, &consumers, cpu)
    })
}

/// Sleeps until just before the start that the shards have agreed on, if there is one.
fn await_agreed_start(run: &Run, watchdog: &Watchdog) -> Result<(), Halt> {
    let Some(start) = run.load.settings().share.start_at else {
        return Ok(());
    };
    // A shard that is late has missed messages that the others sent to its queues.
    if let (Ok(late), 2..) = (
        start.elapsed().as_ref().map(Duration::as_secs_f64),
        run.shards,
    ) {
        let reason = format!("set-up ended {late:.1} s after --start-at; give a later time");
        return Err(Halt::Failed(reason));
    }
    while let Ok(left) = start.duration_since(SystemTime::now() + LEAD)
        && !run.is_stopping()
    {
        watchdog.reset();
        thread::sleep(left.min(LONGEST_WAIT));
    }
    Ok(())
}

/// Counts a sending thread as finished when it is dropped, however that comes about.
struct Producing<'a>(&'a Run<'a>);

impl Drop for Producing<'_> {
    fn drop(&mut self) {
        self.0.finish_producing();
    }
}
