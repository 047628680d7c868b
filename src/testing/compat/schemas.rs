//! Compares two schemas, entry by entry. [`properties`](super::properties) has the rules for what is inside an entry.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::findings::{CompatFinding, Compatibility, Impact};
use super::properties::{Change, Place, PropertyComparer, Use, deprecation, removal};
use crate::provider::Conventions;
use crate::provider::schema::{Definition, Property};
use crate::{Error, Result, Schema};

/// The token of the findings in a provider's configuration.
pub(super) const CONFIG_TOKEN: &str = "provider";

/// One kind of entry in a schema.
struct Section {
    /// What comes before an entry's name in its token.
    prefix: &'static str,
    names: fn(&Schema) -> BTreeSet<&str>,
    definition: fn(&Schema, &str) -> Result<Arc<Definition>>,
    /// What such an entry is like in Terraform. Each of Pulumi's has inputs and outputs that are declared apart.
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    /// It returns all of its attributes, including those that were given.
    State,
    InputsOnly,
    Function,
}

const SECTIONS: [Section; 6] = [
    Section {
        prefix: "",
        names: |schema| schema.resource_types().collect(),
        definition: Schema::resource,
        shape: Shape::State,
    },
    Section {
        prefix: "data.",
        names: |schema| schema.data_sources().collect(),
        definition: Schema::data_source,
        shape: Shape::State,
    },
    Section {
        prefix: "",
        names: |schema| schema.functions().collect(),
        definition: Schema::function,
        shape: Shape::Function,
    },
    Section {
        prefix: "ephemeral.",
        names: |schema| schema.ephemeral_resources().collect(),
        definition: Schema::ephemeral_resource,
        shape: Shape::State,
    },
    Section {
        prefix: "list.",
        names: |schema| schema.lists().collect(),
        definition: Schema::list,
        shape: Shape::InputsOnly,
    },
    Section {
        prefix: "action.",
        names: |schema| schema.actions().collect(),
        definition: Schema::action,
        shape: Shape::InputsOnly,
    },
];

impl Compatibility {
    /// Compares two schemas, and starts no provider. They may come from files, through [`Schema::from_json`].
    ///
    /// ```
    /// use provhost::Schema;
    /// use provhost::testing::Compatibility;
    ///
    /// let with_size = |kind: &str| {
    ///     let resource = format!(r#"{{"inputProperties": {{"size": {{"type": "{kind}"}}}}}}"#);
    ///     Schema::from_json(format!(r#"{{"resources": {{"shop:index:Box": {resource}}}}}"#))
    /// };
    /// Compatibility::of_schemas(&with_size("integer")?, &with_size("number")?)?.assert_passed();
    /// let narrowed = Compatibility::of_schemas(&with_size("number")?, &with_size("integer")?)?;
    /// assert_eq!(narrowed.breaking[0].reason, "as an input, retyped from number to integer");
    /// # Ok::<(), provhost::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the schemas are of different ecosystems, or if an entry is malformed.
    pub fn of_schemas(old: &Schema, new: &Schema) -> Result<Compatibility> {
        compare_schemas(old, new, &|| false)
    }
}

/// Compares two schemas. It fails with [`Error::Stopped`] soon after `is_stopped` returns true.
pub(super) fn compare_schemas(old: &Schema, new: &Schema, is_stopped: &dyn Fn() -> bool) -> Result<Compatibility> {
    if old.conventions() != new.conventions() {
        return Err(Error::Invalid("a Pulumi provider cannot be compared with a Terraform one".into()));
    }
    let mut comparer = SchemaComparer { old, new, found: Compatibility::default(), named_types: BTreeSet::new() };
    let mut config = PropertyComparer::new(old, new);
    config.compare_all(&Place::root(Use::Given), &old.config()?.inputs, &new.config()?.inputs);
    let changes = comparer.take_changes(config);
    comparer.add(CONFIG_TOKEN, changes);
    for section in &SECTIONS {
        let old_names = (section.names)(old);
        let new_names = (section.names)(new);
        for name in old_names.union(&new_names) {
            if is_stopped() {
                return Err(Error::Stopped);
            }
            let changes = if !old_names.contains(name) {
                vec![whole(Impact::Other, "added")]
            } else if !new_names.contains(name) {
                vec![whole(Impact::Breaking, removal((section.definition)(old, name)?.deprecation.is_some()))]
            } else {
                comparer.compare_entry(section, name)?
            };
            comparer.add(&format!("{}{name}", section.prefix), changes);
        }
    }
    comparer.compare_named_types()?;
    Ok(comparer.found)
}

struct SchemaComparer<'a> {
    old: &'a Schema,
    new: &'a Schema,
    found: Compatibility,
    /// The Pulumi types that are used by what has been compared, and that have yet to be compared themselves.
    named_types: BTreeSet<(String, Use)>,
}

impl SchemaComparer<'_> {
    fn add(&mut self, token: &str, mut changes: Vec<Change>) {
        changes.sort_by(|first, second| first.path.cmp(&second.path));
        for Change { path, impact, reason } in changes {
            self.found.add(impact, CompatFinding { token: token.into(), path, reason, resource: None });
        }
    }

    fn take_changes(&mut self, properties: PropertyComparer<'_>) -> Vec<Change> {
        self.named_types.extend(properties.named_types);
        properties.changes
    }

    /// Compares an entry that both schemas have.
    fn compare_entry(&mut self, section: &Section, name: &str) -> Result<Vec<Change>> {
        let old = (section.definition)(self.old, name)?;
        let new = (section.definition)(self.new, name)?;
        let mut changes = compare_whole(&old, &new);
        let mut properties = PropertyComparer::new(self.old, self.new);
        match (self.old.conventions(), section.shape) {
            (Conventions::Pulumi, _) => changes.extend(self.compare_pulumi_entry(&old, &new)),
            (_, Shape::State) => properties.compare_all(&Place::root(Use::GivenAndRead), &old.outputs, &new.outputs),
            (_, Shape::InputsOnly) => properties.compare_all(&Place::root(Use::Given), &old.inputs, &new.inputs),
            (_, Shape::Function) => {
                let variadic = (is_variadic(self.old, name)?, is_variadic(self.new, name)?);
                compare_parameters(&mut properties, &old, &new, variadic);
                properties.compare_all(&Place::root(Use::Read), &old.outputs, &new.outputs);
            }
        }
        let identity = Place::root(Use::Given).join("identity");
        match (old.identity.is_empty(), new.identity.is_empty()) {
            (true, false) => properties.add(&identity, Impact::Other, "added"),
            (false, true) => properties.add(&identity, Impact::Breaking, "removed"),
            _ => properties.compare_all(&identity, &old.identity, &new.identity),
        }
        changes.extend(properties.changes);
        Ok(changes)
    }

    fn compare_pulumi_entry(&mut self, old: &Definition, new: &Definition) -> Vec<Change> {
        let mut inputs = PropertyComparer::new(self.old, self.new);
        inputs.compare_all(&Place::root(Use::Given), &old.inputs, &new.inputs);
        let mut outputs = PropertyComparer::new(self.old, self.new);
        outputs.compare_all(&Place::root(Use::Read), &old.outputs, &new.outputs);
        let mut changes = merge(self.take_changes(inputs), self.take_changes(outputs));
        if old.parameters.is_empty() != new.parameters.is_empty() || !new.parameters.starts_with(&old.parameters) {
            changes.push(whole(Impact::Breaking, "its positional arguments are not the same"));
        }
        changes
    }

    /// Compares each Pulumi type that is in use, once as an input and once as an output at most.
    ///
    /// A type may contain itself, and one may be reached along very many paths. So its findings have its own token,
    /// and not that of each resource that uses it.
    fn compare_named_types(&mut self) -> Result<()> {
        let old_tokens: HashSet<&str> = self.old.named_types().collect();
        let new_tokens: HashSet<&str> = self.new.named_types().collect();
        let mut changes_by_token: BTreeMap<String, BTreeMap<Use, Vec<Change>>> = BTreeMap::new();
        while let Some((token, usage)) = self.named_types.pop_first() {
            let changes = changes_by_token.entry(token.clone()).or_default();
            if changes.contains_key(&usage) || !old_tokens.contains(token.as_str()) {
                continue;
            }
            let mut properties = PropertyComparer::new(self.old, self.new);
            let place = Place::root(usage);
            if new_tokens.contains(token.as_str()) {
                properties.compare_named_type(&place, &*self.old.named_type(&token)?, &*self.new.named_type(&token)?);
            } else {
                properties.add(&place, Impact::Breaking, "removed");
            }
            changes.insert(usage, self.take_changes(properties));
        }
        for (token, mut changes) in changes_by_token {
            let changes = match (changes.remove(&Use::Given), changes.remove(&Use::Read)) {
                (Some(as_input), Some(as_output)) => merge(as_input, as_output),
                (as_input, as_output) => as_input.or(as_output).unwrap_or_default(),
            };
            self.add(&token, changes);
        }
        Ok(())
    }
}

fn whole(impact: Impact, reason: impl Into<String>) -> Change {
    Change { path: String::new(), impact, reason: reason.into() }
}

/// Compares what two definitions say of the entry as a whole.
fn compare_whole(old: &Definition, new: &Definition) -> Vec<Change> {
    let mut changes =
        Vec::from_iter(deprecation(&old.deprecation, &new.deprecation).map(|why| whole(Impact::Other, why)));
    let versions = format!("the version of its state goes from {} to {}", old.version, new.version);
    if new.version > old.version {
        changes.push(whole(Impact::Other, format!("{versions}, so an upgraded state cannot go back")));
    } else if new.version < old.version {
        changes.push(whole(Impact::Breaking, format!("{versions}, so existing states cannot be read")));
    }
    changes
}

/// Joins the changes in something's inputs with those in its outputs. One that is not in both says which it is in.
fn merge(in_inputs: Vec<Change>, in_outputs: Vec<Change>) -> Vec<Change> {
    let mut impact_in_outputs: BTreeMap<(String, String), Impact> =
        in_outputs.into_iter().map(|change| ((change.path, change.reason), change.impact)).collect();
    let mut merged = Vec::new();
    for change in in_inputs {
        merged.push(match impact_in_outputs.remove(&(change.path.clone(), change.reason.clone())) {
            Some(Impact::Breaking) => Change { impact: Impact::Breaking, ..change },
            Some(Impact::Other) => change,
            None => Change { reason: format!("as an input, {}", change.reason), ..change },
        });
    }
    for ((path, reason), impact) in impact_in_outputs {
        merged.push(Change { path, impact, reason: format!("as an output, {reason}") });
    }
    merged
}

/// Compares the parameters of a Terraform function. They go by position, and even one that may be null has to be given.
fn compare_parameters(
    properties: &mut PropertyComparer<'_>,
    old: &Definition,
    new: &Definition,
    (was_variadic, is_variadic): (bool, bool),
) {
    let root = Place::root(Use::Given);
    let old_count = old.parameters.len() - usize::from(was_variadic);
    let new_count = new.parameters.len() - usize::from(is_variadic);
    if old_count != new_count {
        properties.add(&root, Impact::Breaking, format!("takes {new_count} arguments, and took {old_count}"));
        return;
    }
    if was_variadic && !is_variadic {
        properties.add(&root, Impact::Breaking, "no longer takes any number of further arguments");
    } else if is_variadic && !was_variadic {
        properties.add(&root, Impact::Other, "now takes any number of further arguments");
    }
    let absent = Property::default();
    for (old_name, new_name) in old.parameters.iter().zip(&new.parameters) {
        let place = root.join(old_name);
        if old_name != new_name {
            properties.add(&place, Impact::Other, format!("renamed to {new_name}"));
        }
        properties.compare(
            place,
            old.inputs.get(old_name).unwrap_or(&absent),
            new.inputs.get(new_name).unwrap_or(&absent),
        );
    }
}

fn is_variadic(schema: &Schema, function: &str) -> Result<bool> {
    // Only the function's own name is looked at in such a token.
    Ok(!schema.json_of(&format!("provider::any::{function}"))?["variadic_parameter"].is_null())
}
