//! The name of a property's type, for people.

use super::definition::PropertyType;
use super::view::Schema;

/// The most values of an enum that its type's name lists.
const MAX_ENUM_VALUES: usize = 12;

impl Schema {
    /// Returns what a person would call a type of this schema, such as `list of string`.
    pub fn type_name(&self, kind: &PropertyType) -> String {
        let names = |kinds: &[PropertyType]| kinds.iter().map(|each| self.type_name(each)).collect::<Vec<_>>();
        match kind {
            PropertyType::Bool => "bool".into(),
            PropertyType::Integer => "integer".into(),
            PropertyType::Number => "number".into(),
            PropertyType::String => "string".into(),
            PropertyType::Asset => "asset".into(),
            PropertyType::Archive => "archive".into(),
            PropertyType::Object(_) => "object".into(),
            PropertyType::List(item) => format!("list of {}", self.type_name(item)),
            PropertyType::Set(item) => format!("set of {}", self.type_name(item)),
            PropertyType::Map(item) => format!("map of {}", self.type_name(item)),
            PropertyType::Tuple(items) => format!("[{}]", names(items).join(", ")),
            PropertyType::OneOf(alternatives) => names(alternatives).join(" or "),
            PropertyType::Resource(token) => format!("reference to {token}"),
            PropertyType::Enum(values) => {
                let mut shown: Vec<_> =
                    values.iter().take(MAX_ENUM_VALUES).map(|value| value.json().to_string()).collect();
                if values.len() > MAX_ENUM_VALUES {
                    shown.push(format!("{} more", values.len() - MAX_ENUM_VALUES));
                }
                shown.join(" | ")
            }
            // Looking for a type that is missing would take a search for the closest name.
            PropertyType::Named(token) if !self.has_named_type(token) => token.clone(),
            PropertyType::Named(token) => match self.named_type(token) {
                Ok(named) => self.type_name(&named),
                Err(_) => token.clone(),
            },
            PropertyType::Any => "any".into(),
        }
    }
}
