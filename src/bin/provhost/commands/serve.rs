//! `provhost serve`: acts as a plugin for Pulumi, Terraform or another provhost.

use std::io;
use std::sync::Arc;
use std::thread;

use provhost::Server;
use provhost::provider::Fs;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::arguments::plugins::ServeArgs;
use crate::error::{CommandError, Result};

/// Serves a built-in plugin, and blocks until it is shut down.
pub fn serve(arguments: &ServeArgs) -> Result<()> {
    match arguments.name.as_str() {
        "fs" => serve_fs_provider(&arguments.host_arguments),
        provisioner => serve_provisioner(provisioner),
    }
}

fn serve_provisioner(name: &str) -> Result<()> {
    // Ctrl-C reaches this process as well as Terraform. Survive it, and wait for Terraform's Stop and Shutdown.
    signal_hook::flag::register(SIGINT, Arc::default()).map_err(CommandError::cannot_listen_for_signals)?;
    Ok(provhost::serve_provisioner(provhost::provisioner::built_in(name)?)?)
}

/// Serves the `fs` provider until it is shut down, which SIGINT and SIGTERM also do.
fn serve_fs_provider(host_arguments: &[String]) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(CommandError::cannot_listen_for_signals)?;
    // The engine's address is the last argument that parses as one.
    let engine_address = host_arguments.iter().rev().find_map(|argument| argument.parse().ok());
    let server = Server::start(Fs::default(), engine_address)?;
    server.announce(io::stdout())?;
    let signals_handle = signals.handle();
    thread::scope(|scope| {
        let shut_down_on_signal = || {
            if signals.forever().next().is_some() {
                server.shut_down();
            }
        };
        thread::Builder::new()
            .name("signals".into())
            .spawn_scoped(scope, shut_down_on_signal)
            .map_err(CommandError::cannot_listen_for_signals)?;
        server.wait();
        signals_handle.close();
        Ok(())
    })
}
