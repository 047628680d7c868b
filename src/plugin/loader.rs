//! The one thread that handles load requests, serially.
//!
//! It owns the table, and it never waits for anything but its inbox: no files, processes, calls or
//! callbacks. So a load that hangs delays nobody, and a plugin can need another while it starts.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, select_biased};
use parking_lot::Mutex;

use super::instance::Plugin;
use super::startup::Launch;
use super::supervisor::supervise;
use super::table::{Action, Id, Message, Request, Table, Ticket, Usage, host_closed};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::run::{Cancellable, HostId, ReentrancyGuard, Run};
use crate::sync;

/// How long supervisors wait.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// For a plugin to start and be greeted.
    pub(crate) start: Duration,
    /// For each of the two polite steps of a close.
    pub(crate) close: Duration,
}

type Reply = Sender<Result<Arc<Plugin>>>;

pub(super) enum LoaderMessage {
    Load(Box<Request<Launch>>, Reply),
    Table(Message<Launch>),
    List(Sender<Vec<Arc<Plugin>>>),
}

/// The way to the loader thread.
pub(crate) struct Loader {
    host: HostId,
    inbox: Sender<LoaderMessage>,
    next_ticket: AtomicU64,
    /// Ends with the supervisors that it has not joined.
    thread: Mutex<Option<JoinHandle<Vec<JoinHandle<()>>>>>,
}

impl Loader {
    pub(crate) fn start(
        host: HostId,
        events: Arc<Events>,
        timeouts: Timeouts,
        max_parallel_starts: usize,
    ) -> Result<Loader> {
        let (inbox, mail) = crossbeam_channel::unbounded();
        let desk = LoaderActor {
            table: Table::new(max_parallel_starts),
            plugins: HashMap::new(),
            replies: HashMap::new(),
            supervisors: Vec::new(),
            inbox: inbox.clone(),
            host,
            events,
            timeouts,
        };
        let thread = Mutex::new(Some(sync::spawn("loader", move || desk.work(&mail))?));
        Ok(Loader { host, inbox, next_ticket: AtomicU64::new(0), thread })
    }

    /// Asks for all of these at once, and blocks until each has its answer or the run is stopped.
    pub(crate) fn load(&self, run: &Run, wanted: Vec<(PluginSpec, Usage, Launch)>) -> Result<Vec<Result<Arc<Plugin>>>> {
        let place = ReentrancyGuard::find(self.host);
        let (nested, parent) = (place.is_some(), place.and_then(|place| place.starting));
        let _admission = run.admit(self.host, None)?;
        let ask = |(spec, usage, launch)| {
            let (ticket, (reply, answer)) =
                (self.next_ticket.fetch_add(1, Ordering::Relaxed), crossbeam_channel::bounded(1));
            let _ = self
                .inbox
                .send(LoaderMessage::Load(Box::new(Request { ticket, spec, usage, nested, parent, launch }), reply));
            (ticket, answer)
        };
        let asked: Vec<_> = wanted.into_iter().map(ask).collect();
        let mut answers = Vec::new();
        for (_, answer) in &asked {
            select_biased! {
                recv(run.stopped().channel()) -> _ => {
                    asked.iter().for_each(|(ticket, _)| drop(self.inbox.send(LoaderMessage::Table(Message::Abandon(*ticket)))));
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
        let _ = self.inbox.send(LoaderMessage::List(reply));
        answer.recv().unwrap_or_default()
    }

    /// Closes every plugin, and blocks until they and all their threads are gone.
    pub(crate) fn shut_down(&self) {
        let mut thread = self.thread.lock();
        let _ = self.inbox.send(LoaderMessage::Table(Message::Shutdown));
        let supervisors = thread.take().and_then(|thread| thread.join().ok());
        supervisors.into_iter().flatten().for_each(|supervisor| drop(supervisor.join()));
    }
}

/// What the loader thread owns.
struct LoaderActor {
    table: Table<Launch>,
    plugins: HashMap<Id, Arc<Plugin>>,
    replies: HashMap<Ticket, Reply>,
    supervisors: Vec<JoinHandle<()>>,
    inbox: Sender<LoaderMessage>,
    host: HostId,
    events: Arc<Events>,
    timeouts: Timeouts,
}

impl LoaderActor {
    fn work(mut self, inbox: &Receiver<LoaderMessage>) -> Vec<JoinHandle<()>> {
        while !self.table.is_finished()
            && let Ok(mail) = inbox.recv()
        {
            let message = match mail {
                LoaderMessage::Table(message) => message,
                LoaderMessage::Load(request, reply) => {
                    self.replies.insert(request.ticket, reply);
                    Message::Load(request)
                }
                LoaderMessage::List(reply) => {
                    let _ = reply.send(self.table.ready().filter_map(|id| self.plugins.get(&id).cloned()).collect());
                    continue;
                }
            };
            match &message {
                Message::Abandon(ticket) => drop(self.replies.remove(ticket)),
                Message::Ended(id, _) => drop(self.plugins.remove(id)),
                _ => {}
            }
            self.table.handle(message).into_iter().for_each(|action| self.act(action));
        }
        self.supervisors
    }

    fn act(&mut self, action: Action<Launch>) {
        match action {
            Action::Start(id, spec, launch) => self.start(id, &spec, launch),
            Action::Stop(id) => self.plugins.get(&id).into_iter().for_each(|plugin| plugin.retire()),
            Action::Grant(ticket, id) => self.reply(ticket, self.plugins.get(&id).cloned().ok_or_else(host_closed)),
            Action::Deny(ticket, error) => self.reply(ticket, Err(error)),
        }
    }

    fn reply(&mut self, ticket: Ticket, answer: Result<Arc<Plugin>>) {
        if let Some(reply) = self.replies.remove(&ticket) {
            let _ = reply.send(answer);
        }
    }

    fn start(&mut self, id: Id, spec: &PluginSpec, launch: Launch) {
        let plugin = Arc::new(Plugin::new(id, self.host, &spec.name, self.events.clone(), self.inbox.clone()));
        self.plugins.insert(id, plugin.clone());
        self.supervisors.extract_if(.., |supervisor| supervisor.is_finished()).for_each(|ended| drop(ended.join()));
        let timeouts = self.timeouts;
        match sync::spawn("supervisor", move || supervise(&plugin, launch, timeouts)) {
            Ok(supervisor) => self.supervisors.push(supervisor),
            Err(error) => drop(self.inbox.send(LoaderMessage::Table(Message::Ended(id, Some(error))))),
        }
    }
}
