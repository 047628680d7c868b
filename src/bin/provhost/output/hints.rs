//! Hints that say which command or option resolves an error. The library's own messages say only what is wrong.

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
