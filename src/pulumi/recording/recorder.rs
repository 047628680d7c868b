//! Writes calls to a file, as Pulumi does for `PULUMI_DEBUG_GRPC`.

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

use super::redact::{redact, take_unmarked};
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

/// No message has a field of this name.
const SCHEMA_SECRETS: &str = "provhost:schema-secrets";

/// One host's log.
pub(crate) struct Recorder {
    file: Mutex<File>,
    shows_secrets: bool,
    /// Tells this host's plugins from those of others that append to the file.
    host: String,
    plugins: AtomicU64,
    has_failed: AtomicBool,
}

/// What records one plugin process.
pub(crate) struct Tap {
    recorder: Arc<Recorder>,
    metadata: Map,
    /// Whether secrets go to it, and so come from it, with their marks.
    marks_secrets: AtomicBool,
}

/// One call that has been sent.
pub(crate) struct Entry<'a> {
    tap: &'a Tap,
    cx: &'a Context<'a>,
    shape: MethodTypes,
    method: &'static str,
    request: Result<Map>,
    /// What the schema says of the resource or function that the call is about.
    schema: Option<SecretProperties<'a>>,
    began: Instant,
}

/// Whether a file is empty, or starts as a line of our log or of Pulumi's does.
fn is_log(file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(16).read_to_end(&mut start)?;
    let first_keys = ["duration", "errors", "metadata", "method"];
    Ok(start.is_empty() || first_keys.iter().any(|key| start.starts_with(format!("{{\"{key}\"").as_bytes())))
}

impl Recorder {
    pub(crate) fn open(path: &Path, shows_secrets: bool) -> Result<Arc<Recorder>> {
        let open = || -> io::Result<File> {
            // Or a pipe that nobody reads would block for ever.
            let file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .custom_flags(libc::O_NONBLOCK)
                .open(path)?;
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            if !is_log(&file)? {
                return Err(io::Error::other("it holds something other than a log, which appending would damage"));
            }
            file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
        };
        let file = open().map_err(|error| Error::io(format!("record to {}", path.display()), &error))?.into();
        let host = format!("{:016x}", u64::from_le_bytes(crate::process::random()?));
        Ok(Arc::new(Recorder { file, shows_secrets, host, plugins: 0.into(), has_failed: false.into() }))
    }

    pub(crate) fn tap(self: &Arc<Self>, spec: &PluginSpec) -> Arc<Tap> {
        let instance = format!("{}-{}", self.host, self.plugins.fetch_add(1, Relaxed));
        let name = if spec.kind == Kind::Language { "runtime" } else { "name" };
        let metadata =
            props! { "mode": "client", "kind": spec.kind.in_pulumi(), name: &spec.name, "instance": instance };
        Arc::new(Tap { recorder: self.clone(), metadata, marks_secrets: (spec.kind != Kind::Provider).into() })
    }
}

impl Tap {
    /// Writes that a call has begun. As in Pulumi, a stream's lines say nothing of progress.
    pub(crate) fn begin<'a>(
        &'a self,
        cx: &'a Context<'a>,
        method: &'static str,
        request: &impl Message,
        streams: bool,
        schema: Option<SecretProperties<'a>>,
    ) -> Option<Entry<'a>> {
        let shape = MethodTypes::of(method)?;
        let request = shape.read_request(&request.write_to_bytes().ok()?);
        let entry = Entry { tap: self, cx, shape, method, request, schema, began: Instant::now() };
        if streams {
            entry.write(props! { "request": entry.show(entry.request.clone()) });
        } else if !method.contains("/Check") {
            // A check's answer may tell that an input is secret, so its request waits for that.
            entry.write(props! { "request": entry.show(entry.request.clone()), "progress": "request_started" });
        }
        Some(entry)
    }
}

impl Entry<'_> {
    pub(crate) fn item(&self, response: &impl Message) {
        self.write(props! { "response": self.response(response) });
    }

    pub(crate) fn end(&self, answer: &Result<Answer<impl Message>>) {
        let mut line = props! { "progress": "response_completed", "duration": self.began.elapsed().as_nanos() };
        match answer {
            Ok(Ok(response)) => line.extend(props! { "response": self.response(response) }),
            failure => line.extend(self.errors(failure)),
        }
        line.extend(props! { "request": self.show(self.request.clone()) });
        self.write(line);
    }

    pub(crate) fn end_stream(&self, answer: &Result<Answer<()>>) {
        self.errors(answer).into_iter().for_each(|errors| self.write(Map::from([errors])));
    }

    fn response(&self, message: &impl Message) -> Value {
        let response = self.show(self.shape.read_response(&message.write_to_bytes().unwrap_or_default()));
        self.tap.marks_secrets.fetch_or(response["acceptSecrets"] == true.into(), Relaxed);
        response
    }

    fn errors<T>(&self, answer: &Result<Answer<T>>) -> Option<(String, Value)> {
        let text = match answer {
            Ok(answer) => status_text(answer.as_ref().err()?),
            Err(error) => error.to_string(),
        };
        // Part of an error is better than none, and a replay takes the mask for a wildcard.
        let text = if self.tap.recorder.shows_secrets { text } else { self.cx.secrets.mask(&text).into() };
        Some(("errors".into(), [text].into()))
    }

    fn show(&self, message: Result<Map>) -> Value {
        let Ok(mut message) = message else { return "not well-formed".into() };
        if !self.tap.recorder.shows_secrets {
            let unmarked = if self.tap.marks_secrets.load(Relaxed) { HashSet::new() } else { self.cx.secrets.names() };
            // They go through `redact` as a field of their own, so that it finds their copies in the other fields.
            if let Some(schema) = self.schema {
                let secrets = take_unmarked(&mut message, self.method, schema);
                message.set(SCHEMA_SECRETS, Value::secret(secrets));
            }
            redact(&mut message, self.cx.secrets, &unmarked);
            message.remove(SCHEMA_SECRETS);
        }
        message.into()
    }

    fn write(&self, mut line: Map) {
        let timestamp = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
        line.extend(props! { "method": self.method, "metadata": self.tap.metadata.clone(), "timestamp": timestamp });
        // One write, so that lines from several processes do not mix.
        let written = serde_json::to_string(&line)
            .map_err(io::Error::from)
            .and_then(|text| self.tap.recorder.file.lock().write_all((text + "\n").as_bytes()));
        if let Err(error) = written
            && !self.tap.recorder.has_failed.swap(true, Relaxed)
        {
            self.cx.log(Severity::Warning, format!("the recording is incomplete: {error}"));
        }
    }
}
