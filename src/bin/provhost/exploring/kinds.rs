//! The kinds of entry in a schema. `types`, `describe` and completion all go by [`KINDS`].

use std::sync::Arc;

use provhost::provider::Conventions;
use provhost::provider::schema::Definition;
use provhost::{PluginSpec, Schema};

/// One kind of entry.
pub struct EntryKind {
    /// What `types` and `describe` call it.
    pub name: &'static str,
    prefix: Prefix,
    /// The commands that take such a token, besides `describe` and `schema`.
    pub commands: &'static [&'static str],
    names: fn(&Schema) -> Vec<&str>,
    definition: fn(&Schema, &str) -> provhost::Result<Arc<Definition>>,
}

/// What comes before an entry's name in its token. Terraform needs this, since entries of two kinds may share a name.
enum Prefix {
    None,
    /// This text, which the kind's own commands can do without.
    Optional(&'static str),
    /// This text, which every command needs.
    Required(&'static str),
    /// `provider::PROVIDER::`, in Terraform only.
    Function,
}

/// Every kind. A name with no prefix means the first of them that has it.
pub static KINDS: &[EntryKind] = &[
    EntryKind {
        name: "resource",
        prefix: Prefix::None,
        commands: &["create", "import", "move", "verify", "fuzz", "bench"],
        names: |schema| schema.resource_types().collect(),
        definition: Schema::resource,
    },
    EntryKind {
        name: "data-source",
        prefix: Prefix::Optional("data."),
        commands: &["invoke", "bench"],
        names: |schema| schema.data_sources().collect(),
        definition: Schema::data_source,
    },
    EntryKind {
        name: "function",
        prefix: Prefix::Function,
        commands: &["invoke", "bench"],
        names: |schema| schema.functions().collect(),
        definition: Schema::function,
    },
    EntryKind {
        name: "ephemeral",
        prefix: Prefix::Required("ephemeral."),
        commands: &["invoke"],
        names: |schema| schema.ephemeral_resources().collect(),
        definition: Schema::ephemeral_resource,
    },
    EntryKind {
        name: "list",
        prefix: Prefix::Optional("list."),
        commands: &["list"],
        names: |schema| schema.lists().collect(),
        definition: Schema::list,
    },
    EntryKind {
        name: "action",
        prefix: Prefix::Optional("action."),
        commands: &["action"],
        names: |schema| schema.actions().collect(),
        definition: Schema::action,
    },
];

impl EntryKind {
    /// Returns the tokens of this kind's entries, in order.
    pub fn tokens(&self, schema: &Schema, provider: &PluginSpec) -> Vec<String> {
        (self.names)(schema).into_iter().map(|name| self.token(schema, provider, name)).collect()
    }

    /// Returns the token of the entry that has this name in the schema.
    pub fn token(&self, schema: &Schema, provider: &PluginSpec, name: &str) -> String {
        match self.prefix {
            Prefix::Optional(prefix) | Prefix::Required(prefix) => format!("{prefix}{name}"),
            Prefix::Function if schema.conventions() == Conventions::Terraform => {
                format!("provider::{}::{name}", bare_name(&provider.name))
            }
            Prefix::Function | Prefix::None => name.into(),
        }
    }

    /// Returns a token without this kind's prefix, if it has that and can do without it.
    pub fn short_form<'a>(&self, token: &'a str) -> Option<&'a str> {
        match self.prefix {
            Prefix::Optional(prefix) => token.strip_prefix(prefix),
            Prefix::Required(_) | Prefix::Function | Prefix::None => None,
        }
    }

    /// Returns the entry's name, if the token has this kind's prefix.
    fn name_in<'a>(&self, token: &'a str) -> Option<&'a str> {
        match self.prefix {
            Prefix::Optional(prefix) | Prefix::Required(prefix) => token.strip_prefix(prefix),
            Prefix::Function => Some(token.strip_prefix("provider::")?.rsplit_once("::")?.1),
            Prefix::None => None,
        }
    }
}

/// Returns the entry that a token names, and its kind.
pub fn find(schema: &Schema, token: &str) -> provhost::Result<(&'static EntryKind, Arc<Definition>)> {
    for kind in KINDS {
        if let Some(name) = kind.name_in(token) {
            return Ok((kind, (kind.definition)(schema, name)?));
        }
    }
    for kind in KINDS {
        if let Ok(definition) = (kind.definition)(schema, token) {
            return Ok((kind, definition));
        }
    }
    // The kind that has the closest name gives the most useful error.
    let distance = |kind: &&EntryKind| {
        let distances = (kind.names)(schema).into_iter().map(|name| strsim::osa_distance(name, token));
        distances.min().unwrap_or(usize::MAX)
    };
    let kind = KINDS.iter().min_by_key(distance).unwrap_or(&KINDS[0]);
    Ok((kind, (kind.definition)(schema, token)?))
}

/// Returns the provider that a token of any kind implies.
pub fn implied_provider(token: &str) -> provhost::Result<PluginSpec> {
    PluginSpec::for_token(KINDS.iter().find_map(|kind| kind.short_form(token)).unwrap_or(token))
}

/// Returns a provider's name without its registry and namespace.
pub fn bare_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}
