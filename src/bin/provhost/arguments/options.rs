//! The arguments that set and clear the resource options in a record.

use std::time::Duration;

use clap::Args;
use provhost::record::Options;
use provhost::value::PropertyPath;

use super::common::parse_duration;

#[derive(Args)]
#[command(next_help_heading = "Resource options (kept in the record)")]
pub struct OptionArgs {
    /// Refuse to delete or replace the resource
    #[arg(long)]
    protect: bool,
    /// Clear --protect
    #[arg(long, conflicts_with = "protect")]
    no_protect: bool,
    /// On a delete or a replacement, only forget the resource, and leave the real one
    #[arg(long)]
    retain_on_delete: bool,
    /// Clear --retain-on-delete
    #[arg(long, conflicts_with = "retain_on_delete")]
    no_retain_on_delete: bool,
    /// In a replacement, create the new resource first
    #[arg(long, conflicts_with = "delete_before_replace")]
    create_before_destroy: bool,
    /// Clear --create-before-destroy
    #[arg(long, conflicts_with = "create_before_destroy")]
    no_create_before_destroy: bool,
    /// In a replacement, delete the old resource first
    #[arg(long)]
    delete_before_replace: bool,
    /// Clear --delete-before-replace
    #[arg(long, conflicts_with = "delete_before_replace")]
    no_delete_before_replace: bool,
    /// Add a path whose changes an update ignores, or `all` (repeatable)
    #[arg(long, value_name = "PATH", value_parser = Options::parse_ignored_path)]
    ignore_changes: Vec<PropertyPath>,
    /// Clear the ignored paths, before --ignore-changes adds any
    #[arg(long)]
    no_ignore_changes: bool,
    /// How long a create may take, such as 90 or 5m; 0 clears it
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    create_timeout: Option<Duration>,
    /// How long an update may take; 0 clears it
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    update_timeout: Option<Duration>,
    /// How long a delete may take; 0 clears it
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delete_timeout: Option<Duration>,
}

impl OptionArgs {
    /// Returns `options` with the changes that the command line asks for.
    pub fn apply_to(&self, mut options: Options) -> Options {
        let switches = [
            (&mut options.protect, self.protect, self.no_protect),
            (&mut options.retain_on_delete, self.retain_on_delete, self.no_retain_on_delete),
            (&mut options.create_before_destroy, self.create_before_destroy, self.no_create_before_destroy),
            (&mut options.delete_before_replace, self.delete_before_replace, self.no_delete_before_replace),
        ];
        for (option, is_set, is_cleared) in switches {
            if is_set || is_cleared {
                *option = is_set;
            }
        }
        if self.no_ignore_changes {
            options.ignore_changes.clear();
        }
        for path in &self.ignore_changes {
            if !options.ignore_changes.contains(path) {
                options.ignore_changes.push(path.clone());
            }
        }
        let timeouts = [
            (&mut options.timeouts.create, self.create_timeout),
            (&mut options.timeouts.update, self.update_timeout),
            (&mut options.timeouts.delete, self.delete_timeout),
        ];
        for (timeout, given) in timeouts {
            if let Some(given) = given {
                *timeout = if given.is_zero() { None } else { Some(given) };
            }
        }
        options
    }
}
