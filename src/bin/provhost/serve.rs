//! `provhost serve`, and the same under the name of a plugin.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use provhost::Server;
use provhost::provider::Fs;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::args::Cli;
use crate::{Fault, Result};

/// The command that a link named `pulumi-resource-NAME` or `terraform-provisioner-NAME` stands for.
pub fn as_linked() -> Option<Cli> {
    let mut arguments = std::env::args_os();
    let program = arguments.next()?;
    let file_name = Path::new(&program).file_name()?.to_str()?;
    let name = file_name.strip_prefix("pulumi-resource-").or(file_name.strip_prefix("terraform-provisioner-"))?;
    Some(Cli::read(["provhost", "serve", name, "--"].map(OsString::from).into_iter().chain(arguments)))
}

pub fn serve(name: &str, host_arguments: &[String]) -> Result<()> {
    let unable = |error| Fault::failed(format!("cannot listen for signals: {error}"));
    if name != "fs" {
        // Ctrl-C reaches us as well as Terraform, which then sends Stop and Shutdown.
        signal_hook::flag::register(SIGINT, Arc::default()).map_err(unable)?;
        return Ok(provhost::serve_provisioner(provhost::provisioner::built_in(name)?)?);
    }
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(unable)?;
    let server = Server::start(Fs::default(), host_arguments.iter().rev().find_map(|argument| argument.parse().ok()))?;
    server.announce(io::stdout())?;
    let listener = signals.handle();
    thread::scope(|scope| {
        let end_on_signal = || signals.forever().take(1).for_each(|_| server.shut_down());
        thread::Builder::new().name("signals".into()).spawn_scoped(scope, end_on_signal).map_err(unable)?;
        server.wait();
        listener.close();
        Ok(())
    })
}
