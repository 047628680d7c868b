//! The loader's decisions: a message goes in and actions come out, with no threads or I/O. The time is passed in.
//!
//! Every ticket is answered once unless it is abandoned, and every plugin that is started stays here until
//! its supervisor says that it has ended.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::pool::{Candidate, Pool, PoolKey, PoolLimits, Shortage};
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
    /// All requests with the same spec share one process. If they have a [`PoolKey`], that counts instead of the spec.
    Shared,
    /// A process that is started ahead of time, for the next [`Usage::Own`] request or shared provider with the same spec
    /// to take.
    Spare,
}

/// A request for one plugin. `L` is the function that starts the plugin, which the table only stores and hands back.
#[derive(Clone, Debug)]
pub(super) struct Request<L> {
    pub(super) ticket: Ticket,
    pub(super) spec: PluginSpec,
    pub(super) usage: Usage,
    /// Set for a shared provider.
    pub(super) key: Option<PoolKey>,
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
    /// The plugin has crashed, or could not be configured.
    Failed(Id),
    /// It is time to review the pool. The candidates are the processes from [`Table::to_review`].
    Review {
        candidates: Vec<Candidate>,
        /// How many of the pool's processes are closing, but still have a call in flight.
        busy_closing: usize,
    },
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
    /// Have a plugin close once its calls have returned.
    Retire(Id),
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
    pub(super) pool: Pool,
    shutting_down: bool,
}

#[derive(Clone)]
struct Entry<L> {
    spec: PluginSpec,
    shared: bool,
    key: Option<PoolKey>,
    requested_at: Instant,
    /// Whether the last review found a hold on its process.
    is_held: bool,
    /// The request that has it to itself. A spare or a shared plugin has none.
    owner: Option<Ticket>,
    /// Whether it skips the limits on parallel starts and on processes. See [`Request::nested`].
    nested: bool,
    /// The requests that wait for it to start, each with its [`Request::parent`].
    waiters: Vec<(Ticket, Option<Id>)>,
    stage: Stage<L>,
}

#[derive(Clone)]
enum Stage<L> {
    /// Waiting for its turn, because of the limit on parallel starts, the cap on processes or a back-off.
    Queued(L),
    Starting,
    Ready,
    Closing,
}

impl<L> Table<L> {
    pub(super) fn new(max_parallel_starts: usize, limits: PoolLimits) -> Table<L> {
        Table { entries: BTreeMap::new(), max_parallel_starts, pool: Pool::new(limits), shutting_down: false }
    }

    pub(super) fn handle(&mut self, message: Message<L>, now: Instant) -> Vec<Action<L>> {
        let mut actions = Vec::new();
        match message {
            Message::Load(request) => actions.extend(self.load(*request, now)),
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
            Message::Failed(id) => self.note_failure(id, now),
            Message::Review { candidates, busy_closing } => actions.extend(self.review(candidates, busy_closing, now)),
            Message::Ended(id, error) => {
                if matches!(error, Some(Error::Start { .. })) {
                    self.note_failure(id, now);
                }
                if let Some(mut entry) = self.entries.remove(&id) {
                    actions.extend(entry.deny(error.unwrap_or_else(|| Error::Closed(entry.spec.name.clone()))));
                }
            }
            Message::Shutdown => self.shutting_down = true,
        }
        if self.shutting_down {
            self.stop_all(&mut actions);
        } else {
            self.start_queued(&mut actions, now);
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
    fn load(&mut self, request: Request<L>, now: Instant) -> Option<Action<L>> {
        let Request { ticket, spec, usage, key, nested, parent, launch } = request;
        if self.shutting_down {
            return Some(Action::Deny(ticket, host_closed()));
        }
        let shared = usage == Usage::Shared;
        let id = match self.find_usable(&spec, usage, key.as_ref()) {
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
        let new = Entry {
            spec,
            shared,
            key: None,
            requested_at: now,
            is_held: false,
            owner: None,
            nested,
            waiters: Vec::new(),
            stage,
        };
        let entry = self.entries.entry(id).or_insert(new);
        if key.is_some() {
            // This also turns a spare into the process of a shared provider.
            entry.shared = true;
            entry.key = key;
        }
        if nested && entry.is_queued() {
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
    fn find_usable(&self, spec: &PluginSpec, usage: Usage, key: Option<&PoolKey>) -> Option<Id> {
        if usage == Usage::Fresh {
            return None;
        }
        let find = |matches: &dyn Fn(&Entry<L>) -> bool| {
            let is_free = |entry: &Entry<L>| entry.owner.is_none() && !matches!(entry.stage, Stage::Closing);
            self.entries.iter().find(|(_, entry)| is_free(entry) && matches(entry)).map(|(id, _)| *id)
        };
        let is_spare = |entry: &Entry<L>| !entry.shared && entry.spec == *spec;
        match (usage, key) {
            (_, Some(key)) => find(&|entry| entry.key.as_ref() == Some(key)).or_else(|| find(&is_spare)),
            (Usage::Shared, None) => find(&|entry| entry.shared && entry.key.is_none() && entry.spec == *spec),
            _ => find(&is_spare),
        }
    }

    /// Whether the start of `first` is waiting for that of `second`, directly or through other plugins. A plugin counts
    /// as waiting for itself.
    fn is_waiting_for(&self, first: Id, second: Id) -> bool {
        let Some(second_entry) = self.entries.get(&second) else { return false };
        if !matches!(second_entry.stage, Stage::Starting) {
            return false;
        }
        let mut waiting_for_second = second_entry.waiters.iter().filter_map(|(_, parent)| *parent);
        first == second || waiting_for_second.any(|between| self.is_waiting_for(first, between))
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
        self.entries.retain(|_, entry| !entry.is_queued());
        let others = self.entries.iter().filter(|(_, entry)| entry.spec.kind != Kind::Language);
        let mut ids: Vec<Id> = others.map(|(id, _)| *id).collect();
        if ids.is_empty() {
            ids.extend(self.entries.keys());
        }
        for id in ids {
            actions.extend(self.stop(id));
        }
    }

    /// Starts queued plugins, oldest first, as far as the limits allow. Nested loads skip those, but not a back-off.
    fn start_queued(&mut self, actions: &mut Vec<Action<L>>, now: Instant) {
        let mut starting = self.count(|entry| matches!(entry.stage, Stage::Starting) && !entry.nested);
        let mut pooled = self.count(|entry| entry.is_limited() && !entry.is_queued() && !entry.is_held);
        for (id, entry) in &mut self.entries {
            let is_backing_off = entry.key.as_ref().is_some_and(|key| self.pool.is_backing_off(key, now));
            let is_pool_full = entry.is_limited() && pooled >= self.pool.limits.max_processes;
            let has_room = entry.nested || (starting < self.max_parallel_starts && !is_pool_full);
            if !entry.is_queued() || is_backing_off || !has_room {
                continue;
            }
            if let Stage::Queued(launch) = std::mem::replace(&mut entry.stage, Stage::Starting) {
                actions.push(Action::Start(*id, entry.spec.clone(), launch));
            }
            if let Some(key) = &entry.key {
                self.pool.note_start(key);
            }
            starting += usize::from(!entry.nested);
            pooled += usize::from(entry.is_limited());
        }
    }

    fn count(&self, test: impl Fn(&Entry<L>) -> bool) -> usize {
        self.entries.values().filter(|entry| test(entry)).count()
    }
}

/// Shared providers.
impl<L> Table<L> {
    /// Notes which processes have a [hold](super::hold). Those take no place in the pool, because their holder may be
    /// the very one who is waiting for a place.
    pub(super) fn note_held(&mut self, is_held: impl Fn(Id) -> bool) {
        for (id, entry) in &mut self.entries {
            entry.is_held = is_held(*id);
        }
    }

    /// The key of each shared provider's plugin, and the number of requests that wait for it to start.
    pub(super) fn pooled(&self) -> impl Iterator<Item = (Id, &PoolKey, usize)> {
        self.entries.iter().filter_map(|(id, entry)| Some((*id, entry.key.as_ref()?, entry.waiters.len())))
    }

    pub(super) fn key_of(&self, id: Id) -> Option<&PoolKey> {
        self.entries.get(&id)?.key.as_ref()
    }

    /// The time until the pool has to be reviewed, or `None` if nothing in it depends on time.
    pub(super) fn review_interval(&self) -> Option<Duration> {
        let is_start_waiting = self.entries.values().any(|entry| entry.key.is_some() && entry.is_queued());
        if is_start_waiting || self.to_review().next().is_some() {
            Some(self.pool.review_interval(is_start_waiting))
        } else {
            None
        }
    }

    /// The open processes that the pool's limits apply to.
    pub(super) fn to_review(&self) -> impl Iterator<Item = Id> {
        self.ready().filter(|id| self.entries[id].is_limited())
    }

    /// Retires the processes that are past a limit, or have to make room for a start.
    fn review(&mut self, candidates: Vec<Candidate>, busy_closing: usize, now: Instant) -> Vec<Action<L>> {
        let mut shortage = Shortage::default();
        // The processes that have a place in the pool or need one. One that is closing makes room by itself, so it is
        // not counted.
        let mut wanted: usize = 0;
        let mut queued = 0;
        for entry in self.entries.values().filter(|entry| entry.is_limited() && !entry.is_held) {
            let is_backing_off = entry.key.as_ref().is_some_and(|key| self.pool.is_backing_off(key, now));
            match entry.stage {
                Stage::Queued(_) if !is_backing_off => {
                    wanted += 1;
                    queued += 1;
                    shortage.longest_wait = shortage.longest_wait.max(now - entry.requested_at);
                }
                Stage::Starting | Stage::Ready => wanted += 1,
                Stage::Queued(_) | Stage::Closing => {}
            }
        }
        let cap = self.pool.limits.max_processes;
        shortage.places = wanted.saturating_sub(cap);
        if queued > 0 {
            shortage.held_places =
                (wanted + busy_closing).saturating_sub(cap).min(queued).saturating_sub(shortage.places);
        }

        let mut actions = Vec::new();
        for id in self.pool.choose_retirees(candidates, shortage) {
            if let Some(entry) = self.entries.get_mut(&id) {
                entry.stage = Stage::Closing;
                actions.push(Action::Retire(id));
            }
        }
        actions
    }

    fn note_failure(&mut self, id: Id, now: Instant) {
        if let Some(key) = self.entries.get(&id).and_then(|entry| entry.key.as_ref()) {
            self.pool.note_failure(key, now);
        }
    }
}

impl<L> Entry<L> {
    fn is_queued(&self) -> bool {
        matches!(self.stage, Stage::Queued(_))
    }

    /// Whether the pool's limits apply to it.
    fn is_limited(&self) -> bool {
        self.key.as_ref().is_some_and(|key| key.group.is_none())
    }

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
