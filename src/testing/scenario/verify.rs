//! The `verify` step, which runs the checks of [`Verify`] as one step of a scenario.

use super::Step;
use super::executor::{Executor, PreparedStep};
use crate::testing::verify::ProviderUse;
use crate::testing::{Verdict, Verify};
use crate::value::PropertyPath;
use crate::{Error, Map, Origin, Result, Urn, props};

/// The keys that a `verify` step may have, separated by spaces.
pub(super) const KEYS: &str = "inputs provider update ignore skip import_id";
/// The fields of its result. Each is a list of the names of checks.
pub(super) const RESULT_FIELDS: &str = "passed skipped";

/// A parsed `verify` step, apart from its provider and its inputs.
#[derive(Clone)]
pub(super) struct VerifyStep {
    pub(super) urn: Urn,
    pub(super) update: Map,
    pub(super) ignored: Vec<PropertyPath>,
    pub(super) skipped: Vec<&'static str>,
    pub(super) import_id: Option<String>,
}

impl Executor<'_> {
    /// Returns a call that runs every check. If any fails, its error has a paragraph for each that does.
    pub(super) fn prepare_verify(
        &mut self,
        step: &Step,
        settings: &VerifyStep,
        inputs: Map,
    ) -> Result<PreparedStep<'_>> {
        let target = self.target(&settings.urn, step)?;
        let mut verify = Verify::new(target, inputs).update(self.scope.expand_map(&settings.update)?);
        if let Some(id) = &settings.import_id {
            verify = verify.import_id_in(id, self.scope.clone());
        }
        for path in &settings.ignored {
            verify = verify.ignore(path.clone());
        }
        for check in &settings.skipped {
            verify = verify.skip(check)?;
        }
        let provider = self.start_provider(step)?;
        verify.check_arguments(&provider, &self.fixture.run()?)?;
        Ok(Box::new(move |_| {
            let mut passed = Vec::new();
            let mut skipped = Vec::new();
            let mut failures = Vec::new();
            verify.run_checks(&mut self.fixture, ProviderUse::Shared, |check, verdict, _| match verdict {
                Verdict::Passed => passed.push(check),
                Verdict::Skipped(_) => skipped.push(check),
                Verdict::Failed(reason) => failures.push(format!("{check}: {reason}")),
            })?;
            if !failures.is_empty() {
                let plugin = provider.spec().bare_name().into();
                let origin = Origin { plugin, operation: "Verify", urn: None, read_only: true };
                return Err(Error::failed(failures.join("\n")).with_origin(&origin));
            }
            Ok(props! { "passed": passed, "skipped": skipped })
        }))
    }
}
