//! Results on stdout; everything else, and the spinner, on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use provhost::{Error, Event, Severity, Value};

use crate::args::Global;
use crate::pump::Pump;

#[derive(Clone)]
pub struct Terminal {
    stdout: Arc<Pump>,
    stderr: Arc<Pump>,
    colour: bool,
    spinner: ProgressBar,
    spins: bool,
    least: Severity,
    show_secrets: bool,
    shown_an_error: Arc<AtomicBool>,
}

impl Terminal {
    pub fn new(global: &Global) -> Terminal {
        let colour = match global.color {
            clap::ColorChoice::Auto => anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never,
            chosen => chosen == clap::ColorChoice::Always,
        };
        let least = match (global.verbose, global.quiet) {
            (true, _) => Severity::Debug,
            (_, true) => Severity::Warning,
            _ => Severity::Info,
        };
        let style =
            ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}").expect("the template is valid");
        let spins = !global.quiet && !ProgressDrawTarget::stderr().is_hidden();
        let spinner = ProgressBar::hidden().with_style(style);
        let stdout = Pump::new(io::stdout(), Some(spinner.clone()).filter(|_| spins && io::stdout().is_terminal()));
        let stderr = Pump::new(io::stderr(), Some(spinner.clone()).filter(|_| spins));
        Terminal {
            stdout,
            stderr,
            colour,
            spinner,
            spins,
            least,
            show_secrets: global.show_secrets,
            shown_an_error: Arc::default(),
        }
    }

    /// From now on, output that nobody is reading is dropped rather than waited for.
    pub fn hurry(&self) {
        [&self.stdout, &self.stderr].into_iter().for_each(|pump| pump.hurry());
    }

    /// Blocks until all that was said has been written. The error is stdout's.
    pub fn flush(&self) -> provhost::Result<()> {
        let _ = self.stderr.drain();
        self.stdout.drain().map_err(unwritable)
    }

    pub fn begin(&self, activity: &str) {
        if self.spins {
            self.spinner.set_prefix(harmless(activity));
            self.spinner.set_draw_target(ProgressDrawTarget::stderr());
            self.spinner.enable_steady_tick(Duration::from_millis(100));
        }
    }

    pub fn end(&self) {
        self.spinner.finish_and_clear();
    }

    pub fn event(&self, event: &Event) {
        if event.ephemeral && self.spins && event.severity == Severity::Info {
            return self.spinner.set_message(event.message.lines().next().unwrap_or_default().to_owned());
        }
        let subject =
            event.plugin.as_deref().or(event.urn.as_ref().map(|urn| urn.type_token())).filter(|name| !name.is_empty());
        let subject = subject.map(|name| format!("{name}: ")).unwrap_or_default();
        self.say(event.severity, format_args!("{subject}{}", event.message.trim_end()));
    }

    pub fn say(&self, severity: Severity, message: impl Display) {
        let (style, label) = match severity {
            _ if severity < self.least => return,
            Severity::Debug => (Style::new().dimmed(), "debug: "),
            Severity::Info => (Style::new(), ""),
            Severity::Warning => (AnsiColor::Yellow.on_default().bold(), "warning: "),
            Severity::Error => (AnsiColor::Red.on_default().bold(), "error: "),
        };
        self.shown_an_error.fetch_or(severity == Severity::Error, Ordering::Relaxed);
        let style = if self.colour { style } else { Style::new() };
        let _ = self.stderr.push(format!("{style}{label}{style:#}{}\n", harmless(&message.to_string())).as_bytes());
    }

    pub fn has_shown_an_error(&self) -> bool {
        self.shown_an_error.load(Ordering::Relaxed)
    }

    /// Prints the command's one result.
    pub fn result(&self, value: impl Into<Value>) -> provhost::Result<()> {
        self.end();
        self.flush()?;
        self.write_result(format_args!("{:#}\n", value.into().json().show_secrets(self.show_secrets)))
    }

    /// Prints one of a stream of results.
    pub fn result_line(&self, value: impl Into<Value>) -> provhost::Result<()> {
        self.write_result(format_args!("{}\n", value.into().json().show_secrets(self.show_secrets)))
    }

    pub fn write_result(&self, text: impl Display) -> provhost::Result<()> {
        self.stdout.push(text.to_string().as_bytes()).map_err(unwritable)
    }
}

fn unwritable(kind: io::ErrorKind) -> Error {
    Error::Io { action: "write the result".into(), kind, message: kind.to_string() }
}

/// The library has done this to what plugins say, but not to file names and arguments.
fn harmless(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{FFFD}")
}
