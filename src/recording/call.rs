//! One call to a plugin, and what its ecosystem knows about the values in its messages.

use crate::error::Result;
use crate::resource::Urn;
use crate::run::Context;
use crate::value::Map;

/// The output that carries a Pulumi resource's private bytes, as base64. Pulumi's protocol has no field for them.
pub(crate) const PRIVATE_BYTES_KEY: &str = "__private_bytes";

/// The field that a log adds to a Terraform message. It has the types of the dynamic values in the other fields.
pub(crate) const TYPES_FIELD: &str = "dynamicTypes";

/// A call that is about to be made.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) cx: &'a Context<'a>,
    /// The method's full path, such as `/pulumirpc.ResourceProvider/Create`.
    pub(crate) method: &'static str,
    /// `None` for a call that is traced, but never recorded.
    pub(crate) dialect: Option<&'a dyn Dialect>,
}

impl Call<'_> {
    /// Returns the name of the resource that a Terraform call is for. Its request has none, so two resources that have
    /// the same inputs could not be told apart otherwise.
    pub(super) fn resource_name(&self) -> Option<String> {
        let urn = self.cx.urn?;
        if self.method.starts_with("/pulumirpc.") { None } else { Some(self.cx.secrets.mask(urn.name()).into()) }
    }
}

/// What one ecosystem knows about the values of a call. In each method, `subject` is what [`subject_of`] returns.
pub(crate) trait Dialect {
    /// Returns the part of the provider's schema that a mock needs for this call, if it needs any.
    fn schema_excerpt(&self, subject: &str) -> Option<Map>;

    /// Converts the values that a message has as opaque bytes.
    fn decode(&self, _subject: &str, _message: &mut Map) -> Result<()> {
        Ok(())
    }

    /// The inverse of [`decode`](Self::decode).
    fn encode(&self, _subject: &str, _message: &mut Map) -> Result<()> {
        Ok(())
    }

    /// Marks the secrets that the messages do not mark themselves. It changes nothing else.
    fn mark_secrets(&self, subject: &str, request: &mut Map, responses: &mut [Map]);
}

/// Returns the type or function that a request is about, or an empty string if there is none.
pub(crate) fn subject_of(request: &Map) -> String {
    let text = |field: &str| request[field].as_str();
    if let Some(token) = ["typeName", "targetTypeName", "actionType", "tok", "token", "type"].into_iter().find_map(text)
    {
        return token.into();
    }
    match text("urn") {
        Some(urn) => Urn::verbatim(urn).type_token().into(),
        // Terraform's CallFunction has only a name.
        None => text("name").unwrap_or_default().into(),
    }
}

/// Returns `Create` for `/pulumirpc.ResourceProvider/Create`.
pub(super) fn short_name(method: &str) -> &str {
    method.rsplit('/').next().unwrap_or(method)
}

/// Whether the messages of a method hold a provider's own configuration.
pub(super) fn is_configuration(method: &str) -> bool {
    let names = ["CheckConfig", "DiffConfig", "Configure", "ValidateProviderConfig", "ConfigureProvider"];
    method.contains("Provider/") && names.contains(&short_name(method))
}

/// Whether a field of a Terraform message holds private bytes.
pub(crate) fn is_private_field(name: &str) -> bool {
    name == "private" || name.ends_with("Private")
}
