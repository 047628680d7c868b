//! The commands that find a provider, describe it and call its functions.

use std::path::Path;

use provhost::provider::Parameters;
use provhost::{Config, Found, Map, PluginSpec, Severity, Value, Version, Via, props};

use crate::args::{Inputs, Provider, Setup};
use crate::items::{Given, GivenConfig};
use crate::session::Session;
use crate::{Fault, Result};

pub fn list(session: &Session) -> Result<()> {
    Ok(session.terminal.result(session.host()?.installed().iter().map(describe).collect::<Vec<_>>())?)
}

pub fn which(session: &Session, spec: &PluginSpec) -> Result<()> {
    Ok(session.terminal.result(describe(&session.host()?.locate(spec)?))?)
}

pub fn describe(found: &Found) -> Map {
    let mut description = identity(&found.name, found.version.as_ref(), found.path.as_deref(), &found.via);
    description.extend(props! { "kind": found.kind.to_string() });
    description
}

fn identity(name: &str, version: Option<&Version>, path: Option<&Path>, via: &Via) -> Map {
    let path = path.map(|path| path.display().to_string());
    props! { "name": name, "version": version.map(Version::to_string), "path": path, "reason": via.to_string() }
}

pub fn info(session: &Session, spec: &PluginSpec, setup: &Setup) -> Result<()> {
    let config = GivenConfig::new(setup)?.over(&Config::default())?;
    session.run(&format!("info {spec}"), |host, run| {
        let provider = if config == Config::default() { host.load(run, spec)? } else { host.provider(run, spec, config)? };
        // An older provider says what it can do only when it is configured.
        if provider.capabilities().is_none()
            && let Err(error) = provider.with_timeout(session.start_timeout()).configure(run, &Config::default())
        {
            session.terminal.say(Severity::Warning, format_args!("its capabilities are unknown: {error}"));
        }
        let capabilities = provider.capabilities().map(|can| {
            props! { "secrets": can.secrets, "references": can.references, "outputs": can.outputs, "preview": can.preview }
        });
        let info = provider.info();
        let mut description = identity(&info.name, info.version.as_ref(), info.path.as_deref(), &info.via);
        description.extend(props! { "capabilities": capabilities });
        Ok(session.terminal.result(description)?)
    })
}

pub fn schema(session: &Session, spec: &PluginSpec, token: Option<&str>, parameters: Vec<String>) -> Result<()> {
    session.run(&format!("schema {spec}"), |host, run| {
        let provider = host.load(run, spec)?;
        if !parameters.is_empty() {
            provider.parameterize(run, &Parameters::Args(parameters))?;
        }
        let schema = match token {
            Some(token) => provider.schema_of(run, token)?,
            None => Value::from_json(&provider.schema(run)?)
                .map_err(|error| Fault::failed(format!("the schema of {spec} is not JSON: {error}")))?,
        };
        Ok(session.terminal.json_result(schema)?)
    })
}

pub fn invoke(session: &Session, token: &str, inputs: &Inputs, provider: &Provider, stream: bool) -> Result<()> {
    let (spec, config) = (for_token(token, provider)?, GivenConfig::new(&provider.setup)?.over(&Config::default())?);
    let args = Given::inputs(session, inputs)?.over(&Map::new())?;
    session.run(&format!("invoke {token}"), |host, run| {
        // Terraform's functions need no configuration, and so no credentials.
        let is_pure = token.starts_with("provider::") && config == Config::default();
        let provider = if is_pure { host.load(run, spec)? } else { host.provider(run, spec, config)? };
        if stream {
            provider.stream_invoke(run, token, args, |item| session.terminal.result_line(item))?;
        } else {
            session.terminal.result(provider.invoke(run, token, args)?)?;
        }
        Ok(())
    })
}

/// The provider of a type or function, unless the user named another.
pub fn for_token(token: &str, given: &Provider) -> Result<PluginSpec> {
    match (&given.provider, PluginSpec::for_token(token)) {
        (Some(given), Ok(implied)) => Ok(given.in_place_of(&implied)),
        (Some(given), Err(_)) => Ok(given.clone()),
        (None, implied) => implied.map_err(Fault::usage),
    }
}
