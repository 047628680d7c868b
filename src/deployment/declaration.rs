//! What a deployment declares, and the settings of its plans and applies.
//!
//! Every string in a declaration's values is a [template](crate::formats::references).

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reference::{map_to_template, to_template};
use super::report::Progress;
use crate::discovery::{Kind, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::formats::error_at_line;
use crate::host::Config;
use crate::state::Options;
use crate::state::record::Refresh;
use crate::state::steps::Step;
use crate::value::{Map, Value};

/// The name that a deployment has in its store, unless it is given another.
pub(super) const DEFAULT_NAME: &str = "default";
const DEFAULT_PARALLEL: usize = 10;

/// Named resources and data, the providers that they use, and outputs. See the [module](super) for an example.
///
/// Its methods never fail. A mistake, such as a reference to nothing, is reported by [`plan`](Deployment::plan) before
/// anything is run. A name has ASCII letters, digits, `_` and `-`, and resources and data share one set of names.
#[derive(Clone)]
#[must_use]
pub struct Deployment {
    pub(super) providers: Vec<Declared<Result<ProviderSpec>>>,
    pub(super) resources: Vec<Declared<ResourceSpec>>,
    pub(super) data: Vec<Declared<DataSpec>>,
    pub(super) outputs: Vec<Declared<Value>>,
    pub(super) settings: Settings,
}

/// How a deployment is planned and applied.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) name: String,
    pub(super) working_dir: Option<PathBuf>,
    pub(super) parallel: usize,
    /// If this has any names, only those resources are changed.
    pub(super) only: Vec<String>,
    /// The resources that are replaced even if their inputs do not require it.
    pub(super) replaced: BTreeSet<String>,
    pub(super) refresh: Refresh,
    pub(super) accepts_config: bool,
    pub(super) upgrades: bool,
    pub(super) on_progress: Option<OnProgress>,
}

type OnProgress = Arc<dyn Fn(&Progress<'_>) + Send + Sync>;

/// One named entry of a deployment.
#[derive(Clone)]
pub(super) struct Declared<T> {
    pub(super) name: String,
    pub(super) spec: T,
    /// Set if it comes from a file.
    pub(super) place: Option<Place>,
}

/// Where in a file something is declared.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) file: Arc<Path>,
    pub(super) line: usize,
    /// Each reference and name in the entry, with its line. A reference is the text between its braces, such as
    /// `note.id`. The names are those in `depends_on` and `provider`.
    pub(super) mentions: Vec<(String, usize)>,
}

#[derive(Clone)]
pub(super) struct ProviderSpec {
    pub(super) plugin: PluginSpec,
    pub(super) config: Config,
}

/// A resource of a [`Deployment`], for one that needs more than a type and inputs.
#[derive(Clone, Debug)]
#[must_use]
pub struct ResourceSpec {
    pub(super) type_token: String,
    pub(super) inputs: Map,
    pub(super) provider: Option<String>,
    pub(super) depends_on: Vec<String>,
    pub(super) options: Options,
    pub(super) import: Option<Value>,
    pub(super) moved_from: Option<String>,
    pub(super) steps: Vec<Step>,
}

/// A call of a function or data source in a [`Deployment`], for one that needs more than a token and inputs.
#[derive(Clone, Debug)]
#[must_use]
pub struct DataSpec {
    pub(super) token: String,
    pub(super) inputs: Map,
    pub(super) provider: Option<String>,
    pub(super) depends_on: Vec<String>,
}

impl<T> Declared<T> {
    fn new(name: impl Into<String>, spec: T) -> Declared<T> {
        Declared { name: name.into(), spec, place: None }
    }

    /// Returns an error about this entry. If the entry is from a file, the error has the line of `mention` in it.
    pub(super) fn error(&self, mention: Option<&str>, reason: impl fmt::Display) -> Error {
        let Some(Place { file, line, mentions }) = &self.place else {
            return Error::Invalid(format!("{}: {reason}", self.name.escape_debug()));
        };
        let mentioned = mentions.iter().find(|(text, _)| Some(text.as_str()) == mention);
        let line = mentioned.map_or(*line, |(_, line)| *line);
        error_at_line(file, line, format_args!("{}: {reason}", self.name.escape_debug()))
    }
}

/// Declaring.
impl Deployment {
    /// Returns a deployment that declares nothing. Applying that deletes whatever the store has.
    pub fn new() -> Deployment {
        let settings = Settings {
            name: DEFAULT_NAME.into(),
            working_dir: None,
            parallel: DEFAULT_PARALLEL,
            only: Vec::new(),
            replaced: BTreeSet::new(),
            refresh: Refresh::Always,
            accepts_config: false,
            upgrades: false,
            on_progress: None,
        };
        Deployment { providers: Vec::new(), resources: Vec::new(), data: Vec::new(), outputs: Vec::new(), settings }
    }

    /// Declares a provider. Its configuration may hold references.
    ///
    /// A resource that names no provider uses the one that is declared for its type's plugin. If there is none, it
    /// uses that plugin with no configuration.
    pub fn provider(mut self, name: impl Into<String>, plugin: impl ToSpec, config: impl Into<Config>) -> Deployment {
        let mut config = config.into();
        config.values = map_to_template(config.values);
        let spec = plugin.to_spec(Kind::Provider).map(|plugin| ProviderSpec { plugin, config });
        self.providers.push(Declared::new(name, spec));
        self
    }

    /// Declares a resource. Its inputs may hold [references](super::output).
    pub fn resource(self, name: impl Into<String>, type_token: impl Into<String>, inputs: Map) -> Deployment {
        self.resource_with(name, ResourceSpec::new(type_token, inputs))
    }

    /// Declares a resource that has options, provisioners or a particular provider.
    pub fn resource_with(mut self, name: impl Into<String>, resource: ResourceSpec) -> Deployment {
        self.resources.push(Declared::new(name, resource));
        self
    }

    /// Declares a call of a function or data source, whose result others can [refer to](super::output).
    ///
    /// It is made during the plan. If it depends on something that the plan changes, it is made during the apply.
    pub fn data(self, name: impl Into<String>, token: impl Into<String>, inputs: Map) -> Deployment {
        self.data_with(name, DataSpec::new(token, inputs))
    }

    /// Like [`data`](Deployment::data), with a particular provider or further dependencies.
    pub fn data_with(mut self, name: impl Into<String>, data: DataSpec) -> Deployment {
        self.data.push(Declared::new(name, data));
        self
    }

    /// Declares a value that an apply returns and stores.
    pub fn output(mut self, name: impl Into<String>, value: impl Into<Value>) -> Deployment {
        self.outputs.push(Declared::new(name, to_template(value.into())));
        self
    }
}

/// Settings.
impl Deployment {
    /// Sets the name under which its state and its lock are kept, so that one store can hold several deployments. The
    /// default is `default`.
    pub fn name(mut self, name: impl Into<String>) -> Deployment {
        self.settings.name = name.into();
        self
    }

    /// Sets the directory that its plugins run in. The default is the host's.
    pub fn working_dir(mut self, directory: impl Into<PathBuf>) -> Deployment {
        self.settings.working_dir = Some(directory.into());
        self
    }

    /// Sets how many resources are planned or changed at once. The default is 10, and the most is 1,024.
    pub fn parallel(mut self, count: usize) -> Deployment {
        self.settings.parallel = count.clamp(1, 1024);
        self
    }

    /// Limits a plan to these resources and what they depend on. If one of them is to be deleted, the plan covers
    /// its dependents that are to be deleted too, instead of its dependencies.
    pub fn only(mut self, names: impl IntoIterator<Item: Into<String>>) -> Deployment {
        self.settings.only = names.into_iter().map(Into::into).collect();
        self
    }

    /// Has a plan replace these resources even if their inputs do not require it, for example to rotate a password.
    pub fn force_replace(mut self, names: impl IntoIterator<Item: Into<String>>) -> Deployment {
        self.settings.replaced = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets when a plan starts by reading the real resources. By default it always does.
    pub fn refresh(mut self, refresh: Refresh) -> Deployment {
        self.settings.refresh = refresh;
        self
    }

    /// Allows a provider's configuration to differ from the stored one in more than its secrets, as
    /// [`Record::accept_config`](crate::record::Record::accept_config) does.
    pub fn accept_config(mut self) -> Deployment {
        self.settings.accepts_config = true;
        self
    }

    /// Moves each resource to the newest installed version of its provider, unless the provider is declared with a
    /// version. By default a resource keeps the version that made it.
    pub fn upgrade_providers(mut self) -> Deployment {
        self.settings.upgrades = true;
        self
    }

    /// Sets a callback that is told as each resource is planned and applied. The workers call it, and wait for it.
    pub fn on_progress(mut self, callback: impl Fn(&Progress<'_>) + Send + Sync + 'static) -> Deployment {
        self.settings.on_progress = Some(Arc::new(callback));
        self
    }
}

impl Settings {
    pub(super) fn report(&self, progress: &Progress<'_>) {
        if let Some(callback) = &self.on_progress {
            crate::error::ignore_panic(|| callback(progress));
        }
    }
}

impl ResourceSpec {
    /// Returns a resource of this type. Its inputs may hold [references](super::output).
    pub fn new(type_token: impl Into<String>, inputs: Map) -> ResourceSpec {
        ResourceSpec {
            type_token: type_token.into(),
            inputs: map_to_template(inputs),
            provider: None,
            depends_on: Vec::new(),
            options: Options::default(),
            import: None,
            moved_from: None,
            steps: Vec::new(),
        }
    }

    /// Sets the name of the [declared provider](Deployment::provider) that manages it.
    pub fn provider(self, name: impl Into<String>) -> ResourceSpec {
        ResourceSpec { provider: Some(name.into()), ..self }
    }

    /// Makes it wait for these resources or data, although it refers to none of their outputs.
    pub fn depends_on(mut self, names: impl IntoIterator<Item: Into<String>>) -> ResourceSpec {
        self.depends_on.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets its options, such as `protect` and `ignore_changes`.
    pub fn options(self, options: Options) -> ResourceSpec {
        ResourceSpec { options, ..self }
    }

    /// Adopts the existing resource that has this id, if the store has none yet or only an interrupted create. A map
    /// is a Terraform resource's identity.
    pub fn import(self, id: impl Into<Value>) -> ResourceSpec {
        ResourceSpec { import: Some(to_template(id.into())), ..self }
    }

    /// Takes over the resource that is stored under this earlier name, instead of deleting that and creating another.
    ///
    /// If that has another Terraform type, the provider [moves its state](crate::record::Record::move_to) to this one.
    /// To change only the type, give the resource's own name.
    pub fn moved_from(self, name: impl Into<String>) -> ResourceSpec {
        ResourceSpec { moved_from: Some(name.into()), ..self }
    }

    /// Adds a provisioner, whose configuration and connection may hold references.
    pub fn step(mut self, mut step: Step) -> ResourceSpec {
        for map in step.maps_mut() {
            *map = map_to_template(std::mem::take(map));
        }
        self.steps.push(step);
        self
    }
}

impl DataSpec {
    /// Returns a call of this function or data source. Its inputs may hold [references](super::output).
    pub fn new(token: impl Into<String>, inputs: Map) -> DataSpec {
        DataSpec { token: token.into(), inputs: map_to_template(inputs), provider: None, depends_on: Vec::new() }
    }

    /// Sets the name of the [declared provider](Deployment::provider) that is called.
    pub fn provider(self, name: impl Into<String>) -> DataSpec {
        DataSpec { provider: Some(name.into()), ..self }
    }

    /// Makes it wait for these resources or data, although it refers to none of their outputs.
    pub fn depends_on(mut self, names: impl IntoIterator<Item: Into<String>>) -> DataSpec {
        self.depends_on.extend(names.into_iter().map(Into::into));
        self
    }
}

impl Default for Deployment {
    fn default() -> Deployment {
        Deployment::new()
    }
}

impl fmt::Debug for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resources = Vec::from_iter(self.resources.iter().map(|resource| &resource.name));
        f.debug_struct("Deployment")
            .field("name", &self.settings.name)
            .field("resources", &resources)
            .finish_non_exhaustive()
    }
}
