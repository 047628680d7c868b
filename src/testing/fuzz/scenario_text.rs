//! Writes a finding as a scenario that fails.
//!
//! The text holds none of the user's secrets. Each secret of the example is a reference to an environment variable. So
//! is every string in the provider's configuration, since schemas do not mark every credential.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use super::example::holds_secret;
use super::generator::FuzzCase;
use super::settings::Fuzz;
use crate::provider::Parameters;
use crate::record::relative_to;
use crate::testing::planning::shape::{child, nodes};
use crate::testing::planning::{ANSWERS_IN_TIME, PLAN_IS_REPEATABLE};
use crate::value::{PathStep, PropertyPath};
use crate::{Host, Location, Map, Value};

/// The step of a scenario that shows a defect.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Plan,
    Verify,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Config,
    Inputs,
}

pub(super) struct ScenarioWriter<'a> {
    host: &'a Host,
    fuzz: &'a Fuzz,
    /// The secrets of the example, each with its path there.
    user_secrets: Vec<(PropertyPath, &'a Value)>,
    /// The environment variables that the text refers to, each with a description of its value.
    pub(super) variables: BTreeMap<String, String>,
}

impl<'a> ScenarioWriter<'a> {
    pub(super) fn new(host: &'a Host, fuzz: &'a Fuzz, example: &'a Map) -> ScenarioWriter<'a> {
        let user_secrets = nodes(example).into_iter().filter(|node| node.is_marked).map(|node| (node.path, node.value));
        ScenarioWriter { host, fuzz, user_secrets: user_secrets.collect(), variables: BTreeMap::new() }
    }

    /// Returns the scenario. `working_dir` is the directory in which the provider ran.
    pub(super) fn write(&mut self, case: &FuzzCase, check: &str, step: Step, working_dir: &Path) -> String {
        let mut body = String::new();
        if check == ANSWERS_IN_TIME {
            let _ = writeln!(body, "timeout: {}", humantime::format_duration(self.fuzz.call_timeout));
        }
        body += "providers:\n  tested:\n";
        for line in self.provider_lines(case, working_dir) {
            let _ = writeln!(body, "    {line}");
        }
        let verb = if step == Step::Plan { "plan" } else { "verify" };
        let _ = writeln!(body, "steps:\n  - {verb}: {}", quoted(self.fuzz.target.urn.type_token()));
        for line in self.step_lines(case, check, step) {
            let _ = writeln!(body, "    {line}");
        }
        let mut header = format!("# Found by provhost fuzz with the seed {}. It fails {check}.\n", self.fuzz.seed);
        for (variable, description) in &self.variables {
            let _ = writeln!(header, "# Set {variable} to {description}.");
        }
        header + &body
    }

    fn provider_lines(&mut self, case: &FuzzCase, working_dir: &Path) -> Vec<String> {
        let target = &self.fuzz.target;
        let plugin = match &target.provider.location {
            Location::Path(path) => self.path_text(path),
            _ => target.provider.to_string(),
        };
        let mut lines = vec![format!("plugin: {}", quoted(&plugin))];
        // A scenario's plugins run in an empty directory, which suits every case that needs no file of the user's.
        let names_file = |map: &Map| {
            let mut texts = nodes(map).into_iter().filter_map(|node| node.value.as_str());
            texts.any(|text| !text.is_empty() && Path::new(text).is_relative() && working_dir.join(text).exists())
        };
        let has_asset =
            nodes(&case.inputs).iter().any(|node| matches!(node.value, Value::Asset(_) | Value::Archive(_)));
        if has_asset || names_file(&case.inputs) || names_file(&target.config.values) {
            lines.push(format!("working_dir: {}", quoted(&self.path_text(working_dir))));
        }
        if let Some(Parameters::Args(arguments)) = &target.config.parameters {
            let masked = arguments.iter().map(|argument| self.host.mask(argument));
            lines.push(format!("parameters: {}", quoted_list(masked)));
        }
        lines.extend(self.map_lines("config", &target.config.values, Part::Config));
        lines
    }

    fn path_text(&self, path: &Path) -> String {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        match self.fuzz.scenario_dir.as_ref().and_then(|directory| directory.canonicalize().ok()) {
            Some(directory) => relative_to(&directory, &path).display().to_string(),
            None => path.display().to_string(),
        }
    }

    fn step_lines(&mut self, case: &FuzzCase, check: &str, step: Step) -> Vec<String> {
        let fuzz = self.fuzz;
        let mut lines = vec!["provider: tested".to_owned()];
        lines.extend(self.map_lines("inputs", &case.inputs, Part::Inputs));
        let mut add_list = |key: &str, items: Vec<String>| {
            if !items.is_empty() {
                lines.push(format!("{key}: {}", quoted_list(items.into_iter())));
            }
        };
        if step == Step::Plan {
            add_list("unknown", case.unknown.iter().map(PropertyPath::to_string).collect());
            add_list("skip", fuzz.skipped_in_plans.clone());
            if check == PLAN_IS_REPEATABLE {
                lines.push("repeat: true".into());
            }
            // Refusing the inputs is one way to fix the provider.
            lines.push("allow_refusal: true".into());
            return lines;
        }
        add_list("ignore", fuzz.ignored.iter().map(PropertyPath::to_string).collect());
        add_list("skip", fuzz.skipped_in_verify.clone());
        if let Some(id) = &fuzz.import_id {
            lines.push(format!("import_id: {}", quoted(&self.host.mask(id))));
        }
        lines.extend(self.map_lines("update", &case.update, Part::Inputs));
        lines
    }

    /// Returns a map with one line for each of its entries, or nothing if it is empty.
    fn map_lines(&mut self, key: &str, map: &Map, part: Part) -> Vec<String> {
        if map.is_empty() {
            return Vec::new();
        }
        let entries = self.entries(map, &PropertyPath::default(), part, false);
        [format!("{key}:")].into_iter().chain(entries.iter().map(|entry| format!("  {entry}"))).collect()
    }

    fn entries(&mut self, map: &Map, path: &PropertyPath, part: Part, is_in_secret: bool) -> Vec<String> {
        let mut entries = Vec::new();
        for (key, value) in map {
            // A key cannot be a reference. At the top level, it is a name from the schema.
            let is_secret_key = !path.steps().is_empty() && holds_secret(self.host, key);
            let key = if is_secret_key { format!("secret-{}", entries.len()) } else { key.clone() };
            let value = self.value(value, &child(path, PathStep::Key(key.clone())), part, is_in_secret);
            entries.push(format!("{}: {value}", key_text(&key)));
        }
        entries
    }

    fn value(&mut self, value: &Value, path: &PropertyPath, part: Part, is_in_secret: bool) -> String {
        let is_secret = is_in_secret || value.is_secret();
        let text = match value.expose() {
            Value::Null => return "null".into(),
            Value::Map(map) => return format!("{{{}}}", self.entries(map, path, part, is_secret).join(", ")),
            Value::List(items) => {
                let mut texts = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    texts.push(self.value(item, &child(path, PathStep::Index(index)), part, is_secret));
                }
                return format!("[{}]", texts.join(", "));
            }
            scalar if part == Part::Config && (is_secret || scalar.as_str().is_some()) => {
                self.reference("CONFIG", path, "the configuration's")
            }
            scalar => match self.user_secrets.iter().find(|(_, secret)| *secret == scalar) {
                Some((origin, _)) if is_secret => self.reference("INPUT", &origin.clone(), "the example's"),
                _ => match scalar {
                    Value::String(text) => quoted(&text.replace("${", "$${")),
                    other => other.json().to_string().replace("${", "$${"),
                },
            },
        };
        if is_secret { format!("{{fn::secret: {text}}}") } else { text }
    }

    /// Returns a reference to the variable for a path, such as `${env.FUZZ_CONFIG_TOKEN}`.
    fn reference(&mut self, kind: &str, path: &PropertyPath, owner: &str) -> String {
        let path = self.host.mask(&path.to_string());
        let words: Vec<&str> =
            path.split(|char: char| !char.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut variable = format!("FUZZ_{kind}_{}", words.join("_").to_uppercase());
        let description = format!("{owner} {path}");
        while self.variables.get(&variable).is_some_and(|taken| *taken != description) {
            variable.push('_');
        }
        self.variables.insert(variable.clone(), description);
        quoted(&format!("${{env.{variable}}}"))
    }
}

/// Returns a string in YAML's double quotes. Whatever an editor might hide or change is escaped.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for char in text.chars() {
        let _ = match char {
            '"' | '\\' => write!(quoted, "\\{char}"),
            '\n' => write!(quoted, "\\n"),
            ' '..='~' => write!(quoted, "{char}"),
            _ if char.is_alphanumeric() => write!(quoted, "{char}"),
            '\0'..='\u{ffff}' => write!(quoted, "\\u{:04x}", u32::from(char)),
            _ => write!(quoted, "\\U{:08x}", u32::from(char)),
        };
    }
    quoted + "\""
}

fn quoted_list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.map(|item| quoted(&item)).collect::<Vec<_>>().join(", "))
}

/// Returns a map's key, in quotes unless it is a plain word.
fn key_text(key: &str) -> String {
    let is_word = key.starts_with(|char: char| char.is_ascii_lowercase())
        && key.chars().all(|char| char.is_ascii_alphanumeric() || char == '_')
        && !["null", "true", "false", "nan", "inf", "infinity"].contains(&key.to_lowercase().as_str());
    if is_word { key.into() } else { quoted(key) }
}
