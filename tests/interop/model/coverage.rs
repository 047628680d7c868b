//! Counts what the sequences really did, so that the test cannot pass by missing its faults.

use std::collections::BTreeMap;
use std::fmt;

use parking_lot::Mutex;

use super::cloud::{RESOURCE_TYPES, ResourceType};
use super::fault::Fault;
use super::generator::{Operation, OutsideChange};
use super::side::Tool;

/// Something that no step asks for, but that the steps lead to.
#[derive(Clone, Copy, Debug)]
pub enum Situation {
    Recovery,
    FailureLeftAsItWas,
    PendingCreateImported,
    PendingRecordForgotten,
    PendingMarkForgotten,
    ReplacementConfirmed,
    NameTaken,
}

const REQUIRED_SITUATIONS: [Situation; 7] = [
    Situation::Recovery,
    Situation::FailureLeftAsItWas,
    Situation::PendingCreateImported,
    Situation::PendingRecordForgotten,
    Situation::PendingMarkForgotten,
    Situation::ReplacementConfirmed,
    Situation::NameTaken,
];

#[derive(Default)]
pub struct Coverage {
    /// How often each thing happened, by its description.
    counts: Mutex<BTreeMap<String, usize>>,
    /// Each fault that was injected.
    faults: Mutex<Vec<(Tool, Fault)>>,
}

impl Coverage {
    pub fn count(&self, situation: Situation) {
        self.add(format!("situation {situation:?}"));
    }

    pub fn count_resource_type(&self, resource_type: ResourceType) {
        self.add(format!("type {}", resource_type.name));
    }

    pub fn count_operation(&self, operation: Operation) {
        self.add(format!("operation {operation:?}"));
    }

    pub fn count_outside_change(&self, change: OutsideChange) {
        self.add(format!("outside {change:?}"));
    }

    pub fn count_fault(&self, tool: Tool, fault: Fault) {
        self.faults.lock().push((tool, fault));
        self.add(format!("fault under {tool:?}, of kind {:?}", fault.kind));
        self.add(format!("fault under {tool:?}, at call {:?}", fault.call));
        if fault.occurrence > 1 {
            self.add(format!("fault under {tool:?}, at a repeated call"));
        }
    }

    pub fn add(&self, description: String) {
        *self.counts.lock().entry(description).or_default() += 1;
    }

    /// Returns the descriptions that were never counted.
    pub fn missing(&self, required: impl Iterator<Item = String>) -> Vec<String> {
        required.filter(|description| !self.counts.lock().contains_key(description)).collect()
    }

    pub fn assert_complete(&self) {
        let required = Coverage::default();
        for situation in REQUIRED_SITUATIONS {
            required.count(situation);
        }
        for resource_type in RESOURCE_TYPES {
            required.count_resource_type(resource_type);
        }
        for operation in Operation::ALL {
            required.count_operation(operation);
        }
        for change in OutsideChange::ALL {
            required.count_outside_change(change);
        }

        let mut missing = self.missing(required.counts.into_inner().into_keys());
        let reached = self.faults.lock();
        for tool in [Tool::Provhost, Tool::Tofu] {
            for fault in Fault::all() {
                if !reached.contains(&(tool, fault)) {
                    missing.push(format!("{fault} under {tool:?}"));
                }
            }
            if !reached.iter().any(|(under, fault)| *under == tool && fault.occurrence > 1) {
                missing.push(format!("a fault at a repeated call under {tool:?}"));
            }
        }
        assert!(missing.is_empty(), "no sequence had: {missing:#?}");
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (description, count) in self.counts.lock().iter() {
            writeln!(formatter, "{count:>7}  {description}")?;
        }
        Ok(())
    }
}
