//! What kinds of value a map holds, found in one pass. A walk over a large map costs about as much as encoding it,
//! and most maps have nothing that needs another.

use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Map, Value, dynamic_code};

#[derive(Clone, Copy, Default)]
pub(crate) struct Survey {
    pub(crate) secret: bool,
    /// A `__provider` key.
    pub(crate) code: bool,
    pub(crate) unknown: bool,
    /// A resource reference or an output.
    pub(crate) link: bool,
}

impl Survey {
    /// Refuses a map that nests past [`MAX_DEPTH`], so that later walks over it cannot overflow the stack.
    pub(crate) fn of<'a>(maps: impl IntoIterator<Item = &'a Map>) -> Result<Survey> {
        let mut survey = Survey::default();
        if maps.into_iter().all(|map| survey.map_fits(map, MAX_DEPTH)) { Ok(survey) } else { Err(too_deep()) }
    }

    fn map_fits(&mut self, map: &Map, room: usize) -> bool {
        map.iter().all(|(key, value)| {
            self.code |= dynamic_code::is_key(key);
            room >= 1 && self.fits(value, room - 1)
        })
    }

    fn fits(&mut self, value: &Value, room: usize) -> bool {
        match value {
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) | Value::Asset(_) => return true,
            Value::Map(map) => return self.map_fits(map, room),
            Value::List(_) | Value::Archive(_) => {}
            Value::Secret(_) => self.secret = true,
            Value::Unknown => self.unknown = true,
            Value::Reference(_) | Value::Output(_) => self.link = true,
        }
        // An archive is spelled as a map of members inside a wrapper.
        let levels = if matches!(value, Value::Archive(_)) { 2 } else { 1 };
        value.children().all(|child| room >= levels && self.fits(child, room - levels))
    }
}

pub(crate) fn check_depth(map: &Map) -> Result<()> {
    Survey::of([map]).map(drop)
}

pub(crate) fn too_deep() -> Error {
    Error::Invalid(format!("a value is nested more than {MAX_DEPTH} levels deep"))
}
