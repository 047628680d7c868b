//! Moves a stored resource to the type that its declaration has.

use super::declaration::ResourceSpec;
use crate::state::record::{Move, Record};
use crate::value::{Map, Value, token};

/// Whether a record's resource is to be moved to the declared type, instead of being replaced.
///
/// This goes by the declaration, and not by the name that the record was found under. An apply that was interrupted may
/// have renamed the record already.
pub(super) fn needs_move(spec: &ResourceSpec, record: &Record<'_>) -> bool {
    let types = [record.urn().type_token(), &spec.type_token];
    spec.moved_from.is_some()
        && record.state().existing().is_some()
        && types[0] != types[1]
        && !types.into_iter().any(token::is_pulumi_type)
}

/// Returns the request for that move. It has the declared inputs, unless one of them is unknown.
pub(super) fn move_request(spec: &ResourceSpec, inputs: &Map) -> Move {
    let request = Move::to(&spec.type_token);
    if inputs.values().any(Value::contains_unknown) { request } else { request.inputs(inputs.clone()) }
}
