//! The list of commands in `provhost --help`, under headings. clap itself has only one heading for them.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

/// Pairs of a group's first command and its heading. The first group starts with the first command of all.
const HEADINGS: [(&str, &str); 8] = [
    ("install", "Provider commands"),
    ("invoke", "One-off commands"),
    ("create", "Single-resource commands"),
    ("plan", "Deployment commands"),
    ("show", "State commands"),
    ("query", "Pulumi project commands"),
    ("test", "Test commands"),
    ("serve", "Other commands"),
];

/// Gives the top command a help text in which its subcommands are grouped.
pub fn group_commands_in_help(command: Command) -> Command {
    let mut groups: Vec<Command> = Vec::new();
    for subcommand in command.get_subcommands() {
        if let Some((_, heading)) = HEADINGS.iter().find(|(first, _)| *first == subcommand.get_name()) {
            groups.push(empty_group(heading));
        }
        if let Some(group) = groups.last_mut() {
            let entry = subcommand.clone().display_order(group.get_subcommands().count());
            *group = std::mem::take(group).subcommand(entry);
        }
    }
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n\n");
    for mut group in groups {
        let _ = writeln!(template, "{}", group.render_help().ansi());
    }
    let style = command.get_styles().get_header();
    let _ = write!(template, "{style}Options:{style:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

/// Returns a command whose help text is only a heading and its subcommands.
fn empty_group(heading: &'static str) -> Command {
    Command::new(heading)
        .subcommand_help_heading(heading)
        .help_template("{all-args}")
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .max_term_width(super::MAX_HELP_WIDTH)
}
