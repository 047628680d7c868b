//! `provhost completions`: the shells' scripts, and the tokens that those scripts ask for.
//!
//! Tokens come only from schemas that are cached. Pressing Tab must never run a program that happens to be in the
//! current directory's `.terraform`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::ArgMatches;
use clap_complete::Shell;
use provhost::{Host, PluginSpec, Schema, Via};

use crate::arguments::Cli;
use crate::arguments::common::GlobalArgs;
use crate::arguments::exploring::CompletionsArgs;
use crate::error::Result;
use crate::exploring::kinds::{KINDS, bare_name};
use crate::session::Session;

/// Takes the place of the word that is being completed, to find out which argument that is.
const CURSOR: &str = "cursor_is_here";

/// Bash splits words at colons, so the script passes the line itself, and cuts each answer to match.
const BASH: &str = r#"
_provhost_with_tokens() {
    local line=${COMP_LINE:0:COMP_POINT} token done_part=
    local word=${line##*[[:space:]]}
    [[ $COMP_WORDBREAKS == *:* ]] && done_part=${word%"${word##*:}"}
    COMPREPLY=()
    for token in $(provhost completions bash --line "$line" 2>/dev/null); do
        COMPREPLY+=("${token#"$done_part"}")
    done
    [[ ${#COMPREPLY[@]} -gt 0 ]] || _provhost "$@"
}
complete -F _provhost_with_tokens -o bashdefault -o default provhost
"#;

const ZSH: &str = r#"
_provhost_tokens() {
    compadd -- $(provhost completions zsh --line "$LBUFFER" 2>/dev/null) || _default
}
"#;

const FISH: &str =
    "complete -c provhost -a '(provhost completions fish --line (commandline -cp | string collect) 2>/dev/null)'\n";

pub fn completions(session: &Session, global: &GlobalArgs, arguments: &CompletionsArgs) -> Result<()> {
    let text = match &arguments.line {
        Some(line) => tokens_for(global, line).unwrap_or_default().into_iter().map(|token| token + "\n").collect(),
        None => script(arguments.shell),
    };
    Ok(session.terminal.print(text)?)
}

fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::definition(), "provhost", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    match shell {
        Shell::Bash => script + BASH,
        Shell::Fish => script + FISH,
        Shell::Zsh => with_zsh_tokens(&script),
        _ => script,
    }
}

/// Has zsh complete each argument named `token` with our function. The script's first line has to stay first.
fn with_zsh_tokens(script: &str) -> String {
    let mut changed = String::new();
    for (index, line) in script.lines().enumerate() {
        if line.trim_start_matches(['\'', ':']).starts_with("token -- ") {
            changed += &line.replace(":_default'", ":_provhost_tokens'");
        } else {
            changed += line;
        }
        changed += "\n";
        if index == 0 {
            changed += ZSH;
        }
    }
    changed
}

/// Returns the tokens that complete the last word of a command line, or `None` if no token belongs there.
fn tokens_for(global: &GlobalArgs, line: &str) -> Option<BTreeSet<String>> {
    let mut words = shell_words::split(&format!("{line}{CURSOR}")).ok()?;
    let typed = words.pop()?.strip_suffix(CURSOR)?.to_owned();
    if typed.starts_with('-') {
        return None;
    }
    words.push(CURSOR.into());
    // The line may start with other commands, or with variables.
    let start = words.iter().position(|word| word.rsplit('/').next() == Some("provhost")).unwrap_or(0);
    let matches = Cli::definition().ignore_errors(true).try_get_matches_from(&words[start..]).ok()?;
    let (command, arguments) = matches.subcommand()?;
    if value::<String>(arguments, "token")? != CURSOR {
        return None;
    }

    let mut global = global.clone();
    for level in [&matches, arguments] {
        global.plugin_dir.extend(level.get_many::<PathBuf>("plugin_dir").into_iter().flatten().cloned());
    }
    let session = Session::new(&global);
    let host = session.host().ok()?;
    let providers = match value::<PluginSpec>(arguments, "spec").or(value(arguments, "provider")) {
        Some(spec) => vec![spec.clone()],
        None => providers_for(host, &typed),
    };
    let mut tokens = BTreeSet::new();
    for spec in providers {
        if let Some(schema) = known_schema(host, &spec) {
            tokens.extend(matching_tokens(&schema, &spec, command, &typed));
        }
    }
    Some(tokens)
}

/// Returns an argument's value, if this command has that argument and it was given.
fn value<'a, T: Clone + Send + Sync + 'static>(arguments: &'a ArgMatches, name: &str) -> Option<&'a T> {
    arguments.try_get_one(name).ok()?
}

/// Returns each installed provider that may have a token which starts with `typed`.
fn providers_for(host: &Host, typed: &str) -> Vec<PluginSpec> {
    let mut providers = Vec::new();
    for found in host.installed() {
        let spec = PluginSpec::new(found.kind, bare_name(&found.name));
        // Up to the first underscore or colon, the text may still be the start of a prefix or of a provider's name.
        let may_match = typed.contains(&spec.name) || !typed.contains(['_', ':']) || typed.starts_with("provider:");
        if may_match && !providers.contains(&spec) {
            providers.push(spec);
        }
    }
    providers
}

fn known_schema(host: &Host, spec: &PluginSpec) -> Option<Schema> {
    if host.locate(spec).ok()?.via == Via::BuiltIn {
        return host.schema(&host.begin().ok()?, spec).ok();
    }
    host.cached_schema(spec).ok()?
}

fn matching_tokens(schema: &Schema, spec: &PluginSpec, command: &str, typed: &str) -> Vec<String> {
    let takes_any_kind = matches!(command, "describe" | "schema");
    let mut matching = Vec::new();
    for kind in KINDS.iter().filter(|kind| takes_any_kind || kind.commands.contains(&command)) {
        for token in kind.tokens(schema, spec) {
            match kind.short_form(&token) {
                Some(short) if short.starts_with(typed) => matching.push(short.to_owned()),
                _ if token.starts_with(typed) => matching.push(token),
                _ => {}
            }
        }
    }
    // The shell puts these on the command line as they are.
    matching.retain(|token| token.chars().all(|char| char.is_ascii_alphanumeric() || "_-.:/".contains(char)));
    matching
}
