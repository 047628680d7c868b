//! The loader's decisions: a message goes in and actions come out, with no threads, clocks or I/O.
//!
//! Every ticket is answered once unless it is abandoned, and every plugin that is started stays here until
//! its supervisor says that it has ended.

use std::collections::BTreeMap;

use crate::discovery::{Kind, PluginSpec};
use crate::error::Error;

/// Identifies one load request.
pub(super) type Ticket = u64;
/// Identifies one plugin. It is the ticket of the request that started it.
pub(super) type Id = u64;

/// How a request will use its plugin, which decides whether an existing process can serve it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Usage {
    /// The requester has the process to itself. It may be a spare.
    Own,
    /// Like `Own`, but the process is always a new one, because a spare was not started with the options that it needs.
    Fresh,
    /// All requests with the same spec share one process.
    Shared,
    /// A process that is started ahead of time, for the next [`Usage::Own`] request with the same spec to take.
    Spare,
}

/// A request for one plugin. `L` is the function that starts the plugin, which the table only stores and hands back.
#[derive(Clone, Debug)]
pub(super) struct Request<L> {
    pub(super) ticket: Ticket,
    pub(super) spec: PluginSpec,
    pub(super) usage: Usage,
    /// Whether the request comes from inside a call or callback. Such a load skips the queue, because a plugin that is
    /// ahead of it may be waiting for it.
    pub(super) nested: bool,
    /// The plugin whose start-up is waiting for this load.
    pub(super) parent: Option<Id>,
    pub(super) launch: L,
}

#[derive(Clone, Debug)]
pub(super) enum Message<L> {
    Load(Box<Request<L>>),
    /// The requester has stopped waiting. If it was granted a plugin in the meantime, it does not want that either.
    Abandon(Ticket),
    /// The plugin has started.
    Ready(Id),
    /// The plugin takes no more calls.
    Closing(Id),
    /// The plugin's process is gone. If it never became ready, the error says why.
    Ended(Id, Option<Error>),
    /// The host is closing.
    Shutdown,
}

#[derive(Debug)]
pub(super) enum Action<L> {
    /// Start a supervisor for a new plugin.
    Start(Id, PluginSpec, L),
    /// Begin to close a plugin.
    Stop(Id),
    /// Answer a request with a plugin.
    Grant(Ticket, Id),
    /// Answer a request with an error.
    Deny(Ticket, Error),
}

/// Every plugin that is queued, starting, ready or closing.
#[derive(Clone)]
pub(super) struct Table<L> {
    entries: BTreeMap<Id, Entry<L>>,
    max_parallel_starts: usize,
    shutting_down: bool,
}

#[derive(Clone)]
struct Entry<L> {
    spec: PluginSpec,
    shared: bool,
    /// The request that has it to itself. A spare or a shared plugin has none.
    owner: Option<Ticket>,
    /// Whether it skips the limit on parallel starts. See [`Request::nested`].
    nested: bool,
    /// The requests that wait for it to start, each with its [`Request::parent`].
    waiters: Vec<(Ticket, Option<Id>)>,
    stage: Stage<L>,
}

#[derive(Clone)]
enum Stage<L> {
    /// Waiting for its turn, because of the limit on parallel starts.
    Queued(L),
    Starting,
    Ready,
    Closing,
}

impl<L> Table<L> {
    pub(super) fn new(max_parallel_starts: usize) -> Table<L> {
        Table { entries: BTreeMap::new(), max_parallel_starts, shutting_down: false }
    }

    pub(super) fn handle(&mut self, message: Message<L>) -> Vec<Action<L>> {
        let mut actions = Vec::new();
        match message {
            Message::Load(request) => actions.extend(self.load(*request)),
            Message::Abandon(ticket) => actions.extend(self.abandon(ticket)),
            Message::Ready(id) => {
                if let Some(entry) = self.entries.get_mut(&id)
                    && matches!(entry.stage, Stage::Starting)
                {
                    entry.stage = Stage::Ready;
                    actions.extend(entry.waiters.drain(..).map(|(ticket, _)| Action::Grant(ticket, id)));
                }
            }
            Message::Closing(id) => {
                if let Some(entry) = self.entries.get_mut(&id) {
                    entry.stage = Stage::Closing;
                }
            }
            Message::Ended(id, error) => {
                if let Some(mut entry) = self.entries.remove(&id) {
                    actions.extend(entry.deny(error.unwrap_or_else(|| Error::Closed(entry.spec.name.clone()))));
                }
            }
            Message::Shutdown => self.shutting_down = true,
        }
        if self.shutting_down {
            self.stop_all(&mut actions);
        } else {
            self.start_queued(&mut actions);
        }
        actions
    }

    /// The plugins that can take calls.
    pub(super) fn ready(&self) -> impl Iterator<Item = Id> {
        self.entries.iter().filter(|(_, entry)| matches!(entry.stage, Stage::Ready)).map(|(id, _)| *id)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.shutting_down && self.entries.is_empty()
    }

    /// Assigns a request to an existing plugin, or queues a new one. Returns the answer, if there is one already.
    fn load(&mut self, request: Request<L>) -> Option<Action<L>> {
        let Request { ticket, spec, usage, nested, parent, launch } = request;
        if self.shutting_down {
            return Some(Action::Deny(ticket, host_closed()));
        }
        let shared = usage == Usage::Shared;
        let id = match self.find_usable(&spec, usage) {
            None => ticket,
            Some(id) if !parent.is_some_and(|parent| self.is_waiting_for(id, parent)) => id,
            // Waiting for that plugin would be a deadlock. A request for a process of its own can start another.
            Some(_) if usage == Usage::Own => ticket,
            Some(_) => {
                let deadlock = Error::WouldDeadlock("loading a plugin that is waiting for this load");
                return Some(Action::Deny(ticket, deadlock));
            }
        };
        let stage = Stage::Queued(launch);
        let entry =
            self.entries.entry(id).or_insert(Entry { spec, shared, owner: None, nested, waiters: Vec::new(), stage });
        if nested && matches!(entry.stage, Stage::Queued(_)) {
            entry.nested = true;
        }
        if matches!(usage, Usage::Own | Usage::Fresh) {
            entry.owner = Some(ticket);
        }
        if matches!(entry.stage, Stage::Ready) {
            return Some(Action::Grant(ticket, id));
        }
        entry.waiters.push((ticket, parent));
        None
    }

    /// Finds a plugin that the request can take or share. It may still be queued or starting.
    fn find_usable(&self, spec: &PluginSpec, usage: Usage) -> Option<Id> {
        if usage == Usage::Fresh {
            return None;
        }
        let is_usable = |entry: &Entry<L>| {
            entry.spec == *spec
                && entry.shared == (usage == Usage::Shared)
                && entry.owner.is_none()
                && !matches!(entry.stage, Stage::Closing)
        };
        self.entries.iter().find(|(_, entry)| is_usable(entry)).map(|(id, _)| *id)
    }

    /// Whether `waiter` cannot become ready before `plugin` has, directly or through others.
    fn is_waiting_for(&self, waiter: Id, plugin: Id) -> bool {
        let Some(entry @ Entry { stage: Stage::Starting, .. }) = self.entries.get(&plugin) else { return false };
        let mut parents = entry.waiters.iter().filter_map(|(_, parent)| *parent);
        waiter == plugin || parents.any(|parent| self.is_waiting_for(waiter, parent))
    }

    /// Withdraws a request. Its plugin is stopped unless another request is waiting for it.
    fn abandon(&mut self, ticket: Ticket) -> Option<Action<L>> {
        let (&id, entry) = self.entries.iter_mut().find(|(_, entry)| {
            entry.owner == Some(ticket) || entry.waiters.iter().any(|(waiter, _)| *waiter == ticket)
        })?;
        entry.waiters.retain(|(waiter, _)| *waiter != ticket);
        if entry.owner == Some(ticket) {
            entry.owner = None;
        }
        if entry.waiters.is_empty() { self.stop(id) } else { None }
    }

    /// Marks a plugin as closing. One that is only queued has no supervisor to tell, and is removed.
    fn stop(&mut self, id: Id) -> Option<Action<L>> {
        match std::mem::replace(&mut self.entries.get_mut(&id)?.stage, Stage::Closing) {
            Stage::Queued(_) => {
                self.entries.remove(&id);
                None
            }
            Stage::Starting | Stage::Ready => Some(Action::Stop(id)),
            Stage::Closing => None,
        }
    }

    /// Denies every waiting request and stops the plugins. Language runtimes are stopped only once all others have
    /// ended, because those may be running inside them.
    fn stop_all(&mut self, actions: &mut Vec<Action<L>>) {
        for entry in self.entries.values_mut() {
            actions.extend(entry.deny(host_closed()));
        }
        self.entries.retain(|_, entry| !matches!(entry.stage, Stage::Queued(_)));
        let others = self.entries.iter().filter(|(_, entry)| entry.spec.kind != Kind::Language);
        let mut ids: Vec<Id> = others.map(|(id, _)| *id).collect();
        if ids.is_empty() {
            ids.extend(self.entries.keys());
        }
        for id in ids {
            actions.extend(self.stop(id));
        }
    }

    /// Starts queued plugins, oldest first, up to the limit on parallel starts. Nested loads do not count towards it.
    fn start_queued(&mut self, actions: &mut Vec<Action<L>>) {
        let mut starting =
            self.entries.values().filter(|entry| matches!(entry.stage, Stage::Starting) && !entry.nested).count();
        for (id, entry) in &mut self.entries {
            if matches!(entry.stage, Stage::Queued(_))
                && (entry.nested || starting < self.max_parallel_starts)
                && let Stage::Queued(launch) = std::mem::replace(&mut entry.stage, Stage::Starting)
            {
                if !entry.nested {
                    starting += 1;
                }
                actions.push(Action::Start(*id, entry.spec.clone(), launch));
            }
        }
    }
}

impl<L> Entry<L> {
    /// Answers every request that waits for this plugin with an error.
    fn deny(&mut self, error: Error) -> impl Iterator<Item = Action<L>> {
        self.waiters.drain(..).map(move |(ticket, _)| Action::Deny(ticket, error.clone()))
    }
}

pub(super) fn host_closed() -> Error {
    Error::Closed("the host".into())
}

#[cfg(test)]
#[path = "table_tests.rs"]
mod tests;
