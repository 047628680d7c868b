//! What a configuration may hold.

mod conform;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Problem, Result};
use crate::value::{Map, Path, Type, Value};

type Check<T, R> = Arc<dyn Fn(&T) -> R + Send + Sync>;

/// The attributes of a configuration or connection, and the rules between them.
///
/// ```
/// use provhost::provisioner::{Attribute, Schema};
/// use provhost::value::Type;
///
/// let schema = Schema::new()
///     .attribute("urls", Attribute::new(Type::String.list()).required().promote())
///     .attribute("tries", Attribute::number().default(3));
/// let config = schema.conform(&provhost::props! { "urls": "http://localhost" })?;
/// assert_eq!(config, provhost::props! { "urls": ["http://localhost"], "tries": 3 });
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Schema {
    pub(crate) attributes: BTreeMap<String, Attribute>,
    /// Only a plugin's schema has these.
    pub(crate) blocks: BTreeMap<String, Block>,
    /// That of the connection, if the provisioner has one. A plugin's is known only to the plugin.
    pub(crate) connection: Option<Box<Schema>>,
    repeated: Vec<String>,
    alternatives: Vec<Vec<String>>,
    checks: Vec<Check<Map, Vec<Problem>>>,
}

/// One attribute of a [`Schema`]. It is optional unless it says otherwise.
#[derive(Clone)]
#[must_use]
pub struct Attribute {
    pub(crate) kind: Type,
    pub(crate) description: String,
    pub(crate) required: bool,
    pub(crate) sensitive: bool,
    pub(crate) promote: bool,
    default: Option<Value>,
    conflicts: Vec<String>,
    checks: Vec<Check<Value, Result<(), String>>>,
}

/// A schema inside a schema.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) nesting: Nesting,
    pub(crate) schema: Schema,
    pub(crate) count: std::ops::RangeInclusive<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    Single,
    /// A single one that is never null.
    Group,
    List,
    Set,
    Map,
}

impl Schema {
    /// A schema with no attributes.
    pub fn new() -> Schema {
        Schema::default()
    }

    /// Adds an attribute.
    pub fn attribute(mut self, name: &str, attribute: Attribute) -> Schema {
        self.repeated.extend(self.attributes.insert(name.into(), attribute).map(|_| name.into()));
        self
    }

    /// Requires one of these attributes, and refuses a second.
    pub fn exactly_one_of(mut self, names: &[&str]) -> Schema {
        self.alternatives.push(names.iter().map(|name| name.to_string()).collect());
        self
    }

    /// Adds a rule about the whole. It sees every attribute, converted and plain. One that is unknown or
    /// of the wrong type is [`Value::Unknown`], and should pass.
    pub fn validate(mut self, check: impl Fn(&Map) -> Vec<Problem> + Send + Sync + 'static) -> Schema {
        self.checks.push(Arc::new(check));
        self
    }

    /// Its attributes, by name.
    pub fn attributes(&self) -> &BTreeMap<String, Attribute> {
        &self.attributes
    }

    /// Refuses a schema that makes no sense, with every reason.
    pub(crate) fn self_check(&self) -> Result<()> {
        let mut problems: Vec<_> = self.repeated.iter().map(|name| problem(name, "is defined twice")).collect();
        for (name, attribute) in &self.attributes {
            problems.extend(attribute.flaws(name).map(|flaw| problem(name, flaw)));
            for other in &attribute.conflicts {
                problems.extend(
                    self.rivalry_flaw(other)
                        .map(|flaw| problem(name, format!("conflicts with \"{other}\", which {flaw}"))),
                );
            }
        }
        for names in &self.alternatives {
            problems
                .extend((names.len() < 2).then(|| problem(&names.concat(), "a choice needs two attributes or more")));
            problems.extend(names.iter().filter_map(|name| {
                Some(problem(name, format!("is one of a choice, but {}", self.rivalry_flaw(name)?)))
            }));
        }
        let lines: String = problems.iter().map(|problem| format!("\n  {problem}")).collect();
        if problems.is_empty() { Ok(()) } else { Err(Error::Invalid(format!("the schema makes no sense:{lines}"))) }
    }

    /// Why an attribute cannot be one that is left out in favour of another.
    fn rivalry_flaw(&self, name: &str) -> Option<&'static str> {
        self.attributes
            .get(name)
            .map_or(Some("does not exist"), |attribute| attribute.required.then_some("is required"))
    }

    /// The type of a whole configuration on Terraform's wire.
    pub(crate) fn implied_type(&self) -> Type {
        let attributes = self.attributes.iter().map(|(name, attribute)| (name.clone(), attribute.wire_type()));
        let blocks = self.blocks.iter().map(|(name, block)| {
            let one = block.schema.implied_type();
            let all = match block.nesting {
                Nesting::Single | Nesting::Group => one,
                // Their members may differ in type, which a list or a map cannot say.
                Nesting::List | Nesting::Map if one.has_dynamic() => Type::Dynamic,
                Nesting::List => one.list(),
                Nesting::Set => one.set(),
                Nesting::Map => one.map(),
            };
            (name.clone(), all)
        });
        Type::Object(attributes.chain(blocks).collect())
    }
}

fn problem(path: &str, reason: impl Into<String>) -> Problem {
    Problem { path: path.into(), reason: reason.into() }
}

impl Attribute {
    /// An optional attribute of this type.
    pub fn new(kind: Type) -> Attribute {
        let (description, conflicts, checks) = Default::default();
        Attribute {
            kind,
            description,
            required: false,
            sensitive: false,
            promote: false,
            default: None,
            conflicts,
            checks,
        }
    }

    /// An optional string.
    pub fn string() -> Attribute {
        Attribute::new(Type::String)
    }

    /// An optional number.
    pub fn number() -> Attribute {
        Attribute::new(Type::Number)
    }

    /// An optional boolean.
    pub fn bool() -> Attribute {
        Attribute::new(Type::Bool)
    }

    /// It must be given.
    pub fn required(self) -> Attribute {
        Attribute { required: true, ..self }
    }

    /// What it is when it is not given.
    pub fn default(self, value: impl Into<Value>) -> Attribute {
        Attribute { default: Some(value.into()), ..self }
    }

    /// Its value is a secret, and is masked in output and errors.
    pub fn sensitive(self) -> Attribute {
        Attribute { sensitive: true, ..self }
    }

    /// For a list or set of strings, numbers or booleans: a lone one stands for a list of it.
    pub fn promote(self) -> Attribute {
        Attribute { promote: true, ..self }
    }

    /// It cannot be given together with this other attribute.
    pub fn conflicts_with(mut self, other: &str) -> Attribute {
        self.conflicts.push(other.into());
        self
    }

    /// Adds a rule. It sees the converted, plain value, and is skipped for one that is null or not wholly known.
    pub fn validate(mut self, check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static) -> Attribute {
        self.checks.push(Arc::new(check));
        self
    }

    /// Says what it is for.
    pub fn describe(self, description: &str) -> Attribute {
        Attribute { description: description.into(), ..self }
    }

    /// Its type.
    pub fn kind(&self) -> &Type {
        &self.kind
    }

    /// Whether it must be given.
    pub fn is_required(&self) -> bool {
        self.required
    }

    /// Whether its value is a secret.
    pub fn is_sensitive(&self) -> bool {
        self.sensitive
    }

    /// Terraform would refuse a lone value for a list before we saw it, so it is told that anything goes.
    pub(crate) fn wire_type(&self) -> Type {
        if self.promote { Type::Dynamic } else { self.kind.clone() }
    }

    fn flaws(&self, name: &str) -> impl Iterator<Item = &'static str> {
        let plain_name = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let mut about_default = Vec::new();
        self.default.iter().for_each(|default| drop(self.conform(default, &Path::ROOT, &mut about_default)));
        let of_primitives = matches!(&self.kind, Type::List(item) | Type::Set(item) if item.is_primitive());
        let flaws = [
            (name.is_empty() || !plain_name, "is not a name of lower-case letters, digits and underscores"),
            (self.required && self.default.is_some(), "is required, so its default would never be used"),
            (
                self.required && !self.conflicts.is_empty(),
                "is required, so what it conflicts with could never be given",
            ),
            (self.conflicts.iter().any(|other| other == name), "conflicts with itself"),
            (self.promote && !of_primitives, "is promoted, but is not a list of strings, numbers or booleans"),
            (
                !about_default.is_empty() || self.default.as_ref().is_some_and(Value::contains_unknown),
                "has a default that it would refuse",
            ),
        ];
        flaws.into_iter().filter_map(|(flawed, flaw)| flawed.then_some(flaw))
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(&self.attributes).entries(&self.blocks).finish()
    }
}

impl fmt::Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Attribute { kind, required, sensitive, .. } = self;
        f.debug_struct("Attribute")
            .field("kind", kind)
            .field("required", required)
            .field("sensitive", sensitive)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
