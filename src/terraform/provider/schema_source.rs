//! Gets the schemas for one provider process: from the cache if that is allowed, and otherwise from the process.
//!
//! A cached schema is from another process, which may have had other environment variables. Some providers choose their
//! types by those, and SDKv2 calls a required attribute optional while a variable supplies its default. So a cached
//! schema never refuses anything. If it would, the process is asked for its own schema, and that one decides.

use std::sync::Arc;

use parking_lot::RwLock;

use super::client::ProviderClient;
use super::resource_schema::ResourceSchema;
use super::schemas::{self, ProviderSchemas};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::provider::schema::{CacheSlot, Encoding};
use crate::run::Context;
use crate::terraform::wire::diagnostics;
use crate::value::Map;

/// The schemas that are in use for one process.
pub(super) struct SchemaSource {
    client: ProviderClient,
    cache: CacheSlot,
    current: RwLock<Arc<ProviderSchemas>>,
}

impl SchemaSource {
    pub(super) fn new(cx: &Context, client: ProviderClient, cache: CacheSlot) -> Result<SchemaSource> {
        // Unless a provider says that GetProviderSchema is optional, it has to get that call even if its schema is
        // cached. Older providers set up their routing in it.
        let schemas = if let Some(document) = cache.load()
            && document.encoding() == Encoding::TerraformProtocol(client.protocol())
            && let Ok(cached) = ProviderSchemas::new(document, true)
            && cached.capabilities.get_provider_schema_optional
        {
            cached
        } else {
            fetch(cx, &client, &cache)?
        };
        let schemas = Arc::new(schemas);
        client.use_schemas(&schemas);
        Ok(SchemaSource { client, cache, current: RwLock::new(schemas) })
    }

    /// Returns the schemas that are in use, which may be cached ones.
    pub(super) fn current(&self) -> Arc<ProviderSchemas> {
        self.current.read().clone()
    }

    /// Returns the process's own schemas, and asks for them unless that has been done.
    pub(super) fn fresh(&self, cx: &Context) -> Result<Arc<ProviderSchemas>> {
        if self.current().view.is_cached() {
            self.fetch_again(cx)?;
        }
        Ok(self.current())
    }

    /// Asks for the schemas again if those of the identities could not be had. Fails if they still cannot.
    pub(super) fn require_identities(&self, cx: &Context) -> Result<()> {
        if self.current().identities_error.is_some() {
            self.fetch_again(cx)?;
        }
        self.current().identities_error.clone().map_or(Ok(()), Err)
    }

    fn fetch_again(&self, cx: &Context) -> Result<()> {
        // No lock is held during the call. Another call would wait for that lock, and a stop could not end its wait.
        let fetched = Arc::new(fetch(cx, &self.client, &self.cache)?);
        self.client.use_schemas(&fetched);
        *self.current.write() = fetched;
        Ok(())
    }

    /// Looks something up. If that fails in cached schemas, it is tried again in the process's own.
    pub(super) fn find<T>(&self, cx: &Context, look_up: impl Fn(&Arc<ProviderSchemas>) -> Result<T>) -> Result<T> {
        let schemas = self.current();
        match look_up(&schemas) {
            Err(_) if schemas.view.is_cached() => look_up(&self.fresh(cx)?),
            Err(Error::Invalid(reason)) if self.client.connection.mocked_schema().is_some() => {
                Err(Error::Invalid(format!("it is mocked, and has only the types that were recorded: {reason}")))
            }
            found => found,
        }
    }

    /// Like [`find`](Self::find), for a schema that `inputs` will be conformed to. A cached one has to accept them.
    pub(super) fn find_for_inputs(
        &self,
        cx: &Context,
        inputs: &Map,
        look_up: impl Fn(&ProviderSchemas) -> Result<Arc<ResourceSchema>>,
    ) -> Result<Arc<ResourceSchema>> {
        self.find(cx, |schemas| {
            let schema = look_up(schemas)?;
            schemas.check_if_cached(&schema, inputs)?;
            Ok(schema)
        })
    }
}

impl ProviderSchemas {
    /// Fails if these schemas are cached ones, and `schema`, which is one of them, refuses the inputs.
    pub(super) fn check_if_cached(&self, schema: &ResourceSchema, inputs: &Map) -> Result<()> {
        if self.view.is_cached() {
            schema.block.conform(inputs)?;
        }
        Ok(())
    }
}

fn fetch(cx: &Context, client: &ProviderClient, cache: &CacheSlot) -> Result<ProviderSchemas> {
    let response = client.get_provider_schema(cx)?;
    let (identities, identities_error) = match client.get_resource_identity_schemas(cx) {
        Ok(identities) => (identities, None),
        Err(Error::Unimplemented { .. }) => (Vec::new(), None),
        Err(error @ Error::Failed(_)) => {
            cx.log(Severity::Warning, format!("going on without the identities of its resources: {error}"));
            (Vec::new(), Some(error))
        }
        Err(error) => return Err(error),
    };
    let (document, messages) = schemas::index(response, &identities, client.protocol())?;
    // A response with a warning is not cached. The warning would not be shown again, and it may quote the environment.
    let document = if identities_error.is_none() && messages.is_empty() {
        cache.store(document, cx.secrets)
    } else {
        Arc::new(document)
    };
    diagnostics::check(cx, messages)?;
    let mut schemas = ProviderSchemas::new(document, false)?;
    schemas.identities_error = identities_error;
    Ok(schemas)
}
