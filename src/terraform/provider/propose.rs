//! Computes the proposed new state, which Terraform's protocol expects the host to send with each plan request.
//!
//! It is the configuration, with the prior value of each computed field that the configuration leaves null. Every value
//! here is [canonical](Schema::canonical).

use std::iter::repeat;

use super::set_members::group_candidates;
use crate::schema::{Attribute, Nested, Nesting, Schema};
use crate::value::{Map, Places, Value};

/// Returns the proposal for a whole resource, or for one member of a nested field.
pub(crate) fn proposed_new_state(schema: &Schema, prior: &Value, config: &Value) -> Value {
    if prior.as_map().is_none() || config.as_map().is_none() {
        return config.clone();
    }
    let fields = schema.fields().map(|(name, field)| (name.clone(), propose_field(field, &prior[name], &config[name])));
    Value::Map(fields.collect())
}

/// Returns the proposal for one attribute or nested block.
fn propose_field(field: &Attribute, prior: &Value, config: &Value) -> Value {
    let is_left_to_provider = field.computed && config.is_null();
    match &field.nested {
        // An earlier configuration set this field and the current one does not, so the user has removed it.
        Some(nested) if is_left_to_provider && field.optional && was_configured(nested, prior) => Value::Null,
        _ if is_left_to_provider => prior.clone(),
        Some(nested) => propose_members(nested, prior, config),
        None => config.clone(),
    }
}

/// Returns the proposal for a nested field, by pairing each configured member with a prior one.
fn propose_members(nested: &Nested, prior: &Value, config: &Value) -> Value {
    let schema = &nested.schema;
    match (nested.nesting, prior, config) {
        (Nesting::Single | Nesting::Group, ..) => proposed_new_state(schema, prior, config),
        (Nesting::Set, Value::List(prior), Value::List(config)) => propose_set(schema, prior, config),
        (Nesting::List, Value::List(prior), Value::List(config)) => {
            let priors = prior.iter().chain(repeat(&Value::Null));
            Value::List(priors.zip(config).map(|(prior, config)| proposed_new_state(schema, prior, config)).collect())
        }
        (Nesting::Map, _, Value::Map(config)) => {
            let members =
                config.iter().map(|(key, member)| (key.clone(), proposed_new_state(schema, &prior[key], member)));
            Value::Map(members.collect())
        }
        _ => config.clone(),
    }
}

/// Returns the proposal for a set of members.
///
/// A set's members have no index or key. So each configured one is paired with an unused prior one that it could
/// become.
fn propose_set(schema: &Schema, prior: &[Value], config: &[Value]) -> Value {
    let mut open = Vec::with_capacity(config.len());
    for member in config {
        let mut places = Places::default();
        add_open_places(schema, member, &mut places);
        open.push(places);
    }
    let groups = group_candidates(config, &open, prior);
    let mut candidates: Vec<&[usize]> = vec![&[]; config.len()];
    for group in &groups {
        for &index in &group.patterns {
            candidates[index] = &group.members;
        }
    }

    let mut is_used = vec![false; prior.len()];
    let mut proposed = Vec::with_capacity(config.len());
    for (member, candidates) in config.iter().zip(candidates) {
        let mut partner = &Value::Null;
        if let Some(&index) =
            candidates.iter().find(|&&index| !is_used[index] && could_become(schema, member, &prior[index]))
        {
            is_used[index] = true;
            partner = &prior[index];
        }
        proposed.push(proposed_new_state(schema, partner, member));
    }
    Value::List(proposed)
}

/// Adds the places of a configured member at which [`could_become`] accepts any prior value.
fn add_open_places(schema: &Schema, config: &Value, places: &mut Places) {
    if *config == Value::Unknown {
        places.is_whole = true;
        return;
    }
    for (name, field) in schema.fields() {
        let config = &config[name];
        if field.computed && config.is_null() {
            places.entry(name).is_whole = true;
            continue;
        }
        let Some(nested) = &field.nested else { continue };
        match (nested.nesting, config) {
            (Nesting::Single | Nesting::Group, Value::Map(_)) => {
                add_open_places(&nested.schema, config, places.entry(name));
            }
            (Nesting::List, Value::List(members)) => {
                for member in members {
                    add_open_places(&nested.schema, member, places.entry(name).item());
                }
            }
            (Nesting::Map, Value::Map(members)) => {
                for (key, member) in members {
                    add_open_places(&nested.schema, member, places.entry(name).entry(key));
                }
            }
            _ => {}
        }
    }
}

/// Returns whether the provider could have turned `config` into `prior`, by filling in computed fields.
fn could_become(schema: &Schema, config: &Value, prior: &Value) -> bool {
    if config.as_map().is_none() || prior.as_map().is_none() {
        return false;
    }
    schema.fields().all(|(name, field)| {
        let config = &config[name];
        let prior = &prior[name];
        config == prior
            || (field.computed && config.is_null())
            || field.nested.as_ref().is_some_and(|nested| members_could_become(nested, config, prior))
    })
}

/// Like [`could_become`], for all the members of a nested field.
fn members_could_become(nested: &Nested, config: &Value, prior: &Value) -> bool {
    let fits = |(config, prior): (&Value, &Value)| {
        config == prior || *config == Value::Unknown || could_become(&nested.schema, config, prior)
    };
    match (nested.nesting, config, prior) {
        (Nesting::Single | Nesting::Group, ..) => could_become(&nested.schema, config, prior),
        (Nesting::List, Value::List(config), Value::List(prior)) => {
            config.len() == prior.len() && config.iter().zip(prior).all(fits)
        }
        (Nesting::Map, Value::Map(config), Value::Map(prior)) => {
            config.keys().eq(prior.keys()) && config.values().zip(prior.values()).all(fits)
        }
        // The members of a set within a set are not paired.
        _ => false,
    }
}

/// Returns whether the prior value of a nested field holds anything that only a configuration could have set.
fn was_configured(nested: &Nested, prior: &Value) -> bool {
    let has_configured_field =
        |member: &Map| nested.schema.any_field(member, &|field, value| !field.computed && !value.is_null());
    match nested.nesting {
        Nesting::Single => prior.as_map().is_some_and(has_configured_field),
        _ => prior.children().filter_map(Value::as_map).any(has_configured_field),
    }
}
