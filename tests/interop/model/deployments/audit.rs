//! Checks the order of one tool's changes, from the provider's own log.

use std::collections::BTreeSet;

use super::graph::{Graph, ids_in};
use crate::model::cloud::{LogEntry, Object, Snapshot, Stage};
use crate::model::coverage::Coverage;
use crate::model::fault::Call;

pub const ORDERED_DELETE: &str = "a delete that had to wait for a dependent's";
pub const CREATE_FIRST: &str = "a replacement that created first";
pub const DELETE_FIRST: &str = "a replacement that deleted first";

/// What is known of one cloud from earlier commands.
#[derive(Default)]
pub struct Audit {
    /// The serial numbers of each object and of one that it depends on, as declared when an apply last succeeded.
    dependencies: Vec<(usize, usize)>,
}

impl Audit {
    /// Replays the log of one command, from the cloud as it was `before`.
    pub fn check(&self, graph: &Graph, before: Snapshot, log: &[LogEntry], coverage: &Coverage) {
        let received = |call| log.iter().filter(move |entry| entry.call == call && entry.stage == Stage::Received);
        let mut created = BTreeSet::new();
        for entry in received(Call::Create) {
            assert!(created.insert(&entry.object.settings.name), "invariant 3: {entry:?} was sent twice");
        }
        let doomed: Vec<usize> = received(Call::Delete).map(|entry| entry.object.serial).collect();

        let mut live = before.objects;
        let mut deleted: Vec<&Object> = Vec::new();
        for LogEntry { call, object, .. } in log.iter().filter(|entry| entry.stage == Stage::Done) {
            live.retain(|each| each.serial != object.serial);
            let is_namesake = |other: &Object| other.settings.name == object.settings.name;
            if *call == Call::Delete {
                self.check_delete(graph, object, &live, &doomed);
                if deleted.iter().any(|earlier| self.dependencies.contains(&(earlier.serial, object.serial))) {
                    coverage.add(ORDERED_DELETE.into());
                }
                deleted.push(object);
                continue;
            }
            for id in ids_in(&object.settings.zone).chain(ids_in(&object.settings.color)) {
                assert!(live.iter().any(|each| each.id == id), "{object:?} refers to {id}, which does not exist");
            }
            if *call == Call::Create && live.iter().any(is_namesake) {
                coverage.add(CREATE_FIRST.into());
            } else if *call == Call::Create && deleted.iter().copied().any(is_namesake) {
                coverage.add(DELETE_FIRST.into());
            }
            live.push(object.clone());
        }
    }

    /// Invariant 2. A dependent that only needs an update may outlive an object, unless that is to be created first.
    fn check_delete(&self, graph: &Graph, object: &Object, live: &[Object], doomed: &[usize]) {
        let creates_first = graph.get(&object.settings.name).is_some_and(|node| node.create_before_destroy);
        for other in live {
            let is_doomed = doomed.contains(&other.serial);
            let is_too_early = ids_in(&other.settings.zone).any(|id| id == object.id)
                || (ids_in(&other.settings.color).any(|id| id == object.id) && (is_doomed || creates_first))
                || (self.dependencies.contains(&(other.serial, object.serial)) && is_doomed);
            assert!(!is_too_early, "invariant 2: {object:?} was deleted before its dependent {other:?}");
        }
    }

    /// Notes that an apply has made the cloud match the graph.
    pub fn note_success(&mut self, graph: &Graph, cloud: &Snapshot) {
        let serial = |name: &str| cloud.objects.iter().find(|each| each.settings.name == name).unwrap().serial;
        self.dependencies.clear();
        for (name, node) in graph.declared() {
            self.dependencies.extend(node.links.keys().map(|target| (serial(name), serial(target))));
        }
    }

    /// Notes that an apply has failed. It may have stored that a `depends_on` is gone, which the cloud does not show.
    pub fn note_failure(&mut self, graph: &Graph, cloud: &Snapshot) {
        let name = |serial| Some(cloud.objects.iter().find(|each| each.serial == serial)?.settings.name.as_str());
        self.dependencies.retain(|&(dependent, target)| {
            let node = name(dependent).and_then(|name| graph.get(name));
            node.zip(name(target)).is_none_or(|(node, target)| node.links.contains_key(target))
        });
    }
}
