//! Reads one resource from a `terraform.tfstate` of version 4. The file is never written.
//!
//! Secrets are plain text in it, so no error quotes any of its values.

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::target::Target;
use crate::discovery::PUBLIC_REGISTRIES;
use crate::discovery::PluginSpec;
use crate::discovery::lock::LockFile;
use crate::error::{Commas, Error, Result};
use crate::formats::text::read_text_or_pipe;
use crate::provider::StoredObject;
use crate::resource::Urn;
use crate::state::Options;
use crate::state::import::Import;
use crate::value::{PathStep, PropertyPath, Value, suggestion};

/// The largest state that is read, in bytes.
const MAX_SIZE: u64 = 400 << 20;
/// The most addresses that an error lists.
const MAX_LISTED: usize = 10;

/// One resource in Terraform's or OpenTofu's state, to be adopted into a record.
///
/// ```no_run
/// use provhost::record::{Record, TerraformResource};
///
/// let host = provhost::Host::from_env()?;
/// let found = TerraformResource::read("terraform.tfstate", "module.db.random_password.admin")?;
/// let (record, changes) = Record::import_with(&host, &host.begin()?, "admin.json", found.target(), found.import())?;
/// assert!(changes.is_empty());
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TerraformResource {
    target: Target,
    import: Import,
}

#[derive(Deserialize)]
struct StateFile<'a> {
    version: Option<u64>,
    format_version: Option<IgnoredAny>,
    encrypted_data: Option<IgnoredAny>,
    #[serde(borrow)]
    resources: Option<Vec<StateResource<'a>>>,
}

#[derive(Deserialize)]
struct StateResource<'a> {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    type_name: String,
    name: String,
    provider: Option<String>,
    #[serde(borrow, default)]
    instances: Vec<Instance<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Instance<'a> {
    index_key: Json,
    /// OpenTofu puts the provider here if it differs between the instances.
    provider: Option<String>,
    status: Option<String>,
    deposed: Option<String>,
    schema_version: i64,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    sensitive_attributes: Option<Vec<Vec<Json>>>,
    private: Option<String>,
    #[serde(borrow)]
    identity: Option<&'a RawValue>,
    identity_schema_version: i64,
    create_before_destroy: bool,
    skip_destroy: bool,
}

impl TerraformResource {
    /// Reads the resource at an address, such as `module.net.aws_subnet.private["a"]`, from a state file or a pipe.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Io`] if the file cannot be read, and [`Error::File`] if it is larger than 400 MiB. Otherwise it
    /// fails as [`parse`](Self::parse) does.
    pub fn read(path: impl AsRef<Path>, address: &str) -> Result<TerraformResource> {
        TerraformResource::parse(&read_text_or_pipe(path.as_ref(), MAX_SIZE)?, path.as_ref(), address)
    }

    /// Finds the resource at an address in the text of a state, which came from `path`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::File`] if the text is not a state of version 4, is encrypted, or has no managed resource at the
    /// address. A resource with a deposed object, which Terraform has yet to delete, gives the same error.
    pub fn parse(text: &str, path: &Path, address: &str) -> Result<TerraformResource> {
        let parse = || {
            let resources = parse_resources(text)?;
            let (resource, instance) = find(&resources, address)?;
            adopt(resource, instance).map_err(|reason| format!("{address} {reason}"))
        };
        let mut found = parse().map_err(|reason: String| Error::file(path, reason))?;
        found.target.provider.working_dir = project_directory(path);
        Ok(found)
    }

    /// Returns its type, name, provider and options. A state does not hold the provider's configuration, so add that.
    ///
    /// If there is a lock file beside the state, the provider runs in that directory, as it did under Terraform.
    pub fn target(&self) -> Target {
        self.target.clone()
    }

    /// Returns the import that adopts it, for [`Record::import_with`](super::Record::import_with). Its inputs are
    /// inferred and verified as for any import.
    pub fn import(&self) -> Import {
        self.import.clone()
    }
}

/// Returns the directory of a state file, if it also has a lock file.
fn project_directory(state_path: &Path) -> Option<PathBuf> {
    let directory = std::path::absolute(state_path).ok()?.parent()?.to_owned();
    if directory.join(LockFile::FILE_NAME).exists() { Some(directory) } else { None }
}

fn parse_resources(text: &str) -> Result<Vec<StateResource<'_>>, String> {
    // The parser's own message may quote a value.
    let file: StateFile<'_> = serde_json::from_str(text)
        .map_err(|error| format!("it is not Terraform's state, at line {} column {}", error.line(), error.column()))?;
    match file {
        StateFile { encrypted_data: Some(_), .. } => Err("it is encrypted; use what `tofu state pull` prints".into()),
        StateFile { format_version: Some(_), .. } => {
            Err("it is the output of `show -json`, which lacks private data; use what `tofu state pull` prints".into())
        }
        StateFile { version: Some(4), resources, .. } => Ok(resources.unwrap_or_default()),
        StateFile { version: Some(version), .. } => {
            Err(format!("it has version {version}, and is not Terraform's state of version 4"))
        }
        StateFile { version: None, .. } => Err("it is not Terraform's state, since it has no version".into()),
    }
}

/// Returns the current object at an address.
fn find<'a, 'text>(
    resources: &'a [StateResource<'text>],
    wanted: &str,
) -> Result<(&'a StateResource<'text>, &'a Instance<'text>), String> {
    let mut addresses = Vec::new();
    let mut matches = Vec::new();
    for resource in resources {
        for instance in &resource.instances {
            let address = address_of(resource, instance);
            if address == wanted {
                matches.push((resource, instance));
            }
            addresses.push(address);
        }
    }
    if matches.iter().any(|(_, instance)| instance.deposed.is_some()) {
        return Err(format!("{wanted} is only partly replaced; let Terraform delete its deposed object first"));
    }
    match matches[..] {
        [(resource, _)] if resource.mode != "managed" => Err(format!("{wanted} is a data source, not a resource")),
        [only] => Ok(only),
        [] => Err(format!("it has no resource {wanted}{}", hint_for_missing(wanted, &addresses))),
        _ => Err(format!("it has {wanted} twice")),
    }
}

fn address_of(resource: &StateResource<'_>, instance: &Instance<'_>) -> String {
    let module = resource.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
    let mode = if resource.mode == "managed" { "" } else { "data." };
    let key = if instance.index_key.is_null() { String::new() } else { format!("[{}]", instance.index_key) };
    format!("{module}{mode}{}.{}{key}", resource.type_name, resource.name)
}

/// Lists the addresses that differ from `wanted` only by a module or a key, or else suggests the closest one.
fn hint_for_missing(wanted: &str, addresses: &[String]) -> String {
    let without_key = wanted.split('[').next().unwrap_or(wanted);
    let related: Vec<&String> = addresses.iter().filter(|address| address.contains(without_key)).collect();
    match related.len() {
        0 => suggestion(wanted, addresses),
        1..=MAX_LISTED => format!("; it has {}", Commas(&related)),
        count => format!("; it has {} and {} more", Commas(&related[..MAX_LISTED]), count - MAX_LISTED),
    }
}

/// Converts one instance to a target and an import. The caller puts the resource's address before the error's text.
fn adopt(resource: &StateResource<'_>, instance: &Instance<'_>) -> Result<TerraformResource, String> {
    let Some(attributes) = instance.attributes else {
        return Err("has no attributes in today's form; refresh it with Terraform 0.12 or later first".into());
    };
    let Ok(Value::Map(attributes)) = Value::from_json(attributes.get()) else {
        return Err("has attributes that are malformed or nested too deeply".into());
    };
    let private = STANDARD.decode(instance.private.as_deref().unwrap_or_default());
    let sensitive = instance.sensitive_attributes.iter().flatten().map(|steps| sensitive_path(steps));
    let identity = match instance.identity.map(|json| Value::from_json(json.get())) {
        None => None,
        Some(Ok(identity @ Value::Map(_))) => Some((instance.identity_schema_version, identity)),
        Some(_) => return Err("has an identity that is malformed".into()),
    };
    let object = StoredObject {
        identity,
        schema_version: instance.schema_version,
        attributes,
        private: private.map_err(|_| "has private data that is not base64")?,
        sensitive: sensitive.collect::<Option<_>>().ok_or("has a sensitive path that is malformed")?,
    };
    let mut import = Import::of_stored_object(object);
    match instance.status.as_deref() {
        None | Some("") => {}
        Some("tainted") => import.is_tainted = true,
        Some(_) => return Err("has a status that provhost does not know".into()),
    }

    let provider = provider_spec(instance.provider.as_ref().or(resource.provider.as_ref()).ok_or("has no provider")?)?;
    let options = Options {
        create_before_destroy: instance.create_before_destroy,
        retain_on_delete: instance.skip_destroy,
        ..Options::default()
    };
    let urn = Urn::from(resource.type_name.as_str()).with_name(&resource.name);
    Ok(TerraformResource { target: Target::new(urn, provider).with_options(options), import })
}

/// Converts one path of `sensitive_attributes`. Returns `None` if it does not start with a name.
///
/// The result ends before any step that is neither a name nor a position, such as a member of a set, so that more is
/// hidden rather than less.
fn sensitive_path(steps: &[Json]) -> Option<PropertyPath> {
    let convert = |step: &Json| match step["type"].as_str()? {
        "get_attr" => Some(PathStep::Key(step["value"].as_str()?.into())),
        "index" => match &step["value"]["value"] {
            Json::String(key) => Some(PathStep::Key(key.clone())),
            index => Some(PathStep::Index(index.as_u64()?.try_into().ok()?)),
        },
        _ => None,
    };
    let path: PropertyPath = steps.iter().map_while(convert).collect();
    if matches!(path.steps().first(), Some(PathStep::Key(_))) { Some(path) } else { None }
}

/// Parses `provider["HOST/NAMESPACE/NAME"]`, or Terraform 0.12's `provider.NAME`. Either may have a module before it
/// and an alias after it.
fn provider_spec(reference: &str) -> Result<PluginSpec, String> {
    let address = match reference.split_once("provider[\"") {
        Some((_, rest)) => rest.split('"').next(),
        None => reference.rsplit_once("provider.").and_then(|(_, rest)| rest.split('.').next()),
    };
    let name = match address.unwrap_or_default().split('/').collect::<Vec<_>>()[..] {
        ["terraform.io", "builtin", _] => return Err("belongs to Terraform itself, and has no provider plugin".into()),
        // A dash stands for a namespace that is not known.
        [_, "-", name] | [name] => name.to_owned(),
        [host, namespace, name] if PUBLIC_REGISTRIES.contains(&host) => format!("{namespace}/{name}"),
        ref parts => parts.join("/"),
    };
    format!("tf:{name}").parse().map_err(|error| format!("has a provider that cannot be used: {error}"))
}
