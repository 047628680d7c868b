//! Quotes text for a POSIX shell.
//!
//! `shell_words::quote` is not safe here. It leaves `{a,b}` bare, which becomes two words where `sh` is bash.

/// Returns the text as one word, in which nothing is expanded.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Returns the text as one word of a remote command, which has to fit on one line.
///
/// A newline is written as `$nl`, a variable that the remote shell has set to a newline.
pub(super) fn quote_remote(text: &str) -> String {
    // This closes the single quotes, adds `"$nl"`, and opens them again.
    quote(text).replace('\n', r#"'"$nl"'"#)
}

/// Returns a path as one word of a remote command, which no program takes for an option.
///
/// A leading `~/` stands for the home directory. Nothing else is expanded.
pub(super) fn quote_remote_path(path: &str) -> String {
    if path == "~" || path.starts_with("~/") {
        format!("\"$HOME\"{}", quote_remote(&path[1..]))
    } else if path.starts_with('/') {
        quote_remote(path)
    } else {
        quote_remote(&format!("./{path}"))
    }
}
