//! Parses a scenario, and finds every mistake that can be found without running it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::plan::{self, PlanStep};
use super::providers::Providers;
use super::verify::{self, VerifyStep};
use super::{Action, ImportSource, QuerySettings, Scenario, Step, expectations};
use crate::formats::Node;
use crate::formats::references::{self, Part};
use crate::record::Replace;
use crate::state::plugin_settings::{ProvisionerSettings, SettingsParser, parse_strings};
use crate::testing::pattern::Pattern;
use crate::testing::timeout::{DEFAULT_KILL_AFTER, DEFAULT_TIMEOUT, TimeLimits};
use crate::testing::verify::{check_name, names_verified_resource};
use crate::value::{PathStep, PropertyPath, suggestion};
use crate::{Error, Result, Urn, Value};

/// A key that says what a step does, such as `create`. Its `keys` and `result_fields` are separated by spaces.
struct Verb {
    name: &'static str,
    /// The keys that such a step may have, besides [`COMMON_STEP_KEYS`].
    keys: &'static str,
    /// The fields of its result, which `expect` and references may name.
    result_fields: &'static str,
}

const VERBS: [Verb; 12] = [
    Verb { name: "create", keys: "inputs provider provisioners", result_fields: RESOURCE_FIELDS },
    Verb { name: "import", keys: "id identity inputs provider", result_fields: "id outputs inputs paths" },
    Verb { name: "diff", keys: "inputs unset provider", result_fields: DIFF_FIELDS },
    Verb { name: "update", keys: "inputs unset replace provider", result_fields: "id outputs action" },
    Verb { name: "read", keys: "provider", result_fields: "id outputs exists" },
    Verb { name: "delete", keys: "provider", result_fields: "" },
    Verb { name: "plan", keys: plan::KEYS, result_fields: plan::RESULT_FIELDS },
    Verb { name: "verify", keys: verify::KEYS, result_fields: verify::RESULT_FIELDS },
    Verb { name: "invoke", keys: "inputs provider", result_fields: "outputs" },
    Verb { name: "action", keys: "inputs provider", result_fields: "" },
    Verb { name: "provision", keys: "inputs connection", result_fields: "output lines" },
    Verb { name: "query", keys: "stack config args", result_fields: "outputs" },
];
const RESOURCE_FIELDS: &str = "id outputs";
const DIFF_FIELDS: &str = "changes changed replace replaces delete_before_replace detail action paths drift";
const COMMON_STEP_KEYS: &str = "name as expect expect_error expect_warning stop_after within";
/// The names that references already have a meaning for, and that `as` therefore cannot take.
const RESERVED_NAMES: [&str; 4] = ["env", "tmp", "dir", "self"];

/// Parses a scenario's providers and steps in order, and remembers the names that they declare and use.
struct Parser<'a> {
    /// The directory that the scenario's relative paths start from.
    directory: &'a Path,
    providers: Providers,
    /// For each `as` name, the fields of that step's result.
    result_fields: BTreeMap<String, &'static str>,
    /// The `as` names of the creates and imports.
    resources: BTreeSet<String>,
    /// For each environment variable, the line of the first reference to it.
    variables: BTreeMap<String, usize>,
}

/// Parses the root of the scenario file at `path`. Relative paths in it start from `directory`.
pub(super) fn parse_scenario(path: &Path, directory: &Path, root: &Node<'_>) -> Result<Scenario> {
    root.require_version_1()?;
    root.allow_only_keys("version name timeout providers steps")?;
    let mut parser = Parser {
        directory,
        providers: Providers::default(),
        result_fields: BTreeMap::new(),
        resources: BTreeSet::new(),
        variables: BTreeMap::new(),
    };
    for (name, node) in root.read("providers", Node::entries)?.unwrap_or_default() {
        let provider = parser.parse_provider(name, &node)?;
        parser.providers.declare(name, provider);
    }
    let mut steps = Vec::new();
    for node in root.read("steps", Node::items)?.unwrap_or_default() {
        steps.push(parser.parse_step(&node, steps.len() + 1)?);
    }
    if steps.is_empty() {
        return Err(root.error("it has no steps"));
    }
    parser.providers.require_none_overlooked(root)?;
    let file_stem = path.file_stem().unwrap_or_default().to_string_lossy();
    Ok(Scenario {
        path: path.into(),
        directory: directory.into(),
        name: root.read("name", Node::text)?.unwrap_or(&file_stem).into(),
        timeout: root.read("timeout", Node::duration)?.unwrap_or(DEFAULT_TIMEOUT),
        steps,
        variables: parser.variables,
    })
}

impl SettingsParser for Parser<'_> {
    fn directory(&self) -> &Path {
        self.directory
    }

    /// Checks every reference in a value, and notes the environment variables among them.
    fn check_references(&mut self, node: &Node<'_>) -> Result<()> {
        match node.value {
            Value::List(_) => {
                for item in node.items()? {
                    self.check_references(&item)?;
                }
            }
            Value::Map(_) => {
                for (key, entry) in node.entries()? {
                    // References are not expanded in a regex.
                    if key != "$regex" {
                        self.check_references(&entry)?;
                    }
                }
            }
            Value::String(text) => {
                for part in references::split(text).map_err(|error| node.error(error))? {
                    if let Part::Reference(reference) = part {
                        self.check_reference(reference, node)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Parser<'_> {
    /// Parses one item of `steps`. `number` counts from 1, and goes into the title of a step that has no `name`.
    fn parse_step(&mut self, node: &Node<'_>, number: usize) -> Result<Step> {
        let (verb, subject) = find_verb(node)?;
        node.allow_only_keys(&format!("{} {} {COMMON_STEP_KEYS}", verb.name, verb.keys))?;
        let name = node.read("as", Node::text)?.unwrap_or("resource");
        let action = self.parse_action(verb, &subject, node, name)?;
        let provider = match (&action, node.get("provider")) {
            (_, Some(name)) => Some(self.providers.named(&name)?),
            (action, None) if action.names_a_token() => Some(self.providers.implied(&subject)?),
            _ => None,
        };
        let inputs = self.parse_map(node, "inputs")?;
        let expect = node.read("expect", |expect| self.parse_expect(verb, expect))?;
        let expect_error = node.read("expect_error", |expect_error| {
            self.check_references(expect_error)?;
            expectations::parse_message(expect_error)
        })?;
        let expect_warnings = node.read("expect_warning", |expect_warning| {
            self.check_references(expect_warning)?;
            expectations::parse_expect_warning(expect_warning)
        })?;
        let planned_stop = parse_planned_stop(node)?;
        if expect.is_some() && expect_error.is_some() {
            return Err(node.error("a step that fails has no result, so it cannot have both expect and expect_error"));
        }
        let result_name = node.read("as", |name| self.declare_result(name, verb))?;
        let title = match node.read("name", Node::text)? {
            Some(name) => name.into(),
            None => format!("{number} {} {}", verb.name, subject.text()?),
        };
        let line = node.line();
        Ok(Step {
            number,
            line,
            title,
            result_name,
            action,
            provider,
            inputs,
            expect,
            expect_error,
            expect_warnings,
            planned_stop,
        })
    }

    /// Parses what a step does. `subject` is the value of the verb's own key, such as the type in `create: TYPE`. `name`
    /// is for the resource, if the step makes one.
    fn parse_action(&mut self, verb: &Verb, subject: &Node<'_>, step: &Node<'_>, name: &str) -> Result<Action> {
        let text = subject.text()?;
        Ok(match verb.name {
            "create" => Action::Create {
                urn: parse_type(subject, name)?,
                provisioners: step.read_items("provisioners", |item| self.parse_create_provisioner(item))?,
            },
            "import" => Action::Import { urn: parse_type(subject, name)?, source: self.parse_import_source(step)? },
            "diff" => Action::Diff { resource: self.parse_resource_name(subject)?, unset: parse_paths(step, "unset")? },
            "update" => Action::Update {
                resource: self.parse_resource_name(subject)?,
                replace: match step.read("replace", Node::boolean)? {
                    Some(true) => Replace::Allow,
                    Some(false) | None => Replace::Refuse,
                },
                unset: parse_paths(step, "unset")?,
            },
            "read" => Action::Read { resource: self.parse_resource_name(subject)? },
            "delete" => Action::Delete { resource: self.parse_resource_name(subject)? },
            "plan" => Action::Plan(PlanStep::parse(parse_type(subject, name)?, step)?),
            "verify" => Action::Verify(self.parse_verify(parse_type(subject, name)?, step)?),
            "invoke" => Action::Invoke { token: text.into() },
            "action" => Action::Trigger { token: text.into() },
            "provision" => Action::Provision(self.parse_provisioner(subject, step)?.into()),
            "query" => Action::Query(QuerySettings {
                directory: self.directory.join(text),
                stack: step.read("stack", Node::text)?.map(String::from),
                config: self.parse_map(step, "config")?,
                args: parse_strings(step, "args")?,
            }),
            _ => unreachable!("every entry of VERBS has an arm"),
        })
    }

    fn parse_import_source(&mut self, step: &Node<'_>) -> Result<ImportSource> {
        match (step.get("id"), step.get("identity")) {
            (Some(id), None) => {
                self.check_references(&id)?;
                let value = id.value.clone().with_secret_marks();
                if value.expose().as_str().is_none() {
                    return Err(id.expected("text; put quotes around a number"));
                }
                Ok(ImportSource::Id(value))
            }
            (None, Some(_)) => Ok(ImportSource::Identity(self.parse_map(step, "identity")?)),
            _ => Err(step.error("an import has either an id or an identity")),
        }
    }

    fn parse_verify(&mut self, urn: Urn, step: &Node<'_>) -> Result<VerifyStep> {
        if let Some(import_id) = step.get("import_id") {
            for part in references::split(import_id.text()?).map_err(|error| import_id.error(error))? {
                if let Part::Reference(reference) = part
                    && !names_verified_resource(reference)
                {
                    self.check_reference(reference, &import_id)?;
                }
            }
        }
        Ok(VerifyStep {
            urn,
            update: self.parse_map(step, "update")?,
            ignored: parse_paths(step, "ignore")?,
            skipped: step.read_items("skip", |item| check_name(item.text()?).map_err(|error| item.error(error)))?,
            import_id: step.read("import_id", Node::text)?.map(String::from),
        })
    }

    /// Parses a name that has to be the `as` of an earlier create or import.
    fn parse_resource_name(&self, node: &Node<'_>) -> Result<String> {
        let name = node.text()?.to_owned();
        if !self.resources.contains(&name) {
            let hint = suggestion(&name, &self.resources);
            return Err(node.error(format!("no earlier step creates a resource as {name:?}{hint}")));
        }
        Ok(name)
    }

    fn parse_expect(&mut self, verb: &Verb, node: &Node<'_>) -> Result<Pattern> {
        match verb.name {
            "delete" => return Err(node.error("a delete has no result; read the resource, and expect exists: false")),
            "action" => return Err(node.error("an action has no result; check what it did in a later step")),
            _ => {}
        }
        node.allow_only_keys(verb.result_fields)?;
        self.check_references(node)?;
        expectations::parse_expect(node)
    }

    /// Parses one item of a create's `provisioners`, in which `${self}` is the new resource.
    fn parse_create_provisioner(&mut self, node: &Node<'_>) -> Result<ProvisionerSettings> {
        self.result_fields.insert("self".into(), RESOURCE_FIELDS);
        let provisioner = self.parse_attached_provisioner(node);
        self.result_fields.remove("self");
        provisioner
    }

    /// Parses a step's `as`, and makes that name available to later steps.
    fn declare_result(&mut self, node: &Node<'_>, verb: &Verb) -> Result<String> {
        let name = node.text()?;
        if !name.chars().all(|char| char.is_alphanumeric() || matches!(char, '_' | '-')) {
            return Err(node.expected("a name of letters, digits, _ and -"));
        }
        if RESERVED_NAMES.contains(&name) || self.result_fields.contains_key(name) {
            return Err(node.error(format!("the name {name:?} is taken")));
        }
        self.result_fields.insert(name.into(), verb.result_fields);
        if matches!(verb.name, "create" | "import") {
            self.resources.insert(name.into());
        }
        Ok(name.into())
    }

    /// Checks that a reference names `tmp`, `dir`, an environment variable, or an earlier result and one of its fields.
    fn check_reference(&mut self, reference: &str, node: &Node<'_>) -> Result<()> {
        let path = reference.parse::<PropertyPath>().unwrap_or_default();
        let mut keys = Vec::new();
        for step in path.steps() {
            keys.push(match step {
                PathStep::Key(key) => key.as_str(),
                PathStep::Index(_) => "",
            });
        }
        match keys[..] {
            ["tmp" | "dir"] => return Ok(()),
            ["env", variable] => {
                self.variables.entry(variable.into()).or_insert(node.line());
                return Ok(());
            }
            _ => {}
        }

        let name = keys.first().copied().unwrap_or_default();
        let Some(fields) = self.result_fields.get(name) else {
            // The reference is not quoted, because it may be part of a password that happens to contain `${`.
            let hint = suggestion(name, self.result_fields.keys());
            return Err(node.error(format!(
                "a ${{…}} names no earlier result, nor env.NAME, tmp or dir (write $${{ for those characters){hint}"
            )));
        };
        if let Some(field) = keys.get(1)
            && !fields.split(' ').any(|known| known == *field)
        {
            return Err(node.error(format!("${{{name}}} has only {}", fields.replace(' ', ", "))));
        }
        Ok(())
    }
}

/// Returns a step's one verb, and the value under that key.
fn find_verb<'a>(step: &Node<'a>) -> Result<(&'static Verb, Node<'a>)> {
    let mut found = Vec::new();
    for verb in &VERBS {
        if let Some(subject) = step.get(verb.name) {
            found.push((verb, subject));
        }
    }
    if step.get("verify").is_some() {
        // There, `update` is one of the step's keys.
        found.retain(|(verb, _)| verb.name != "update");
    }
    if found.len() == 1 {
        return Ok(found.remove(0));
    }
    // The step has no verb, or several. The likely cause is a misspelled key, and `allow_only_keys` suggests the right
    // one.
    let mut all_keys = COMMON_STEP_KEYS.to_owned();
    for verb in &VERBS {
        all_keys = format!("{} {all_keys} {}", verb.name, verb.keys);
    }
    step.allow_only_keys(&all_keys)?;
    Err(step.error(format!("a step has exactly one of {}", VERBS.map(|verb| verb.name).join(", "))))
}

/// Parses a resource's type, and returns the URN of a resource with that type and this name.
fn parse_type(node: &Node<'_>, name: &str) -> Result<Urn> {
    let urn = Urn::from(node.text()?);
    if urn.type_token() != node.text()? {
        return Err(node.expected("a resource's type"));
    }
    Ok(urn.with_name(name))
}

/// Parses a step's `stop_after` and `within`.
fn parse_planned_stop(step: &Node<'_>) -> Result<Option<TimeLimits>> {
    let stop_after = step.read("stop_after", Node::duration)?;
    let within = step.read("within", Node::duration)?;
    match stop_after {
        Some(stop_after) => Ok(Some(TimeLimits { stop_after, kill_after: within.unwrap_or(DEFAULT_KILL_AFTER) })),
        None if within.is_some() => Err(step.error("within goes with stop_after")),
        None => Ok(None),
    }
}

fn parse_paths(parent: &Node<'_>, key: &str) -> Result<Vec<PropertyPath>> {
    parent.read_items(key, |item| item.text()?.parse().map_err(|error: Error| item.error(error)))
}
