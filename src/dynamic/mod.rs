//! Dynamic providers: providers that are written as a plain Rust type, with no schema and no plugin of their own.
//!
//! Implement [`Dynamic`] on a serde type, and put it in a [`Registry`]. Each resource stores a serialized value of that
//! type in its `__provider` property. One generic provider deserializes the value and passes each call on to it.
//!
//! ```
//! use provhost::dynamic::{self, Dynamic, Existing, Registry};
//! use provhost::{Config, Context, Host};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Directories { parent: std::path::PathBuf }
//!
//! #[derive(Serialize, Deserialize)]
//! struct Directory { name: String }
//!
//! impl Dynamic for Directories {
//!     type Inputs = Directory;
//!     type Outputs = Directory;
//!     const REPLACES: &[&str] = &["*"];
//!
//!     fn create(&self, _: &Context, directory: Directory) -> dynamic::Result<(String, Directory)> {
//!         let path = self.parent.join(&directory.name);
//!         std::fs::create_dir(&path)?;
//!         Ok((path.display().to_string(), directory))
//!     }
//!
//!     fn delete(&self, _: &Context, old: Existing<Self>) -> dynamic::Result<()> {
//!         Ok(std::fs::remove_dir(old.id())?)
//!     }
//! }
//!
//! # let temporary = tempfile::tempdir().unwrap();
//! # let parent = temporary.path().to_owned();
//! let registry = Registry::new().register::<Directories>("directories");
//! let host = Host::builder().dynamic("pulumi-rust", &registry).build()?;
//! let run = host.begin()?;
//! let provider = host.provider(&run, "pulumi-rust", Config::default())?;
//!
//! let inputs = registry.inputs(&Directories { parent: parent.clone() }, &Directory { name: "logs".into() })?;
//! let logs = provider.create(&run, "pulumi-rust:dynamic:Resource", inputs)?;
//! assert!(parent.join("logs").is_dir());
//! provider.delete(&run, &logs)?;
//! # Ok::<(), provhost::Error>(())
//! ```

mod encoding;
mod generic;
mod methods;
mod settings;

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
pub use settings::Settings;

use crate::error::Error;
use crate::provider::{Diff, Provider};
use crate::run::Context;
use crate::typed::Stored;
use crate::typed::convert::to_map;
pub use crate::typed::{Result, partial};
pub use crate::value::dynamic_code::keep_provider;
use crate::value::{Map, dynamic_code};

/// The logic behind one kind of resource. Only [`create`](Dynamic::create) is required.
///
/// The value is stored with the resource, so later releases of your type must be able to deserialize it. Put
/// `#[serde(skip)]` on the fields that `configure` fills in.
///
/// Methods are called from many threads at once, and one that takes long should watch
/// [`Context::stopped`]. A panic fails that one call. A preview calls only `configure`, `check` and `diff`.
#[allow(unused_variables)]
pub trait Dynamic: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// A resource's inputs: a struct, or a [`Map`]. A plain field gets a secret's content, and a
    /// [`Secret`](crate::Secret) or a [`Value`](crate::Value) keeps its mark.
    type Inputs: Serialize + DeserializeOwned;
    /// A resource's state: a struct, a [`Map`] or `()`. Copies of secret inputs are marked for you. Make any other
    /// secret a [`Secret`](crate::Secret).
    type Outputs: Serialize + DeserializeOwned;

    /// The inputs whose change replaces the resource, if [`diff`](Dynamic::diff) is not implemented.
    ///
    /// `__provider` stands for the provider's own value, and `*` for every input.
    const REPLACES: &[&str] = &[];

    /// Receives the configuration. It is called once, before any other method of this value.
    ///
    /// # Errors
    ///
    /// An error fails every call that needs this value, until the provider gets a different configuration.
    fn configure(&mut self, cx: &Context, settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Validates the inputs and fills in their defaults. `olds` is `None` for a new resource.
    ///
    /// It is skipped in a preview if an input is unknown and its field cannot hold an unknown. A
    /// [`MaybeUnknown`](crate::MaybeUnknown) field can hold one.
    ///
    /// # Errors
    ///
    /// Return [`Error::property`] to refuse an input. The default returns [`Error::Unimplemented`], which accepts them
    /// all.
    fn check(&self, cx: &Context, olds: Option<Self::Inputs>, news: Self::Inputs) -> Result<Self::Inputs> {
        Err(Error::unimplemented().into())
    }

    /// Returns what new inputs would change. Like `check`, it is skipped if an unknown input does not fit its field.
    ///
    /// # Errors
    ///
    /// An error fails the diff. The default returns [`Error::Unimplemented`]. For that error, and when this method is
    /// skipped, the old and new inputs are compared instead.
    fn diff(&self, cx: &Context, old: Existing<Self>, news: Self::Inputs) -> Result<Diff> {
        Err(Error::unimplemented().into())
    }

    /// Creates a resource, and returns its id and state.
    ///
    /// # Errors
    ///
    /// Return [`Error::failed`] if nothing was created, or [`partial`] if the resource exists in spite of the failure.
    fn create(&self, cx: &Context, inputs: Self::Inputs) -> Result<(String, Self::Outputs)>;

    /// Changes a resource in place, and returns its new state.
    ///
    /// # Errors
    ///
    /// Return [`Error::failed`] if nothing changed, or [`partial`] with the state that it has now. By default the
    /// update fails if any input has changed, and succeeds if only the provider's own value has.
    fn update(&self, cx: &Context, old: Existing<Self>, news: Self::Inputs) -> Result<Self::Outputs> {
        Err(Error::unimplemented().into())
    }

    /// Returns a resource's current state, or `None` if it is gone.
    ///
    /// # Errors
    ///
    /// An error fails the read. The default returns [`Error::Unimplemented`], and then the stored state is used.
    fn read(&self, cx: &Context, old: Existing<Self>) -> Result<Option<Self::Outputs>> {
        Err(Error::unimplemented().into())
    }

    /// Deletes a resource. The default does nothing.
    ///
    /// # Errors
    ///
    /// Return [`Error::failed`] if the resource is unchanged. See [`Result`] for other errors.
    fn delete(&self, cx: &Context, old: Existing<Self>) -> Result<()> {
        Ok(())
    }
}

/// An existing resource of the dynamic provider `D`: its [id](Stored::id), [inputs](Stored::inputs) and
/// [outputs](Stored::outputs).
pub type Existing<'a, D> = Stored<'a, <D as Dynamic>::Inputs, <D as Dynamic>::Outputs>;

/// A program's types of dynamic provider, each under a name.
#[derive(Clone, Default)]
#[must_use]
pub struct Registry(BTreeMap<String, Registration>);

/// One registered type of provider.
#[derive(Clone, Copy)]
struct Registration {
    type_id: TypeId,
    load: methods::Load,
}

impl Registry {
    /// Creates an empty registry.
    pub fn new() -> Registry {
        Registry::default()
    }

    /// Adds a type of provider. Resources store the name, so it must stay registered for as long as they exist.
    ///
    /// # Panics
    ///
    /// If the name or the type is already registered.
    pub fn register<D: Dynamic>(mut self, name: impl Into<String>) -> Registry {
        let name = name.into();
        assert!(!self.0.contains_key(&name) && self.name_of::<D>().is_none(), "{name} is registered twice");
        self.0.insert(name, Registration { type_id: TypeId::of::<D>(), load: methods::load::<D> });
        self
    }

    /// Returns the inputs for a resource: `inputs`, plus `provider` serialized into a secret `__provider`.
    ///
    /// # Errors
    ///
    /// Fails if `D` is not registered, either value cannot be serialized or is nested too deeply, or `inputs` is not a
    /// struct or a map.
    pub fn inputs<D: Dynamic>(&self, provider: &D, inputs: &D::Inputs) -> crate::Result<Map> {
        let not_registered = || Error::Invalid(format!("{} is not registered", std::any::type_name::<D>()));
        let name = self.name_of::<D>().ok_or_else(not_registered)?;
        let mut map = to_map(inputs)?;
        dynamic_code::set(&mut map, encoding::encode(name, provider)?);
        Ok(map)
    }

    /// Returns the generic provider for these types, to pass to [`serve`](crate::serve).
    ///
    /// To run it in the host's own process instead, use [`HostBuilder::dynamic`](crate::HostBuilder::dynamic).
    pub fn provider(&self) -> impl Provider + use<> {
        generic::GenericProvider::new(self.clone())
    }

    fn name_of<D: Dynamic>(&self) -> Option<&str> {
        self.0.iter().find(|(_, registration)| registration.type_id == TypeId::of::<D>()).map(|(name, _)| name.as_str())
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
