//! Runs a command on a pseudo-terminal, as a person would.
#![allow(dead_code, reason = "each binary uses a part")]

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::{Seen, signal};

/// Returns the two sides of a new terminal: the person's, and the program's.
pub fn open_terminal() -> (File, OwnedFd) {
    let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
    let name = ptsname(&controller, Vec::new()).unwrap().into_string().unwrap();
    let terminal = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    (controller.into(), terminal)
}

/// A command whose three streams are a terminal.
pub struct OnTerminal {
    child: Child,
    keyboard: File,
    screen: Arc<Seen<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl OnTerminal {
    pub fn start(mut command: Command) -> OnTerminal {
        let (keyboard, terminal) = open_terminal();
        command.env("TERM", "xterm").stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap());
        let child = command.stderr(terminal).spawn().unwrap();
        let screen = Arc::new(Seen::default());
        let mut output = keyboard.try_clone().unwrap();
        let shown = screen.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            // Reading ends with an error, once the other side is closed.
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.push(buffer[..length].to_vec());
            }
        });
        OnTerminal { child, keyboard, screen, reader }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.screen.wait_all(|parts| String::from_utf8_lossy(&parts.concat()).contains(text).then_some(()));
    }

    pub fn type_in(&mut self, text: &str) {
        self.keyboard.write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, number: Signal) {
        signal(self.child.id(), number);
    }

    /// Returns the exit status, and all that was shown.
    pub fn finish(mut self) -> (Option<i32>, String) {
        let status = self.child.wait().unwrap();
        self.reader.join().unwrap();
        (status.code(), String::from_utf8_lossy(&self.screen.all().concat()).into())
    }
}
