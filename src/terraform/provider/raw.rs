//! A client that sends a provider exactly the requests that its caller gives it, for replaying a log.

use super::TerraformProvider;
use super::dialect::TerraformDialect;
use crate::error::{Error, Result};
use crate::plugin::Service;
use crate::provider::Provider;
use crate::recording::{Dialect, MethodTypes, RawAnswer, RawClient, RawError, status_text, subject_of};
use crate::run::Context;
use crate::secrets::Crossing;
use crate::terraform::go_plugin;
use crate::value::{Map, Value};

/// A provider that has been asked only for its schemas.
pub(super) struct RawTerraformProvider(pub(super) TerraformProvider);

impl RawClient for RawTerraformProvider {
    fn send(&self, cx: &Context, method: &str, request: &Map) -> Result<RawAnswer> {
        let types = MethodTypes::of(method).ok_or_else(Error::unimplemented)?;
        let subject = subject_of(request);
        let (dialect, encoded) = self.0.schemas.find(cx, |schemas| {
            let dialect = TerraformDialect::new(schemas.clone(), method, false);
            let mut request = request.clone();
            // The user's own configuration may give a block without the list around it.
            if subject.is_empty()
                && let Some(Value::Map(config)) = request.get_mut("config")
            {
                *config = dialect.schema(&subject)?.block.conform(config)?;
            }
            dialect.encode(&subject, &mut request)?;
            Ok((dialect, request))
        })?;
        let mut marked_request = request.clone();
        dialect.mark_secrets(&subject, &mut marked_request, &mut []);
        cx.secrets.learn([Crossing::Properties(&marked_request)]);

        match self.0.client.send_encoded(cx, method, &types.write_request(&encoded)?)? {
            Ok(bytes) => {
                let mut response = types.read_response(&bytes)?;
                dialect.decode(&subject, &mut response)?;
                dialect.mark_secrets(&subject, &mut marked_request, std::slice::from_mut(&mut response));
                Ok(Ok(response))
            }
            Err(status) => Ok(Err(RawError { text: status_text(&status), partial_id: None })),
        }
    }
}

impl Service for RawTerraformProvider {
    fn stop(&self, cx: &Context) -> Result<()> {
        self.0.cancel(cx)
    }

    fn stop_method(&self) -> &'static str {
        "Stop"
    }

    fn shut_down(&self, cx: &Context) -> bool {
        // A provider that someone else started is left running.
        self.0.stdio.is_some() && self.0.client.connection.client().is_ok_and(|client| go_plugin::shut_down(client, cx))
    }
}
