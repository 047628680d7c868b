//! The handle on a policy pack.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Host;
use super::plugin_handle::PluginHandle;
use crate::discovery::{Kind, PluginInfo, ToSpec};
use crate::error::{Error, Result};
use crate::formats::{check_depth, sha256_of};
use crate::plugin::{Effect, Loaded, Operation};
use crate::props;
use crate::pulumi::{Analyzer, LaunchOptions, Level, PackInfo, Remediation, Stack, StackResource, Violation};
use crate::run::{Context, Run};
use crate::value::{Map, Value};

/// How to set up a policy pack.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Setup {
    /// The stack whose resources it is to judge.
    pub stack: Stack,
    /// The pack's configuration, as in Pulumi's `--policy-pack-config`. Each key names a policy. Its value is an
    /// enforcement level, or a map of settings that may include `enforcementLevel`. The key `all` sets the level of
    /// every policy.
    pub config: Map,
}

impl Setup {
    /// A setup for judging this stack, with this configuration of the pack.
    pub fn new(stack: Stack, config: Map) -> Setup {
        Setup { stack, config }
    }
}

/// A policy pack that a [`Host`] has loaded and configured. It stays loaded when its handles are dropped, and
/// the next request with the same spec and setup shares it.
///
/// Its methods block until the pack answers, and may be called from many threads at once.
#[derive(Clone)]
pub struct PolicyPack {
    plugin: PluginHandle<Analyzer>,
    pack: Arc<PackInfo>,
}

/// A policy pack's verdict on a stack.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The violations of each resource in turn, and then those of the stack policies. The list includes the checks that
    /// were [not judged](Violation::not_judged).
    pub violations: Vec<Violation>,
    /// What the policies at [`Level::Remediate`] would change.
    pub remediations: Vec<Remediation>,
}

impl Host {
    /// Starts a policy pack, unless it is running, and configures it. `spec` is the directory that has its
    /// `PulumiPolicy.yaml`, or names an analyzer plugin.
    ///
    /// Blocks as [`provider`](Host::provider) does.
    ///
    /// # Errors
    ///
    /// As for [`load`](Host::load), and an error that names each policy or setting in the configuration which the pack
    /// does not accept.
    pub fn policy_pack(&self, run: &Run, spec: impl ToSpec, setup: &Setup) -> Result<PolicyPack> {
        let mut spec = spec.to_spec(Kind::Analyzer)?;
        if spec.kind != Kind::Analyzer {
            return Err(Error::Invalid(format!("{spec} is no policy pack, but a {} plugin", spec.kind)));
        }
        let Stack { organization, project, name, config } = &setup.stack;
        for map in [config, &setup.config] {
            check_depth(map)?;
        }
        // Only requests with the same setup may share a process, since a pack is configured once.
        if *setup != Setup::default() {
            let identity = props! {
                "stack": [organization, project, name],
                "config": config.clone(),
                "policies": setup.config.clone(),
            };
            spec.setup = Some(sha256_of(&Value::from(identity).json().show_secrets(true).to_string()));
        }
        let options = LaunchOptions { stack: setup.stack.clone(), ..LaunchOptions::default() };
        let operation = Operation::new("Configure", Effect::ReadOnly, self.core.start_timeout);
        let configure = |plugin: &Loaded<Analyzer>| {
            plugin.call(run, operation, |analyzer, cx| analyzer.configure(cx, &setup.config))
        };
        match self.with_shared_plugin(run, &spec, &options, configure)? {
            (plugin, Ok(pack)) => Ok(PolicyPack { plugin: PluginHandle::sharing(plugin), pack: Arc::new(pack) }),
            (plugin, Err(error)) => {
                plugin.close_if_idle();
                Err(error)
            }
        }
    }
}

impl PolicyPack {
    /// The pack's plugin, and where that was found.
    pub fn info(&self) -> &PluginInfo {
        self.plugin.info()
    }

    /// Its name and policies, with the levels and settings that are in force.
    pub fn pack(&self) -> &PackInfo {
        &self.pack
    }

    /// Returns a handle on the same pack whose calls each have this timeout. By default they have none.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> PolicyPack {
        PolicyPack { plugin: self.plugin.with_timeout(timeout), pack: self.pack.clone() }
    }

    /// Runs every policy on a stack's resources, as they are: no remediation is applied first.
    ///
    /// # Errors
    ///
    /// [`Error::Failed`] if a policy itself fails, and the errors of [any call](crate::Protocol#blocking-and-errors). A
    /// violation is no error.
    pub fn check(&self, run: &Run, resources: &[StackResource]) -> Result<Report> {
        self.call(run, "Analyze", |analyzer, cx| analyzer.expect(cx, resources))?;
        let by_urn: HashMap<_, _> = resources.iter().map(|each| (&each.urn, each)).collect();
        let remediates = self.pack.policies.iter().any(|each| each.level == Level::Remediate);
        let mut report = Report::default();
        for resource in resources.iter().filter(|each| !each.external) {
            let provider = resource.provider.as_ref().and_then(|urn| by_urn.get(urn).copied());
            report.violations.extend(self.analyze(run, resource, provider)?);
            if remediates {
                report.remediations.extend(self.remediate(run, resource, provider)?);
            }
        }
        report.violations.extend(self.analyze_stack(run, resources)?);
        Ok(report)
    }

    /// Runs the resource policies on one resource's inputs.
    ///
    /// # Errors
    ///
    /// As for [`check`](Self::check).
    pub fn analyze(
        &self,
        run: &Run,
        resource: &StackResource,
        provider: Option<&StackResource>,
    ) -> Result<Vec<Violation>> {
        let violations = self.call(run, "Analyze", |analyzer, cx| analyzer.analyze(cx, resource, provider))?;
        Ok(self.with_policy_levels(violations))
    }

    /// Runs the stack policies on the outputs of all of a stack's resources.
    ///
    /// # Errors
    ///
    /// As for [`check`](Self::check).
    pub fn analyze_stack(&self, run: &Run, resources: &[StackResource]) -> Result<Vec<Violation>> {
        let violations = self.call(run, "AnalyzeStack", |analyzer, cx| analyzer.analyze_stack(cx, resources))?;
        Ok(self.with_policy_levels(violations))
    }

    /// Returns the changes that the remediating policies would make to one resource's inputs.
    ///
    /// # Errors
    ///
    /// As for [`check`](Self::check).
    pub fn remediate(
        &self,
        run: &Run,
        resource: &StackResource,
        provider: Option<&StackResource>,
    ) -> Result<Vec<Remediation>> {
        self.call(run, "Remediate", |analyzer, cx| analyzer.remediate(cx, resource, provider))
    }

    /// Closes the pack for all that share it, and blocks until its process is gone.
    pub fn close(&self) {
        self.plugin.close();
    }

    /// Gives each violation that was not judged the level of its policy. The pack itself reports all of those as
    /// advisory.
    fn with_policy_levels(&self, mut violations: Vec<Violation>) -> Vec<Violation> {
        for violation in violations.iter_mut().filter(|violation| violation.not_judged) {
            let policy = self.pack.policies.iter().find(|policy| policy.name == violation.policy);
            violation.level = policy.map_or(Level::Mandatory, |policy| policy.level);
        }
        violations
    }

    fn call<T>(&self, run: &Run, name: &'static str, call: impl FnOnce(&Analyzer, &Context) -> Result<T>) -> Result<T> {
        self.plugin.call_with_timeout(run, name, Effect::ReadOnly, call)
    }
}

impl fmt::Debug for PolicyPack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plugin.debug("PolicyPack", f)
    }
}
