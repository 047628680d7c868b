//! One command for the remote shell. It is sent as one line of shell code, and then the bytes that the code reads.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::path::PathBuf;

/// A file below this size is read whole before its length is sent, since files in /proc give their size as 0.
pub(super) const SMALL_FILE_BYTES: u64 = 1 << 20;

/// Shell code to run on the other machine, and its input.
pub(super) struct RemoteCommand<'a> {
    /// What an error calls it, such as "the script" in "the script failed".
    pub(super) description: String,
    /// Shell code on one line. It has to read all `$n` bytes of the input, or fail.
    pub(super) code: String,
    pub(super) input: Input<'a>,
}

/// The bytes that a command reads from its stdin.
pub(super) enum Input<'a> {
    Bytes(&'a [u8]),
    /// A local file, which is read when the command is sent.
    File(PathBuf),
    /// A tar archive of small files, which is packed when the command is sent.
    Archive(Vec<Member>),
}

/// A file in an [`Input::Archive`].
pub(super) struct Member {
    pub(super) source: PathBuf,
    /// Its path in the archive.
    pub(super) name: String,
}

impl RemoteCommand<'_> {
    /// Writes the command's code and then its input to the remote shell's stdin.
    pub(super) fn send(&self, stdin: &mut PipeWriter) -> io::Result<()> {
        match &self.input {
            Input::Bytes(bytes) => self.send_with_bytes(bytes, stdin),
            Input::File(path) => self.send_with_file(File::open(path)?, stdin),
            Input::Archive(members) => self.send_with_bytes(&pack(members)?, stdin),
        }
    }

    fn send_code(&self, input_length: u64, stdin: &mut PipeWriter) -> io::Result<()> {
        stdin.write_all(format!("n={input_length}; {}\n", self.code).as_bytes())
    }

    fn send_with_bytes(&self, bytes: &[u8], stdin: &mut PipeWriter) -> io::Result<()> {
        self.send_code(bytes.len() as u64, stdin)?;
        stdin.write_all(bytes)
    }

    /// Sends the command with a file as its input. Fails if a large file changes size while it is being sent.
    fn send_with_file(&self, mut file: File, stdin: &mut PipeWriter) -> io::Result<()> {
        let mut start = Vec::new();
        (&mut file).take(SMALL_FILE_BYTES).read_to_end(&mut start)?;
        if (start.len() as u64) < SMALL_FILE_BYTES {
            return self.send_with_bytes(&start, stdin);
        }
        let length = file.metadata()?.len().max(SMALL_FILE_BYTES);
        self.send_code(length, stdin)?;

        // The last byte completes the command, so it is held back until we know that the file ends there.
        let mut contents = start.chain(file);
        let sent = io::copy(&mut (&mut contents).take(length - 1), stdin)?;
        let mut rest = Vec::new();
        // Exactly one byte should be left. Asking for two shows whether the file has grown.
        if sent < length - 1 || contents.take(2).read_to_end(&mut rest)? != 1 {
            return Err(io::Error::other("the file changed while it was being sent"));
        }
        stdin.write_all(&rest)
    }
}

/// Returns the bytes of an [`Input::Archive`].
fn pack(members: &[Member]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for Member { source, name } in members {
        let contents = fs::read(source)?;
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(contents.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, name, contents.as_slice())?;
    }
    archive.into_inner()
}

/// Returns shell code that reads a command's input into a file, and fails unless all of it arrived.
pub(super) fn receive_input_code(quoted_file: &str) -> String {
    // BSD's `head` refuses to read zero bytes.
    let read_input = "{ [ $n = 0 ] || head -c $n; }";
    // Only the owner may read a new file. The parentheses keep that umask from applying to later commands.
    let write_file = format!("(umask 077; {read_input} >{quoted_file})");
    let check_length = format!("[ $(wc -c <{quoted_file}) -eq $n ]");
    format!("{write_file} && {check_length}")
}
