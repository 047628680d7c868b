//! `provhost list` and `provhost action`.

use provhost::provider::{InvokeRequest, Listed};
use provhost::{Error, Host, Map, Severity, Value, props};

use super::plugins::provider_for_token;
use crate::arguments::plugins::{ActionArgs, ListArgs};
use crate::error::Result;
use crate::inputs::{ConfigOverrides, Overrides};
use crate::session::Session;

pub fn list(session: &Session, arguments: &ListArgs) -> Result<()> {
    let token = arguments.token.as_str();
    let spec = provider_for_token(token, &arguments.provider)?;
    let config = ConfigOverrides::read(&arguments.provider.config)?.into_config()?;
    let query = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    session.with_run(&format!("list {token}"), |host, run| {
        let provider = host.provider(run, spec, config)?;
        let found = provider.list_up_to(run, token, query, arguments.limit.unwrap_or(0))?;
        let rows: Vec<Map> = found.into_iter().map(|listed| describe_listed(host, listed)).collect();
        Ok(session.terminal.print_result(rows)?)
    })
}

fn describe_listed(host: &Host, listed: Listed) -> Map {
    // An id or a name is plain text, which may have been built from a secret of the filter or the configuration.
    let marked = |text: String| match text.as_str() {
        "" => Value::Null,
        plain if host.mask(plain) == plain => text.into(),
        _ => Value::secret(text),
    };
    props! { "id": marked(listed.id), "identity": listed.identity, "name": marked(listed.name) }
}

pub fn action(session: &Session, arguments: &ActionArgs) -> Result<()> {
    let token = arguments.token.as_str();
    let spec = provider_for_token(token, &arguments.provider)?;
    let config = ConfigOverrides::read(&arguments.provider.config)?.into_config()?;
    let inputs = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    session.with_run(&format!("action {token}"), |host, run| {
        let provider = host.provider(run, spec, config)?;
        if arguments.preview {
            provider.protocol(run).plan_action(&InvokeRequest::new(token, inputs))?;
        } else {
            let outcome = provider.run_action(run, token, inputs);
            if outcome.as_ref().is_err_and(Error::is_uncertain) {
                session.terminal.log(Severity::Warning, "the action may have run, in whole or in part");
            }
            outcome?;
        }
        Ok(session.terminal.print_result(props! { "type": token, "ran": !arguments.preview })?)
    })
}
