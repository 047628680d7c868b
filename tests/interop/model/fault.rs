//! The faults that `terraform-provider-cloud` can inject. It reads one as JSON from `CLOUD_FAULT`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A provider call. Apply counts as three calls, and Plan as two, by what they are asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Call {
    Validate,
    Upgrade,
    Read,
    Import,
    /// The plan of an update or a delete.
    Plan,
    PlanCreate,
    Create,
    Update,
    Delete,
}

impl Call {
    pub fn is_apply(self) -> bool {
        matches!(self, Call::Create | Call::Update | Call::Delete)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    Before,
    /// A create has made its object, but has not yet given it a size or a color.
    Midway,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The call answers with an error. A create that has made its object also returns its state.
    Fail,
    /// The host gets SIGINT, and the call then answers "context canceled". A create returns state only midway.
    Stop,
    /// The host gets SIGINT, and the call then carries on to its end.
    IgnoredStop,
    /// The host gets SIGKILL.
    KillHost,
    /// The provider gets SIGKILL.
    KillProvider,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Fault {
    pub call: Call,
    /// Which call of that name in a step has the fault, from 1.
    pub occurrence: u8,
    pub moment: Moment,
    pub kind: Kind,
}

impl Fault {
    /// Every kind of fault at every moment of the first occurrence of every call.
    pub fn all() -> Vec<Fault> {
        use Call::*;
        let mut faults = Vec::new();
        for call in [Validate, Upgrade, Read, Import, Plan, PlanCreate, Create, Update, Delete] {
            let mut moments = vec![Moment::Before, Moment::After];
            if call == Create {
                moments.push(Moment::Midway);
            }
            for moment in moments {
                for kind in [Kind::Fail, Kind::Stop, Kind::KillHost, Kind::KillProvider] {
                    faults.push(Fault { call, occurrence: 1, moment, kind });
                }
            }
            // A stop cuts off any other call, so there it makes no difference whether the provider heeds it.
            if call.is_apply() {
                faults.push(Fault { call, occurrence: 1, moment: Moment::Before, kind: Kind::IgnoredStop });
            }
        }
        faults
    }

    /// Whether this ends a create without an answer that tells the host if an object was made.
    pub fn hides_outcome_of_create(self) -> bool {
        if self.call != Call::Create {
            return false;
        }
        match self.kind {
            Kind::Fail | Kind::IgnoredStop => false,
            Kind::Stop => self.moment != Moment::Midway,
            Kind::KillHost | Kind::KillProvider => true,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?} {:?} {:?} #{}", self.kind, self.moment, self.call, self.occurrence)
    }
}
