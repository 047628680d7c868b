//! `provhost plugins`, `info` and `invoke`: find a plugin, describe it and call its functions.

use std::path::Path;

use provhost::{Config, Error, Found, Host, Kind, Map, PluginSpec, Project, Severity, Value, Version, Via, props};

use crate::arguments::common::ProviderArgs;
use crate::arguments::plugins::{InfoArgs, InvokeArgs};
use crate::error::{CommandError, Result};
use crate::inputs::{ConfigOverrides, Overrides};
use crate::session::Session;

pub fn list(session: &Session) -> Result<()> {
    let plugins: Vec<Map> = session.host()?.installed().iter().map(describe_found).collect();
    Ok(session.terminal.print_result(plugins)?)
}

pub fn which(session: &Session, spec: &PluginSpec) -> Result<()> {
    let found = session.host()?.locate(spec)?;
    Ok(session.terminal.print_result(describe_found(&found))?)
}

pub fn required(session: &Session, directory: &Path, kinds: &[Kind]) -> Result<()> {
    let project = Project::open(directory)?;
    let kinds = if kinds.is_empty() { Kind::ALL } else { kinds };
    session.with_run(&format!("plugins required {}", project.name()), |host, run| {
        let specs = match host.required_plugins(run, &project, kinds) {
            Err(Error::NotFound { .. }) if kinds.contains(&Kind::Language) => {
                let warning = "the project's language runtime is missing, so what else it needs is unknown";
                session.terminal.log(Severity::Warning, warning);
                vec![project.language()?]
            }
            specs => specs?,
        };
        let plugins = specs.iter().map(|spec| describe_required(host, spec)).collect::<Result<Vec<_>>>()?;
        Ok(session.terminal.print_result(plugins)?)
    })
}

pub fn info(session: &Session, arguments: &InfoArgs) -> Result<()> {
    let spec = &arguments.provider;
    let config = ConfigOverrides::read(&arguments.config)?.into_config()?;
    session.with_run(&format!("info {spec}"), |host, run| {
        let provider =
            if config == Config::default() { host.load(run, spec)? } else { host.provider(run, spec, config)? };
        // An older provider reports its capabilities only when it is configured.
        if provider.capabilities().is_none()
            && let Err(error) = provider.with_timeout(session.start_timeout()).configure(run, &Config::default())
        {
            session.terminal.log(Severity::Warning, format_args!("the provider's capabilities are unknown: {error}"));
        }
        let capabilities = provider.capabilities().map(|capabilities| {
            props! {
                "secrets": capabilities.secrets,
                "references": capabilities.references,
                "outputs": capabilities.outputs,
                "preview": capabilities.preview,
            }
        });
        let info = provider.info();
        let mut description = describe_plugin(&info.name, info.version.as_ref(), info.path.as_deref(), &info.via);
        description.set("capabilities", capabilities);
        Ok(session.terminal.print_result(description)?)
    })
}

pub fn invoke(session: &Session, arguments: &InvokeArgs) -> Result<()> {
    let token = arguments.token.as_str();
    if !arguments.command.is_empty() {
        return Err(CommandError::usage(
            "only an ephemeral resource, named as ephemeral.TYPE, takes a command after --",
        ));
    }
    let spec = provider_for_token(token, &arguments.provider)?;
    let config = ConfigOverrides::read(&arguments.provider.config)?.into_config()?;
    let inputs = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    session.with_run(&format!("invoke {token}"), |host, run| {
        // Terraform's functions work without Configure, which might ask for credentials.
        let skips_configure = token.starts_with("provider::") && config == Config::default();
        let provider = if skips_configure { host.load(run, spec)? } else { host.provider(run, spec, config)? };
        if arguments.stream {
            provider.stream_invoke(run, token, inputs, |item| session.terminal.print_json_line(item))?;
        } else {
            session.terminal.print_result(provider.invoke(run, token, inputs)?)?;
        }
        Ok(())
    })
}

/// Returns the provider that `--provider` names, or else the one that a type's or function's token implies.
pub fn provider_for_token(token: &str, arguments: &ProviderArgs) -> Result<PluginSpec> {
    match (&arguments.spec, PluginSpec::for_token(token)) {
        (Some(named), Ok(implied)) => Ok(named.in_place_of(&implied)),
        (Some(named), Err(_)) => Ok(named.clone()),
        (None, implied) => implied.map_err(CommandError::usage),
    }
}

/// Describes a plugin that a project needs, whether or not it is installed. The version is the one that it asks for.
fn describe_required(host: &Host, spec: &PluginSpec) -> Result<Map> {
    let mut description = match host.locate(spec) {
        Ok(found) => {
            let mut description = describe_found(&found);
            description.set("missing", false);
            description
        }
        Err(Error::NotFound { .. }) => props! {
            "kind": spec.kind.to_string(),
            "name": &spec.name,
            "path": Value::Null,
            "reason": Value::Null,
            "missing": true,
        },
        Err(error) => return Err(error.into()),
    };
    description.set("version", spec.version.as_ref().map(Version::to_string));
    Ok(description)
}

fn describe_found(found: &Found) -> Map {
    let mut description = describe_plugin(&found.name, found.version.as_ref(), found.path.as_deref(), &found.via);
    description.set("kind", found.kind.to_string());
    description
}

/// Returns the fields that `plugins` and `info` both print. `reason` says how the plugin was found.
fn describe_plugin(name: &str, version: Option<&Version>, path: Option<&Path>, via: &Via) -> Map {
    let path = path.map(|path| path.display().to_string());
    props! { "name": name, "version": version.map(Version::to_string), "path": path, "reason": via.to_string() }
}
