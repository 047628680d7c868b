//! A whole provider from typed Rust, as the plugin `pulumi-resource-catalog`.
//!
//! It keeps a catalog of services on disk. A `Team` is a directory, and a `Service` is a JSON file in it. The doc
//! comments of the types below are the descriptions in its schema.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use provhost::typed::{Definition, Existing, ResourceType, Result};
use provhost::{Context, Error, Secret, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// A catalog of services, in a directory.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Catalog {
    /// The directory that holds the catalog.
    root: PathBuf,
    /// The most replicas that one service may have.
    max_replicas: Option<u32>,
    /// The ports that services may listen on.
    ports: Option<PortRange>,
}

/// A range of ports, with both ends included.
#[derive(Deserialize, JsonSchema)]
struct PortRange {
    first: u16,
    last: u16,
}

impl Catalog {
    fn open(_: &Context, catalog: Catalog) -> Result<Catalog> {
        if !catalog.root.is_dir() {
            return Err(Error::property("root", "is not a directory").into());
        }
        Ok(Catalog { root: catalog.root.canonicalize()?, ..catalog })
    }

    fn team_dir(&self, team: &str) -> Result<PathBuf> {
        check_name("team", team)?;
        Ok(self.root.join(team))
    }

    fn service_file(&self, id: &str) -> Result<PathBuf> {
        let (team, name) = id.split_once('/').ok_or_else(|| Error::failed("a service's id is TEAM/NAME"))?;
        check_name("name", name)?;
        Ok(self.team_dir(team)?.join(format!("{name}.json")))
    }
}

/// Refuses a name that could lead out of the catalog.
fn check_name(property: &str, name: &str) -> Result<()> {
    if name.is_empty() || !name.chars().all(|char| char.is_ascii_alphanumeric() || char == '-') {
        return Err(Error::property(property, "may have only letters, digits and '-'").into());
    }
    Ok(())
}

/// Returns `None` in place of the error that a file does not exist.
fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A team, which owns services.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Team {
    /// Its name, which is also its id.
    name: String,
    /// Who may list its services.
    #[serde(default)]
    visibility: Visibility,
}

/// Who may list a team's services.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Visibility {
    /// Only the owner of the catalog.
    #[default]
    Private,
    /// Every user of the machine.
    Public,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct TeamOutputs {
    /// The absolute path of its directory.
    directory: PathBuf,
}

fn set_visibility(directory: &Path, visibility: Visibility) -> io::Result<()> {
    let mode = match visibility {
        Visibility::Private => 0o700,
        Visibility::Public => 0o755,
    };
    fs::set_permissions(directory, Permissions::from_mode(mode))
}

impl ResourceType for Team {
    type Provider = Catalog;
    type Inputs = Team;
    type Outputs = TeamOutputs;
    const REPLACES: &[&str] = &["name"];
    const STABLE: &[&str] = &["directory"];

    fn check(_: &Catalog, _: &Context, _: Option<Team>, team: Team) -> Result<Team> {
        check_name("name", &team.name)?;
        Ok(team)
    }

    fn create(catalog: &Catalog, _: &Context, team: Team) -> Result<(String, TeamOutputs)> {
        let outputs = TeamOutputs { directory: catalog.team_dir(&team.name)? };
        DirBuilder::new().mode(0o700).create(&outputs.directory).map_err(Error::failed)?;
        // The directory exists by now, so an error has to say so, or the team would be lost.
        set_visibility(&outputs.directory, team.visibility)
            .map_err(|error| provhost::typed::partial(error, &team.name, &outputs))?;
        Ok((team.name, outputs))
    }

    fn read(catalog: &Catalog, _: &Context, old: Existing<Self>) -> Result<Option<(Team, TeamOutputs)>> {
        let directory = catalog.team_dir(old.id())?;
        let Some(metadata) = if_exists(directory.metadata())? else { return Ok(None) };
        let is_private = metadata.permissions().mode() & 0o077 == 0;
        let visibility = if is_private { Visibility::Private } else { Visibility::Public };
        Ok(Some((Team { name: old.id().into(), visibility }, TeamOutputs { directory })))
    }

    fn update(catalog: &Catalog, _: &Context, old: Existing<Self>, team: Team) -> Result<TeamOutputs> {
        let directory = catalog.team_dir(old.id())?;
        set_visibility(&directory, team.visibility)?;
        Ok(TeamOutputs { directory })
    }

    fn delete(catalog: &Catalog, _: &Context, old: Existing<Self>) -> Result<()> {
        if_exists(fs::remove_dir(catalog.team_dir(old.id())?)).map_err(Error::failed)?;
        Ok(())
    }
}

/// A service of a team. Its id is `TEAM/NAME`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Service {
    /// The id of the team that owns it.
    team: String,
    /// Its name in that team.
    name: String,
    /// Where it can be reached.
    endpoint: Endpoint,
    /// How many copies of it run.
    #[serde(default = "one")]
    replicas: u32,
    /// Any notes about it.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// The key that its clients have to present.
    api_key: Option<Secret<String>>,
}

fn one() -> u32 {
    1
}

/// Where a service can be reached.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Endpoint {
    port: u16,
    /// The path of its health check, if it has one.
    health: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct ServiceOutputs {
    /// Its address.
    url: String,
}

impl Service {
    fn outputs(&self) -> ServiceOutputs {
        ServiceOutputs { url: format!("http://{}.{}.internal:{}", self.name, self.team, self.endpoint.port) }
    }

    /// Writes it to a temporary file that only its owner can read, ready to be renamed into place.
    fn stage(&self, catalog: &Catalog) -> Result<NamedTempFile> {
        let text = Value::from_serde(self)?.to_json_text();
        let mut file = NamedTempFile::new_in(catalog.team_dir(&self.team)?)?;
        file.write_all(text.expose().as_str().unwrap_or_default().as_bytes())?;
        Ok(file)
    }
}

impl ResourceType for Service {
    type Provider = Catalog;
    type Inputs = Service;
    type Outputs = ServiceOutputs;
    const REPLACES: &[&str] = &["team", "name"];

    fn check(catalog: &Catalog, _: &Context, _: Option<Service>, service: Service) -> Result<Service> {
        check_name("team", &service.team)?;
        check_name("name", &service.name)?;
        if let Some(most) = catalog.max_replicas
            && service.replicas > most
        {
            return Err(Error::property("replicas", format!("may be at most {most}")).into());
        }
        if let Some(PortRange { first, last }) = catalog.ports
            && !(first..=last).contains(&service.endpoint.port)
        {
            return Err(Error::property("endpoint.port", format!("must be from {first} to {last}")).into());
        }
        Ok(service)
    }

    fn create(catalog: &Catalog, _: &Context, service: Service) -> Result<(String, ServiceOutputs)> {
        let id = format!("{}/{}", service.team, service.name);
        let staged = service.stage(catalog).map_err(Error::failed)?;
        staged.persist_noclobber(catalog.service_file(&id)?).map_err(Error::failed)?;
        Ok((id, service.outputs()))
    }

    fn read(catalog: &Catalog, _: &Context, old: Existing<Self>) -> Result<Option<(Service, ServiceOutputs)>> {
        let Some(text) = if_exists(fs::read_to_string(catalog.service_file(old.id())?))? else { return Ok(None) };
        let service: Service = serde_json::from_str(&text)?;
        let outputs = service.outputs();
        Ok(Some((service, outputs)))
    }

    fn update(catalog: &Catalog, _: &Context, old: Existing<Self>, service: Service) -> Result<ServiceOutputs> {
        service.stage(catalog)?.persist(catalog.service_file(old.id())?)?;
        Ok(service.outputs())
    }

    fn delete(catalog: &Catalog, _: &Context, old: Existing<Self>) -> Result<()> {
        if_exists(fs::remove_file(catalog.service_file(old.id())?))?;
        Ok(())
    }
}

/// Lists the services of a team.
#[derive(Deserialize, JsonSchema)]
struct ListServices {
    /// The id of the team.
    team: String,
}

#[derive(Serialize, JsonSchema)]
struct ServiceNames {
    /// The names of its services, in order.
    names: Vec<String>,
}

fn list_services(catalog: &Catalog, _: &Context, args: ListServices) -> Result<ServiceNames> {
    let mut names = Vec::new();
    for entry in fs::read_dir(catalog.team_dir(&args.team)?)? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".json").map(String::from));
    }
    names.sort();
    Ok(ServiceNames { names })
}

fn main() -> provhost::Result<()> {
    let definition = Definition::builder("catalog", "1.0.0", Catalog::open)
        .metadata("description", "A catalog of services on disk.")
        .config_replaces(["root"])
        .resource::<Team>("Team")
        .resource::<Service>("Service")
        .function("listServices", list_services)
        .build()?;
    provhost::serve(definition.provider())
}
