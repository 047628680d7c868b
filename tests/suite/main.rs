//! The library and the command, against one scriptable plugin. One binary, because each links the C++ core.

#[path = "../support/cli.rs"]
mod cli;
#[path = "../support/mod.rs"]
mod support;

mod attach;
mod command;
mod discovery;
mod fs;
mod inputs;
mod loading;
mod processes;
mod protocol;
mod records;
mod secrets;
mod serving;
mod stopping;
