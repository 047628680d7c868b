//! `provhost schema`, `types` and `describe`: show what a provider offers.

use provhost::provider::Parameters;
use provhost::provider::schema::Definition;
use provhost::{Host, Map, PluginSpec, Run, Schema, Value, props};

use crate::arguments::exploring::{DescribeArgs, TypesArgs};
use crate::arguments::plugins::SchemaArgs;
use crate::error::{CommandError, Result};
use crate::exploring::fields::FieldBuilder;
use crate::exploring::kinds::{self, KINDS};
use crate::exploring::page::Page;
use crate::exploring::skeleton;
use crate::output::Format;
use crate::session::Session;

pub fn schema(session: &Session, arguments: &SchemaArgs) -> Result<()> {
    let spec = &arguments.provider;
    session.with_run(&format!("schema {spec}"), |host, run| {
        let schema = load_schema(host, run, spec, &arguments.parameters)?;
        let json = match &arguments.token {
            Some(token) => look_up(host, run, spec, schema, |schema| schema.json_of(token))?.1,
            None => Value::from_json(&schema.to_json()?)
                .map_err(|error| CommandError::failed(format!("the schema of {spec} is not JSON: {error}")))?,
        };
        Ok(session.terminal.print_json_result(json)?)
    })
}

pub fn types(session: &Session, arguments: &TypesArgs) -> Result<()> {
    let spec = &arguments.provider;
    let normalize = |text: &str| text.to_lowercase().replace('_', "");
    let word = normalize(arguments.word.as_deref().unwrap_or_default());
    session.with_run(&format!("types {spec}"), |host, run| {
        let schema = load_schema(host, run, spec, &arguments.parameters)?;
        let mut rows: Vec<Map> = Vec::new();
        for kind in KINDS {
            let tokens = kind.tokens(&schema, spec).into_iter().filter(|token| normalize(token).contains(&word));
            rows.extend(tokens.map(|token| props! { "token": token, "kind": kind.name }));
        }
        Ok(session.terminal.print_result(rows)?)
    })
}

pub fn describe(session: &Session, arguments: &DescribeArgs) -> Result<()> {
    let (spec, token) = read_subject(arguments)?;
    session.with_run(&format!("describe {}", token.map_or(spec.to_string(), String::from)), |host, run| {
        let schema = load_schema(host, run, &spec, &arguments.parameters)?;
        let Some(token) = token else {
            let config = schema.config()?;
            return print_page(session, arguments, &schema, empty_page(spec.to_string(), "provider", &config));
        };
        let (schema, (kind, definition)) = look_up(host, run, &spec, schema, |schema| kinds::find(schema, token))?;
        let token = kind.token(&schema, &spec, &definition.token);
        print_page(session, arguments, &schema, empty_page(token, kind.name, &definition))
    })
}

/// Returns the provider to ask, and the token to describe. With no token, its configuration is meant.
fn read_subject(arguments: &DescribeArgs) -> Result<(PluginSpec, Option<&str>)> {
    let subject = arguments.token.as_deref();
    match (&arguments.spec, subject) {
        (Some(spec), None) => Ok((spec.clone(), None)),
        (Some(spec), Some(token)) => match kinds::implied_provider(token) {
            Ok(implied) => Ok((spec.in_place_of(&implied), subject)),
            Err(_) => Ok((spec.clone(), subject)),
        },
        (None, Some(token)) if is_token(token) => {
            Ok((kinds::implied_provider(token).map_err(CommandError::usage)?, subject))
        }
        (None, provider) => Ok((provider.unwrap_or_default().parse().map_err(CommandError::usage)?, None)),
    }
}

/// Tells a token, such as `aws:s3/bucket:Bucket`, `random_pet` or `data.http`, from a provider, such as `aws`,
/// `tf:hashicorp/random` or `./bin/provider`.
pub fn is_token(text: &str) -> bool {
    if text.starts_with("tf:") || text.starts_with(['.', '/']) || text.contains('@') {
        return false;
    }
    text.contains(':') || (text.contains(['_', '.']) && !text.contains('/'))
}

fn empty_page<'a>(token: String, kind: &'static str, definition: &'a Definition) -> Page<'a> {
    Page { token, kind, definition, is_whole: true, inputs: Vec::new(), outputs: Vec::new() }
}

/// Fills a page with the fields that the command line asks for, and prints it.
fn print_page(session: &Session, arguments: &DescribeArgs, schema: &Schema, mut page: Page<'_>) -> Result<()> {
    let Definition { inputs, outputs, .. } = page.definition;
    let mut builder = FieldBuilder::new(schema);
    if arguments.skeleton {
        let yaml = skeleton::render(&page.token, &builder.fields(inputs, arguments.depth)?);
        return Ok(session.terminal.print_text_result(&yaml)?);
    }
    if let Some(path) = &arguments.path {
        page.inputs.extend(builder.field_at(inputs, path, arguments.depth)?);
        page.outputs.extend(builder.field_at(outputs, path, arguments.depth)?);
        if page.inputs.is_empty() && page.outputs.is_empty() {
            let path = path.to_string();
            let advice = match kinds::find(schema, &path) {
                Ok(_) => format!("; `provhost describe {path}` describes that type"),
                Err(_) => String::new(),
            };
            return Err(CommandError::failed(format!("{} has no input or output {path}{advice}", page.token)));
        }
        page.is_whole = false;
    } else {
        page.inputs = builder.fields(inputs, arguments.depth)?;
        page.outputs = builder.fields(outputs, arguments.depth)?;
    }
    if session.terminal.format() == Format::Json {
        Ok(session.terminal.print_json_result(page.to_json())?)
    } else {
        Ok(session.terminal.print_text_result(&page.to_text(session.terminal.width()))?)
    }
}

pub fn load_schema(host: &Host, run: &Run, spec: &PluginSpec, parameters: &[String]) -> provhost::Result<Schema> {
    if parameters.is_empty() {
        return host.schema(run, spec);
    }
    let provider = host.load(run, spec)?;
    provider.parameterize(run, &Parameters::Args(parameters.to_vec()))?;
    provider.typed_schema(run)
}

/// Finds something in a schema, and returns it with the schema that had it.
fn look_up<T>(
    host: &Host,
    run: &Run,
    spec: &PluginSpec,
    schema: Schema,
    find: impl Fn(&Schema) -> provhost::Result<T>,
) -> provhost::Result<(Schema, T)> {
    match find(&schema) {
        // In this environment, the provider may have a type that it lacked when the cache was filled.
        Err(_) if schema.is_cached() => {
            let fresh = host.fetch_schema(run, spec)?;
            let found = find(&fresh)?;
            Ok((fresh, found))
        }
        found => Ok((schema, found?)),
    }
}
