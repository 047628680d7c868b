//! The random choices of a sequence. All of them follow from its seed.

use fastrand::Rng;

use super::cloud::{RESOURCE_TYPES, ResourceType, Settings};
use super::fault::{Call, Fault};

/// How many of [`Fault::all`] each sequence sets out to reach.
const TARGETS_PER_SEQUENCE: usize = 3;

const NAMES: [&str; 2] = ["ash", "birch"];
const ZONES: [&str; 2] = ["north", "south"];
const COLORS: [&str; 3] = ["", "red", "blue"];

/// What the user does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Create,
    /// Changes the size or the color.
    Edit,
    /// Changes the name or the zone.
    Replace,
    ForceReplace,
    /// Applies the same inputs again.
    Reapply,
    Refresh,
    Import,
    Delete,
}

impl Operation {
    pub const ALL: [Operation; 8] = {
        use Operation::*;
        [Create, Edit, Replace, ForceReplace, Reapply, Refresh, Import, Delete]
    };
}

/// What someone else does in the cloud.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutsideChange {
    Drift,
    /// Changes the zone, which only a replacement can correct.
    ZoneDrift,
    Delete,
    /// Makes an object with the name that is in the user's inputs.
    Create,
}

impl OutsideChange {
    pub const ALL: [OutsideChange; 4] =
        [OutsideChange::Drift, OutsideChange::ZoneDrift, OutsideChange::Delete, OutsideChange::Create];
}

#[derive(Clone, Copy)]
pub enum Step {
    User(Operation, Option<Fault>),
    Outsider(OutsideChange),
}

/// The faults that a sequence sets out to reach. They are dealt from shuffled decks of all the faults, so that a run of
/// consecutive seeds has every one, and has it in other company each time.
pub fn target_faults(seed: u64) -> Vec<Fault> {
    let mut targets = Vec::new();
    for index in 0..TARGETS_PER_SEQUENCE {
        let mut deck = Fault::all();
        let position = u128::from(seed) * TARGETS_PER_SEQUENCE as u128 + index as u128;
        let deck_size = deck.len() as u128;
        Rng::with_seed((position / deck_size) as u64).shuffle(&mut deck);
        targets.push(deck[(position % deck_size) as usize]);
    }
    targets
}

pub struct Generator(Rng);

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator(Rng::with_seed(seed))
    }

    pub fn coin(&mut self) -> bool {
        self.0.bool()
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.0.choice(choices).unwrap().clone()
    }

    fn pick_other(&mut self, choices: &[&str], present: &str) -> String {
        let others: Vec<_> = choices.iter().filter(|choice| **choice != present).collect();
        self.pick(&others).to_string()
    }

    pub fn resource_type(&mut self) -> ResourceType {
        self.pick(&RESOURCE_TYPES)
    }

    pub fn settings(&mut self) -> Settings {
        Settings {
            name: self.pick(&NAMES).into(),
            zone: self.pick(&ZONES).into(),
            size: self.0.u8(1..=3),
            color: self.pick(&COLORS).into(),
        }
    }

    pub fn change_size_or_color(&mut self, settings: &mut Settings) {
        if self.coin() {
            settings.size = settings.size % 3 + 1;
        } else {
            settings.color = self.pick_other(&COLORS, &settings.color);
        }
    }

    pub fn change_zone(&mut self, settings: &mut Settings) {
        settings.zone = self.pick_other(&ZONES, &settings.zone);
    }

    pub fn change_name_or_zone(&mut self, settings: &mut Settings) {
        if self.coin() {
            settings.name = self.pick_other(&NAMES, &settings.name);
        } else {
            self.change_zone(settings);
        }
    }

    /// An operation that makes this call if the resource is in good order.
    pub fn operation_that_calls(&mut self, call: Call) -> Operation {
        use Operation::*;
        let choices: &[Operation] = match call {
            Call::Validate => &[Edit, Replace, Reapply, Import],
            Call::Upgrade => &[Edit, Replace, Reapply, Refresh, Delete],
            Call::Read => &[Edit, Replace, Reapply, Refresh, Delete, Import],
            Call::Import => &[Import],
            Call::Plan => &[Edit, Replace, Reapply, Delete, Import],
            Call::PlanCreate | Call::Create => &[Replace, Replace, ForceReplace],
            Call::Update => &[Edit],
            Call::Delete => &[Replace, ForceReplace, Delete, Delete],
        };
        self.pick(choices)
    }

    /// What happens between one target fault and the next.
    pub fn interlude(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..self.0.u8(0..=2) {
            match self.0.u8(0..12) {
                0..2 => steps.push(Step::Outsider(OutsideChange::Drift)),
                2..5 => steps.push(Step::Outsider(self.pick(&OutsideChange::ALL))),
                5..7 => steps.push(Step::User(self.pick(&Operation::ALL), None)),
                7..10 => steps.push(self.step_with_any_fault()),
                _ => steps.extend(self.loss_of_name()),
            }
        }
        steps
    }

    /// The fault may be at a repeat of its call, such as the plan that OpenTofu makes again while it applies.
    fn step_with_any_fault(&mut self) -> Step {
        let mut fault = self.pick(&Fault::all());
        if !fault.call.is_apply() && fault.call != Call::Import {
            fault.occurrence = self.pick(&[2, 2, 2, 3]);
        }
        Step::User(self.operation_that_calls(fault.call), Some(fault))
    }

    /// The object is deleted, the user may or may not notice, and someone else takes its name.
    fn loss_of_name(&mut self) -> Vec<Step> {
        let mut steps = vec![Step::Outsider(OutsideChange::Delete)];
        match self.0.u8(0..4) {
            0 => {}
            1 => steps.push(Step::User(Operation::Reapply, Some(self.pick(&Fault::all())))),
            _ => steps.push(Step::User(Operation::Refresh, None)),
        }
        steps.push(Step::Outsider(OutsideChange::Create));
        if self.0.u8(0..3) == 0 {
            steps.push(Step::User(Operation::Refresh, None));
        }
        steps.push(Step::User(self.pick(&[Operation::Delete, Operation::Reapply, Operation::Replace]), None));
        steps
    }
}
