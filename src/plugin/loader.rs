//! The one thread that handles load requests, serially.
//!
//! It owns the [`Table`], and never waits for anything but its inbox: no file, process, call or callback. So a load
//! that hangs delays nobody, and a plugin can need another while it starts.
//!
//! The type parameter `T` is the host's reference to a plugin's service. The loader only passes it on.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, select_biased};
use parking_lot::Mutex;

use super::instance::Plugin;
use super::supervisor::{Launch, Timeouts, supervise};
use super::table::{Action, Id, Message, Request, Table, Ticket, Usage, host_closed};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::run::{Cancellable, HostId, ReentrancyGuard, Run};
use crate::sync;

/// A request for one plugin.
pub(crate) struct LoadRequest<T> {
    pub(crate) spec: PluginSpec,
    pub(crate) usage: Usage,
    /// Starts the plugin. It is called only if no loaded plugin can serve the request.
    pub(crate) launch: Launch<T>,
}

/// The answer to a [`LoadRequest`].
pub(crate) struct Granted<T> {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) service: T,
}

type Reply<T> = Sender<Result<Granted<T>>>;

enum LoaderMessage<T> {
    /// From a requester, who waits for the reply.
    Load(Box<Request<Launch<T>>>, Reply<T>),
    /// From a supervisor: its plugin has started.
    Ready(Id, T),
    /// A message that is passed to the table unchanged.
    Table(Message<Launch<T>>),
    /// Asks for the plugins that can take calls.
    List(Sender<Vec<Arc<Plugin>>>),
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
    ) -> Result<Loader<T>> {
        let (inbox, messages) = crossbeam_channel::unbounded();
        let actor = LoaderActor {
            table: Table::new(max_parallel_starts),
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
        let _admission = run.admit(self.host, None)?;

        let mut pending = Vec::new();
        for LoadRequest { spec, usage, launch } in requests {
            let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
            let (reply, answer) = crossbeam_channel::bounded(1);
            self.send(LoaderMessage::Load(Box::new(Request { ticket, spec, usage, nested, parent, launch }), reply));
            pending.push((ticket, answer));
        }
        let mut answers = Vec::new();
        for (_, answer) in &pending {
            select_biased! {
                recv(run.stopped().channel()) -> _ => {
                    for (ticket, _) in &pending {
                        self.send(LoaderMessage::Table(Message::Abandon(*ticket)));
                    }
                    return Err(Error::Stopped);
                }
                recv(answer) -> answer => answers.push(answer.unwrap_or_else(|_| Err(host_closed()))),
            }
        }
        Ok(answers)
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
    table: Table<Launch<T>>,
    plugins: HashMap<Id, Arc<Plugin>>,
    /// The service of each plugin that has finished starting.
    services: HashMap<Id, T>,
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
        while !self.table.is_finished()
            && let Ok(message) = messages.recv()
        {
            if let Some(message) = self.receive(message) {
                for action in self.table.handle(message) {
                    self.perform(action);
                }
            }
        }
        self.supervisors
    }

    /// Does the actor's own bookkeeping for a message, and returns the part of it that is for the table.
    fn receive(&mut self, message: LoaderMessage<T>) -> Option<Message<Launch<T>>> {
        match message {
            LoaderMessage::Load(request, reply) => {
                self.replies.insert(request.ticket, reply);
                Some(Message::Load(request))
            }
            LoaderMessage::Ready(id, service) => {
                self.services.insert(id, service);
                Some(Message::Ready(id))
            }
            LoaderMessage::List(reply) => {
                let _ = reply.send(self.table.ready().filter_map(|id| self.plugins.get(&id).cloned()).collect());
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

    fn perform(&mut self, action: Action<Launch<T>>) {
        match action {
            Action::Start(id, spec, launch) => self.start(id, &spec, launch),
            Action::Stop(id) => {
                if let Some(plugin) = self.plugins.get(&id) {
                    plugin.begin_close();
                }
            }
            Action::Grant(ticket, id) => self.reply(ticket, self.granted(id).ok_or_else(host_closed)),
            Action::Deny(ticket, error) => self.reply(ticket, Err(error)),
        }
    }

    fn granted(&self, id: Id) -> Option<Granted<T>> {
        Some(Granted { plugin: self.plugins.get(&id)?.clone(), service: self.services.get(&id)?.clone() })
    }

    fn reply(&mut self, ticket: Ticket, answer: Result<Granted<T>>) {
        if let Some(reply) = self.replies.remove(&ticket) {
            let _ = reply.send(answer);
        }
    }

    /// Spawns the supervisor of a new plugin. It first joins the supervisors that have ended.
    fn start(&mut self, id: Id, spec: &PluginSpec, launch: Launch<T>) {
        for ended in self.supervisors.extract_if(.., |supervisor| supervisor.is_finished()) {
            let _ = ended.join();
        }
        let inbox = self.inbox.clone();
        let report = move |message| drop(inbox.send(message));
        let on_closing = {
            let report = report.clone();
            move || report(LoaderMessage::Table(Message::Closing(id)))
        };
        let plugin = Arc::new(Plugin::new(id, self.host, &spec.name, self.events.clone(), on_closing));
        self.plugins.insert(id, plugin.clone());

        let timeouts = self.timeouts;
        let supervisor = sync::spawn("supervisor", move || {
            let outcome = supervise(&plugin, launch, timeouts, |service| report(LoaderMessage::Ready(id, service)));
            report(LoaderMessage::Table(Message::Ended(id, outcome.err())));
        });
        match supervisor {
            Ok(supervisor) => self.supervisors.push(supervisor),
            Err(error) => drop(self.inbox.send(LoaderMessage::Table(Message::Ended(id, Some(error))))),
        }
    }
}
