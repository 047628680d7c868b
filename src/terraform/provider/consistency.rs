//! Checks that an apply gave what its plan promised: every value that the plan knew, at any depth, is unchanged.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::state::{ResourceSchema, State};
use crate::terraform::wire::msgpack::Hints;
use crate::value::{Map, Path, Step, Type, Value};

/// The paths of the leaves at which `result` is not what `planned` knew.
pub(super) fn check_result_matches_plan(subject: &ResourceSchema, planned: &State, result: &State) -> Vec<String> {
    let stored_part = |state: &State| {
        let mut map = state.value.as_map().cloned().unwrap_or_default();
        subject.fields.forget_write_only(&mut map);
        Value::Map(map)
    };
    let mut checker = Checker { hints: &planned.hints, faults: Vec::new() };
    checker.check(&subject.kind, &stored_part(planned), &stored_part(result), &Path::ROOT);
    checker.faults
}

struct Checker<'a> {
    /// The types of the planned values whose schema leaves that open.
    hints: &'a Hints,
    faults: Vec<String>,
}

impl Checker<'_> {
    fn check(&mut self, kind: &Type, planned: &Value, result: &Value, path: &Path<'_>) {
        if *planned == Value::Unknown || planned == result {
            return;
        }
        let hints = self.hints;
        let kind = match kind {
            Type::Dynamic => hints.get(&path.to_string()).unwrap_or(kind),
            _ => kind,
        };
        match (kind, planned, result) {
            (Type::Set(member), Value::List(planned), Value::List(result)) => {
                if !self.sets_match(member, planned, result, path) {
                    self.faults.push(path.to_string());
                }
            }
            (_, Value::List(planned), Value::List(result)) if planned.len() == result.len() => {
                for (index, (planned, result)) in planned.iter().zip(result).enumerate() {
                    let step = Step::Index(index);
                    self.check(type_at(kind, step), planned, result, &path.join(step));
                }
            }
            (_, Value::Map(planned), Value::Map(result)) => {
                let keys: BTreeSet<&String> = planned.keys().chain(result.keys()).collect();
                for key in keys {
                    let step = Step::Name(key);
                    self.check(type_at(kind, step), &planned[key], &result[key], &path.join(step));
                }
            }
            _ => self.faults.push(path.to_string()),
        }
    }

    /// A set's members have no identity, so each has to fit some member of the other side. The result may have fewer,
    /// because two members that held unknowns may turn out to be equal.
    fn sets_match(&self, member: &Type, planned: &[Value], result: &[Value], path: &Path<'_>) -> bool {
        if result.len() > planned.len() {
            return false;
        }
        // A member with no twin is compared only with those that agree in their known attributes, which keeps large
        // sets linear.
        let mut known: Vec<&String> = planned.iter().find_map(Value::as_map).into_iter().flat_map(Map::keys).collect();
        known.retain(|name| planned.iter().all(|each| *each != Value::Unknown && !each[*name].contains_unknown()));
        let fingerprint =
            |value: &Value| -> String { known.iter().map(|name| value[*name].json().to_string()).collect() };
        let each_fits_one = |all: &[Value], others: &[Value], fits: &dyn Fn(&Value, &Value) -> bool| {
            let mut similar: HashMap<String, Vec<&Value>> = HashMap::new();
            for other in others {
                similar.entry(fingerprint(other)).or_default().push(other);
            }
            let contents = |value: &Value| value.json().show_secrets(true).to_string();
            let twins: HashSet<String> = others.iter().map(contents).collect();
            let mut rest = all.iter().filter(|each| !twins.contains(&contents(each)));
            rest.all(|each| similar.get(&fingerprint(each)).into_iter().flatten().any(|other| fits(each, other)))
        };
        let could_become = |planned: &Value, result: &Value| {
            let mut checker = Checker { hints: self.hints, faults: Vec::new() };
            checker.check(member, planned, result, path);
            checker.faults.is_empty()
        };
        each_fits_one(planned, result, &could_become)
            && each_fits_one(result, planned, &|result, planned| could_become(planned, result))
    }
}

fn type_at<'a>(kind: &'a Type, step: Step<'_>) -> &'a Type {
    let inner = match (kind, step) {
        (Type::List(inner) | Type::Map(inner), _) => Some(&**inner),
        (Type::Object(attributes), Step::Name(name)) => attributes.get(name),
        (Type::Tuple(items), Step::Index(index)) => items.get(index),
        _ => None,
    };
    inner.unwrap_or(&Type::Dynamic)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `"?"` stands for an unknown.
    fn faults(kind: &Type, planned: &str, result: &str) -> Vec<String> {
        let read = |json: &str| {
            let json = json.replace(r#""?""#, r#""04da6b54-80e4-46f7-96ec-b56ff0331ba9""#);
            Value::from_json(&json).unwrap()
        };
        let mut checker = Checker { hints: &Hints::new(), faults: Vec::new() };
        checker.check(kind, &read(planned), &read(result), &Path::ROOT.join(Step::Name("it")));
        checker.faults
    }

    #[test]
    fn an_unknown_excuses_only_its_own_leaf() {
        let planned = r#"{"uid": "?", "containers": [{"env": [], "name": "web"}]}"#;
        let kept = r#"{"uid": "1", "containers": [{"env": [], "name": "web"}]}"#;
        let broken = r#"{"uid": "1", "containers": [{"env": null, "name": "web"}]}"#;
        assert_eq!(faults(&Type::Dynamic, planned, kept), [""; 0]);
        assert_eq!(faults(&Type::Dynamic, planned, broken), ["it.containers[0].env"]);
    }

    #[test]
    fn each_member_of_a_set_has_to_fit_one_on_the_other_side() {
        let set = Type::Dynamic.set();
        let objects = r#"[{"id": "?", "name": "a"}, {"id": "?", "name": "b"}]"#;
        let cases = [
            (objects, r#"[{"id": "1", "name": "b"}, {"id": "2", "name": "a"}]"#, true),
            (objects, r#"[{"id": "1", "name": "b"}, {"id": "2", "name": "c"}]"#, false),
            (objects, r#"[{"id": "1", "name": "b"}]"#, false),
            (r#"["a", "?"]"#, r#"["a"]"#, true),
            (r#"["a", "?"]"#, r#"["b", "c"]"#, false),
            (r#"["a", "?"]"#, r#"["a", "b", "c"]"#, false),
        ];
        for (planned, result, fits) in cases {
            assert_eq!(faults(&set, planned, result).is_empty(), fits, "{planned} and {result}");
        }
    }
}
