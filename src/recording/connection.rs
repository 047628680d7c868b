//! Sends each call to a plugin's process or to the mock, and shows it to the host's recorder and tracer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use protobuf::Message;

use super::call::{Call, short_name, subject_of};
use super::mock::{Mock, MockedAnswer};
use super::recorder::{PluginRecorder, Recorder};
use super::trace::{self, TracedCall, Tracer};
use super::transcode::MethodTypes;
use crate::discovery::Found;
use crate::error::{Error, Result};
use crate::rpc::{Answer, Client};
use crate::run::Context;
use crate::value::Map;

/// What a host does with the calls to its plugins, other than send them.
#[derive(Clone, Default)]
pub(crate) struct Taps {
    pub(crate) recorder: Option<Arc<Recorder>>,
    pub(crate) tracer: Option<Tracer>,
    pub(crate) mock: Option<Arc<Mock>>,
}

/// The way to one plugin. Clones share it.
#[derive(Clone)]
pub(crate) struct Connection {
    peer: Peer,
    plugin: Arc<str>,
    recorder: Option<Arc<PluginRecorder>>,
    tracer: Option<Tracer>,
}

#[derive(Clone)]
enum Peer {
    Process(Client),
    /// The mock, and the provider in its log that this is.
    Mock(Arc<Mock>, Arc<Found>),
}

/// Receives the messages of a stream. When it fails, the stream is cancelled.
type OnResponse<'a, R> = &'a mut dyn FnMut(R) -> Result<()>;

impl Taps {
    /// Returns the connection to a plugin's process.
    pub(crate) fn connect(&self, plugin: &Found, client: Client) -> Connection {
        let recorder = self.recorder.as_ref().map(|recorder| Arc::new(recorder.for_plugin(plugin)));
        Connection { recorder, ..self.connection(plugin, Peer::Process(client)) }
    }

    /// Returns the connection to a provider that [`Mock::providers`] lists.
    pub(crate) fn connect_to_mock(&self, plugin: &Found) -> Result<Connection> {
        let mock = self.mock.clone().ok_or_else(|| Error::Invalid("the host has no mock".into()))?;
        Ok(self.connection(plugin, Peer::Mock(mock, Arc::new(plugin.clone()))))
    }

    fn connection(&self, plugin: &Found, peer: Peer) -> Connection {
        let name = plugin.name.rsplit('/').next().unwrap_or_default();
        Connection { peer, plugin: name.into(), recorder: None, tracer: self.tracer.clone() }
    }
}

impl Connection {
    /// Makes a unary call, and blocks until it ends. `send` sends it to the process.
    pub(crate) fn unary<Q: Message, R: Message>(
        &self,
        call: Call<'_>,
        request: &Q,
        send: impl FnOnce(&Client) -> Result<Answer<R>>,
    ) -> Result<Answer<R>> {
        if let Some(client) = self.unwatched_client() {
            return send(client);
        }
        let watch = Watch::begin(self, call, request)?;
        let answer = match &self.peer {
            Peer::Process(client) => {
                if let Some(recorder) = &self.recorder {
                    recorder.record_start(&call, &watch.request);
                }
                send(client)
            }
            Peer::Mock(mock, provider) => {
                let mut response = R::new();
                let ended = watch.answer_from(mock, provider, &mut |message| {
                    response = message;
                    Ok(())
                });
                ended.map(|answer| answer.map(|()| response))
            }
        };
        let duration = watch.started_at.elapsed();
        let responses = answer.iter().flatten().map(|response| watch.read(response)).collect();
        watch.end(duration, &answer, responses);
        answer
    }

    /// Makes a server-streaming call, and blocks until the stream ends. `send` sends it to the process.
    pub(crate) fn stream<Q: Message, R: Message>(
        &self,
        call: Call<'_>,
        request: &Q,
        on_response: OnResponse<'_, R>,
        send: impl FnOnce(&Client, OnResponse<'_, R>) -> Result<Answer<()>>,
    ) -> Result<Answer<()>> {
        if let Some(client) = self.unwatched_client() {
            return send(client, on_response);
        }
        let watch = Watch::begin(self, call, request)?;
        let is_recorded = self.recorder.is_some() && call.dialect.is_some();
        let mut responses = Vec::new();
        let mut keep_and_pass_on = |response: R| {
            let message = watch.read(&response);
            if is_recorded || message.as_ref().is_ok_and(trace::reports_failure) {
                responses.push(message);
            }
            on_response(response)
        };
        let answer = match &self.peer {
            Peer::Process(client) => send(client, &mut keep_and_pass_on),
            Peer::Mock(mock, provider) => watch.answer_from(mock, provider, &mut keep_and_pass_on),
        };
        watch.end(watch.started_at.elapsed(), &answer, responses);
        answer
    }

    /// Makes a call whose messages are not looked at, such as one for a whole schema. It is only traced.
    pub(crate) fn unrecorded<T>(
        &self,
        method: &str,
        send: impl FnOnce(&Client) -> Result<Answer<T>>,
    ) -> Result<Answer<T>> {
        let started_at = Instant::now();
        let answer = send(self.client()?);
        self.trace(method, None, started_at.elapsed(), trace::failure(&answer, &[]));
        answer
    }

    /// Returns the client of the plugin's process. A mocked provider has none.
    pub(crate) fn client(&self) -> Result<&Client> {
        match &self.peer {
            Peer::Process(client) => Ok(client),
            Peer::Mock(..) => Err(Error::Invalid(format!("{} is mocked, and has no process", self.plugin))),
        }
    }

    /// For a mocked provider, returns all that the log has of its schema: the merged excerpts of its calls.
    pub(crate) fn mocked_schema(&self) -> Option<&Map> {
        match &self.peer {
            Peer::Process(_) => None,
            Peer::Mock(mock, provider) => Some(mock.schema(provider)),
        }
    }

    /// Returns the client of the plugin's process, if its calls are neither recorded nor traced.
    pub(crate) fn unwatched_client(&self) -> Option<&Client> {
        match &self.peer {
            Peer::Process(client) if self.recorder.is_none() && self.tracer.is_none() => Some(client),
            _ => None,
        }
    }

    fn trace(&self, method: &str, token: Option<String>, duration: Duration, failure: Option<&'static str>) {
        if let Some(tracer) = &self.tracer {
            let method = short_name(method).into();
            tracer(&TracedCall { plugin: self.plugin.to_string(), method, token, duration, failure });
        }
    }
}

/// A call in progress that is traced, recorded or mocked.
struct Watch<'a> {
    connection: &'a Connection,
    call: Call<'a>,
    types: MethodTypes,
    request: Map,
    started_at: Instant,
}

impl<'a> Watch<'a> {
    fn begin(connection: &'a Connection, call: Call<'a>, request: &impl Message) -> Result<Watch<'a>> {
        let types = MethodTypes::of(call.method).ok_or_else(Error::unimplemented)?;
        let request = match types.read_request(&request.write_to_bytes().map_err(Error::failed)?) {
            // A call must not fail only because it is recorded or traced.
            Err(_) if matches!(connection.peer, Peer::Process(_)) => Map::new(),
            request => request?,
        };
        Ok(Watch { connection, call, types, request, started_at: Instant::now() })
    }

    fn read(&self, response: &impl Message) -> Result<Map> {
        self.types.read_response(&response.write_to_bytes().map_err(Error::failed)?)
    }

    /// Passes each response that the mock has for this call to `on_response`, and then ends as the logged call did.
    fn answer_from<R: Message>(
        &self,
        mock: &Mock,
        provider: &Found,
        on_response: OnResponse<'_, R>,
    ) -> Result<Answer<()>> {
        let MockedAnswer { responses, end } = mock.answer(provider, &self.call, self.request.clone())?;
        for response in responses {
            on_response(R::parse_from_bytes(&self.types.write_response(&response)?).map_err(Error::failed)?)?;
        }
        end
    }

    fn end<T>(&self, duration: Duration, answer: &Result<Answer<T>>, responses: Vec<Result<Map>>) {
        let Watch { connection, call, request, .. } = self;
        let responses: Option<Vec<Map>> = responses.into_iter().map(Result::ok).collect();
        let failure = trace::failure(answer, responses.as_deref().unwrap_or_default());
        connection.trace(call.method, traced_token(call.cx, request), duration, failure);
        if let Some(recorder) = &connection.recorder {
            recorder.record_end(call, &self.types, request, responses, answer, duration);
        }
    }
}

fn traced_token(cx: &Context, request: &Map) -> Option<String> {
    let token = subject_of(request);
    if token.is_empty() { None } else { Some(cx.secrets.scrub(&token)) }
}
