//! Dynamic providers: one generic plugin, whose real logic each resource names in its `__provider` property.
//!
//! Implement [`Dynamic`] on a serde type, and put it in a [`Registry`]. A value of that type travels with each
//! resource, as data.
//!
//! ```
//! use provhost::dynamic::{self, Dynamic, Existing, Registry};
//! use provhost::{Config, Context, Host};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Folders { parent: std::path::PathBuf }
//!
//! #[derive(Serialize, Deserialize)]
//! struct Folder { name: String }
//!
//! impl Dynamic for Folders {
//!     type Inputs = Folder;
//!     type Outputs = Folder;
//!     const REPLACES: &[&str] = &["*"];
//!
//!     fn create(&self, _: &Context, folder: Folder) -> dynamic::Result<(String, Folder)> {
//!         let path = self.parent.join(&folder.name);
//!         std::fs::create_dir(&path)?;
//!         Ok((path.display().to_string(), folder))
//!     }
//!
//!     fn delete(&self, _: &Context, old: Existing<Self>) -> dynamic::Result<()> {
//!         Ok(std::fs::remove_dir(old.id())?)
//!     }
//! }
//!
//! # let temporary = tempfile::tempdir().unwrap();
//! # let parent = temporary.path().to_owned();
//! let registry = Registry::new().register::<Folders>("folders");
//! let host = Host::builder().dynamic("pulumi-rust", &registry).build()?;
//! let run = host.begin()?;
//! let provider = host.provider(&run, "pulumi-rust", Config::default())?;
//!
//! let inputs = registry.inputs(&Folders { parent: parent.clone() }, &Folder { name: "logs".into() })?;
//! let logs = provider.create(&run, "pulumi-rust:dynamic:Resource", inputs)?;
//! assert!(parent.join("logs").is_dir());
//! provider.delete(&run, &logs)?;
//! # Ok::<(), provhost::Error>(())
//! ```

mod encoding;
mod server;
mod settings;
mod typed;

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
pub use settings::Settings;

use crate::error::Error;
use crate::provider::{Diff, Provider};
use crate::resource::Resource;
use crate::run::Context;
pub use crate::value::dynamic_code::keep_provider;
use crate::value::{Map, dynamic_code};

/// What a dynamic provider's methods return. `?` takes any error.
///
/// One that is not a [`provhost::Error`](Error) leaves it open whether a create, update or delete changed
/// something. [`Error::failed`] says that it did not, and [`partial`] what it did.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The logic behind one kind of resource. Only [`create`](Dynamic::create) is required.
///
/// The value is stored with the resource, so later releases of your type have to deserialize it. Skip the
/// fields that `configure` fills in. Methods are called from many threads at once, and one that takes long should
/// watch [`Context::stopped`]. A panic fails that one call. A preview calls only `configure`, `check` and `diff`.
#[allow(unused_variables)]
pub trait Dynamic: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What a resource is given: a struct, or a [`Map`]. A plain field gets a secret's content, and a
    /// [`Secret`](crate::Secret) or a [`Value`](crate::Value) keeps its mark.
    type Inputs: Serialize + DeserializeOwned;
    /// Its state: a struct, a [`Map`] or `()`. Copies of secret inputs are marked for you. Make any other secret a
    /// [`Secret`](crate::Secret).
    type Outputs: Serialize + DeserializeOwned;

    /// Without a [`diff`](Dynamic::diff), the inputs whose change needs a new resource. `__provider` stands for
    /// this value itself, and `*` for everything.
    const REPLACES: &[&str] = &[];

    /// Takes the configuration, once, before any other call to this value.
    fn configure(&mut self, cx: &Context, settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Validates the inputs and fills in their defaults. Refuse one with [`Error::property`].
    ///
    /// It is skipped in a preview whose unknowns do not fit the type, as they do a
    /// [`MaybeUnknown`](crate::MaybeUnknown). `olds` is absent for a new resource.
    fn check(&self, cx: &Context, olds: Option<Self::Inputs>, news: Self::Inputs) -> Result<Self::Inputs> {
        Err(Error::unimplemented().into())
    }

    /// Says what new inputs would change. By default, and where `check` is skipped, the inputs are compared.
    fn diff(&self, cx: &Context, old: Existing<Self>, news: Self::Inputs) -> Result<Diff> {
        Err(Error::unimplemented().into())
    }

    /// Makes a resource, and gives its id and state.
    fn create(&self, cx: &Context, inputs: Self::Inputs) -> Result<(String, Self::Outputs)>;

    /// Changes a resource in place. By default a change of inputs is an error, and one of this value alone is none.
    fn update(&self, cx: &Context, old: Existing<Self>, news: Self::Inputs) -> Result<Self::Outputs> {
        Err(Error::unimplemented().into())
    }

    /// Gives a resource's present state, or `None` if it is gone. By default, that is the stored state.
    fn read(&self, cx: &Context, old: Existing<Self>) -> Result<Option<Self::Outputs>> {
        Err(Error::unimplemented().into())
    }

    /// Removes a resource. By default there is nothing to remove.
    fn delete(&self, cx: &Context, old: Existing<Self>) -> Result<()> {
        Ok(())
    }
}

/// A resource that exists. Its properties are converted only when asked for, since an import has none yet.
pub struct Existing<'a, D> {
    resource: &'a Resource,
    kind: PhantomData<D>,
}

impl<D: Dynamic> Existing<'_, D> {
    /// What `create` gave.
    pub fn id(&self) -> &str {
        &self.resource.id
    }

    /// The inputs that it was last given.
    pub fn inputs(&self) -> crate::Result<D::Inputs> {
        typed::from_map(&self.resource.inputs).map_err(|error| Error::failed(format_args!("its old inputs: {error}")))
    }

    /// The state that it last had.
    pub fn outputs(&self) -> crate::Result<D::Outputs> {
        typed::from_map(&self.resource.outputs).map_err(|error| Error::failed(format_args!("its old state: {error}")))
    }
}

impl<D> fmt::Debug for Existing<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource.fmt(f)
    }
}

/// The error of a create or update that failed with the resource in existence, so that its host keeps it.
pub fn partial(reason: impl fmt::Display, id: impl Into<String>, outputs: &impl Serialize) -> Error {
    // Even with no state, the id saves the resource.
    Error::with_partial(reason, Resource::new("", id, typed::to_map(outputs).unwrap_or_default()))
}

/// The kinds of dynamic provider that a program has, by name.
#[derive(Clone, Default)]
#[must_use]
pub struct Registry(BTreeMap<String, (TypeId, typed::Revive)>);

impl Registry {
    /// One with none.
    pub fn new() -> Registry {
        Registry::default()
    }

    /// Adds a kind. Resources store the name, so it has to stay for as long as they do.
    ///
    /// # Panics
    ///
    /// If the name or the type is already here.
    pub fn register<D: Dynamic>(mut self, name: impl Into<String>) -> Registry {
        let name = name.into();
        assert!(!self.0.contains_key(&name) && self.name_of::<D>().is_none(), "{name} is registered twice");
        self.0.insert(name, (TypeId::of::<D>(), typed::revive::<D>));
        self
    }

    /// A resource's inputs, with this value in a secret `__provider`.
    pub fn inputs<D: Dynamic>(&self, provider: &D, inputs: &D::Inputs) -> crate::Result<Map> {
        let absent = || Error::Invalid(format!("{} is not registered", std::any::type_name::<D>()));
        let (name, mut map) = (self.name_of::<D>().ok_or_else(absent)?, typed::to_map(inputs)?);
        dynamic_code::set(&mut map, encoding::encode(name, provider)?);
        Ok(map)
    }

    /// The generic provider, to [`serve`](crate::serve). [`HostBuilder::dynamic`](crate::HostBuilder::dynamic)
    /// hosts it in process.
    pub fn provider(&self) -> impl Provider + use<> {
        server::Generic::new(self.clone())
    }

    fn name_of<D: Dynamic>(&self) -> Option<&str> {
        self.0.iter().find(|(_, (kind, _))| *kind == TypeId::of::<D>()).map(|(name, _)| name.as_str())
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
