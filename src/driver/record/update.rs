//! Decides whether new inputs change a recorded resource in place or replace it, and carries that out.

use super::{Record, Replace};
use crate::driver::steps;
use crate::error::Result;
use crate::host::Plan;
use crate::provider::{Changes, Diff};
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

enum Course {
    InPlace(Resource, Plan),
    Replace {
        diff: Diff,
        /// Why, to be read after "because".
        reason: String,
    },
}

impl Record<'_> {
    /// What an update to these inputs would change. They are the whole of the new inputs: start from
    /// [`inputs`](Record::inputs) to change only some.
    ///
    /// A tainted or absent resource always needs replacing, which shows as a change of `id`.
    pub fn diff(&mut self, run: &Run, inputs: Map) -> Result<Diff> {
        let (Course::InPlace(_, Plan { diff, .. }) | Course::Replace { diff, .. }) =
            self.course(run, &inputs, Replace::Allow)?;
        Ok(diff)
    }

    /// What [`update`](Record::update) would give, as far as can be known. Changes nothing.
    pub fn preview_update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<Resource> {
        let mut preview = match self.course(run, &inputs, replace)? {
            Course::InPlace(old, plan) => self.reach.provider(run)?.apply(run, &old, plan, true),
            Course::Replace { .. } => self.reach.provider(run)?.preview_create(run, &self.state.urn, inputs),
        }?;
        self.state.options.mark(&mut preview);
        Ok(preview)
    }

    /// Brings the resource to these inputs.
    ///
    /// A replacement makes the new resource first, unless the provider asks otherwise or the old one is
    /// tainted. The record holds both until the old one is deleted.
    pub fn update(&mut self, run: &Run, inputs: Map, replace: Replace) -> Result<()> {
        let course = self.course(run, &inputs, replace)?;
        // While the new resource is unsound, the one that it replaced may be all that works.
        if self.state.resource.is_some() && !self.state.tainted {
            self.delete_replaced(run)?;
        }
        match course {
            Course::InPlace(old, plan) => self.update_resource(run, &old, inputs, plan),
            Course::Replace { diff, .. } => {
                self.require_unprotected()?;
                steps::validate(self.host, run, &self.steps)?;
                // With no old inputs, so that the provider does not give it the old one's generated name.
                let checked = self.reach.provider(run)?.check(run, &self.state.urn, &Map::new(), inputs.clone())?;
                if self.state.gone {
                    // A delete could only hit something else that has taken its place.
                    self.state.resource = None;
                }
                if diff.delete_before_replace || self.state.options.delete_before_replace {
                    self.delete_resource(run)?;
                }
                self.create_resource(run, inputs, checked).inspect_err(|_| {
                    if self.state.resource.is_none() && self.state.pending.is_none() {
                        self.warn("the old resource is deleted and the new one was not made; update it again, or delete the record");
                    }
                })?;
                self.delete_replaced(run)
            }
        }
    }

    fn course(&mut self, run: &Run, inputs: &Map, replace: Replace) -> Result<Course> {
        self.require_no_pending_create()?;
        self.explain();
        match self.decide(run, inputs)? {
            Course::Replace { reason, .. } if replace == Replace::Refuse => Err(self
                .refusal(format_args!("the resource has to be replaced, because {reason}; allow that with --replace"))),
            course => Ok(course),
        }
    }

    fn decide(&mut self, run: &Run, inputs: &Map) -> Result<Course> {
        let provider = self.reach.provider(run)?;
        let moved = self.reach.moved_from(run, &self.state.config.values)?;
        let forced = |reason: String, delete_before_replace| {
            let changed = Diff::of_inputs(&self.state.inputs, inputs).changed;
            let diff = Diff {
                changes: Changes::Some,
                changed,
                replaces: vec!["id".into()],
                delete_before_replace,
                ..Diff::default()
            };
            Ok(Course::Replace { diff, reason })
        };
        let Some(old) = self.state.resource.clone().filter(|_| !self.state.gone) else {
            return forced("it no longer exists".into(), false);
        };
        if self.state.tainted {
            // Its replacement is likely to want the same name.
            return forced("it was only partly created".into(), true);
        }
        if !moved.is_empty() {
            return forced(format!("the provider's {} changed", moved.join(", ")), false);
        }
        let mut plan = provider.plan(run, &old, inputs.clone())?;
        if plan.diff.needs_replacement() {
            return Ok(Course::Replace {
                reason: format!("{} changed", plan.diff.replaces.join(", ")),
                diff: plan.diff,
            });
        }
        if self.state.pending.is_some() {
            // The stored state is in doubt, so agreeing with it proves nothing.
            plan.diff.changes = Changes::Some;
        }
        Ok(Course::InPlace(old, plan))
    }
}
