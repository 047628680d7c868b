//! The host's methods that hand out shared providers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::pool::key::Identity;
use super::pool::provider::{Configure, ProviderOrigin, SharedProvider};
use super::{Config, Host, ProviderHandle};
use crate::discovery::{Found, Kind, PluginInfo, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::resource::Urn;

/// The shared providers of one scenario or query. They share no process with anyone else, and no limit of the pool
/// applies to them.
pub(crate) struct ProviderGroup {
    host: Host,
    id: u64,
}

impl Host {
    /// Returns a handle on a provider that every run can use, and that heals itself. Starts nothing, and never blocks.
    ///
    /// All handles and records with the same executable, configuration, environment and working directory share one
    /// process. The first call starts and configures it, and can fail as [`provider`](Host::provider) does. A process
    /// that has crashed, idled or passed a [limit](super::HostBuilder::max_shared_processes) is replaced, and one run's stop
    /// never fails another run's call. A read that met a crash is tried once more. A create, update or delete never is.
    ///
    /// ```
    /// use provhost::{Config, Host, props};
    ///
    /// let host = Host::from_env()?;
    /// let fs = host.shared_provider("fs", Config::default())?;
    /// for path in ["/", "/dev/null"] {
    ///     let run = host.begin()?;
    ///     assert_eq!(fs.invoke(&run, "fs:index:stat", props! { "path": path })?["exists"], true.into());
    /// }
    /// assert_eq!(host.pool_snapshot().providers[0].starts, 1);
    /// # Ok::<(), provhost::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if it is not installed, and [`Error::Invalid`] if the spec is malformed or names no provider.
    pub fn shared_provider(&self, spec: impl ToSpec, config: impl Into<Config>) -> Result<ProviderHandle> {
        self.pooled_provider(spec.to_spec(Kind::Provider)?, config.into(), None, None)
    }

    pub(crate) fn provider_group(&self) -> ProviderGroup {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        ProviderGroup { host: self.non_owning(), id: NEXT_ID.fetch_add(1, Ordering::Relaxed) }
    }

    fn pooled_provider(
        &self,
        spec: PluginSpec,
        config: Config,
        urn: Option<&Urn>,
        group: Option<u64>,
    ) -> Result<ProviderHandle> {
        if !spec.kind.is_provider() {
            return Err(Error::Invalid(format!("{spec} is no provider, but a {} plugin", spec.kind)));
        }
        check_depth(&config.values)?;
        let found = self.core.catalog.locate(&spec)?;
        let working_dir = self.core.catalog.working_dir(&spec);
        let key = Identity { spec: &spec, found: &found, working_dir: &working_dir, config: &config, urn }.key(group);

        let configure = self.configurer(&spec, &config, urn);
        let Found { kind, name, version, path, via } = found.clone();
        let info = PluginInfo { kind, name, version, path, via, pid: None };
        let provider = SharedProvider::new(self, key, ProviderOrigin { spec, found, info, config }, configure);
        Ok(ProviderHandle::shared(Arc::new(provider), urn.cloned(), working_dir, self.core.claims.clone()))
    }

    /// Returns the function that configures each new process of a shared provider, as [`Host::provider`] would.
    fn configurer(&self, spec: &PluginSpec, config: &Config, urn: Option<&Urn>) -> Configure {
        let host = self.non_owning();
        let (spec, config, urn) = (spec.clone(), config.clone(), urn.cloned());
        Box::new(move |plugin, run| {
            let working_dir = host.core.catalog.working_dir(&spec);
            let process = ProviderHandle::on_process(plugin, spec.clone(), urn.clone(), working_dir, &host.core.claims);
            process.with_timeout(host.core.start_timeout).configure(run, &config)?;
            Ok(process.configured())
        })
    }
}

impl ProviderGroup {
    /// Like [`Host::shared_provider`]. `urn` is the provider's own, if a program declared it as a resource.
    pub(crate) fn provider(&self, spec: &PluginSpec, config: &Config, urn: Option<&Urn>) -> Result<ProviderHandle> {
        self.host.pooled_provider(spec.clone(), config.clone(), urn, Some(self.id))
    }

    /// Closes the group's processes in parallel, and blocks until they are gone.
    pub(crate) fn close(&self) {
        let processes = self.host.core.loader.pooled_plugins(|key| key.group == Some(self.id));
        for process in &processes {
            process.begin_close();
        }
        for process in &processes {
            process.wait_until_gone();
        }
    }
}
