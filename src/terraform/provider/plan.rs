//! Terraform's rules for a plan: what the host proposes, what counts as a change, and what a provider has promised.
//!
//! Every value here is [canonical](Object::canonical).

use std::collections::{BTreeMap, HashMap};

use super::schema::{Field, Object};
use crate::provider::{Change, Changes, Diff, PropertyDiff};
use crate::provisioner::Nesting;
use crate::rpc::pb::tfplugin5::{AttributePath, attribute_path::step::Selector};
use crate::terraform::wire::diagnostics::path_text;
use crate::value::{Map, Path, Step, Value};

impl Object {
    /// The configuration, with the prior value of each computed field that it leaves null.
    pub(super) fn propose(&self, prior: &Value, config: &Value) -> Value {
        if prior.as_map().is_none() || config.as_map().is_none() {
            return config.clone();
        }
        Value::Map(
            self.0.iter().map(|(name, field)| (name.clone(), field.propose(&prior[name], &config[name]))).collect(),
        )
    }

    /// Whether a member of a set could have come from this configuration, by the provider filling in what it computes.
    fn could_become(&self, config: &Value, prior: &Value) -> bool {
        let fits = |(name, field): (&String, &Field)| {
            let (config, prior) = (&config[name], &prior[name]);
            let nested = field.nested.as_ref().is_some_and(|(nesting, inner)| {
                pairs(*nesting, config, prior, &Path::ROOT, &mut |config, prior, _| inner.could_become(config, prior))
                    == Some(true)
            });
            config == prior || (field.computed && *config == Value::Null) || nested
        };
        config.as_map().is_some() && prior.as_map().is_some() && self.0.iter().all(fits)
    }

    /// What members that could become one another have in common.
    fn fingerprint(&self, member: &Value) -> String {
        let given = self.0.iter().filter(|(_, field)| !field.computed && field.nested.is_none());
        given.map(|(name, _)| member[name].json().to_string()).collect()
    }

    fn propose_set(&self, prior: &[Value], config: &[Value]) -> Value {
        let mut unused: HashMap<String, Vec<&Value>> = HashMap::new();
        prior.iter().for_each(|member| unused.entry(self.fingerprint(member)).or_default().push(member));
        let propose = |member: &Value| {
            let partner = unused.get_mut(&self.fingerprint(member)).and_then(|similar| {
                let place = similar.iter().position(|prior| self.could_become(member, prior))?;
                Some(similar.remove(place))
            });
            self.propose(partner.unwrap_or(&Value::Null), member)
        };
        Value::List(config.iter().map(propose).collect())
    }

    /// `requires_replace` is only what the provider says would need a new resource, if it changed.
    pub(super) fn diff(
        &self,
        prior: &Value,
        config: &Value,
        planned: &Value,
        requires_replace: &[AttributePath],
    ) -> Diff {
        let counts = |path: &&AttributePath| lookup(prior, path) != lookup(planned, path) || self.is_write_only(path);
        let mut replaces: Vec<String> = requires_replace.iter().filter(counts).map(path_text).collect();
        replaces.sort();
        replaces.dedup();
        let mut changed: Vec<&String> = self.0.keys().filter(|name| prior[name] != planned[name]).collect();
        let changes = if changed.is_empty() && replaces.is_empty() { Changes::None } else { Changes::Some };
        // What the provider will merely compute afresh is no news, unless it is all that there is.
        let is_news = |name: &&String| planned[name] != Value::Unknown || config[name] != Value::Null;
        if changed.iter().any(is_news) {
            changed.retain(is_news);
        }
        let detail = |name: &&String| {
            let change = match (&prior[name], &planned[name]) {
                (Value::Null, _) => Change::Add,
                (_, Value::Null) => Change::Delete,
                _ => Change::Update,
            };
            let replace = replaces.iter().any(|path| path.split(['.', '[']).next() == Some(name));
            ((*name).clone(), PropertyDiff { change, replace, against_inputs: false })
        };
        let detailed: BTreeMap<_, _> = changed.iter().map(detail).collect();
        Diff {
            changes,
            changed: detailed.keys().cloned().collect(),
            // A provider makes up no fresh names, so the old resource and the new would collide.
            delete_before_replace: !replaces.is_empty(),
            replaces,
            stables: Vec::new(),
            detailed: Some(detailed),
        }
    }

    fn is_write_only(&self, path: &AttributePath) -> bool {
        let mut object = Some(self);
        path.steps.iter().any(|step| {
            let Some(Selector::AttributeName(name)) = &step.selector else { return false };
            let field = object.and_then(|object| object.0.get(name));
            object = field.and_then(|field| Some(&field.nested.as_ref()?.1));
            field.is_some_and(|field| field.write_only)
        })
    }

    /// Where a plan has neither what was configured nor, as a provider may for an equivalent value, what was there.
    pub(super) fn check_plan_matches_config(
        &self,
        prior: &Value,
        config: &Value,
        planned: &Value,
        path: &Path<'_>,
        found: &mut Vec<String>,
    ) {
        for (name, field) in &self.0 {
            let (prior, config, planned, path) =
                (&prior[name], &config[name], &planned[name], path.join(Step::Name(name)));
            let kept = planned == prior && *prior != Value::Null && *config != Value::Null;
            if planned == config
                || kept
                || field.write_only
                || (field.computed && *config == Value::Null)
                || config.contains_unknown()
            {
                continue;
            }
            let judged = field.nested.as_ref().and_then(|(nesting, inner)| match (nesting, config, planned) {
                // Their members cannot be told apart.
                (Nesting::Set, Value::List(_), Value::List(_)) => Some(true),
                _ => pairs(*nesting, config, planned, &path, &mut |config, planned, member| {
                    let prior = match member.last() {
                        _ if matches!(nesting, Nesting::Single | Nesting::Group) => prior,
                        Some(Step::Index(index)) => &prior[index],
                        Some(Step::Name(key)) => &prior[key],
                        None => &Value::Null,
                    };
                    inner.check_plan_matches_config(prior, config, planned, member, found);
                    true
                }),
            });
            found.extend(judged.is_none().then(|| path.to_string()));
        }
    }

    /// Whether a prior value holds anything that only a configuration could have given.
    fn was_configured(&self, map: &Map) -> bool {
        let mut configured = false;
        self.each_field(&mut map.clone(), &mut |field, value| configured |= !field.computed && *value != Value::Null);
        configured
    }
}

impl Field {
    fn propose(&self, prior: &Value, config: &Value) -> Value {
        let left_to_provider = self.computed && *config == Value::Null;
        let Some((nesting, inner)) = &self.nested else { return if left_to_provider { prior } else { config }.clone() };
        match (nesting, prior, config) {
            _ if left_to_provider => {
                let members: Vec<&Value> =
                    if matches!(nesting, Nesting::Single) { vec![prior] } else { prior.children().collect() };
                let removed = self.optional
                    && members.iter().filter_map(|each| each.as_map()).any(|each| inner.was_configured(each));
                if removed { Value::Null } else { prior.clone() }
            }
            (Nesting::Single | Nesting::Group, ..) => inner.propose(prior, config),
            (Nesting::Set, Value::List(prior), Value::List(config)) => inner.propose_set(prior, config),
            (Nesting::List, Value::List(prior), Value::List(config)) => {
                let priors = prior.iter().chain(std::iter::repeat(&Value::Null));
                Value::List(priors.zip(config).map(|(prior, config)| inner.propose(prior, config)).collect())
            }
            (Nesting::Map, _, Value::Map(config)) => Value::Map(
                config.iter().map(|(key, member)| (key.clone(), inner.propose(&prior[key], member))).collect(),
            ),
            _ => config.clone(),
        }
    }
}

/// Whether a test holds for each pair of members. `None` if they do not pair up, as those of sets never do.
fn pairs(
    nesting: Nesting,
    first: &Value,
    second: &Value,
    path: &Path<'_>,
    test: &mut dyn FnMut(&Value, &Value, &Path<'_>) -> bool,
) -> Option<bool> {
    match (nesting, first, second) {
        (Nesting::Single | Nesting::Group, Value::Map(_), Value::Map(_)) => Some(test(first, second, path)),
        (Nesting::List, Value::List(first), Value::List(second)) if first.len() == second.len() => {
            let mut each = first.iter().zip(second).enumerate();
            Some(each.all(|(index, (first, second))| {
                first == second || *first == Value::Unknown || test(first, second, &path.join(Step::Index(index)))
            }))
        }
        (Nesting::Map, Value::Map(first), Value::Map(second)) if first.keys().eq(second.keys()) => {
            let mut each = first.iter().zip(second.values());
            Some(each.all(|((key, first), second)| {
                first == second || *first == Value::Unknown || test(first, second, &path.join(Step::Name(key)))
            }))
        }
        _ => None,
    }
}

/// What lies under an unknown is unknown, and what is missing is null.
fn lookup<'a>(whole: &'a Value, path: &AttributePath) -> &'a Value {
    path.steps.iter().fold(whole, |value, step| match (value, &step.selector) {
        (Value::Map(_), Some(Selector::AttributeName(key) | Selector::ElementKeyString(key))) => &value[key],
        (Value::List(items), Some(Selector::ElementKeyInt(index))) => {
            usize::try_from(*index).ok().and_then(|index| items.get(index)).unwrap_or(&Value::Null)
        }
        _ => value,
    })
}

#[cfg(test)]
#[path = "plan_tests.rs"]
mod tests;
