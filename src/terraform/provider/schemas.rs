//! Everything that a provider's GetProviderSchema response declares, from either protocol.

use std::collections::HashMap;
use std::mem::take;
use std::sync::LazyLock;

use crate::rpc::pb::{tfplugin5 as v5, tfplugin6 as v6};
use crate::terraform::wire::protocol5::Convert;

/// A schema that is converted to protocol 6's message on first use.
///
/// A large provider has thousands, of which a run uses a few. Converting them all would slow down its start.
pub(super) type LazySchema = LazyLock<v6::Schema, Box<dyn FnOnce() -> v6::Schema + Send>>;

/// A GetProviderSchema response, in protocol 6's messages.
pub(super) struct ProviderSchemas {
    /// The schema of the provider's own configuration.
    pub(super) provider: v6::Schema,
    pub(super) resource_schemas: HashMap<String, LazySchema>,
    pub(super) data_source_schemas: HashMap<String, LazySchema>,
    pub(super) functions: HashMap<String, v6::Function>,
    pub(super) server_capabilities: v6::ServerCapabilities,
    pub(super) diagnostics: Vec<v6::Diagnostic>,
}

impl From<v6::get_provider_schema::Response> for ProviderSchemas {
    fn from(response: v6::get_provider_schema::Response) -> ProviderSchemas {
        ProviderSchemas {
            provider: response.provider.unwrap_or_default(),
            resource_schemas: convert_lazily(response.resource_schemas, |schema| schema),
            data_source_schemas: convert_lazily(response.data_source_schemas, |schema| schema),
            functions: response.functions,
            server_capabilities: response.server_capabilities.unwrap_or_default(),
            diagnostics: response.diagnostics,
        }
    }
}

impl From<v5::get_provider_schema::Response> for ProviderSchemas {
    fn from(mut response: v5::get_provider_schema::Response) -> ProviderSchemas {
        let resource_schemas = convert_lazily(take(&mut response.resource_schemas), Convert::convert);
        let data_source_schemas = convert_lazily(take(&mut response.data_source_schemas), Convert::convert);
        let rest: v6::get_provider_schema::Response = response.convert();
        ProviderSchemas { resource_schemas, data_source_schemas, ..rest.into() }
    }
}

fn convert_lazily<Message: Send + 'static>(
    messages: HashMap<String, Message>,
    convert: fn(Message) -> v6::Schema,
) -> HashMap<String, LazySchema> {
    messages.into_iter().map(|(name, message)| (name, LazySchema::new(Box::new(move || convert(message))))).collect()
}
