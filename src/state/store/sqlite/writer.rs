//! The thread that makes every change to a database, and commits them in groups.
//!
//! Nearly all the time of a commit is the wait for the disk. The changes that arrive during one commit make up the
//! next, so no change waits for others to arrive, and many threads cost little more than one.

use std::iter;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use rusqlite::{Connection, TransactionBehavior};

use super::database::Database;
use crate::error::{Error, Result};
use crate::state::store::Revision;
use crate::sync;

/// A handle to the thread. Dropping it waits until the thread has closed its connection.
pub(super) struct Writer {
    // Fields are dropped in order, and the thread ends only once the queue is closed.
    queue: Sender<Request>,
    _thread: JoinOnDrop,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

/// A change to one entry.
pub(super) enum Change {
    Save { text: String, revision: Revision, replaces: Option<Revision> },
    Remove { revision: Revision },
}

struct Request {
    name: String,
    change: Change,
    reply: Sender<Result<()>>,
}

impl Writer {
    pub(super) fn start(database: Database) -> Result<Writer> {
        let connection = database.connect()?;
        let (queue, requests) = crossbeam_channel::unbounded();
        let thread = sync::spawn("sqlite", move || serve(&database, connection, &requests))?;
        Ok(Writer { queue, _thread: JoinOnDrop(Some(thread)) })
    }

    /// Makes a change, and blocks until it is durable.
    pub(super) fn commit(&self, name: &str, change: Change) -> Result<()> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        // If the thread is gone, the request is dropped, and `recv` reports that.
        let _ = self.queue.send(Request { name: name.into(), change, reply });
        outcome.recv().map_err(|_| Error::store("the thread that writes the database has ended"))?
    }
}

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}

fn serve(database: &Database, mut connection: Connection, requests: &Receiver<Request>) {
    for first in requests {
        // Each caller waits for its reply, so a group has at most one request from each thread.
        let group: Vec<Request> = iter::once(first).chain(requests.try_iter()).collect();
        let committed = database
            .require_in_place()
            .and_then(|()| commit_group(&mut connection, &group).map_err(|error| database.failure(&error)));
        let outcomes = committed.unwrap_or_else(|error| vec![Err(error); group.len()]);
        for (request, outcome) in iter::zip(group, outcomes) {
            let _ = request.reply.send(outcome);
        }
    }
}

/// Makes the changes in one transaction, and returns the outcome of each. A conflict is a statement that matches no
/// row, so it does not disturb the others.
fn commit_group(connection: &mut Connection, group: &[Request]) -> rusqlite::Result<Vec<Result<()>>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut outcomes = Vec::new();
    for Request { name, change, .. } in group {
        outcomes.push(match execute(&transaction, name, change)? {
            0 => Err(Error::conflict(name)),
            _ => Ok(()),
        });
    }
    transaction.commit()?;
    Ok(outcomes)
}

/// Runs the statement for a change, and returns how many rows it changed.
fn execute(connection: &Connection, name: &str, change: &Change) -> rusqlite::Result<usize> {
    match change {
        Change::Save { text, revision, replaces: None } => connection
            .prepare_cached("INSERT INTO entries (name, revision, text) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING")?
            .execute((name, revision.as_str(), text)),
        Change::Save { text, revision, replaces: Some(old) } => connection
            .prepare_cached("UPDATE entries SET revision = ?2, text = ?3 WHERE name = ?1 AND revision = ?4")?
            .execute((name, revision.as_str(), text, old.as_str())),
        Change::Remove { revision } => connection
            .prepare_cached("DELETE FROM entries WHERE name = ?1 AND revision = ?2")?
            .execute((name, revision.as_str())),
    }
}
