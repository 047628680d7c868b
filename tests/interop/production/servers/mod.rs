//! Real servers that a test starts on loopback, and the configuration that points a provider at each.
//!
//! A server ends when its value is dropped, and also when the test binary is killed.

mod helm;
mod kubernetes;
mod moto;
mod postgres;
mod process;
mod proxy;
mod vault;

use std::path::Path;
use std::process::Command;

use serde_json::Value as Json;

pub use helm::Helm;
pub use kubernetes::Kubernetes;
pub use moto::Moto;
pub use postgres::Postgres;
pub use process::command;
pub use proxy::{Hold, VaultProxy};
pub use vault::Vault;

/// Something that a Terraform provider can be pointed at.
pub trait Server: Sync {
    /// The provider's name, such as `vault`.
    fn provider(&self) -> &'static str;

    /// The provider's configuration.
    fn config(&self) -> Json;

    /// A command that can reach this server, and inherits no variable that could point it at another.
    fn command(&self, program: &Path) -> Command {
        command(program)
    }
}
