//! Results on stdout; everything else, and the spinner, on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use provhost::{Error, Event, PlanDisplay, Severity, Value};

use crate::args::Global;
use crate::pump::Pump;
use crate::text::Text;

#[derive(Clone)]
pub struct Terminal {
    stdout: Arc<Pump>,
    stderr: Arc<Pump>,
    colours_stderr: bool,
    colours_stdout: bool,
    is_for_people: bool,
    spinner: ProgressBar,
    spins: bool,
    least: Severity,
    show_secrets: bool,
    shown_an_error: Arc<AtomicBool>,
}

impl Terminal {
    pub fn new(global: &Global) -> Terminal {
        let uses_colour = |by_default: anstream::ColorChoice| match global.color {
            clap::ColorChoice::Auto => by_default != anstream::ColorChoice::Never,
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
            colours_stderr: uses_colour(anstream::AutoStream::choice(&io::stderr())),
            colours_stdout: uses_colour(anstream::AutoStream::choice(&io::stdout())),
            is_for_people: global.text || (!global.json && io::stdout().is_terminal()),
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
        let style = if self.colours_stderr { style } else { Style::new() };
        let _ = self.stderr.push(format!("{style}{label}{style:#}{}\n", harmless(&message.to_string())).as_bytes());
    }

    pub fn has_shown_an_error(&self) -> bool {
        self.shown_an_error.load(Ordering::Relaxed)
    }

    pub fn shows_secrets(&self) -> bool {
        self.show_secrets
    }

    /// Whether results are text rather than JSON.
    pub fn is_for_people(&self) -> bool {
        self.is_for_people
    }

    /// Prints the command's one result.
    pub fn result(&self, value: impl Into<Value>) -> provhost::Result<()> {
        if !self.is_for_people {
            return self.json_result(value);
        }
        self.end();
        self.flush()?;
        self.write_result(Text { show_secrets: self.show_secrets }.render(&value.into()))
    }

    /// Prints a result that is a JSON document for anyone.
    pub fn json_result(&self, value: impl Into<Value>) -> provhost::Result<()> {
        self.end();
        self.flush()?;
        self.write_result(format_args!("{:#}\n", value.into().json().show_secrets(self.show_secrets)))
    }

    /// Prints a plan or a list of changes after a heading, with each line coloured by its sign.
    pub fn diff(&self, heading: &str, changes: PlanDisplay<'_>) -> provhost::Result<()> {
        self.flush()?;
        let mut text = String::from(heading);
        for line in harmless(&changes.show_secrets(self.show_secrets).to_string()).lines() {
            let style = match line.trim_start().split(' ').next() {
                _ if !self.colours_stdout => Style::new(),
                Some("+") => AnsiColor::Green.on_default(),
                Some("-") => AnsiColor::Red.on_default(),
                Some("~") => AnsiColor::Yellow.on_default(),
                Some("-/+" | "+/-") => AnsiColor::Magenta.on_default().bold(),
                _ => Style::new(),
            };
            text += &format!("{style}{line}{style:#}\n");
        }
        self.write_result(text)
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
    Error::io("write the result", &kind.into())
}

/// The library has done this to what plugins say, but not to file names and arguments.
fn harmless(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{FFFD}")
}
