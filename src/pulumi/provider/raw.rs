//! A client that sends a provider exactly the requests that its caller gives it, for replaying a log.

use protobuf::well_known_types::empty::Empty;

use crate::error::{Error, Result};
use crate::plugin::Service;
use crate::pulumi::connection::{self, Connection};
use crate::pulumi::wire::status::to_error;
use crate::recording::{MethodTypes, RawAnswer, RawClient, RawError, status_text};
use crate::resource::Urn;
use crate::rpc::methods::resource_provider::{self as methods, CANCEL};
use crate::rpc::{Client, unencoded};
use crate::run::Context;
use crate::value::Map;

/// The methods that can be sent. The others are streams, need a resource monitor, or are the host's own business.
pub(crate) const RAW_METHODS: [&str; 15] = [
    methods::HANDSHAKE.name,
    methods::PARAMETERIZE.name,
    methods::GET_SCHEMA.name,
    methods::GET_MAPPING.name,
    methods::GET_MAPPINGS.name,
    methods::CHECK_CONFIG.name,
    methods::DIFF_CONFIG.name,
    methods::CONFIGURE.name,
    methods::CHECK.name,
    methods::DIFF.name,
    methods::CREATE.name,
    methods::READ.name,
    methods::UPDATE.name,
    methods::DELETE.name,
    methods::INVOKE.name,
];

/// A provider process that has been started, but not sent Handshake or any other call.
pub(crate) struct RawPulumiProvider(pub(crate) Connection);

impl RawClient for RawPulumiProvider {
    fn send(&self, cx: &Context, method: &str, request: &Map) -> Result<RawAnswer> {
        let name = RAW_METHODS.into_iter().find(|name| *name == method).ok_or_else(Error::unimplemented)?;
        let types = MethodTypes::of(name).ok_or_else(Error::unimplemented)?;
        let request = types.write_request(request)?;
        let send = |client: &Client| client.unary_with_any_marshaller(&unencoded(name), &request, cx.control);
        match self.0.unrecorded(name, send)? {
            Ok(response) => Ok(Ok(types.read_response(&response)?)),
            Err(status) => {
                // `to_error` keeps partial state only if it is given a URN. Just the id is needed, so any URN will do.
                let error = to_error(&status, Some(&Urn::verbatim("")));
                let partial_id = error.partial().map(|resource| resource.id.clone());
                Ok(Err(RawError { text: status_text(&status), partial_id }))
            }
        }
    }
}

impl Service for RawPulumiProvider {
    fn stop(&self, cx: &Context) -> Result<()> {
        connection::optional(connection::call(&self.0, cx, &CANCEL, &Empty::new())).map(drop)
    }
}
