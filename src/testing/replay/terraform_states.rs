//! Follows each resource through the replay of a Terraform log.
//!
//! A Terraform request names no resource. It carries a state that an earlier response had. So where a logged request
//! has the state of an earlier logged response, the replay sends what the provider answered there this time. That
//! brings in new ids, and the secrets and private bytes that the log does not have.

use std::collections::HashMap;

use super::Undeleted;
use crate::recording::{
    LoggedCall, MethodTypes, RawAnswer, TYPES_FIELD, is_private_field, is_redaction, reports_failure,
};
use crate::value::unmarked;
use crate::{Map, Urn, Value};

/// The fields in which a message has a state, its private bytes and its identity.
struct Fields {
    state: &'static str,
    private: &'static str,
    identity: &'static str,
}

const PLANNED: Fields = Fields { state: "plannedState", private: "plannedPrivate", identity: "plannedIdentity" };

/// A request's last state is the one that its response follows from.
const IN_REQUESTS: [Fields; 5] = [
    Fields { state: "rawState", private: "", identity: "" },
    Fields { state: "sourceState", private: "sourcePrivate", identity: "sourceIdentity" },
    Fields { state: "currentState", private: "private", identity: "currentIdentity" },
    Fields { state: "priorState", private: "priorPrivate", identity: "priorIdentity" },
    PLANNED,
];

const IN_RESPONSES: [Fields; 4] = [
    Fields { state: "upgradedState", private: "", identity: "" },
    Fields { state: "targetState", private: "targetPrivate", identity: "targetIdentity" },
    Fields { state: "newState", private: "private", identity: "newIdentity" },
    PLANNED,
];

const IMPORTED: Fields = Fields { state: "state", private: "private", identity: "identity" };

/// A generated string that is shorter than this, such as a version `1`, may equal another value by chance.
const MIN_GENERATED_LEN: usize = 5;

/// A type, a logged id (empty if that is redacted), and whether the states are planned ones.
type Key = (String, String, bool);

/// A state as the provider returned it in this replay.
#[derive(Clone, Default)]
struct Actual {
    state: Value,
    private: Value,
    identity: Value,
    /// The URN and id of the resource, if the replay has created it. A move or a rename does not change them.
    created_as: Option<(Urn, String)>,
}

/// A state in a logged response.
struct Seen {
    resource: Option<String>,
    logged: Value,
    /// What was returned this time, if anything was.
    actual: Option<Actual>,
}

/// The states that a replay has seen so far.
#[derive(Default)]
pub(super) struct TerraformStates {
    /// Oldest first.
    seen: HashMap<Key, Vec<Seen>>,
    /// The resources that the log creates, and whether the replay has created each too.
    created: HashMap<Key, bool>,
    /// The string that the provider has generated this time, by the one in the log.
    generated: HashMap<String, Value>,
    /// The private bytes of the ephemeral resources that are open, by type.
    open: HashMap<String, Vec<Value>>,
}

impl TerraformStates {
    /// Puts this run's values in a request, and in the response that is expected.
    ///
    /// Returns `None` if the call follows from one that was skipped or has failed. Its logged state may be that of a
    /// resource which someone still uses.
    pub(super) fn update(&self, call: &LoggedCall, request: &mut Map, expected: &mut Map) -> Option<()> {
        let types = MethodTypes::of(&call.method)?;
        request.retain(|name, value| !(is_private_field(name) && is_redaction(value)));
        if self.created.get(&(call.subject(), call.field("id").into(), false)) == Some(&false)
            && request.contains_key("id")
        {
            return None;
        }
        if matches!(call.name(), "RenewEphemeralResource" | "CloseEphemeralResource") {
            request.set("private", self.open.get(&call.subject())?.last()?.clone());
        }

        let mut secrets = HashMap::new();
        let mut followed = None;
        for fields in IN_REQUESTS.iter().filter(|fields| call.request[fields.state].as_map().is_some()) {
            let logged = &call.request[fields.state];
            let Some(actual) = self.actual_for(call, fields, logged)? else { continue };
            for name in [fields.state, "proposedNewState"] {
                carry_over(request.get_mut(name), logged, &actual.state);
            }
            for (name, value) in [(fields.private, &actual.private), (fields.identity, &actual.identity)] {
                if !value.is_null() && types.require_request_field(name).is_ok() {
                    request.set(name, value.clone());
                }
            }
            each_leaf_pair(logged, &actual.state, &mut |logged, actual| {
                if is_redaction(logged) && !actual.is_null() && !actual.contains_unknown() {
                    secrets.insert(logged.to_string(), actual.clone());
                }
            });
            followed = Some((logged, &actual.state));
        }
        if let Some((logged, actual)) = followed {
            for fields in &IN_RESPONSES {
                carry_over(expected.get_mut(fields.state), logged, actual);
            }
        }
        if let Some(new_state) = expected.get_mut("newState") {
            accept_anything_for_unknowns(new_state, &call.request[PLANNED.state]);
        }
        for value in request.values_mut() {
            replace_strings(value, &secrets);
        }
        for value in request.values_mut().chain(expected.values_mut()) {
            replace_strings(value, &self.generated);
        }
        Some(())
    }

    /// Finds what a state in a request has become. The outer `None` means that the call has to be skipped, and the inner
    /// one that the state is from before the log began.
    fn actual_for(&self, call: &LoggedCall, fields: &Fields, logged: &Value) -> Option<Option<&Actual>> {
        let key = key_of(call, fields, logged);
        let with_redacted_id = (key.0.clone(), String::new(), key.2);
        let seen = [&key, &with_redacted_id].into_iter().filter_map(|key| self.seen.get(key));
        let latest_first = seen.flat_map(|seen| seen.iter().rev());
        let is_match = |seen: &&Seen| corresponds(&seen.logged, logged);
        // Two resources may differ only in their secrets. But a resource may also have been renamed.
        let of_same_resource = latest_first.clone().filter(|seen| seen.resource == call.resource).find(is_match);
        match of_same_resource.or_else(|| latest_first.clone().find(is_match)) {
            Some(seen) => seen.actual.as_ref().map(Some),
            None if self.created.contains_key(&key) => None,
            None => Some(None),
        }
    }

    /// Notes what a call has returned. `answer` is `None` if it was skipped, or never answered.
    pub(super) fn track(&mut self, call: &LoggedCall, answer: Option<&RawAnswer>, undeleted: &mut Undeleted) {
        let response =
            answer.and_then(|answer| answer.as_ref().ok()).map_or(Value::Null, |response| response.clone().into());
        let succeeded = response.as_map().is_some_and(|response| !reports_failure(response));
        let response = unmarked(&response);
        let logged = Value::from(call.response().cloned().unwrap_or_default());
        let state_sent = IN_REQUESTS.iter().rfind(|fields| call.request[fields.state].as_map().is_some());
        let sent = state_sent.and_then(|fields| self.actual_for(call, fields, &call.request[fields.state]).flatten());
        let mut sent = sent.cloned().unwrap_or_default();

        match call.name() {
            "ApplyResourceChange" => {
                let new_state = &response["newState"];
                if call.request["priorState"].is_null() {
                    self.created.insert(key_of(call, &IMPORTED, &logged["newState"]), !new_state.is_null());
                    if !new_state.is_null() {
                        let urn = Urn::from(call.subject().as_str())
                            .with_name(call.resource.as_deref().unwrap_or("resource"));
                        sent.created_as = Some((urn, new_state["id"].as_str().unwrap_or("-").into()));
                        undeleted.extend(sent.created_as.clone());
                    }
                } else if let (Value::Null, true, Some(resource)) =
                    (&call.request[PLANNED.state], succeeded, &sent.created_as)
                {
                    undeleted.remove(resource);
                }
                self.note_generated(&call.request[PLANNED.state], &logged["newState"], new_state);
            }
            "OpenEphemeralResource" if succeeded => {
                self.open.entry(call.subject()).or_default().push(response["private"].clone());
            }
            "RenewEphemeralResource" | "CloseEphemeralResource" if answer.is_some() => {
                let open = self.open.entry(call.subject()).or_default();
                let earlier = open.pop();
                if call.name() == "RenewEphemeralResource" {
                    open.extend(if response["private"].is_null() {
                        earlier
                    } else {
                        Some(response["private"].clone())
                    });
                }
            }
            _ => {}
        }
        for fields in &IN_RESPONSES {
            self.note_state(call, fields, &logged, &response, &sent);
        }
        let imported = "importedResources";
        self.note_state(call, &IMPORTED, &logged[imported][0], &response[imported][0], &sent);
    }

    /// Notes the state that a response has in these fields, if the logged one has any.
    fn note_state(&mut self, call: &LoggedCall, fields: &Fields, logged: &Value, response: &Value, sent: &Actual) {
        let logged = &logged[fields.state];
        let state = response[fields.state].clone();
        // A call that was skipped and changed nothing does not keep its resource from being deleted later.
        let is_known = || matches!(self.actual_for(call, fields, logged), Some(Some(_)));
        if logged.as_map().is_none() || (state.is_null() && is_known()) {
            return;
        }
        let or_sent =
            |name: &str, sent: &Value| if response[name].is_null() { sent.clone() } else { response[name].clone() };
        let actual = Actual {
            private: or_sent(fields.private, &sent.private),
            identity: or_sent(fields.identity, &sent.identity),
            created_as: sent.created_as.clone(),
            state,
        };
        let actual = if actual.state.is_null() { None } else { Some(actual) };
        self.seen.entry(key_of(call, fields, logged)).or_default().push(Seen {
            resource: call.resource.clone(),
            logged: logged.clone(),
            actual,
        });
    }

    /// Notes the strings that an apply has generated for the unknowns in its plan. Other resources may refer to them.
    fn note_generated(&mut self, planned: &Value, logged: &Value, actual: &Value) {
        match planned {
            Value::Unknown => each_leaf_pair(logged, actual, &mut |logged, actual| {
                if let (Some(text), Some(_)) = (logged.as_str(), actual.as_str())
                    && text.len() >= MIN_GENERATED_LEN
                    && !is_redaction(logged)
                {
                    self.generated.insert(text.into(), actual.clone());
                }
            }),
            Value::Map(map) => {
                for (key, planned) in map {
                    self.note_generated(planned, &logged[key], &actual[key]);
                }
            }
            _ => {
                for (index, planned) in planned.children().enumerate() {
                    self.note_generated(planned, &logged[index], &actual[index]);
                }
            }
        }
    }
}

/// Removes what a replay does not compare: private bytes, the types of dynamic values, and the time of a renewal.
pub(super) fn remove_uncompared_fields(response: &mut Map) {
    response.retain(|name, _| !is_private_field(name) && name != TYPES_FIELD && name != "renewAt");
    for imported in response.get_mut("importedResources").into_iter().flat_map(Value::children_mut) {
        if let Value::Map(imported) = imported {
            remove_uncompared_fields(imported);
        }
    }
}

fn key_of(call: &LoggedCall, fields: &Fields, state: &Value) -> Key {
    let type_name = if fields.state == "sourceState" { call.field("sourceTypeName").into() } else { call.subject() };
    let id = if is_wildcard(&state["id"]) { String::new() } else { state["id"].to_string() };
    (type_name, id, fields.state == PLANNED.state)
}

fn is_wildcard(value: &Value) -> bool {
    is_redaction(value) || value.as_str() == Some("*")
}

/// Whether two logged states are the same, as far as their placeholders and patterns show.
fn corresponds(first: &Value, second: &Value) -> bool {
    match (first, second) {
        // A plan that was made before a secret was known is not the plan that was made with it.
        (Value::Unknown, known) | (known, Value::Unknown) if is_redaction(known) => false,
        _ if is_wildcard(first) || is_wildcard(second) => true,
        (Value::Map(first), Value::Map(second)) => {
            let is_ignored = |key: &String| first.contains_key("*") && !first.contains_key(key);
            second.iter().all(|(key, value)| is_ignored(key) || corresponds(&first[key], value))
        }
        (Value::List(first), Value::List(second)) => {
            first.len() == second.len() && first.iter().zip(second).all(|(first, second)| corresponds(first, second))
        }
        _ => first == second,
    }
}

/// Gives a state the values of `actual`, wherever it has the same as `logged`. It gains no attribute, so that a newer
/// provider is still asked to upgrade the older state.
fn carry_over(state: Option<&mut Value>, logged: &Value, actual: &Value) {
    let carry = |value: &mut Value, logged: &Value, actual: &Value| {
        if value == logged { *value = actual.clone() } else { carry_over(Some(value), logged, actual) }
    };
    match (state, actual) {
        (Some(Value::Map(map)), Value::Map(actual)) => {
            for (key, value) in map.iter_mut().filter(|(key, _)| actual.contains_key(key)) {
                carry(value, &logged[key], &actual[key]);
            }
        }
        (Some(Value::List(items)), Value::List(actual)) => {
            for (index, (item, actual)) in items.iter_mut().zip(actual).enumerate() {
                carry(item, &logged[index], actual);
            }
        }
        _ => {}
    }
}

/// Turns each value that was unknown in the plan into the pattern `*`. The provider is free to choose those.
fn accept_anything_for_unknowns(expected: &mut Value, planned: &Value) {
    match (expected, planned) {
        (expected, Value::Unknown) => *expected = "*".into(),
        (Value::Map(map), _) => {
            for (key, value) in map {
                accept_anything_for_unknowns(value, &planned[key]);
            }
        }
        (expected, _) => {
            for (index, item) in expected.children_mut().enumerate() {
                accept_anything_for_unknowns(item, &planned[index]);
            }
        }
    }
}

/// Calls `visit` with each leaf of `logged`, and with what `actual` has in the same place.
fn each_leaf_pair(logged: &Value, actual: &Value, visit: &mut impl FnMut(&Value, &Value)) {
    match logged {
        Value::Map(map) => {
            for (key, value) in map {
                each_leaf_pair(value, &actual[key], visit);
            }
        }
        Value::List(items) => {
            for (index, item) in items.iter().enumerate() {
                each_leaf_pair(item, &actual[index], visit);
            }
        }
        leaf => visit(leaf, actual),
    }
}

fn replace_strings(value: &mut Value, replacements: &HashMap<String, Value>) {
    if let Some(replacement) = value.as_str().and_then(|text| replacements.get(text)) {
        *value = replacement.clone();
        return;
    }
    for child in value.children_mut() {
        replace_strings(child, replacements);
    }
}
