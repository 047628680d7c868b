//! Follows the resources that the replay of a Pulumi log creates, so that later calls go to those.

use std::collections::HashMap;

use super::Undeleted;
use crate::recording::{LoggedCall, RawAnswer, is_redaction};
use crate::{Map, Value};

/// Stands for the logged id of a Create that failed, since the log does not have that id.
const ANY_ID: &str = "*";

/// The id that each Create returned this time, by its URN and its logged id. `None` if it created nothing.
#[derive(Default)]
pub(super) struct PulumiIds(HashMap<(String, String), Option<String>>);

impl PulumiIds {
    /// Puts this run's id in a request. Returns `None` if the replay has failed to create its resource.
    pub(super) fn update(&self, call: &LoggedCall, request: &mut Map) -> Option<()> {
        if let Some(id) = request.get_mut("id")
            && id.as_str().is_some()
        {
            *id = self.current_id(call)?.into();
        }
        Some(())
    }

    /// Notes a resource that a call has created or deleted. `answer` is `None` if it was skipped, or never answered.
    pub(super) fn track(&mut self, call: &LoggedCall, answer: Option<&RawAnswer>, undeleted: &mut Undeleted) {
        match call.name() {
            "Create" if call.request["preview"] != Value::Bool(true) => {
                let new_id = match answer {
                    Some(Ok(response)) => response.get("id").map(Value::to_string),
                    Some(Err(error)) => error.partial_id.clone(),
                    None => None,
                };
                if let Some(id) = &new_id {
                    undeleted.insert((call.urn(), id.clone()));
                }
                let logged_id = match call.response().map(|response| &response["id"]) {
                    Some(id) if !is_redaction(id) => id.as_str().unwrap_or(ANY_ID),
                    _ => ANY_ID,
                };
                self.0.insert((call.field("urn").into(), logged_id.into()), new_id);
            }
            "Delete" if matches!(answer, Some(Ok(_))) => {
                if let Some(id) = self.current_id(call) {
                    undeleted.remove(&(call.urn(), id));
                }
            }
            _ => {}
        }
    }

    /// Returns the id to send in place of a call's logged one, or `None` if the replay failed to create that resource.
    ///
    /// The logged id may belong to a resource that someone still uses. So if the log itself creates the resource, later
    /// calls get the id of the one that the replay created.
    fn current_id(&self, call: &LoggedCall) -> Option<String> {
        for logged_id in [call.field("id"), ANY_ID] {
            if let Some(new_id) = self.0.get(&(call.field("urn").into(), logged_id.into())) {
                return new_id.clone();
            }
        }
        Some(call.field("id").into())
    }
}
