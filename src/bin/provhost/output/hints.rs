//! Hints that say which command or option resolves an error. The library's own messages say only what is wrong.

use std::collections::HashSet;
use std::path::Path;

use provhost::Error;

/// Returns the hint to print after an error, if it has one.
pub fn hint(error: &Error) -> Option<&'static str> {
    let hint = match error {
        Error::NeedsReplacement { .. } => "allow that with --replace",
        Error::Protected { .. } => "allow that with --no-protect",
        Error::Pending { .. } => {
            "`provhost show` prints the create's inputs. If the resource exists, use `provhost import TYPE ID` on this \
             record. If not, `provhost forget` removes the record, and `provhost forget --pending` only the pending create"
        }
        Error::Unreachable { .. } => {
            "To move the resource, delete it with the record's own settings, and create it again with the new ones. To \
             stop tracking it, use `provhost forget`; `provhost import` can then take it over where it is"
        }
        Error::UnverifiedInputs { .. } => {
            "`provhost diff` shows the values. Give the inputs in full with --input FILE, correct them with items, or go \
             ahead with --accept-inputs"
        }
        Error::MissingWriteOnly { .. } => {
            "give each write-only input again, or drop it with --unset PATH. Some providers use a new value only if its \
             version or revision input is raised too"
        }
        Error::ConfigChanged { .. } => {
            "accept that with --reconfigure. A credential may change freely once it has been stored as a secret, with \
             `--secret-config KEY=VALUE --reconfigure`"
        }
        Error::ProviderChanged { lock_file: Some(_), .. } => "accept the lock file's version with --upgrade",
        Error::NotFound { suggestion: Some(_), .. } => "-v lists the places that were searched",
        Error::VersionLocked { .. } => "change the locked version with --upgrade",
        Error::ProviderChanged { .. } => "install that version, or accept the newest with --upgrade",
        Error::WorkingDirGone { .. } => "say where the directory is now with --working-dir DIR",
        Error::WrongKey { .. } => {
            "If that is lost for good, `provhost import` the resource into a new record, and remove this one. The file \
             shows the type, and the id unless that is secret"
        }
        _ => return None,
    };
    Some(hint)
}

/// Returns the command that installs a missing provider, unless another one was probably meant.
pub fn install_hint(error: &Error) -> Option<String> {
    let Error::NotFound { installable: Some(spec), suggestion: None, .. } = error else { return None };
    let name = spec.strip_prefix("tf:").unwrap_or(spec);
    // No provider has an underscore in its name, and each Terraform type has one after its provider's.
    if let Some((provider, _)) = name.split_once('_')
        && !name.contains('/')
    {
        return Some(format!("{name} looks like a type, whose provider is tf:{provider}"));
    }
    if spec.contains([':', '@']) {
        return Some(format!("`provhost install {spec}` downloads it"));
    }
    Some(format!("`provhost install {spec}` downloads it. Terraform's provider of that name is tf:{spec}"))
}

/// Returns a message for each failure of the deployment whose database is `state`. No hint is given twice.
pub fn deployment_messages(error: &Error, state: &Path) -> Vec<String> {
    let failures = match error {
        Error::Several(errors) => errors.as_slice(),
        one => std::slice::from_ref(one),
    };
    let state = quote_for_shell(&state.to_string_lossy());
    let mut given = HashSet::new();
    let mut messages = Vec::new();
    for failure in failures {
        let hint = match failure {
            Error::Step { name, source, .. } => deployment_hint(source, name, &state),
            other => deployment_hint(other, "NAME", &state),
        };
        messages.push(match hint {
            Some(hint) if given.insert(hint.clone()) => format!("{failure}\nhint: {hint}"),
            _ => failure.to_string(),
        });
    }
    messages
}

/// Like [`hint`], for an error about the resource `name` of a deployment.
fn deployment_hint(error: &Error, name: &str, state: &str) -> Option<String> {
    let forget = format!("provhost forget --state {state} {name}");
    let hint = match error {
        Error::Several(errors) => return errors.iter().find_map(|each| deployment_hint(each, name, state)),
        Error::Pending { .. } => format!(
            "`provhost show --state {state} {name}` prints the create's inputs. If the resource exists, declare {name} \
             with `options: {{import: ID}}` and apply again. If it does not, or once you have deleted it, run \
             `{forget} --pending`"
        ),
        Error::Protected { .. } => format!(
            "first apply {name} unchanged but for `options: {{protect: false}}`. To keep the resource and stop tracking \
             it, run `{forget}`"
        ),
        Error::Unreachable { .. } => format!(
            "To move the resource, delete it with the old configuration first, as `provhost destroy --state {state} \
             --only {name}` does. To stop tracking it, run `{forget}`"
        ),
        Error::ConfigChanged { .. } => {
            "accept that with --reconfigure. A credential may change freely once it has been \
             applied as `{fn::secret: VALUE}`"
                .into()
        }
        Error::MissingWriteOnly { .. } => {
            "declare each write-only input again, or drop it by setting it to null".into()
        }
        Error::StalePlan { .. } => "apply again, which makes a new plan and shows it".into(),
        Error::WorkingDirGone { .. } => "make that directory again. The database stores it relative to its own".into(),
        Error::WrongKey { .. } => "If that is lost for good, apply to a new database, with `options: {import: ID}` on \
             each resource"
            .into(),
        Error::NotFound { suggestion: None, .. } => install_hint(error)?,
        Error::ProviderChanged { .. } | Error::NotFound { .. } => hint(error)?.into(),
        _ => return None,
    };
    Some(hint)
}

/// Returns a word in a form that can be pasted into a shell.
fn quote_for_shell(word: &str) -> String {
    if word.chars().all(|char| char.is_alphanumeric() || "/._-+".contains(char)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
