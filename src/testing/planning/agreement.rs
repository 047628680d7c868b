//! Checks that what a plan knew while some inputs were unknown is still so once they are known.
//!
//! Terraform plans every resource again during the apply, and fails with "Provider produced inconsistent final plan"
//! if it is not.

use super::shape::{Place, Shape};
use crate::provider::schema::PropertyType;
use crate::testing::comparison::differences;
use crate::value::{Difference, PathStep};
use crate::{Map, Value};

/// Returns the leaves that the `early` plan knew, and at which the `late` one differs.
pub(super) fn broken_promises(shape: &Shape, early: &Map, late: &Map) -> Vec<Difference> {
    let mut promised = early.clone();
    fill_map(shape, Place::root(&shape.outputs), &mut promised, late);
    differences(&promised, late)
}

/// Replaces whatever the early plan left open with the late plan's value.
fn fill(shape: &Shape, place: Place<'_>, early: &mut Value, late: &Value) {
    // Nothing says which member of a set became which. Pulumi's schemas do not tell a set from a list.
    let may_be_set = matches!(place.kind, PropertyType::Set(_) | PropertyType::Any) || !shape.is_terraform();
    let is_open_set = may_be_set && early.as_list().is_some() && early.contains_unknown();
    if *early == Value::Unknown || is_open_set {
        early.clone_from(late);
        return;
    }
    match (early, late.expose()) {
        (Value::Secret(early), _) => fill(shape, place, early, late),
        (Value::Map(early), Value::Map(late)) => fill_map(shape, place, early, late),
        (Value::List(early), Value::List(late)) => {
            for (index, (early, late)) in early.iter_mut().zip(late).enumerate() {
                fill(shape, shape.step(place, &PathStep::Index(index)), early, late);
            }
        }
        _ => {}
    }
}

fn fill_map(shape: &Shape, place: Place<'_>, early: &mut Map, late: &Map) {
    for (key, value) in early.iter_mut() {
        fill(shape, shape.step(place, &PathStep::Key(key.clone())), value, &late[key]);
    }
    if shape.is_terraform() {
        return;
    }
    // A Pulumi preview may leave out what it does not know, and the Terraform bridge writes an unknown id as "".
    for (key, value) in late {
        if early[key].is_null() || (key == "id" && early[key].as_str() == Some("")) {
            early.set(key, value);
        }
    }
}
