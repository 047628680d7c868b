//! The shell code with which the `file` provisioner writes files on the other machine.
//!
//! New contents are received whole, in a temporary file or directory, and then renamed into place. So a stop or a lost
//! connection leaves each old file whole.
//!
//! In this code `$f` is a file's path, and `$t` is its temporary file. For a batch, `$d` is a directory that files go
//! into, and `$s` is the name of the temporary directory in it.

use std::collections::BTreeMap;

use super::quote::{quote_remote, quote_remote_path};
use super::remote_command::receive_input_code;

/// What [`write_batch_code`] prints, on a line of its own, if it cannot unpack its input.
pub(super) const CANNOT_UNPACK: &str = "the files cannot be unpacked";

/// Turns the signals of a lost connection into an exit, so that the trap for an exit runs.
const EXIT_ON_SIGNAL: &str = "trap 'exit 1' PIPE HUP";

/// Returns shell code that sets `$f` to a remote path.
pub(super) fn set_path_code(path: &str) -> String {
    format!("f={}", quote_remote_path(path))
}

/// Returns shell code that makes a directory, unless it exists. Its parent has to exist.
pub(super) fn make_directory_code(path: &str, mode: u32) -> String {
    format!(r#"{}; [ -d "$f" ] || mkdir -m {mode:o} "$f""#, set_path_code(path))
}

/// Returns shell code that makes those of the directories that do not exist, with one `mkdir`.
pub(super) fn make_directories_code(paths: &[String], mode: u32) -> String {
    format!("mkdir -p -m {mode:o} {}", Vec::from_iter(paths.iter().map(|path| quote_remote_path(path))).join(" "))
}

/// Returns shell code that writes a command's input to the file `$f`, after running `set_path` to set `$f`.
pub(super) fn write_file_code(set_path: &str, mode: u32) -> String {
    let steps = [
        check_destination_code(),
        // Make the temporary file next to `$f`, or else in the system's temporary directory.
        r#"t=$(mktemp "${f%/*}/.provhost-XXXXXX" 2>/dev/null || mktemp)"#.into(),
        format!(r#"trap 'rm -f "$t"' EXIT && {EXIT_ON_SIGNAL}"#),
        receive_input_code(r#""$t""#),
        move_into_place_code(mode),
    ];
    // The steps run in a subshell, so that `exit` and the traps apply to this command alone.
    format!("{set_path}; ({})", steps.join(" && "))
}

/// Returns shell code that writes files of one mode, which has to let their owner read them.
///
/// Its input is a tar archive. The file `a/x` is unpacked as `ROOT/a/STAGING_NAME/x`, and then moved up one level. So it
/// is on the right file system, and inherits the right group. The result is that of [`write_file_code`] for each file,
/// but it usually takes one `mv` for each directory.
pub(super) fn write_batch_code(
    root: &str,
    staging_name: &str,
    names_by_directory: &BTreeMap<String, Vec<&str>>,
    mode: u32,
) -> String {
    let give_up = format!("{{ echo; echo '{CANNOT_UNPACK}'; exit 1; }}");
    let staging = Vec::from_iter(names_by_directory.keys().map(|path| format!("{}/$s", quote_remote_path(path))));
    // The archive is kept in the first temporary directory, under a random name that no file in it has.
    let archive = format!("{}/$s", staging[0]);
    let unpack = [
        format!("trap 'on_staging rm -rf' EXIT && {EXIT_ON_SIGNAL}"),
        "(umask 077; on_staging mkdir)".into(),
        // A default access control list overrides the umask, and could let others read the archive.
        r#"open=$(on_staging find_open) && [ -z "$open" ]"#.into(),
        receive_input_code(&archive),
        // `-m` and `-o` give the files the present time and user.
        format!("(cd -P {} && tar -xmof -) <{archive}", quote_remote_path(root)),
        "on_staging set_modes".into(),
    ];
    let mut steps = vec![
        format!("s={staging_name}"),
        // This runs a command with every temporary directory as its arguments.
        format!(r#"on_staging() {{ "$@" {}; }}"#, staging.join(" ")),
        r#"find_open() { find "$@" -prune ! -perm 700 ! -perm 2700; }"#.into(),
        format!(r#"set_modes() {{ find "$@" -type f -exec chmod {mode:o} {{}} +; }}"#),
        define_move_files_code(&give_up, mode),
        format!("{} || {give_up}", unpack.join(" && ")),
    ];
    for (directory, names) in names_by_directory {
        let names = Vec::from_iter(names.iter().map(|name| quote_remote(name)));
        steps.push(format!("d={}; move_files {}", quote_remote_path(directory), names.join(" ")));
    }
    format!("({})", steps.join("; "))
}

/// Returns the definition of the shell function `move_files`, which moves the files that it is given from `$d/$s` to
/// `$d`, or exits.
fn define_move_files_code(give_up: &str, mode: u32) -> String {
    let has_old = r#"if [ -e "$d/$name" ] || [ -h "$d/$name" ]; then has_old=1; fi"#;
    let look_at_files = format!(r#"has_old=; for name; do [ -f "$d/$s/$name" ] || {give_up}; {has_old}; done"#);
    let move_all = concat!(
        r#"(cd -P "$d" || exit; if [ "$has_old" ]; then "#,
        // One `mv` is right only if each old file has the owner, group, type and mode of the first new one.
        r#"found=$(stat -c %u:%g:%f -- "$s/$1" "$@"); [ "$found" ] || exit; "#,
        r#"new=; for each in $found; do [ "$each" = "${new:=$each}" ] || exit; done; "#,
        r#"fi; cd "./$s" && exec mv -f -- "$@" ..) 2>/dev/null"#,
    );
    // `mv` may have moved some of the files before it failed.
    let move_each = format!(
        r#"for name; do f=$d/$name; t=$d/$s/$name; [ ! -e "$t" ] || {{ {} && {}; }} || exit; done"#,
        check_destination_code(),
        move_into_place_code(mode),
    );
    format!("move_files() {{ {look_at_files}; {move_all} || {move_each}; }}")
}

/// Returns shell code that exits with a message unless `$f` is a regular file, or can become one.
fn check_destination_code() -> String {
    let fail_if = |test: &str, message: &str| format!(r#"if {test}; then printf '%s %s\n' {message}; exit 1; fi"#);
    let checks = [
        fail_if(r#"[ -d "$f" ]"#, r#""$f" 'is a directory'"#),
        fail_if(r#"[ -e "$f" ] && [ ! -f "$f" ]"#, r#""$f" 'is not a regular file'"#),
        // `${f%/*}` is the directory that `$f` is in.
        fail_if(r#"[ ! -d "${f%/*}/" ]"#, r#""${f%/*}" 'does not exist'"#),
    ];
    checks.join(" && ")
}

/// Returns shell code that creates or replaces `$f` with `$t`.
fn move_into_place_code(mode: u32) -> String {
    let replace = replace_file_code(mode);
    format!(r#"if [ -e "$f" ]; then {replace}; else chmod {mode:o} "$t" && mv -f "$t" "$f"; fi"#)
}

/// Returns shell code that replaces the existing file `$f` with `$t`.
///
/// The new file keeps the old one's owner and mode, with one exception: if `mode` does not let the group or others
/// read, they lose all that it does not allow. The new file is renamed into place. Where a rename cannot do all that,
/// as when `$f` is a link, the old file is overwritten instead.
fn replace_file_code(mode: u32) -> String {
    let mut removals = Vec::new();
    for (class, allowed) in [('g', (mode >> 3) & 0o7), ('o', mode & 0o7)] {
        if allowed & 0o4 == 0 {
            let write = if allowed & 0o2 == 0 { "w" } else { "" };
            let execute = if allowed & 0o1 == 0 { "x" } else { "" };
            removals.push(format!("{class}-r{write}{execute}"));
        }
    }
    // `:` is the shell's command that does nothing.
    let restrict = if removals.is_empty() { ":".into() } else { format!(r#"chmod {} "$f""#, removals.join(",")) };
    let rename = concat!(
        // The directory has to be writable, and `$f` must not be a symbolic link.
        r#"{ [ -w "${f%/*}/" ] && [ ! -h "$f" ] && "#,
        // Read the old file's owner and group, and after a space its mode.
        r#"old=$(stat -c '%u:%g %a' "$f") && "#,
        // Give those to the new file, and move it into place.
        r#"chown "${old% *}" "$t" && chmod "${old#* }" "$t" && mv -f "$t" "$f"; "#,
        "} 2>/dev/null",
    );
    let overwrite = r#"cat "$t" >"$f""#;
    format!("{restrict} && {{ {rename} || {overwrite}; }}")
}
