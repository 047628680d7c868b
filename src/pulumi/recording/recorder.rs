//! Appends calls to a log file, one JSON object on each line.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use protobuf::Message;

use super::redact::{redact, take_schema_secrets};
use super::transcode::MethodTypes;
use crate::discovery::{Kind, PluginSpec};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::props;
use crate::pulumi::schema::SecretProperties;
use crate::pulumi::wire::status::status_text;
use crate::rpc::Answer;
use crate::run::Context;
use crate::value::{Map, Value};

/// A temporary field that holds the secrets which only the schema identifies. No real message has this field.
const SCHEMA_SECRETS_FIELD: &str = "provhost:schema-secrets";

/// The log file of one host.
pub(crate) struct Recorder {
    file: Mutex<File>,
    shows_secrets: bool,
    /// A random id that tells this host's plugins from those of other hosts that append to the same file.
    host_id: String,
    /// How many plugin processes have been recorded. It numbers their `instance`.
    plugin_count: AtomicU64,
    /// Whether a write has failed. Only the first failure is reported.
    has_failed: AtomicBool,
}

/// Records the calls to one plugin process.
pub(crate) struct PluginRecorder {
    recorder: Arc<Recorder>,
    /// The `metadata` of each line, which identifies the process.
    metadata: Map,
    /// Whether secrets are marked in the messages to and from the plugin.
    marks_secrets: AtomicBool,
}

/// A call that is in progress and being recorded.
pub(crate) struct RecordedCall<'a> {
    plugin: &'a PluginRecorder,
    cx: &'a Context<'a>,
    method: &'static str,
    types: MethodTypes,
    request: Result<Map>,
    /// The properties that the schema calls secret, for the resource or function that the call is about.
    schema_secrets: Option<SecretProperties<'a>>,
    started_at: Instant,
}

impl Recorder {
    /// Opens a log for appending. It is created if necessary, and made readable only by its owner.
    pub(crate) fn open(path: &Path, shows_secrets: bool) -> Result<Arc<Recorder>> {
        let file = open_log(path).map_err(|error| Error::io(format!("record to {}", path.display()), &error))?;
        Ok(Arc::new(Recorder {
            file: Mutex::new(file),
            shows_secrets,
            host_id: format!("{:016x}", u64::from_le_bytes(crate::random::random()?)),
            plugin_count: AtomicU64::new(0),
            has_failed: AtomicBool::new(false),
        }))
    }

    /// Returns the recorder for a new plugin process.
    pub(crate) fn for_plugin(self: &Arc<Self>, spec: &PluginSpec) -> Arc<PluginRecorder> {
        let instance = format!("{}-{}", self.host_id, self.plugin_count.fetch_add(1, Relaxed));
        let name_key = if spec.kind == Kind::Language { "runtime" } else { "name" };
        let metadata =
            props! { "mode": "client", "kind": spec.kind.pulumi_name(), name_key: &spec.name, "instance": instance };
        // A provider gets marked secrets only once it has answered with `acceptSecrets`.
        let marks_secrets = AtomicBool::new(spec.kind != Kind::Provider);
        Arc::new(PluginRecorder { recorder: self.clone(), metadata, marks_secrets })
    }

    fn append(&self, line: &Map) -> io::Result<()> {
        let text = serde_json::to_string(line)? + "\n";
        // A single write keeps the lines of several processes from mixing.
        self.file.lock().write_all(text.as_bytes())
    }
}

fn open_log(path: &Path) -> io::Result<File> {
    // Without O_NONBLOCK, opening a pipe that nobody reads would block for ever.
    let file =
        File::options().read(true).append(true).create(true).mode(0o600).custom_flags(libc::O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if !is_log(&file)? {
        return Err(io::Error::other("it holds something other than a log, which appending would damage"));
    }
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

/// Returns whether a file is empty, or starts like one of our logs or Pulumi's.
fn is_log(file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(16).read_to_end(&mut start)?;
    let first_keys = ["duration", "errors", "metadata", "method"];
    Ok(start.is_empty() || first_keys.iter().any(|key| start.starts_with(format!("{{\"{key}\"").as_bytes())))
}

impl PluginRecorder {
    /// Records the start of a unary call. Returns `None` if the method is not in `protos/`.
    pub(crate) fn begin_unary<'a>(
        &'a self,
        cx: &'a Context<'a>,
        method: &'static str,
        request: &impl Message,
        schema_secrets: Option<SecretProperties<'a>>,
    ) -> Option<RecordedCall<'a>> {
        let call = self.new_call(cx, method, request, schema_secrets)?;
        // The response to Check or CheckConfig may reveal that an input is secret, so their requests are not written
        // until the call ends.
        if !method.contains("/Check") {
            call.write(props! { "request": call.logged_request(), "progress": "request_started" });
        }
        Some(call)
    }

    /// Records the start of a server-streaming call. As in Pulumi's log, its lines have no `progress`.
    pub(crate) fn begin_stream<'a>(
        &'a self,
        cx: &'a Context<'a>,
        method: &'static str,
        request: &impl Message,
        schema_secrets: Option<SecretProperties<'a>>,
    ) -> Option<RecordedCall<'a>> {
        let call = self.new_call(cx, method, request, schema_secrets)?;
        call.write(props! { "request": call.logged_request() });
        Some(call)
    }

    fn new_call<'a>(
        &'a self,
        cx: &'a Context<'a>,
        method: &'static str,
        request: &impl Message,
        schema_secrets: Option<SecretProperties<'a>>,
    ) -> Option<RecordedCall<'a>> {
        let types = MethodTypes::of(method)?;
        let request = types.read_request(&request.write_to_bytes().ok()?);
        Some(RecordedCall { plugin: self, cx, method, types, request, schema_secrets, started_at: Instant::now() })
    }
}

impl RecordedCall<'_> {
    pub(crate) fn end_unary(&self, answer: &Result<Answer<impl Message>>) {
        let mut line = props! { "progress": "response_completed", "duration": self.started_at.elapsed().as_nanos() };
        if let Ok(Ok(response)) = answer {
            line.set("response", self.logged_response(response));
        }
        if let Some(error) = self.logged_error(answer) {
            line.set("errors", [error]);
        }
        // The request comes last, so that the secrets which the response revealed are redacted in it too.
        line.set("request", self.logged_request());
        self.write(line);
    }

    pub(crate) fn stream_item(&self, response: &impl Message) {
        self.write(props! { "response": self.logged_response(response) });
    }

    pub(crate) fn end_stream(&self, answer: &Result<Answer<()>>) {
        if let Some(error) = self.logged_error(answer) {
            self.write(props! { "errors": [error] });
        }
    }

    fn logged_request(&self) -> Value {
        self.logged_message(self.request.clone())
    }

    /// Returns a response as the log shows it, and notes whether the plugin says there that it accepts secrets.
    fn logged_response(&self, message: &impl Message) -> Value {
        let response = self.logged_message(self.types.read_response(&message.write_to_bytes().unwrap_or_default()));
        if response["acceptSecrets"] == Value::Bool(true) {
            self.plugin.marks_secrets.store(true, Relaxed);
        }
        response
    }

    /// Returns a call's error as the log shows it, or `None` if the call succeeded.
    fn logged_error<T>(&self, answer: &Result<Answer<T>>) -> Option<String> {
        let text = match answer {
            Ok(Ok(_)) => return None,
            Ok(Err(status)) => status_text(status),
            Err(error) => error.to_string(),
        };
        // Only the secrets are masked, so the rest of the error stays useful. A replay treats the mask as a wildcard.
        Some(if self.plugin.recorder.shows_secrets { text } else { self.cx.secrets.mask(&text).into() })
    }

    /// Returns a message as the log shows it: with its secrets redacted, unless the recorder shows them.
    fn logged_message(&self, message: Result<Map>) -> Value {
        let Ok(mut message) = message else { return "not well-formed".into() };
        if !self.plugin.recorder.shows_secrets {
            self.redact_message(&mut message);
        }
        message.into()
    }

    /// Redacts the secrets that a message marks, those that only the schema identifies, and the copies of both.
    fn redact_message(&self, message: &mut Map) {
        // If the plugin's messages have no marks, the secrets in them are recognized by the names of their properties.
        let secret_names =
            if self.plugin.marks_secrets.load(Relaxed) { HashSet::new() } else { self.cx.secrets.names() };
        if let Some(schema_secrets) = self.schema_secrets {
            // `redact` does not know the schema. So the schema's secrets are moved into a temporary field and marked
            // there, which makes `redact` find their copies in the other fields.
            let secrets = take_schema_secrets(message, self.method, schema_secrets);
            message.set(SCHEMA_SECRETS_FIELD, Value::secret(secrets));
        }
        redact(message, self.cx.secrets, &secret_names);
        message.remove(SCHEMA_SECRETS_FIELD);
    }

    /// Adds the fields that every line has, and appends the line. A failure is only a warning.
    fn write(&self, mut line: Map) {
        let timestamp = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
        line.extend(props! { "method": self.method, "metadata": self.plugin.metadata.clone(), "timestamp": timestamp });
        if let Err(error) = self.plugin.recorder.append(&line) {
            let had_failed = self.plugin.recorder.has_failed.swap(true, Relaxed);
            if !had_failed {
                self.cx.log(Severity::Warning, format!("the recording is incomplete: {error}"));
            }
        }
    }
}
