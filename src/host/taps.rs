//! Opens what a host records, traces and mocks its calls with.

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, Result, ignore_panic};
use crate::process::Environment;
use crate::recording::{Mock, Recorder, Taps, TracedCall, Tracer};
use crate::run::{HostId, ReentrancyGuard};

/// What a [`HostBuilder`](super::HostBuilder) has been told about those.
#[derive(Default)]
pub(super) struct TapSettings {
    pub(super) recording: Option<PathBuf>,
    pub(super) records_secrets: bool,
    pub(super) mock: Option<PathBuf>,
    pub(super) label: Option<String>,
    pub(super) tracer: Option<Tracer>,
}

impl TapSettings {
    pub(super) fn open(self, environment: &Environment, host: HostId) -> Result<Taps> {
        let mut taps = Taps { tracer: self.tracer.map(|listener| guarded(listener, host)), ..Taps::default() };
        match (self.mock, self.recording) {
            (Some(_), Some(_)) => return Err(Error::Invalid("a host cannot both record and mock its calls".into())),
            (Some(path), None) => taps.mock = Some(Mock::open(&path, self.label)?),
            (None, given) => {
                if let Some(path) = given.or_else(|| environment.get("PULUMI_DEBUG_GRPC").map(Into::into)) {
                    taps.recorder = Some(Recorder::open(&path, self.records_secrets, self.label)?);
                }
            }
        }
        Ok(taps)
    }
}

fn guarded(listener: Tracer, host: HostId) -> Tracer {
    Arc::new(move |call: &TracedCall| {
        let _guard = ReentrancyGuard::call(host);
        // A panic here must not lose the answer to a create.
        ignore_panic(|| listener(call));
    })
}
