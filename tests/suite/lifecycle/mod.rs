//! The lifecycle, against a fake of each ecosystem. Both keep their resources in a folder, which the tests assert on.

/// Runs each of these functions as two tests: `pulumi::NAME` and `terraform::NAME`.
macro_rules! in_both_ecosystems {
    ($($name:ident),+ $(,)?) => {
        mod pulumi {
            $(#[test]
            fn $name() {
                super::$name(super::World::new(super::Ecosystem::Pulumi));
            })+
        }

        mod terraform {
            $(#[test]
            fn $name() {
                super::$name(super::World::new(super::Ecosystem::Terraform));
            })+
        }
    };
}

mod assets;
mod changes;
mod deployment_commands;
mod formats;
mod imports;
mod library;
mod options;
mod output;
mod record_options;
mod recordings;
mod recovery;
mod sealed;
mod setup;
mod stores;
mod world;
mod write_only;
