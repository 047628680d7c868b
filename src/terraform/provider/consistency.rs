//! Checks the two promises that Terraform's protocol asks of a provider.
//!
//! A plan keeps to the configuration. An apply keeps to the plan: every value that the plan knew, at any depth, is
//! unchanged. Each check returns the paths at which its promise is broken. Every value here is
//! [canonical](Schema::canonical).

use std::collections::BTreeSet;

use super::resource_schema::{ResourceSchema, WireValue};
use super::set_members::group_candidates;
use crate::schema::{Nested, Nesting, Schema};
use crate::terraform::wire::msgpack::DynamicTypes;
use crate::value::{BorrowedPath, BorrowedStep, Places, Type, Value};

/// Returns the paths at which a plan has neither the configured value nor the prior one.
///
/// A provider may keep the prior value when it finds the configured one equivalent.
pub(super) fn check_plan_matches_config(
    schema: &Schema,
    prior: &Value,
    config: &Value,
    planned: &Value,
) -> Vec<String> {
    let mut checker = PlanChecker { mismatches: Vec::new() };
    checker.check_object(schema, prior, config, planned, &BorrowedPath::ROOT);
    checker.mismatches
}

/// Walks a plan, and collects the paths at which it does not keep to the configuration.
struct PlanChecker {
    mismatches: Vec<String>,
}

impl PlanChecker {
    fn check_object(
        &mut self,
        schema: &Schema,
        prior: &Value,
        config: &Value,
        planned: &Value,
        path: &BorrowedPath<'_>,
    ) {
        for (name, field) in schema.fields() {
            let prior = &prior[name];
            let config = &config[name];
            let planned = &planned[name];
            let keeps_prior = planned == prior && !prior.is_null() && !config.is_null();
            let is_left_to_provider = field.computed && config.is_null();
            if planned == config || keeps_prior || is_left_to_provider || field.write_only || config.contains_unknown()
            {
                continue;
            }
            let path = path.join(BorrowedStep::Name(name));
            match &field.nested {
                Some(nested) => self.check_members(nested, prior, config, planned, &path),
                None => self.mismatches.push(path.to_string()),
            }
        }
    }

    /// Checks a nested field whose configuration contains no unknown.
    fn check_members(
        &mut self,
        nested: &Nested,
        prior: &Value,
        config: &Value,
        planned: &Value,
        path: &BorrowedPath<'_>,
    ) {
        let schema = &nested.schema;
        match (nested.nesting, config, planned) {
            (Nesting::Single | Nesting::Group, Value::Map(_), Value::Map(_)) => {
                self.check_object(schema, prior, config, planned, path);
            }
            (Nesting::List, Value::List(config), Value::List(planned)) if config.len() == planned.len() => {
                for (index, (config, planned)) in config.iter().zip(planned).enumerate() {
                    if config != planned {
                        let path = path.join(BorrowedStep::Index(index));
                        self.check_object(schema, &prior[index], config, planned, &path);
                    }
                }
            }
            (Nesting::Map, Value::Map(config), Value::Map(planned)) if config.keys().eq(planned.keys()) => {
                for ((key, config), planned) in config.iter().zip(planned.values()) {
                    if config != planned {
                        self.check_object(schema, &prior[key], config, planned, &path.join(BorrowedStep::Name(key)));
                    }
                }
            }
            // There is no telling which planned member of a set came from which configured one.
            (Nesting::Set, Value::List(_), Value::List(_)) => {}
            _ => self.mismatches.push(path.to_string()),
        }
    }
}

/// Returns the paths of the leaves that the plan knew, and at which the result of the apply differs.
pub(super) fn check_result_matches_plan(
    schema: &ResourceSchema,
    planned: &WireValue,
    result: &WireValue,
) -> Vec<String> {
    let without_write_only = |state: &WireValue| {
        let mut object = state.value.as_map().cloned().unwrap_or_default();
        schema.block.clear_write_only(&mut object);
        Value::Map(object)
    };
    let mut checker = ResultChecker { dynamic_types: &planned.dynamic_types, mismatches: Vec::new() };
    checker.check(&schema.implied_type, &without_write_only(planned), &without_write_only(result), &BorrowedPath::ROOT);
    checker.mismatches
}

/// Walks the result of an apply, and collects the paths at which it does not keep to the plan.
struct ResultChecker<'a> {
    /// The actual types of the plan's dynamic values.
    dynamic_types: &'a DynamicTypes,
    mismatches: Vec<String>,
}

impl ResultChecker<'_> {
    fn check(&mut self, kind: &Type, planned: &Value, result: &Value, path: &BorrowedPath<'_>) {
        if *planned == Value::Unknown || planned == result {
            return;
        }
        let dynamic_types = self.dynamic_types;
        let kind = match kind {
            Type::Dynamic => dynamic_types.get(&path.to_string()).unwrap_or(kind),
            _ => kind,
        };
        match (kind, planned, result) {
            (Type::Set(member_type), Value::List(planned), Value::List(result)) => {
                if !self.sets_match(member_type, planned, result, path) {
                    self.mismatches.push(path.to_string());
                }
            }
            (_, Value::List(planned), Value::List(result)) if planned.len() == result.len() => {
                for (index, (planned, result)) in planned.iter().zip(result).enumerate() {
                    let step = BorrowedStep::Index(index);
                    self.check(type_at(kind, step), planned, result, &path.join(step));
                }
            }
            (_, Value::Map(planned), Value::Map(result)) => {
                let keys: BTreeSet<&String> = planned.keys().chain(result.keys()).collect();
                for key in keys {
                    let step = BorrowedStep::Name(key);
                    self.check(type_at(kind, step), &planned[key], &result[key], &path.join(step));
                }
            }
            _ => self.mismatches.push(path.to_string()),
        }
    }

    /// Returns whether the result of an apply keeps to a planned set.
    ///
    /// A set's members have no index or key. So each planned member has to be able to become some member of the result,
    /// by filling in its unknowns, and each member of the result has to come from some planned one in that way.
    ///
    /// The result may have fewer members, because two that held unknowns may turn out to be equal.
    fn sets_match(&self, member_type: &Type, planned: &[Value], result: &[Value], path: &BorrowedPath<'_>) -> bool {
        if result.len() > planned.len() {
            return false;
        }
        let could_become = |planned: &Value, result: &Value| {
            let mut checker = ResultChecker { dynamic_types: self.dynamic_types, mismatches: Vec::new() };
            checker.check(member_type, planned, result, path);
            checker.mismatches.is_empty()
        };
        let unknowns = Vec::from_iter(planned.iter().map(Places::of_unknowns));
        let mut was_planned = vec![false; result.len()];
        for group in group_candidates(planned, &unknowns, result) {
            let patterns = || group.patterns.iter().map(|&index| &planned[index]);
            let has_result = |pattern| group.members.iter().any(|&index| could_become(pattern, &result[index]));
            if !patterns().all(has_result) {
                return false;
            }
            for &index in &group.members {
                was_planned[index] = was_planned[index] || patterns().any(|each| could_become(each, &result[index]));
            }
        }
        !was_planned.contains(&false)
    }
}

/// Returns the type of an item or attribute, or dynamic if `kind` does not say.
fn type_at<'a>(kind: &'a Type, step: BorrowedStep<'_>) -> &'a Type {
    let inner = match (kind, step) {
        (Type::List(inner) | Type::Map(inner), _) => Some(&**inner),
        (Type::Object(attributes), BorrowedStep::Name(name)) => attributes.get(name),
        (Type::Tuple(items), BorrowedStep::Index(index)) => items.get(index),
        _ => None,
    };
    inner.unwrap_or(&Type::Dynamic)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `"?"` stands for an unknown.
    fn mismatches(kind: &Type, planned: &str, result: &str) -> Vec<String> {
        let read = |json: &str| {
            let json = json.replace(r#""?""#, r#""04da6b54-80e4-46f7-96ec-b56ff0331ba9""#);
            Value::from_json(&json).unwrap()
        };
        let mut checker = ResultChecker { dynamic_types: &DynamicTypes::new(), mismatches: Vec::new() };
        checker.check(kind, &read(planned), &read(result), &BorrowedPath::ROOT.join(BorrowedStep::Name("it")));
        checker.mismatches
    }

    #[test]
    fn an_unknown_excuses_only_its_own_leaf() {
        let planned = r#"{"uid": "?", "containers": [{"env": [], "name": "web"}]}"#;
        let kept = r#"{"uid": "1", "containers": [{"env": [], "name": "web"}]}"#;
        let broken = r#"{"uid": "1", "containers": [{"env": null, "name": "web"}]}"#;
        assert_eq!(mismatches(&Type::Dynamic, planned, kept), [""; 0]);
        assert_eq!(mismatches(&Type::Dynamic, planned, broken), ["it.containers[0].env"]);
    }

    #[test]
    fn each_member_of_a_set_has_to_fit_one_on_the_other_side() {
        let set = Type::Dynamic.set();
        let objects = r#"[{"id": "?", "name": "a"}, {"id": "?", "name": "b"}]"#;
        let cases = [
            (objects, r#"[{"id": "1", "name": "b"}, {"id": "2", "name": "a"}]"#, true),
            (objects, r#"[{"id": "1", "name": "b"}, {"id": "2", "name": "c"}]"#, false),
            (objects, r#"[{"id": "1", "name": "b"}]"#, false),
            (r#"[{"in": [{"id": "?", "n": 1}]}, {"in": []}]"#, r#"[{"in": []}, {"in": [{"id": "1", "n": 1}]}]"#, true),
            (r#"[{"id": "?"}, {"id": "1", "n": null}]"#, r#"[{"id": "1"}, {}]"#, true),
            (r#"[{"id": "?", "n": 1}, {"id": "?", "n": 1}]"#, r#"[{"id": "1", "n": 1}, {"id": "2", "n": 2}]"#, false),
            (r#"["a", "?"]"#, r#"["a"]"#, true),
            (r#"["a", "?"]"#, r#"["b", "c"]"#, false),
            (r#"["a", "?"]"#, r#"["a", "b", "c"]"#, false),
        ];
        for (planned, result, fits) in cases {
            assert_eq!(mismatches(&set, planned, result).is_empty(), fits, "{planned} and {result}");
        }
    }
}
