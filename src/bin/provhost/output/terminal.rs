//! The command's two output streams: `print` methods write results to stdout, and `log` methods write messages to
//! stderr, where the spinner is too.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use provhost::{Error, Event, PlanDisplay, Severity, Source, Value};

use super::background_writer::BackgroundWriter;
use super::text::TextRenderer;
use crate::arguments::common::GlobalArgs;

/// How results are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// For a person.
    Text,
    /// For a script.
    Json,
}

/// Stdout, stderr and the spinner, with the options that say how to write to them. Clones share all three.
#[derive(Clone)]
pub struct Terminal {
    stdout: Arc<BackgroundWriter>,
    stderr: Arc<BackgroundWriter>,
    stdout_has_colour: bool,
    stderr_has_colour: bool,
    format: Format,
    /// Absent with `--quiet`, or if stderr cannot show one.
    spinner: Option<ProgressBar>,
    min_severity: Severity,
    show_secrets: bool,
    has_logged_an_error: Arc<AtomicBool>,
    /// Whether what plugins log counts as debug messages.
    demotes_plugin_messages: Arc<AtomicBool>,
}

impl Terminal {
    pub fn new(global: &GlobalArgs) -> Terminal {
        let has_colour = |detected: anstream::ColorChoice| match global.color {
            clap::ColorChoice::Auto => detected != anstream::ColorChoice::Never,
            clap::ColorChoice::Always => true,
            clap::ColorChoice::Never => false,
        };
        let min_severity = if global.verbose {
            Severity::Debug
        } else if global.quiet {
            Severity::Warning
        } else {
            Severity::Info
        };
        let stdout_is_terminal = io::stdout().is_terminal();
        let format = if global.text || (stdout_is_terminal && !global.json) { Format::Text } else { Format::Json };
        let spinner = if global.quiet || ProgressDrawTarget::stderr().is_hidden() { None } else { Some(new_spinner()) };
        let spinner_beside_stdout = if stdout_is_terminal { spinner.clone() } else { None };
        Terminal {
            stdout: BackgroundWriter::start(io::stdout(), spinner_beside_stdout),
            stderr: BackgroundWriter::start(io::stderr(), spinner.clone()),
            stdout_has_colour: has_colour(anstream::AutoStream::choice(&io::stdout())),
            stderr_has_colour: has_colour(anstream::AutoStream::choice(&io::stderr())),
            format,
            spinner,
            min_severity,
            show_secrets: global.show_secrets,
            demotes_plugin_messages: Arc::default(),
            has_logged_an_error: Arc::default(),
        }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Returns the number of columns, if stdout is a terminal that reports it.
    pub fn width(&self) -> Option<usize> {
        let columns = rustix::termios::tcgetwinsize(io::stdout()).ok()?.ws_col;
        if columns > 0 { Some(columns.into()) } else { None }
    }

    pub fn shows_secrets(&self) -> bool {
        self.show_secrets
    }

    pub fn has_logged_an_error(&self) -> bool {
        self.has_logged_an_error.load(Ordering::Relaxed)
    }

    /// Makes both streams drop output that nobody is reading, instead of waiting for a reader. This cannot be undone.
    pub fn limit_waiting(&self) {
        self.stdout.limit_waiting();
        self.stderr.limit_waiting();
    }

    /// Blocks until both streams have been written. Only a failure of stdout is an error.
    pub fn flush(&self) -> provhost::Result<()> {
        let _ = self.stderr.flush();
        self.stdout.flush().map_err(stdout_error)
    }

    pub fn start_spinner(&self, activity: &str) {
        if let Some(spinner) = &self.spinner {
            // Each of these calls draws, and a target that is replaced does not clear what it has drawn.
            spinner.finish_and_clear();
            spinner.set_draw_target(ProgressDrawTarget::hidden());
            spinner.reset();
            spinner.set_message("");
            spinner.set_style(spinner_style());
            spinner.unset_length();
            spinner.set_prefix(replace_control_chars(activity));
            spinner.set_draw_target(ProgressDrawTarget::stderr());
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
    }

    /// Sets the text beside the spinner. `status` is called only if there is a spinner.
    pub fn set_status(&self, status: impl FnOnce() -> String) {
        if let Some(spinner) = &self.spinner {
            spinner.set_message(status());
        }
    }

    /// Shows how many bytes of a download have arrived, until the spinner is started again.
    pub fn show_progress(&self, received: u64, total: Option<u64>) {
        let Some(spinner) = &self.spinner else { return };
        if spinner.length().is_none() {
            let template = match total {
                Some(_) => "{spinner} {prefix} {wide_bar} {bytes}/{total_bytes} {eta}",
                None => "{spinner} {prefix} {bytes}",
            };
            spinner.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        }
        spinner.set_length(total.unwrap_or(received));
        spinner.set_position(received);
    }

    pub fn clear_spinner(&self) {
        if let Some(spinner) = &self.spinner {
            spinner.finish_and_clear();
        }
    }

    /// From now on, shows what plugins log or print only with `--verbose`.
    pub fn show_plugin_messages_only_if_verbose(&self) {
        self.demotes_plugin_messages.store(true, Ordering::Relaxed);
    }

    /// Shows an event from the host or a plugin. An ephemeral status goes beside the spinner, if there is one.
    pub fn log_event(&self, event: &Event) {
        let is_demoted = event.source != Source::Host && self.demotes_plugin_messages.load(Ordering::Relaxed);
        if is_demoted && self.min_severity > Severity::Debug {
            return;
        }
        if let Some(spinner) = &self.spinner
            && event.ephemeral
            && event.severity == Severity::Info
        {
            spinner.set_message(event.message.lines().next().unwrap_or_default().to_owned());
            return;
        }
        let message = event.message.trim_end();
        let resource_type = event.urn.as_ref().map(|urn| urn.type_token());
        match event.plugin.as_deref().or(resource_type) {
            Some(source) if !source.is_empty() => self.log(event.severity, format_args!("{source}: {message}")),
            _ => self.log(event.severity, message),
        }
    }

    /// Writes a line to stderr, unless `--quiet` or the lack of `--verbose` hides its severity.
    pub fn log(&self, severity: Severity, message: impl Display) {
        if severity < self.min_severity {
            return;
        }
        if severity == Severity::Error {
            self.has_logged_an_error.store(true, Ordering::Relaxed);
        }
        let (style, label) = match severity {
            Severity::Debug => (Style::new().dimmed(), "debug: "),
            Severity::Info => (Style::new(), ""),
            Severity::Warning => (AnsiColor::Yellow.on_default().bold(), "warning: "),
            Severity::Error => (AnsiColor::Red.on_default().bold(), "error: "),
        };
        let style = if self.stderr_has_colour { style } else { Style::new() };
        let message = replace_control_chars(&message.to_string());
        let _ = self.stderr.write(format!("{style}{label}{style:#}{message}\n").as_bytes());
    }

    /// Warns of each record that a test has kept because its resource may still exist.
    pub fn warn_of_leftovers(&self, records: &[PathBuf]) {
        for record in records {
            self.log(Severity::Warning, format_args!("a resource may be left; its record is {}", record.display()));
        }
    }

    /// Writes a call's line to stderr. `--trace` asks for it, so `--quiet` does not hide it.
    pub fn trace(&self, call: &provhost::TracedCall) {
        let style = if self.stderr_has_colour { Style::new().dimmed() } else { Style::new() };
        let _ = self
            .stderr
            .write(format!("{style}trace:{style:#} {}\n", replace_control_chars(&call.to_string())).as_bytes());
    }

    /// Prints the command's one result, in the chosen format.
    pub fn print_result(&self, value: impl Into<Value>) -> provhost::Result<()> {
        if self.format == Format::Json {
            return self.print_json_result(value);
        }
        self.clear_spinner();
        self.flush()?;
        self.print(TextRenderer { show_secrets: self.show_secrets }.render(&value.into()))
    }

    /// Prints the command's one result as JSON, whatever the chosen format is.
    pub fn print_json_result(&self, value: impl Into<Value>) -> provhost::Result<()> {
        self.clear_spinner();
        self.flush()?;
        self.print(format_args!("{:#}\n", value.into().json().show_secrets(self.show_secrets)))
    }

    /// Prints the command's one result as this text, whatever the chosen format is. The text may come from a plugin.
    pub fn print_text_result(&self, text: &str) -> provhost::Result<()> {
        self.clear_spinner();
        self.flush()?;
        self.print(replace_control_chars(text))
    }

    /// Prints one of a stream of results, as one line of JSON.
    pub fn print_json_line(&self, value: impl Into<Value>) -> provhost::Result<()> {
        self.print(format_args!("{}\n", value.into().json().show_secrets(self.show_secrets)))
    }

    /// Prints a plan or a list of changes after a heading, with each line coloured by its sign.
    pub fn print_diff(&self, heading: &str, changes: PlanDisplay<'_>) -> provhost::Result<()> {
        self.print_diff_text(&format!("{heading}{}", changes.show_secrets(self.show_secrets)))
    }

    /// Prints the text of a plan, with each line coloured by its sign.
    pub fn print_diff_text(&self, text: &str) -> provhost::Result<()> {
        self.flush()?;
        self.print(style_diff(text, self.stdout_has_colour))
    }

    /// Like [`print_diff_text`](Self::print_diff_text), but to stderr. `--quiet` hides it as it would a message.
    pub fn log_diff_text(&self, severity: Severity, text: &str) {
        if severity >= self.min_severity {
            let _ = self.stderr.write(style_diff(text, self.stderr_has_colour).as_bytes());
        }
    }

    /// Writes a question to stderr, after all earlier output and with no newline. It clears the spinner.
    pub fn prompt(&self, question: &str) {
        self.clear_spinner();
        let _ = self.flush();
        let _ = self.stderr.write(question.as_bytes());
        let _ = self.stderr.flush();
    }

    /// Writes text to stdout as it is.
    pub fn print(&self, text: impl Display) -> provhost::Result<()> {
        self.stdout.write(text.to_string().as_bytes()).map_err(stdout_error)
    }
}

fn new_spinner() -> ProgressBar {
    ProgressBar::hidden().with_style(spinner_style())
}

fn spinner_style() -> ProgressStyle {
    ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}").expect("the template is valid")
}

fn style_diff(text: &str, has_colour: bool) -> String {
    let mut styled = String::new();
    for line in replace_control_chars(text).lines() {
        let style = if has_colour { diff_line_style(line) } else { Style::new() };
        styled += &format!("{style}{line}{style:#}\n");
    }
    styled
}

fn diff_line_style(line: &str) -> Style {
    match line.trim_start().split(' ').next() {
        Some("+") => AnsiColor::Green.on_default(),
        Some("-") => AnsiColor::Red.on_default(),
        Some("~") => AnsiColor::Yellow.on_default(),
        Some("-/+" | "+/-" | "!") => AnsiColor::Magenta.on_default().bold(),
        _ => Style::new(),
    }
}

fn stdout_error(kind: io::ErrorKind) -> Error {
    Error::io("write the result", &kind.into())
}

/// Makes text safe for a terminal. The library does this to plugins' messages, but not to file names and arguments.
fn replace_control_chars(text: &str) -> String {
    text.replace(|char: char| char.is_control() && !matches!(char, '\n' | '\t'), "\u{FFFD}")
}
