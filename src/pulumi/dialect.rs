//! What a recording needs to know about a Pulumi call: which values only the schema or the stack calls secret.

use super::schema::{SecretProperties, Side};
use crate::recording::Dialect;
use crate::value::{Map, Value};

/// The [`Dialect`] of one call.
pub(super) struct PulumiDialect<'a> {
    pub(super) method: &'static str,
    /// The secret properties of the resource or function that the call is about, if there is one.
    pub(super) secrets: Option<SecretProperties<'a>>,
}

impl Dialect for PulumiDialect<'_> {
    fn schema_excerpt(&self, subject: &str) -> Option<Map> {
        self.secrets?.schema.excerpt(subject)
    }

    fn mark_secrets(&self, _: &str, request: &mut Map, responses: &mut [Map]) {
        mark_stack_config(request);
        let Some(secrets) = self.secrets else { return };
        for (field, value) in [request].into_iter().chain(responses).flatten() {
            let sides: &[Side] = match field.as_str() {
                "olds" if self.method.ends_with("/Check") => &[Side::Inputs],
                "args" | "inputs" | "news" | "oldInputs" => &[Side::Inputs],
                "olds" | "return" | "state" => &[Side::Outputs],
                // `properties` are inputs in a CreateRequest, and outputs everywhere else.
                "properties" => &[Side::Inputs, Side::Outputs],
                _ => continue,
            };
            let Value::Map(properties) = value else { continue };
            for side in sides {
                secrets.for_each_unmarked(*side, properties, &mut Value::mark_secret);
            }
        }
    }
}

/// Marks the entries of a stack's `config` that the request lists as secret. They are unmarked strings, and may be too
/// short to be found by their value.
fn mark_stack_config(request: &mut Map) {
    let secret_keys: Vec<String> = request["configSecretKeys"].children().map(Value::to_string).collect();
    let Some(Value::Map(config)) = request.get_mut("config") else { return };
    for (key, text) in config {
        // `app:config:name` is an older spelling of `app:name`.
        if secret_keys.contains(key) || secret_keys.contains(&key.replacen(":config:", ":", 1)) {
            text.mark_secret();
        }
    }
}
