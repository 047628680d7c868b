//! A provisioner that waits until some files exist, as a plugin for Terraform, OpenTofu or provhost.
//!
//! ```sh
//! cargo build --examples
//! provhost provision wait-for-file paths=/tmp/ready --plugin-dir target/debug/examples
//! ```

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{after, select, tick};
use provhost::provisioner::{Attribute, Job, Schema, define};
use provhost::value::Type;
use provhost::{Error, Result};

#[derive(serde::Deserialize)]
struct Config {
    paths: Vec<PathBuf>,
    seconds: u32,
}

fn wait(job: &Job<Config>) -> Result<()> {
    let poll = tick(Duration::from_millis(100));
    let timeout = after(Duration::from_secs(job.config.seconds.into()));
    for path in &job.config.paths {
        job.say(format!("waiting for {}", path.display()))?;
        while !path.exists() {
            select! {
                recv(poll) -> _ => {}
                recv(timeout) -> _ => return Err(Error::failed(format!("{} did not appear", path.display()))),
                recv(job.cx.stopped()) -> _ => return Err(Error::Stopped),
            }
        }
    }
    job.say("all there")
}

fn main() -> Result<()> {
    // Ctrl-C reaches this process as well as Terraform. Survive it, and wait for Terraform to send Stop.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default()).map_err(Error::failed)?;
    // `promote` also accepts one string in place of the list.
    let schema = Schema::new()
        .attribute("paths", Attribute::new(Type::String.list()).required().promote())
        .attribute("seconds", Attribute::number().default(60));
    provhost::serve_provisioner(define(schema, Schema::new(), wait)?)
}
