//! What to type next. The library's errors say what is wrong and name no option; that is added here.

use provhost::Error;

pub fn hint(error: &Error) -> Option<&'static str> {
    let hint = match error {
        Error::NeedsReplacement { .. } => "allow that with --replace",
        Error::Pending { .. } => {
            "`provhost show` has what it was given. If it exists, `provhost import TYPE ID` it into this record; if not, \
             `provhost forget` drops the record, and `provhost forget --pending` only the create"
        }
        Error::Unreachable { .. } => {
            "To move it, delete it as the record is now, and create it anew. To stop tracking it, `provhost forget` the \
             record; `provhost import` can then take it over where it is"
        }
        Error::UnverifiedInputs { .. } => {
            "`provhost diff` shows the values. Give the inputs in full with --input FILE, correct them with items, or go \
             ahead with --accept-inputs"
        }
        Error::MissingWriteOnly { .. } => {
            "give each again, or drop it with --unset PATH. Some providers keep one only if its version or revision input \
             goes up too"
        }
        Error::ConfigChanged { .. } => {
            "accept that with --reconfigure. A credential may change freely once it has been stored as one, with \
             `--secret-config KEY=VALUE --reconfigure`"
        }
        Error::ProviderChanged { .. } => "install that version, or accept the newest with --upgrade",
        Error::FolderGone { .. } => "say where the folder is now with --working-dir DIR",
        Error::WrongKey { .. } => {
            "If that is lost for good, `provhost import` the resource into a new record, and remove this one. The file \
             shows the type, and the id unless that is secret"
        }
        _ => return None,
    };
    Some(hint)
}
