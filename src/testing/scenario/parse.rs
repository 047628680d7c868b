//! Reads a scenario, and finds every mistake that can be found without running it.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Action, Provider, Provisioner, Scenario, Step, expectations};
use crate::discovery::{Kind, Location, PluginSpec, ToSpec};
use crate::error::Result;
use crate::formats::Node;
use crate::resource::Urn;
use crate::state::record::Replace;
use crate::state::steps::{OnFailure, When};
use crate::testing::references::{self, Part};
use crate::testing::rig::{TIMEOUT, WIND_DOWN};
use crate::value::{Map, PathStep, PropertyPath, Value, suggestion};

const RESOURCE: &str = "id outputs";
const DIFF: &str = "changes changed replace replaces delete_before_replace detail action paths drift";

/// Each verb, the keys that go with it, and the fields of its result.
const VERBS: [(&str, &str, &str); 8] = [
    ("create", "inputs provider provisioners", RESOURCE),
    ("diff", "inputs unset", DIFF),
    ("update", "inputs unset replace", "id outputs action"),
    ("read", "", "id outputs exists"),
    ("delete", "", ""),
    ("invoke", "inputs provider", "outputs"),
    ("provision", "inputs connection", "output lines"),
    ("query", "stack config args", "outputs"),
];
const ANY_STEP: &str = "name as expect expect_error stop_after within";
const RESERVED: [&str; 4] = ["env", "tmp", "dir", "self"];

struct Parser<'a> {
    folder: &'a Path,
    providers: BTreeMap<String, Provider>,
    /// The results so far, each with its fields.
    results: BTreeMap<String, &'static str>,
    resources: Vec<String>,
    variables: BTreeMap<String, usize>,
}

pub(super) fn scenario(path: &Path, folder: &Path, root: &Node<'_>) -> Result<Scenario> {
    if let Some(version) = root.get("version").filter(|version| version.value.as_i64() != Some(1)) {
        return Err(version.error("this provhost reads only version 1 of the format"));
    }
    root.allow_only_keys("version name timeout providers steps")?;
    let (providers, results, resources, variables) = Default::default();
    let mut parser = Parser { folder, providers, results, resources, variables };
    for (name, node) in root.read("providers", Node::entries)?.unwrap_or_default() {
        let provider = parser.provider(name, &node)?;
        parser.providers.insert(name.into(), provider);
    }
    let mut number = 0;
    let steps = root.read_items("steps", |node| {
        number += 1;
        parser.step(node, number)
    })?;
    if steps.is_empty() {
        return Err(root.error("it has no steps"));
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    Ok(Scenario {
        path: path.into(),
        folder: folder.into(),
        name: root.read("name", Node::text)?.unwrap_or(&stem).into(),
        timeout: root.read("timeout", Node::duration)?.unwrap_or(TIMEOUT),
        steps,
        variables: parser.variables,
    })
}

impl Parser<'_> {
    fn provider(&mut self, name: &str, node: &Node<'_>) -> Result<Provider> {
        node.allow_only_keys("plugin config parameters working_dir")?;
        let mut spec = match node.get("plugin") {
            Some(plugin) => self.spec(&plugin, Kind::Provider)?,
            None => name.to_spec(Kind::Provider).map_err(|error| node.error(error))?,
        };
        spec.working_dir = node.read("working_dir", Node::text)?.map(|folder| self.folder.join(folder));
        Ok(Provider {
            line: node.line(),
            spec,
            config: self.map(node, "config")?,
            parameters: texts(node, "parameters")?,
        })
    }

    fn spec(&self, node: &Node<'_>, kind: Kind) -> Result<PluginSpec> {
        let mut spec = node.text()?.to_spec(kind).map_err(|error| node.error(error))?;
        if let Location::Path(path) = &mut spec.location {
            *path = self.folder.join(&path).components().collect();
        }
        Ok(spec)
    }

    fn step(&mut self, node: &Node<'_>, number: usize) -> Result<Step> {
        let verbs: Vec<_> = VERBS.iter().filter_map(|verb| Some((verb, node.get(verb.0)?))).collect();
        let [((verb, keys, fields), ref subject)] = verbs[..] else {
            node.allow_only_keys(
                &VERBS.iter().fold(ANY_STEP.to_owned(), |all, (verb, keys, _)| format!("{verb} {all} {keys}")),
            )?;
            return Err(node.error(format!("a step has exactly one of {}", VERBS.map(|(verb, ..)| verb).join(", "))));
        };
        node.allow_only_keys(&format!("{verb} {keys} {ANY_STEP}"))?;
        let (action, inputs) = (self.action(verb, subject, node)?, self.map(node, "inputs")?);
        let expect = node.read("expect", |expect| {
            if fields.is_empty() {
                return Err(expect.error("a delete has no result; read the resource, and expect exists: false"));
            }
            expect.allow_only_keys(fields).and_then(|()| self.check_references(expect))?;
            expectations::read(expect, false)
        })?;
        let error =
            node.read("expect_error", |error| self.check_references(error).and(expectations::read_error(error)))?;
        let stop = match (node.read("stop_after", Node::duration)?, node.read("within", Node::duration)?) {
            (None, Some(_)) => return Err(node.error("within goes with stop_after")),
            (after, within) => after.map(|after| (after, within.unwrap_or(WIND_DOWN))),
        };
        if error.is_some() && expect.is_some() {
            return Err(node.error("a step that fails has no result, so it cannot have both expect and expect_error"));
        }
        let name = node.read("as", |name| self.declare(name, fields))?;
        self.resources.extend(name.clone().filter(|_| *verb == "create"));
        let title = node.read("name", Node::text)?.map_or(format!("{number} {verb} {}", subject.text()?), String::from);
        Ok(Step { line: node.line(), title, name, action, inputs, expect, error, stop })
    }

    fn action(&mut self, verb: &str, subject: &Node<'_>, node: &Node<'_>) -> Result<Action> {
        let text = subject.text()?.to_owned();
        if ["diff", "update", "read", "delete"].contains(&verb) && !self.resources.contains(&text) {
            let hint = suggestion(&text, &self.resources);
            return Err(subject.error(format!("no earlier step creates a resource as {text:?}{hint}")));
        }
        Ok(match verb {
            "create" if Urn::from(text.as_str()).type_token() != text => {
                return Err(subject.expected("a resource's type"));
            }
            "create" => Action::Create {
                provider: self.provider_for(subject, node)?,
                provisioners: node.read_items("provisioners", |each| self.attached(each))?,
                token: text,
            },
            "diff" => Action::Diff { resource: text, unset: paths(node, "unset")? },
            "update" => {
                let replace =
                    if node.read("replace", Node::boolean)? == Some(true) { Replace::Allow } else { Replace::Refuse };
                Action::Update { resource: text, unset: paths(node, "unset")?, replace }
            }
            "read" => Action::Read { resource: text },
            "delete" => Action::Delete { resource: text },
            "invoke" => Action::Invoke { provider: self.provider_for(subject, node)?, token: text },
            "provision" => Action::Provision(self.provisioner(subject, node)?),
            _ => Action::Query {
                folder: self.folder.join(text),
                stack: node.read("stack", Node::text)?.map(String::from),
                config: self.map(node, "config")?,
                args: texts(node, "args")?,
            },
        })
    }

    /// The one that the step names, or else the one with the name or plugin that its token implies.
    fn provider_for(&self, token: &Node<'_>, step: &Node<'_>) -> Result<Provider> {
        if let Some(node) = step.get("provider") {
            let name = node.text()?;
            let absent = || node.error(format!("providers has no {name:?}{}", suggestion(name, self.providers.keys())));
            return self.providers.get(name).cloned().ok_or_else(absent);
        }
        let spec = PluginSpec::for_token(token.text()?).map_err(|error| token.error(error))?;
        let serves =
            |each: &&Provider| each.spec.kind == spec.kind && each.spec.name.rsplit('/').next() == Some(&spec.name);
        match (self.providers.get(&spec.name), &self.providers.values().filter(serves).collect::<Vec<_>>()[..]) {
            // A bare name says nothing of whose it is.
            (Some(named), _) if named.spec.location == Location::Search && named.spec.name == spec.name => {
                Ok(Provider { spec: PluginSpec { kind: spec.kind, ..named.spec.clone() }, ..named.clone() })
            }
            (Some(provider), _) | (None, &[provider]) => Ok(provider.clone()),
            (None, []) => Ok(Provider { line: token.line(), spec, config: Map::new(), parameters: Vec::new() }),
            _ => Err(token.error("several providers have this plugin; name one with provider")),
        }
    }

    fn attached(&mut self, node: &Node<'_>) -> Result<Provisioner> {
        node.allow_only_keys("provision inputs connection when on_failure")?;
        let name = node.get("provision").ok_or_else(|| node.error("provision has to name the provisioner"))?;
        self.results.insert("self".into(), RESOURCE);
        let provisioner = self.provisioner(&name, node);
        self.results.remove("self");
        provisioner
    }

    fn provisioner(&mut self, name: &Node<'_>, node: &Node<'_>) -> Result<Provisioner> {
        Ok(Provisioner {
            line: name.line(),
            spec: self.spec(name, Kind::Provisioner)?,
            inputs: self.map(node, "inputs")?,
            connection: self.map(node, "connection")?,
            when: choice(node, "when", [("create", When::Create), ("destroy", When::Destroy)])?,
            on_failure: choice(node, "on_failure", [("fail", OnFailure::Fail), ("continue", OnFailure::Continue)])?,
        })
    }

    fn declare(&mut self, node: &Node<'_>, fields: &'static str) -> Result<String> {
        let name = node.text()?;
        if !name.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter)) {
            return Err(node.expected("a name of letters, digits, _ and -"));
        }
        if RESERVED.contains(&name) || self.results.insert(name.into(), fields).is_some() {
            return Err(node.error(format!("the name {name:?} is taken")));
        }
        Ok(name.into())
    }

    fn map(&mut self, node: &Node<'_>, key: &str) -> Result<Map> {
        let entries = node.read(key, |map| self.check_references(map).and(map.entries()))?.unwrap_or_default();
        if let Some((_, whole)) = entries.iter().find(|(key, _)| *key == "fn::secret") {
            return Err(whole.error("fn::secret goes around each value, not around all"));
        }
        Ok(entries.into_iter().map(|(key, each)| (key.into(), each.value.clone().with_secret_marks())).collect())
    }

    fn check_references(&mut self, node: &Node<'_>) -> Result<()> {
        match node.value {
            Value::List(_) => node.items()?.iter().try_for_each(|item| self.check_references(item)),
            Value::Map(_) => node
                .entries()?
                .iter()
                .filter(|(key, _)| *key != "$regex")
                .try_for_each(|(_, each)| self.check_references(each)),
            Value::String(text) => {
                references::parts(text).map_err(|error| node.error(error))?.iter().try_for_each(|part| match part {
                    Part::Reference(reference) => self.check_reference(reference, node),
                    Part::Text(_) => Ok(()),
                })
            }
            _ => Ok(()),
        }
    }

    fn check_reference(&mut self, reference: &str, node: &Node<'_>) -> Result<()> {
        let parsed = reference.parse::<PropertyPath>().unwrap_or_default();
        let names = parsed.steps().iter().map(|step| match step {
            PathStep::Key(key) => key.as_str(),
            PathStep::Index(_) => "",
        });
        let path: Vec<&str> = names.collect();
        let fields = path.first().and_then(|name| self.results.get(*name));
        match (&path[..], fields) {
            (["tmp" | "dir"], _) | ([_], Some(_)) => {}
            (["env", name], _) => drop(self.variables.entry((*name).into()).or_insert(node.line())),
            ([_, field, ..], Some(fields)) if fields.split(' ').any(|known| known == *field) => {}
            ([name, ..], Some(fields)) => {
                return Err(node.error(format!("${{{name}}} has only {}", fields.replace(' ', ", "))));
            }
            // It may be part of a password, so it is not quoted.
            _ => {
                let hint = suggestion(path.first().unwrap_or(&""), self.results.keys());
                return Err(node.error(format!(
                    "a ${{…}} names no earlier result, nor env.NAME, tmp or dir (write $${{ for those characters){hint}"
                )));
            }
        }
        Ok(())
    }
}

fn paths(node: &Node<'_>, key: &str) -> Result<Vec<PropertyPath>> {
    node.read_items(key, |item| item.text()?.parse().map_err(|error: crate::Error| item.error(error)))
}

fn texts(node: &Node<'_>, key: &str) -> Result<Vec<String>> {
    node.read_items(key, |item| item.text().map(String::from))
}

/// The first is the default.
fn choice<T: Copy>(node: &Node<'_>, key: &str, choices: [(&str, T); 2]) -> Result<T> {
    let Some(given) = node.get(key) else { return Ok(choices[0].1) };
    let chosen = choices.iter().find(|(word, _)| given.value.as_str() == Some(word));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| given.expected(&format!("{} or {}", choices[0].0, choices[1].0)))
}
