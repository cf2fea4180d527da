//! A deployment as a [`Target`]: opens its connections, and shares them out among a few threads.

use std::panic::resume_unwind;
use std::sync::{Arc, mpsc};
use std::thread::ScopedJoinHandle;

use routebench_harness::load::{CellLoad, Ends, Target, TargetCapabilities};
use routebench_harness::{Event, Halt, Listener, SlowStep, TargetError, machine};

use super::binder::Binder;
use super::connections::{Connections, Failover, Slot};
use super::consumer::Consumer;
use super::outages::Outages;
use super::protocol::{Deployment, Subscriber};
use super::publisher::Publisher;
use super::reconnect::{self, Role};
use super::shared::Shared;

/// What the buffers of all connections may take for speed alone, and the bounds for each.
const ALL_BUFFERS: usize = 32 << 20;
const BUFFER_SIZES: (usize, usize) = (2 << 10, 64 << 10);

pub(crate) struct BrokerTarget<D: Deployment> {
    deployment: Arc<D>,
    load: CellLoad,
    publishers: Vec<Publisher<D>>,
    consumers: Vec<Consumer<D>>,
    groups: Vec<Vec<Shared<D::Client>>>,
    group_of: Vec<usize>,
}

impl<D: Deployment> BrokerTarget<D> {
    /// Opens every producer and consumer of `load`. After an error, the deployment is removed.
    pub(crate) fn connect(
        deployment: D,
        load: &CellLoad,
        capabilities: TargetCapabilities,
        listener: &Listener,
    ) -> Result<Box<dyn Target>, Halt> {
        let mut target = Self {
            deployment: Arc::new(deployment),
            load: load.clone(),
            publishers: Vec::new(),
            consumers: Vec::new(),
            groups: Vec::new(),
            group_of: vec![0; load.workload.topology.queue_count()],
        };
        if let Err(cause) = target.open_connections(capabilities, listener) {
            // The first error is the cause of any other.
            let _ = target.close();
            return Err(cause.into());
        }
        (target.notes().iter()).for_each(|note| listener(Event::Remark(note)));
        Ok(Box::new(target))
    }

    fn open_connections(
        &mut self,
        capabilities: TargetCapabilities,
        listener: &Listener,
    ) -> Result<(), TargetError> {
        let (deployment, load) = (&self.deployment, &self.load);
        let (nodes, producers, groups) = (
            deployment.nodes(),
            load.variant.producers,
            deployment.queue_groups(),
        );
        let rivals = load.settings().consumers_per_queue as usize;
        let count = producers + groups.len() * rivals;
        let buffer_size = (ALL_BUFFERS / count).clamp(BUFFER_SIZES.0, BUFFER_SIZES.1);
        let reconnects = load.scenario.broker.reconnect;
        let requests = (reconnects || D::DROPS_SLOW_CONSUMERS)
            .then(|| reconnect::start(deployment))
            .transpose()?;
        let outages = Arc::<Outages>::default();
        let connections = |slots, is_consuming: bool| {
            let requests = requests.clone().filter(|_| reconnects || is_consuming);
            let failover = requests.map(|requests| Failover {
                requests,
                outages: outages.clone(),
                covers_silence: reconnects,
            });
            Connections::new(slots, buffer_size, failover)
        };
        let mut progress = SlowStep::new(listener, "Opened", count, "connections");
        let open = |role: Role, node: usize| {
            if load.interrupt.is_set() {
                return Err(Halt::Interrupted.into());
            }

            let (client, out_of_reach) = role.open(&**deployment, node % nodes)?;
            if !out_of_reach.is_empty() {
                return Err("some of the run's queues are on a node that is down".into());
            }
            Ok::<_, TargetError>(Slot::new(Shared::new(client), role, node % nodes))
        };

        // All that compete for a queue are on one thread, whose checker then sees all its copies.
        let threads = groups.len().clamp(1, machine::cores());
        let mut own = Vec::from_iter((0..threads).map(|_| (Vec::new(), Vec::new())));
        for (group, queues) in groups.iter().enumerate() {
            (queues.iter()).for_each(|&queue| self.group_of[queue as usize] = group);
            own[group % threads].1.extend(queues);
            self.groups.push(Vec::new());
        }
        let subscribe = |&(group, rival): &(usize, usize)| {
            let subscriber = Subscriber {
                group,
                rival,
                queues: groups[group].clone(),
            };
            match deployment.existing_consumer(&subscriber) {
                Some(client) => Ok(Slot::new(client, Role::Consumer(subscriber), group % nodes)),
                None => open(Role::Consumer(subscriber), group + rival * groups.len()),
            }
        };
        let subscribers =
            (0..groups.len()).flat_map(|group| (0..rivals).map(move |rival| (group, rival)));
        // RabbitMQ stores the subscriptions of one connection in turn, and those of several together.
        for some in Vec::from_iter(subscribers).chunks(2 * machine::cores()) {
            for (&(group, _), slot) in some.iter().zip(side_by_side(some, subscribe)?) {
                self.groups[group].push(slot.client.clone());
                own[group % threads].0.push(slot);
            }
            progress.add(some.len());
        }
        // An idle connection tells when a node is lost that holds only queues.
        for node in count..nodes {
            let idle = Subscriber {
                group: 0,
                rival: rivals,
                queues: Vec::new(),
            };
            own[0].0.push(open(Role::Consumer(idle), node)?);
        }
        for (slots, queues) in own {
            self.consumers.push(Consumer::new(
                deployment,
                connections(slots, true)?,
                queues,
                load.scenario.broker.prefetch.into(),
            ));
        }
        let threads = producers.min(machine::cores());
        let sending = (buffer_size, capabilities.confirm_window.is_some());
        for thread in 0..threads {
            let own = (thread..producers).step_by(threads);
            let slots = own.map(|index| open(Role::Producer(index), count - producers + index));
            let slots = slots.inspect(|_| progress.add(1));
            let connections = connections(slots.collect::<Result<_, _>>()?, false)?;
            (self.publishers).push(Publisher::new(
                &**deployment,
                load,
                connections,
                sending,
                outages.clone(),
            ));
        }
        Ok(())
    }
}

/// Does `work` on each of `items`, on a thread for each.
fn side_by_side<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U, TargetError> + Sync,
) -> Result<Vec<U>, TargetError> {
    let work = &work;
    std::thread::scope(|scope| {
        let start = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
        let threads = Vec::from_iter(items.iter().map(start));
        let join =
            |thread: ScopedJoinHandle<'_, _>| thread.join().unwrap_or_else(|it| resume_unwind(it));
        threads.into_iter().map(|thread| join(thread?)).collect()
    })
}

impl<D: Deployment> Target for BrokerTarget<D> {
    fn open(&mut self, has_leftovers: bool) -> Result<Ends<'_>, TargetError> {
        if has_leftovers {
            self.publishers.iter_mut().try_for_each(Publisher::settle)?;
            self.deployment.purge()?;
            self.consumers
                .iter_mut()
                .try_for_each(Consumer::discard_leftovers)?;
        }
        self.publishers.iter_mut().for_each(Publisher::start_run);
        let (sender, replies) = mpsc::channel();
        self.consumers
            .iter_mut()
            .for_each(|it| it.replies = Some(sender.clone()));
        let binder = Box::new(Binder {
            deployment: &*self.deployment,
            topology: &self.load.workload.topology,
            groups: &self.groups,
            group_of: &self.group_of,
            replies: Some(replies),
        });
        Ok(Ends::lent(
            &mut self.publishers,
            &mut self.consumers,
            binder,
        ))
    }

    fn notes(&self) -> Vec<String> {
        self.deployment.notes()
    }

    fn warnings(&self) -> Vec<String> {
        self.deployment.warnings()
    }

    fn close(&mut self) -> Result<(), TargetError> {
        self.groups.clear();
        self.publishers.clear();
        self.consumers.clear();
        self.deployment.remove()
    }
}
