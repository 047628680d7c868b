//! Reads what a plugin prints after its handshake, which go-plugin sends through the StreamStdio call.
//!
//! Unless that stream is read, a plugin that prints a lot blocks.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use protobuf::well_known_types::empty::Empty;

use super::handshake::Endpoint;
use crate::error::Result;
use crate::plugin::{OutputFormat, Startup};
use crate::process::{Splitter, Stream};
use crate::rpc::methods::grpc_stdio;
use crate::rpc::pb::go_plugin::stdio_data::Channel;
use crate::rpc::{CallControl, Client};
use crate::sync::{self, Signal};

/// The thread that reads the stream. Dropping this cancels the call and waits for the thread.
pub(crate) struct StdioReader {
    cancel: Arc<Signal>,
    thread: Option<JoinHandle<()>>,
}

impl StdioReader {
    pub(super) fn start(startup: &Startup<'_>, client: Client, format: &OutputFormat<Endpoint>) -> Result<StdioReader> {
        let mut relay = startup.relay(format);
        let mut stdout = Splitter::new(Stream::Stdout, startup.secrets());
        let mut stderr = Splitter::new(Stream::Stderr, startup.secrets());
        let cancel = Arc::new(Signal::default());
        let cancelled = cancel.clone();
        let thread = sync::spawn("stdio", move || {
            let control = CallControl { abort: Some(&cancelled), ..CallControl::default() };
            // The call ends when the plugin does, or at once if the plugin has no such service.
            let _ = client.stream(&grpc_stdio::STREAM_STDIO, &Empty::new(), control, |chunk| {
                match chunk.channel.enum_value() {
                    Ok(Channel::STDERR) => stderr.push(&chunk.data, &mut relay),
                    _ => stdout.push(&chunk.data, &mut relay),
                }
                Ok(())
            });
            stdout.flush(&mut relay);
            stderr.flush(&mut relay);
        })?;
        Ok(StdioReader { cancel, thread: Some(thread) })
    }
}

impl Drop for StdioReader {
    fn drop(&mut self) {
        self.cancel.fire();
        // An event callback runs on the reading thread, and may drop the last handle to the plugin. This then runs on
        // that thread, which cannot join itself.
        if let Some(reader) = self.thread.take()
            && reader.thread().id() != thread::current().id()
        {
            let _ = reader.join();
        }
    }
}
