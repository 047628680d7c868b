//! Appends calls to a log file, one JSON object on each line.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::call::{Call, Dialect, short_name, subject_of};
use super::log::FORMAT_VERSION;
use super::redact::redact;
use super::transcode::{MethodTypes, read_details, status_text};
use crate::discovery::{Found, Kind};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::props;
use crate::rpc::Answer;
use crate::run::Context;
use crate::value::{Map, Value};

/// What a line has in place of a message that cannot be decoded.
const MALFORMED: &str = "not well-formed";

/// The log file of one host.
pub(crate) struct Recorder {
    file: Mutex<File>,
    shows_secrets: bool,
    /// What the host says that it is doing, such as `apply`.
    label: Option<String>,
    /// A random id that tells this host's plugins from those of other hosts that append to the same file.
    host_id: String,
    /// How many plugin processes have been recorded. It numbers their `instance`.
    plugin_count: AtomicU64,
    /// Whether a write has failed. Only the first failure is reported.
    has_failed: AtomicBool,
}

/// Records the calls to one plugin process.
pub(super) struct PluginRecorder {
    recorder: Arc<Recorder>,
    /// The `metadata` of each line, which identifies the process.
    metadata: Map,
    excerpts: Mutex<Excerpts>,
}

/// What has been recorded of one process's schema.
#[derive(Default)]
struct Excerpts {
    /// The methods and subjects for which it has been looked up.
    looked_up: HashSet<(&'static str, String)>,
    /// Several methods need the same excerpt, which is written once.
    written: Vec<Map>,
}

impl Recorder {
    /// Opens a log for appending. It is created if necessary, and made readable only by its owner.
    pub(crate) fn open(path: &Path, shows_secrets: bool, label: Option<String>) -> Result<Arc<Recorder>> {
        let file = open_log(path).map_err(|error| Error::io(format!("record to {}", path.display()), &error))?;
        Ok(Arc::new(Recorder {
            file: Mutex::new(file),
            shows_secrets,
            label,
            host_id: format!("{:016x}", u64::from_le_bytes(crate::random::random()?)),
            plugin_count: AtomicU64::new(0),
            has_failed: AtomicBool::new(false),
        }))
    }

    /// Returns the recorder for a new plugin process.
    pub(super) fn for_plugin(self: &Arc<Self>, plugin: &Found) -> PluginRecorder {
        let instance = format!("{}-{}", self.host_id, self.plugin_count.fetch_add(1, Relaxed));
        let name_key = if plugin.kind == Kind::Language { "runtime" } else { "name" };
        let mut metadata = props! {
            "format": FORMAT_VERSION,
            "mode": "client",
            "kind": plugin.kind.pulumi_name(),
            name_key: &plugin.name,
            "version": plugin.version.as_ref().map(ToString::to_string),
            "instance": instance,
            "label": self.label.clone(),
        };
        metadata.retain(|_, value| !value.is_null());
        PluginRecorder { recorder: self.clone(), metadata, excerpts: Mutex::default() }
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
    /// Records the start of a unary call to a Pulumi plugin, as Pulumi does.
    pub(super) fn record_start(&self, call: &Call<'_>, request: &Map) {
        // The response to a check or an import may reveal that an input or the id is secret, so their requests are not
        // written until the call ends.
        let name = short_name(call.method);
        let may_reveal_secret =
            name.starts_with("Check") || (name == "Read" && request["properties"].children().count() == 0);
        if let Some(dialect) = call.dialect
            && call.method.starts_with("/pulumirpc.")
            && !may_reveal_secret
            && let Ok((request, _)) = self.logged_messages(call, dialect, request.clone(), Vec::new())
        {
            self.write(call, props! { "request": request, "progress": "request_started" });
        }
    }

    /// Records a call that has ended. `responses` is `None` if one of them is malformed.
    pub(super) fn record_end<T>(
        &self,
        call: &Call<'_>,
        types: &MethodTypes,
        request: &Map,
        responses: Option<Vec<Map>>,
        answer: &Result<Answer<T>>,
        duration: Duration,
    ) {
        let Some(dialect) = call.dialect else { return };
        // The details of an error may hold a resource's state, so they are redacted together with the responses.
        let details = if let Ok(Err(status)) = answer { read_details(status) } else { Vec::new() };
        let detail_count = details.len();
        let with_details = |responses: Vec<Map>| {
            self.logged_messages(call, dialect, request.clone(), [details.clone(), responses].concat()).ok()
        };

        let mut line = props! { "progress": "response_completed", "duration": duration.as_nanos() };
        if let Some((request, mut messages)) = responses.and_then(with_details) {
            line.set("request", request);
            let mut responses = messages.split_off(detail_count);
            if types.is_stream {
                line.set("responses", responses);
            } else if let Some(response) = responses.pop() {
                line.set("response", response);
            }
            if !messages.is_empty() {
                line.set("status", messages);
            }
        } else {
            line.set("request", with_details(Vec::new()).map(|(request, _)| request).unwrap_or_default());
            line.set("response", MALFORMED);
        }
        if let Some(excerpt) = self.new_excerpt(call, dialect, subject_of(request)) {
            line.set("schema", without_prose(excerpt.into()));
        }
        if let Some(name) = call.resource_name() {
            line.set("resource", name);
        }
        if let Some(error) = self.logged_error(call.cx, answer) {
            line.set("errors", [error]);
        }
        self.write(call, line);
    }

    /// Returns the part of the provider's schema that a call needs, unless an earlier line of this process has it.
    fn new_excerpt(&self, call: &Call<'_>, dialect: &dyn Dialect, subject: String) -> Option<Map> {
        let mut excerpts = self.excerpts.lock();
        if excerpts.looked_up.insert((call.method, subject.clone()))
            && let Some(excerpt) = dialect.schema_excerpt(&subject)
            && !excerpts.written.contains(&excerpt)
        {
            excerpts.written.push(excerpt.clone());
            return Some(excerpt);
        }
        None
    }

    /// Returns a call's messages as the log shows them: decoded, and redacted unless the recorder shows secrets.
    fn logged_messages(
        &self,
        call: &Call<'_>,
        dialect: &dyn Dialect,
        mut request: Map,
        mut responses: Vec<Map>,
    ) -> Result<(Map, Vec<Map>)> {
        let subject = subject_of(&request);
        for message in [&mut request].into_iter().chain(&mut responses) {
            dialect.decode(&subject, message)?;
        }
        if !self.recorder.shows_secrets {
            redact(call, dialect, &subject, &mut request, &mut responses);
        }
        Ok((request, responses))
    }

    /// Returns a call's error as the log shows it, or `None` if the call succeeded.
    fn logged_error<T>(&self, cx: &Context, answer: &Result<Answer<T>>) -> Option<String> {
        let text = match answer {
            Ok(Ok(_)) => return None,
            Ok(Err(status)) => status_text(status),
            Err(error) => error.to_string(),
        };
        // Only the secrets are masked, so the rest of the error stays useful. A replay treats the mask as a wildcard.
        Some(if self.recorder.shows_secrets { text } else { cx.secrets.mask(&text).into() })
    }

    /// Adds the fields that every line has, and appends the line. A failure is only a warning.
    fn write(&self, call: &Call<'_>, mut line: Map) {
        let timestamp = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
        line.extend(props! { "method": call.method, "metadata": self.metadata.clone(), "timestamp": timestamp });
        if let Err(error) = self.recorder.append(&line) {
            let had_failed = self.recorder.has_failed.swap(true, Relaxed);
            if !had_failed {
                call.cx.log(Severity::Warning, format!("the recording is incomplete: {error}"));
            }
        }
    }
}

/// Removes the descriptions and defaults from a schema. They are most of its size, and may quote the environment.
fn without_prose(mut schema: Value) -> Value {
    let mut unvisited = vec![&mut schema];
    while let Some(value) = unvisited.pop() {
        if let Value::Map(map) = value {
            // A map under one of these keys is a property that has that name.
            let keys = ["description", "summary", "deprecationMessage", "default"];
            map.retain(|key, member| !keys.contains(&key.as_str()) || member.as_map().is_some());
        }
        unvisited.extend(value.children_mut());
    }
    schema
}
