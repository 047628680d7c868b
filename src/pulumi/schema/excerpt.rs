//! Cuts the part that one resource or function needs out of a schema, for a recording.

use super::{PackageSchema, Section, referenced_type};
use crate::props;
use crate::value::{Map, Value};

impl PackageSchema {
    /// Returns a schema that has only this token, and the types that it refers to. Returns `None` if it is not listed.
    pub(crate) fn excerpt(&self, token: &str) -> Option<Map> {
        let entry =
            |section, name: &str| Value::from_json(str::from_utf8(self.document.get(section, name)?).ok()?).ok();
        let mut excerpt = Map::new();
        for (section, key) in [(Section::Resources, "resources"), (Section::Functions, "functions")] {
            if let Some(definition) = entry(section, token) {
                excerpt.set(key, props! { token: definition });
            }
        }
        if excerpt.is_empty() {
            return None;
        }

        let mut types = Map::new();
        let mut wanted = referenced_types(&excerpt.clone().into());
        while let Some(name) = wanted.pop() {
            if !types.contains_key(&name)
                && let Some(definition) = entry(Section::Types, &name)
            {
                wanted.extend(referenced_types(&definition));
                types.insert(name, definition);
            }
        }
        excerpt.set("types", types);
        // It says how a short token is resolved.
        if let Some(meta) = entry(Section::Root, "meta") {
            excerpt.set("meta", meta);
        }
        Some(excerpt)
    }
}

fn referenced_types(definition: &Value) -> Vec<String> {
    let own = definition["$ref"].as_str().and_then(referenced_type);
    own.into_iter().chain(definition.children().flat_map(referenced_types)).collect()
}
