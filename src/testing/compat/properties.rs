//! Compares the properties of one type or function in two schemas. `docs/compat.md` has the rules as a table.

use std::collections::BTreeSet;

use super::findings::Impact;
use super::types::{Conversion, SchemaType, innermost, named_types};
use crate::provider::Conventions;
use crate::provider::schema::{Block, Properties, Property, PropertyType};
use crate::{Schema, Value};

/// What a user does with a property. A user's code breaks if what it gives is refused, or if what it reads is not what
/// it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Given,
    Read,
    /// An input of a Terraform resource or data source, which is in its state too.
    GivenAndRead,
}

impl Use {
    fn is_given(self) -> bool {
        self != Use::Read
    }

    fn is_read(self) -> bool {
        self != Use::Given
    }
}

/// A difference in one type or function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Change {
    pub(super) path: String,
    pub(super) impact: Impact,
    pub(super) reason: String,
}

/// Where in a type or function the comparison is.
#[derive(Clone)]
pub(super) struct Place {
    path: String,
    usage: Use,
    /// Whether the new schema marks something around it as secret.
    is_in_secret: bool,
}

impl Place {
    pub(super) fn root(usage: Use) -> Place {
        Place { path: String::new(), usage, is_in_secret: false }
    }

    pub(super) fn join(&self, name: &str) -> Place {
        let path = if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) };
        Place { path, ..*self }
    }
}

/// Collects the changes in one type or function.
pub(super) struct PropertyComparer<'a> {
    old_schema: &'a Schema,
    new_schema: &'a Schema,
    pub(super) changes: Vec<Change>,
    /// The Pulumi types that both versions refer to. The caller compares each of them once, however often it is used.
    pub(super) named_types: BTreeSet<(String, Use)>,
}

impl<'a> PropertyComparer<'a> {
    pub(super) fn new(old_schema: &'a Schema, new_schema: &'a Schema) -> PropertyComparer<'a> {
        PropertyComparer { old_schema, new_schema, changes: Vec::new(), named_types: BTreeSet::new() }
    }

    pub(super) fn add(&mut self, place: &Place, impact: Impact, reason: impl Into<String>) {
        self.changes.push(Change { path: place.path.clone(), impact, reason: reason.into() });
    }

    fn is_terraform(&self) -> bool {
        self.old_schema.conventions() == Conventions::Terraform
    }

    pub(super) fn compare_all(&mut self, place: &Place, old: &Properties, new: &Properties) {
        for (name, old) in old {
            match new.get(name) {
                Some(new) => self.compare(place.join(name), old, new),
                None => self.add(&place.join(name), Impact::Breaking, removal(old.deprecation.is_some())),
            }
        }
        for (name, new) in new {
            if old.contains_key(name) {
                continue;
            }
            if place.usage.is_given() && has_to_be_given(new) {
                self.add(&place.join(name), Impact::Breaking, "added, and required");
            } else {
                self.add(&place.join(name), Impact::Other, "added");
            }
        }
    }

    pub(super) fn compare(&mut self, mut place: Place, old: &Property, new: &Property) {
        if place.usage.is_given() {
            self.compare_input(&place, old, new);
        } else if old.required && !new.required && !self.is_terraform() {
            self.add(&place, Impact::Breaking, "no longer always returned");
        }
        self.compare_secrecy(&place, old, new);
        if let Some(reason) = deprecation(&old.deprecation, &new.deprecation) {
            self.add(&place, Impact::Other, reason);
        }
        // Nobody gave it before, or nobody can now. Either way, what is inside it matters only to those who read it.
        if old.read_only || new.read_only {
            place.usage = Use::Read;
        }
        place.is_in_secret |= new.secret;
        self.compare_types(&place, old, new);
        self.compare_members(&place, &old.kind, &new.kind);
    }

    /// Compares what says whether, and how, a property is given.
    fn compare_input(&mut self, place: &Place, old: &Property, new: &Property) {
        if new.read_only {
            // SDKv2 declares every `id` as optional, and then refuses one. The framework says what was always so.
            let is_implicit_id = place.path == "id" && old.computed;
            if !old.read_only {
                self.add(place, Impact::breaking_if(!is_implicit_id && !is_output(old)), "can no longer be given");
            }
            return;
        }
        if has_to_be_given(new) && !has_to_be_given(old) {
            self.add(place, Impact::Breaking, "now required");
        } else if old.read_only {
            self.add(place, Impact::Other, "can now be given");
        } else if has_to_be_given(old) && !has_to_be_given(new) {
            self.add(place, Impact::Other, "no longer required");
        }
        if place.usage == Use::GivenAndRead && !new.required {
            if old.computed && !new.computed {
                self.add(place, Impact::Breaking, "no longer computed if it is not given");
            } else if new.computed && !old.computed && !old.required {
                self.add(place, Impact::Other, "now computed if it is not given");
            }
        }
        if new.forces_replacement && !old.forces_replacement {
            self.add(place, Impact::Other, "a change now replaces the resource");
        }
        self.compare_defaults(place, old, new);
        match (old.block, new.block) {
            (Some(old), Some(new)) => self.compare_block_counts(place, old, new),
            (Some(_), None) => self.add(place, Impact::Breaking, "was a block, and is now an attribute"),
            (None, Some(_)) if !old.read_only => {
                self.add(place, Impact::Breaking, "was an attribute, and is now a block")
            }
            (None, _) => {}
        }
    }

    fn compare_defaults(&mut self, place: &Place, old: &Property, new: &Property) {
        let show =
            |default: &Value| if old.secret || new.secret { "[secret]".into() } else { default.json().to_string() };
        match (&old.default, &new.default) {
            (Some(before), Some(after)) if before != after => {
                self.add(
                    place,
                    Impact::Breaking,
                    format!("the default was {}, and is now {}", show(before), show(after)),
                );
            }
            (Some(before), None) if !new.required => {
                self.add(place, Impact::Breaking, format!("no longer has the default {}", show(before)));
            }
            (None, Some(after)) => self.add(place, Impact::Other, format!("now has the default {}", show(after))),
            _ => {}
        }
    }

    fn compare_block_counts(&mut self, place: &Place, old: Block, new: Block) {
        // A minimum that goes from 0 to 1, or back, has been reported as a change in what is required.
        if old.min_items != new.min_items && old.min_items.max(new.min_items) > 1 {
            let reason = format!("needs at least {} blocks, and needed {}", new.min_items, old.min_items);
            self.add(place, Impact::breaking_if(new.min_items > old.min_items), reason);
        }
        let most = |block: Block| block.max_items.unwrap_or(usize::MAX);
        let show = |block: Block| block.max_items.map_or("unlimited".into(), |count| count.to_string());
        if most(old) != most(new) {
            let reason = format!("the most blocks allowed went from {} to {}", show(old), show(new));
            self.add(place, Impact::breaking_if(most(new) < most(old)), reason);
        }
    }

    fn compare_secrecy(&mut self, place: &Place, old: &Property, new: &Property) {
        if old.secret && !new.secret && !place.is_in_secret {
            self.add(place, Impact::Breaking, "no longer sensitive");
        } else if new.secret && !old.secret {
            self.add(place, Impact::Other, "now sensitive");
        }
        if new.write_only && !old.write_only {
            self.add(place, Impact::breaking_if(place.usage.is_read()), "now write-only, so it is not in the state");
        } else if old.write_only && !new.write_only {
            self.add(place, Impact::Breaking, "no longer write-only, so it is stored");
        }
    }

    /// Compares two types, apart from the properties of any objects in them.
    fn compare_types(&mut self, place: &Place, old: &Property, new: &Property) {
        let before = SchemaType { schema: self.old_schema, kind: &old.kind };
        let after = SchemaType { schema: self.new_schema, kind: &new.kind };
        let returns_the_same = after.fits(before, Conversion::None);
        if returns_the_same && before.fits(after, Conversion::None) {
            return;
        }
        let conversion = if self.is_terraform() { Conversion::Terraform } else { Conversion::None };
        // A block is written the same way whether it is one object or a list of them. Only a map's has a label.
        let is_plain_block =
            |property: &Property| property.block.is_some() && !matches!(property.kind, PropertyType::Map(_));
        let accepts_the_same = before.fits(after, conversion) || (is_plain_block(old) && is_plain_block(new));
        let breaks = (place.usage.is_given() && !accepts_the_same) || (place.usage.is_read() && !returns_the_same);
        self.add(place, Impact::breaking_if(breaks), format!("retyped from {} to {}", before.name(), after.name()));
    }

    /// Compares the properties of the objects in two types, or the values of two enums.
    pub(super) fn compare_members(&mut self, place: &Place, old: &PropertyType, new: &PropertyType) {
        match (innermost(old), innermost(new)) {
            (PropertyType::Object(old), PropertyType::Object(new)) => self.compare_all(place, old, new),
            (PropertyType::Tuple(old), PropertyType::Tuple(new)) => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.compare_members(&Place { path: format!("{}[{index}]", place.path), ..*place }, old, new);
                }
            }
            (old, new) => {
                let still_used = named_types(new);
                let shared = named_types(old).into_iter().filter(|token| still_used.contains(token));
                self.named_types.extend(shared.map(|token| (token.to_owned(), place.usage)));
            }
        }
    }

    /// Compares two versions of a Pulumi type that has a token.
    pub(super) fn compare_named_type(&mut self, place: &Place, old: &PropertyType, new: &PropertyType) {
        match (old, new) {
            (PropertyType::Object(old), PropertyType::Object(new)) => self.compare_all(place, old, new),
            (PropertyType::Enum(old), PropertyType::Enum(new)) => {
                let as_text =
                    |values: &[Value]| BTreeSet::from_iter(values.iter().map(|value| value.json().to_string()));
                let old = as_text(old);
                let new = as_text(new);
                for value in old.difference(&new) {
                    // Pulumi's SDKs have a constant for each value, which code that only reads it may name too.
                    self.add(place, Impact::Breaking, format!("no longer has the value {value}"));
                }
                for value in new.difference(&old) {
                    self.add(place, Impact::Other, format!("now has the value {value}"));
                }
            }
            _ => {
                let (before, after) = (self.old_schema.type_name(old), self.new_schema.type_name(new));
                self.add(place, Impact::Breaking, format!("retyped from {before} to {after}"));
            }
        }
    }
}

fn has_to_be_given(property: &Property) -> bool {
    property.required && property.default.is_none()
}

/// Returns whether there is nothing to give in a property. A block cannot be declared as computed, so providers declare
/// all of its attributes so.
fn is_output(property: &Property) -> bool {
    match (property.block, innermost(&property.kind)) {
        (Some(_), PropertyType::Object(members)) => !members.is_empty() && members.values().all(is_output),
        _ => property.read_only,
    }
}

pub(super) fn removal(was_deprecated: bool) -> &'static str {
    if was_deprecated { "removed, after it was deprecated" } else { "removed" }
}

/// Returns the reason to report, if something has become deprecated.
pub(super) fn deprecation(old: &Option<String>, new: &Option<String>) -> Option<String> {
    let (None, Some(message)) = (old, new) else { return None };
    Some(match message.trim().lines().next() {
        Some(first_line) => format!("now deprecated: {first_line}"),
        None => "now deprecated".into(),
    })
}
