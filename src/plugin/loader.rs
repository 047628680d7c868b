//! The one thread that handles load requests, serially.
//!
//! It owns the [`Table`], and never waits for anything but its inbox: no file, process, call or callback. So a load
//! that hangs delays nobody, and a plugin can need another while it starts.
//!
//! The type parameter `T` is the host's reference to a plugin's service. The loader only passes it on.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, select_biased};
use parking_lot::Mutex;

use super::instance::{Notice, Plugin};
use super::pool::{Candidate, PoolKey, PoolLimits, StartCounts};
use super::supervisor::{Launch, Timeouts, supervise};
use super::table::{Action, Id, Message, Request, Table, Ticket, Usage, host_closed};
use crate::discovery::PluginSpec;
use crate::error::{Error, Origin, Result};
use crate::event::{Events, RunId};
use crate::run::{Cancellable, HostId, ReentrancyGuard, Run};
use crate::sync;

/// A request for one plugin.
pub(crate) struct LoadRequest<T> {
    pub(crate) spec: PluginSpec,
    pub(crate) usage: Usage,
    /// Set for a shared provider.
    pub(crate) key: Option<PoolKey>,
    /// When to give up waiting.
    pub(crate) deadline: Option<Instant>,
    /// Starts the plugin. It is called only if no loaded plugin can serve the request.
    pub(crate) launch: Launch<T>,
}

/// The answer to a [`LoadRequest`].
pub(crate) struct Granted<T> {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) service: T,
    pub(crate) reservation: Reservation,
}

/// Keeps the pool from retiring a process that it has just handed out, until this is dropped.
#[derive(Clone, Default)]
pub(crate) struct Reservation(Arc<()>);

impl Reservation {
    /// Whether anyone but the loader has a clone.
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// The processes of shared providers, and the starts so far by the providers' names.
#[derive(Default)]
pub(crate) struct PoolReport {
    pub(crate) entries: Vec<PoolEntry>,
    pub(crate) counts: BTreeMap<Arc<str>, StartCounts>,
}

pub(crate) struct PoolEntry {
    pub(crate) key: PoolKey,
    /// `None` while its start is queued.
    pub(crate) plugin: Option<Arc<Plugin>>,
    /// The requests that wait for it to start.
    pub(crate) waiting: usize,
}

/// The function that starts a plugin, and the run that asked for it.
type Starter<T> = (Launch<T>, RunId);

type Reply<T> = Sender<Result<Granted<T>>>;

enum LoaderMessage<T> {
    /// From a requester, who waits for the reply.
    Load(Box<Request<Starter<T>>>, Reply<T>),
    /// From a supervisor: its plugin has started.
    Ready(Id, T),
    /// A message that is passed to the table unchanged.
    Table(Message<Starter<T>>),
    /// Asks for the plugins that can take calls.
    List(Sender<Vec<Arc<Plugin>>>),
    Report(Sender<PoolReport>),
}

/// A handle on the loader thread.
pub(crate) struct Loader<T> {
    host: HostId,
    inbox: Sender<LoaderMessage<T>>,
    next_ticket: AtomicU64,
    /// The loader thread, until it is shut down. It returns the supervisor threads that it has not joined yet.
    thread: Mutex<Option<JoinHandle<Vec<JoinHandle<()>>>>>,
}

impl<T: Clone + Send + 'static> Loader<T> {
    pub(crate) fn start(
        host: HostId,
        events: Arc<Events>,
        timeouts: Timeouts,
        max_parallel_starts: usize,
        limits: PoolLimits,
    ) -> Result<Loader<T>> {
        let (inbox, messages) = crossbeam_channel::unbounded();
        let actor = LoaderActor {
            table: Table::new(max_parallel_starts, limits),
            plugins: HashMap::new(),
            services: HashMap::new(),
            replies: HashMap::new(),
            supervisors: Vec::new(),
            inbox: inbox.clone(),
            host,
            events,
            timeouts,
        };
        let thread = sync::spawn("loader", move || actor.run(&messages))?;
        Ok(Loader { host, inbox, next_ticket: AtomicU64::new(0), thread: Mutex::new(Some(thread)) })
    }

    /// Asks for one plugin, and blocks until it is ready, has failed to start, or the run is stopped.
    pub(crate) fn load(&self, run: &Run, request: LoadRequest<T>) -> Result<Granted<T>> {
        self.load_all(run, vec![request])?.remove(0)
    }

    /// Asks for all of these at once, and blocks until each has its answer or the run is stopped.
    pub(crate) fn load_all(&self, run: &Run, requests: Vec<LoadRequest<T>>) -> Result<Vec<Result<Granted<T>>>> {
        let caller = ReentrancyGuard::find(self.host);
        let nested = caller.is_some();
        let parent = caller.and_then(|caller| caller.starting);
        let _admission = run.admit_load(self.host)?;

        let mut pending = Vec::new();
        for LoadRequest { spec, usage, key, deadline, launch } in requests {
            let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
            let (reply, answer) = crossbeam_channel::bounded(1);
            pending.push((ticket, answer, deadline, spec.name.clone()));
            let request = Request { ticket, spec, usage, key, nested, parent, launch: (launch, run.id()) };
            self.send(LoaderMessage::Load(Box::new(request), reply));
        }
        let mut answers = Vec::new();
        for (_, answer, deadline, name) in &pending {
            let error = select_biased! {
                recv(run.stopped().channel()) -> _ => Error::Stopped,
                recv(answer) -> answer => {
                    answers.push(answer.unwrap_or_else(|_| Err(host_closed())));
                    continue;
                }
                recv(sync::timer(*deadline)) -> _ => {
                    Error::Timeout { origin: Origin { plugin: name.clone(), operation: "start", urn: None, read_only: true } }
                }
            };
            for (ticket, ..) in &pending {
                self.send(LoaderMessage::Table(Message::Abandon(*ticket)));
            }
            return Err(error);
        }
        Ok(answers)
    }

    pub(crate) fn pool_report(&self) -> PoolReport {
        let (reply, answer) = crossbeam_channel::bounded(1);
        self.send(LoaderMessage::Report(reply));
        answer.recv().unwrap_or_default()
    }

    /// The living plugins of the shared providers whose keys pass a test, including those that are starting or closing.
    pub(crate) fn pooled_plugins(&self, is_wanted: impl Fn(&PoolKey) -> bool) -> Vec<Arc<Plugin>> {
        let entries = self.pool_report().entries.into_iter();
        entries.filter(|entry| is_wanted(&entry.key)).filter_map(|entry| entry.plugin).collect()
    }

    /// The plugins that can take calls, oldest first.
    pub(crate) fn list(&self) -> Vec<Arc<Plugin>> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        self.send(LoaderMessage::List(reply));
        answer.recv().unwrap_or_default()
    }

    /// Closes every plugin, and blocks until they and all their threads are gone.
    pub(crate) fn shut_down(&self) {
        // The lock is held throughout, so that a second caller waits too.
        let mut thread = self.thread.lock();
        self.send(LoaderMessage::Table(Message::Shutdown));
        let Some(thread) = thread.take() else { return };
        for supervisor in thread.join().unwrap_or_default() {
            let _ = supervisor.join();
        }
    }

    /// Sends a message to the loader thread. If that has ended, the message is dropped along with its reply channel,
    /// which wakes the requester.
    fn send(&self, message: LoaderMessage<T>) {
        let _ = self.inbox.send(message);
    }
}

/// What the loader thread owns.
struct LoaderActor<T> {
    table: Table<Starter<T>>,
    plugins: HashMap<Id, Arc<Plugin>>,
    /// The service of each plugin that has finished starting.
    services: HashMap<Id, (T, Reservation)>,
    /// The reply channel of each request that has not been answered.
    replies: HashMap<Ticket, Reply<T>>,
    supervisors: Vec<JoinHandle<()>>,
    inbox: Sender<LoaderMessage<T>>,
    host: HostId,
    events: Arc<Events>,
    timeouts: Timeouts,
}

impl<T: Clone + Send + 'static> LoaderActor<T> {
    fn run(mut self, messages: &Receiver<LoaderMessage<T>>) -> Vec<JoinHandle<()>> {
        let mut next_review: Option<Instant> = None;
        while !self.table.is_finished() {
            // The review comes first, so that a busy inbox cannot put it off.
            let message = select_biased! {
                recv(sync::timer(next_review)) -> _ => {
                    next_review = None;
                    self.table.note_held(|id| self.plugins.get(&id).is_some_and(|plugin| plugin.activity().is_held));
                    Some(Message::Review { candidates: self.candidates(), busy_closing: self.count_busy_closing() })
                }
                recv(messages) -> message => self.receive(message.expect("the actor has a sender")),
            };
            let Some(message) = message else { continue };
            let now = Instant::now();
            for action in self.table.handle(message, now) {
                self.perform(action);
            }
            // A message can bring the next review forward or cancel it, but never delays it.
            let due = self.table.review_interval().map(|interval| now + interval);
            next_review = due.map(|due| due.min(next_review.unwrap_or(due)));
        }
        self.supervisors
    }

    /// Looks at each open process that the pool's limits apply to.
    fn candidates(&self) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for id in self.table.to_review() {
            if let (Some(plugin), Some((_, reservation))) = (self.plugins.get(&id), self.services.get(&id)) {
                let activity = plugin.activity();
                let idle_for = if activity.calls_in_flight == 0 { Some(activity.since_last_call) } else { None };
                let is_reserved = reservation.is_held() || activity.is_held;
                candidates.push(Candidate { id, age: activity.age, idle_for, is_reserved });
            }
        }
        candidates
    }

    /// Counts the processes under the pool's limits that are closing, but still have a call in flight.
    fn count_busy_closing(&self) -> usize {
        let limited = self.table.pooled().filter(|(_, key, _)| key.group.is_none());
        let activities = limited.filter_map(|(id, ..)| Some(self.plugins.get(&id)?.activity()));
        activities.filter(|activity| activity.is_closing && activity.calls_in_flight > 0 && !activity.is_held).count()
    }

    fn pool_report(&self) -> PoolReport {
        let entry = |(id, key, waiting): (Id, &PoolKey, usize)| PoolEntry {
            key: key.clone(),
            plugin: self.plugins.get(&id).cloned(),
            waiting,
        };
        PoolReport { entries: self.table.pooled().map(entry).collect(), counts: self.table.pool.counts.clone() }
    }

    /// Does the actor's own bookkeeping for a message, and returns the part of it that is for the table.
    fn receive(&mut self, message: LoaderMessage<T>) -> Option<Message<Starter<T>>> {
        match message {
            LoaderMessage::Load(request, reply) => {
                self.replies.insert(request.ticket, reply);
                Some(Message::Load(request))
            }
            LoaderMessage::Ready(id, service) => {
                self.services.insert(id, (service, Reservation::default()));
                Some(Message::Ready(id))
            }
            LoaderMessage::List(reply) => {
                let _ = reply.send(self.table.ready().filter_map(|id| self.plugins.get(&id).cloned()).collect());
                None
            }
            LoaderMessage::Report(reply) => {
                let _ = reply.send(self.pool_report());
                None
            }
            LoaderMessage::Table(Message::Abandon(ticket)) => {
                self.replies.remove(&ticket);
                Some(Message::Abandon(ticket))
            }
            LoaderMessage::Table(Message::Ended(id, error)) => {
                self.plugins.remove(&id);
                self.services.remove(&id);
                Some(Message::Ended(id, error))
            }
            LoaderMessage::Table(message) => Some(message),
        }
    }

    fn perform(&mut self, action: Action<Starter<T>>) {
        match action {
            Action::Start(id, spec, launch) => self.start(id, &spec, launch),
            Action::Stop(id) => {
                if let Some(plugin) = self.plugins.get(&id) {
                    plugin.begin_close();
                }
            }
            Action::Retire(id) => {
                if let Some(plugin) = self.plugins.get(&id) {
                    plugin.retire();
                }
            }
            Action::Grant(ticket, id) => self.reply(ticket, self.granted(id).ok_or_else(host_closed)),
            Action::Deny(ticket, error) => self.reply(ticket, Err(error)),
        }
    }

    fn granted(&self, id: Id) -> Option<Granted<T>> {
        let (service, reservation) = self.services.get(&id)?.clone();
        let plugin = self.plugins.get(&id)?.clone();
        if let Some(key) = self.table.key_of(id) {
            plugin.pool_key.get_or_init(|| key.clone());
        }
        Some(Granted { plugin, service, reservation })
    }

    fn reply(&mut self, ticket: Ticket, answer: Result<Granted<T>>) {
        if let Some(reply) = self.replies.remove(&ticket) {
            let _ = reply.send(answer);
        }
    }

    /// Spawns the supervisor of a new plugin. It first joins the supervisors that have ended.
    fn start(&mut self, id: Id, spec: &PluginSpec, (launch, run): Starter<T>) {
        for ended in self.supervisors.extract_if(.., |supervisor| supervisor.is_finished()) {
            let _ = ended.join();
        }
        let inbox = self.inbox.clone();
        let report = move |message| drop(inbox.send(message));
        let notify = {
            let report = report.clone();
            move |notice| match notice {
                Notice::Closing => report(LoaderMessage::Table(Message::Closing(id))),
                Notice::Failed => report(LoaderMessage::Table(Message::Failed(id))),
            }
        };
        let plugin = Arc::new(Plugin::new(id, self.host, &spec.name, self.events.clone(), run, notify));
        self.plugins.insert(id, plugin.clone());

        let timeouts = self.timeouts;
        let max_memory = self.table.pool.limits.max_memory;
        let supervisor = sync::spawn("supervisor", move || {
            let on_ready = |service| report(LoaderMessage::Ready(id, service));
            let outcome = supervise(&plugin, launch, timeouts, max_memory, on_ready);
            report(LoaderMessage::Table(Message::Ended(id, outcome.err())));
        });
        match supervisor {
            Ok(supervisor) => self.supervisors.push(supervisor),
            Err(error) => drop(self.inbox.send(LoaderMessage::Table(Message::Ended(id, Some(error))))),
        }
    }
}
