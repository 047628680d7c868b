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
mod local_exec;
mod processes;
mod protocol;
mod provisioners;
mod records;
mod secrets;
mod serving;
mod steps;
mod stopping;
