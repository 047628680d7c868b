//! Checks how deeply maps nest, and in the same pass finds which kinds of value they hold.
//!
//! A walk over a large map costs about as much as encoding it. A [`Survey`] lets callers skip the walks that would find
//! nothing, which for most maps is all of them.

use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Map, Value, dynamic_code};

/// Which kinds of value occur anywhere in some maps.
#[derive(Clone, Copy, Default)]
pub(crate) struct Survey {
    /// Whether there is a secret.
    pub(crate) has_secret: bool,
    /// Whether there is a dynamic provider's code.
    pub(crate) has_code: bool,
    /// Whether there is an unknown.
    pub(crate) has_unknown: bool,
    /// Whether there is a resource reference or an output.
    pub(crate) has_link: bool,
}

impl Survey {
    /// Surveys some maps. Fails if one nests deeper than [`MAX_DEPTH`], so that later walks cannot overflow the stack.
    pub(crate) fn of<'a>(maps: impl IntoIterator<Item = &'a Map>) -> Result<Survey> {
        let mut survey = Survey::default();
        for map in maps {
            if !survey.visit_map(map, MAX_DEPTH) {
                return Err(too_deep());
            }
        }
        Ok(survey)
    }

    /// Notes what a map holds. Returns false if it nests more than `levels_left` levels.
    fn visit_map(&mut self, map: &Map, levels_left: usize) -> bool {
        for (key, value) in map {
            self.has_code |= dynamic_code::is_key(key);
            if levels_left == 0 || !self.visit_value(value, levels_left - 1) {
                return false;
            }
        }
        true
    }

    /// Notes what a value holds. Returns false if it nests more than `levels_left` levels.
    fn visit_value(&mut self, value: &Value, levels_left: usize) -> bool {
        match value {
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) | Value::Asset(_) => return true,
            Value::Map(map) => return self.visit_map(map, levels_left),
            Value::List(_) | Value::Archive(_) => {}
            Value::Secret(_) => self.has_secret = true,
            Value::Unknown => self.has_unknown = true,
            Value::Reference(_) | Value::Output(_) => self.has_link = true,
        }
        // An archive is written as a map of members inside a tagged map.
        let levels = if matches!(value, Value::Archive(_)) { 2 } else { 1 };
        for child in value.children() {
            if levels_left < levels || !self.visit_value(child, levels_left - levels) {
                return false;
            }
        }
        true
    }
}

/// Fails if a map nests deeper than [`MAX_DEPTH`].
pub(crate) fn check_depth(map: &Map) -> Result<()> {
    Survey::of([map])?;
    Ok(())
}

/// Returns the error for a value that nests deeper than [`MAX_DEPTH`].
pub(crate) fn too_deep() -> Error {
    Error::Invalid(format!("a value is nested more than {MAX_DEPTH} levels deep"))
}
