//! Against real programs that other people wrote. `make interop` installs them and runs this.

#[path = "../support/cli.rs"]
mod cli;
#[path = "../support/program.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod program;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/terminal.rs"]
mod terminal;
#[path = "../support/zoo.rs"]
mod zoo;

mod bridge;
mod canary;
mod descriptors;
mod driver;
mod dynamic;
mod flawed;
mod go_sdk;
mod hotel;
mod installing;
mod lock_files;
mod model;
mod oracle;
mod policy;
mod production;
mod project;
mod pulumi_cli;
mod python_sdk;
mod query;
mod scenarios;
mod ssh;
mod ssh_logins;
mod sshd;
mod terraform;
mod terraform_providers;
mod tfstate;
mod transforms;
mod typed_provider;

use std::path::{Path, PathBuf};

/// Both generations of the Python SDK.
const SDKS: [&str; 2] = ["sdk-3.272", "sdk-3.125"];

/// An installed program. A missing one fails the test.
fn installed(relative: &str) -> PathBuf {
    let folder =
        std::env::var_os("PROVHOST_INTEROP").expect("run these tests with `make interop`, which sets PROVHOST_INTEROP");
    let path = Path::new(&folder).join(relative);
    assert!(path.exists(), "{} is missing; `make interop` installs it", path.display());
    path
}

fn python(sdk: &str) -> PathBuf {
    installed(&format!("{sdk}/bin/python"))
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/python").join(name)
}

impl support::Lab {
    fn link(&self, relative: &str, target: impl AsRef<Path>) {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(relative)).unwrap();
    }

    /// `provhost serve fs`, started by hand.
    fn serve_fs(&self) -> support::ByHand {
        support::ByHand::start(
            std::process::Command::new(cli::PROVHOST).args(["serve", "fs"]).current_dir(self.path("")),
        )
    }
}
