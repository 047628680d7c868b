//! The steps that every case goes through.

use serde_json::Value as Json;

use super::backends::Backend;
use super::case::{Case, IncompleteImport};
use crate::production::tofu::Tofu;
use crate::production::workspace::{Workspace, paths};

pub fn run<B: Backend>(backend: &B, case: &Case<B>) {
    let mut resource = Resource::create(backend, case);
    resource.workspace.assert_no_diff("first.json");
    resource.edit();
    resource.drift_and_correct();
    match &case.import.incomplete {
        None => resource.import_with_inferred_inputs(),
        Some(incomplete) => resource.import_with_given_inputs(incomplete),
    }
    resource.delete();
}

struct Resource<'a, B: Backend> {
    backend: &'a B,
    case: &'a Case<B>,
    workspace: Workspace<'a>,
    id: String,
    /// The parts of the server's object that the inputs call for.
    expected: Json,
}

impl<'a, B: Backend> Resource<'a, B> {
    fn create(backend: &'a B, case: &'a Case<B>) -> Resource<'a, B> {
        for request in &case.setup {
            backend.send(request, "");
        }
        let workspace = Workspace::new(backend);
        backend.write_files(&workspace.lab);
        let created = workspace.create(&case.resource_type, &case.inputs, "first.json").json();
        let id = created["id"].as_str().unwrap().to_owned();
        let resource = Resource { backend, case, workspace, id, expected: case.created.clone() };
        resource.assert_server_has(&resource.expected);
        resource.assert_only_secrets_are_hidden(&created);
        resource
    }

    /// What is hidden is what the schema calls sensitive, and a read hides no more.
    fn assert_only_secrets_are_hidden(&self, created: &Json) {
        let read = self.workspace.cli("read --state first.json").json();
        let mut hidden = Vec::new();
        find_hidden(&created["outputs"], "", &mut hidden);
        assert_eq!(hidden, self.case.secrets);
        assert_eq!((&read["id"], paths(&read["drift"])), (&created["id"], Vec::new()));
        assert_eq!(with_nulls_for_empties(&read["outputs"]), with_nulls_for_empties(&created["outputs"]));
    }

    fn edit(&mut self) {
        let edit = &self.case.edit;
        let updated = self.workspace.cli(&format!("update {} --state first.json", edit.item)).json();
        self.expected = overlay(&self.expected, &edit.server);
        self.assert_server_has(&self.expected);
        assert_eq!(updated["action"], "update", "{updated:#}");
        assert!(paths(&updated["paths"]).contains(&edit.path.as_str()), "{:#}", updated["paths"]);
    }

    fn drift_and_correct(&self) {
        let drift = &self.case.drift;
        self.backend.send(&drift.request, &self.id);
        self.assert_server_has(&overlay(&self.expected, &drift.server));

        let updated = self.workspace.cli("update --state first.json").json();
        self.assert_server_has(&self.expected);
        assert_eq!(updated["action"], "update", "{updated:#}");
        assert!(paths(&updated["drift"]).contains(&drift.path.as_str()), "{:#}", updated["drift"]);
    }

    fn import_with_inferred_inputs(&self) {
        let before = self.fetch();
        let imported = self.workspace.import(&self.case.resource_type, self.import_id(), "second.json").json();
        assert!(paths(&imported["paths"]).is_empty(), "{:#}", imported["paths"]);
        assert_eq!(imported["verified"], true);
        self.workspace.assert_no_diff("second.json");
        let updated = self.workspace.cli("update --state second.json").json();
        assert_eq!(self.fetch(), before);
        assert_eq!(updated["action"], "none", "{updated:#}");
    }

    fn import_with_given_inputs(&self, incomplete: &IncompleteImport) {
        let resource_type = &self.case.resource_type;
        let id = self.import_id();
        let inputs = self.workspace.cli("show --show-secrets --state first.json").json()["inputs"].take();
        let before = self.fetch();
        let tofu_action = self.import_with_tofu(incomplete, &inputs);

        let imported = self.workspace.import(resource_type, id, "bare.json").json();
        assert_eq!(paths(&imported["paths"]), incomplete.paths);
        assert_eq!(imported["verified"], false);
        self.workspace.cli("update --replace --state bare.json").fails(1, &[&incomplete.refusal]);
        assert_eq!(self.fetch(), before);

        self.workspace.lab.write("edited.json", inputs.to_string());
        let options = "--input edited.json --config-file config.json --state second.json";
        self.workspace.cli(&format!("import {resource_type} {id} {options}")).succeeds();
        assert_eq!(self.fetch(), before);
        let updated = self.workspace.cli("update --state second.json").json();
        self.assert_server_has(&self.expected);
        assert_eq!(updated["action"], tofu_action);
        self.workspace.assert_no_diff("second.json");
    }

    /// Checks that OpenTofu is left with a change too, unless it is given the attributes that the import lacks.
    /// Returns the action that it plans with all of the inputs.
    fn import_with_tofu(&self, incomplete: &IncompleteImport, inputs: &Json) -> String {
        let resource_type = &self.case.resource_type;
        let mut inferable = inputs.clone();
        for path in &incomplete.paths {
            inferable.as_object_mut().unwrap().remove(path);
        }
        let tofu = Tofu::new(self.backend);
        self.backend.write_files(&tofu.lab);
        tofu.declare(resource_type, &inferable);
        tofu.run(&format!("import {resource_type}.it {}", self.import_id())).succeeds();
        let action = tofu.planned_action(&[]);
        assert_eq!(action, "update");
        if inferable == *inputs {
            return action;
        }
        tofu.declare(resource_type, inputs);
        tofu.planned_action(&[])
    }

    /// Deletes through the imported record, which shows that the import got all that a delete needs.
    fn delete(&self) {
        let deleted = self.workspace.cli("delete --state second.json").json();
        assert_eq!(self.fetch(), None);
        assert_eq!(deleted["deleted"], true);
        assert!(!self.workspace.lab.path("second.json").exists());
    }

    fn import_id(&self) -> &str {
        self.case.import.id.as_deref().unwrap_or(&self.id)
    }

    fn fetch(&self) -> Option<Json> {
        self.backend.fetch(&self.case.object, &self.id)
    }

    #[track_caller]
    fn assert_server_has(&self, parts: &Json) {
        let object = self.fetch().expect("the server does not have the resource");
        assert!(contains(&object, parts), "expected these parts: {parts:#}\nbut the server has: {object:#}");
    }
}

/// Adds the path of each value that is shown as a secret.
fn find_hidden(value: &Json, path: &str, hidden: &mut Vec<String>) {
    match value {
        Json::Object(entries) => {
            entries.iter().for_each(|(key, each)| find_hidden(each, &format!("{path}.{key}"), hidden))
        }
        Json::Array(items) => items.iter().for_each(|item| find_hidden(item, path, hidden)),
        _ if value == "[secret]" => hidden.push(path[1..].into()),
        _ => {}
    }
}

/// SDKv2 returns null from a create for what is not set, and an empty list or map from a read.
fn with_nulls_for_empties(value: &Json) -> Json {
    match value {
        Json::Object(entries) if !entries.is_empty() => {
            entries.iter().map(|(key, each)| (key.clone(), with_nulls_for_empties(each))).collect()
        }
        Json::Array(items) if !items.is_empty() => items.iter().map(with_nulls_for_empties).collect(),
        Json::Object(_) | Json::Array(_) => Json::Null,
        other => other.clone(),
    }
}

/// Whether `whole` is `parts`, except that any of its maps may have more keys.
fn contains(whole: &Json, parts: &Json) -> bool {
    match (whole, parts) {
        (Json::Object(_), Json::Object(parts)) => parts.iter().all(|(key, part)| contains(&whole[key], part)),
        (Json::Array(items), Json::Array(parts)) => {
            items.len() == parts.len() && items.iter().zip(parts).all(|(item, part)| contains(item, part))
        }
        _ => whole == parts,
    }
}

/// Lays `changes` over `base`: maps key by key, and lists of the same length item by item.
fn overlay(base: &Json, changes: &Json) -> Json {
    match (base, changes) {
        (Json::Object(_), Json::Object(changes)) => {
            let mut merged = base.clone();
            for (key, change) in changes {
                merged[key] = overlay(&base[key], change);
            }
            merged
        }
        (Json::Array(items), Json::Array(changes)) if items.len() == changes.len() => {
            items.iter().zip(changes).map(|(item, change)| overlay(item, change)).collect()
        }
        _ => changes.clone(),
    }
}
