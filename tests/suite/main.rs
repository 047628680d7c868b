//! The library and the command, against one scriptable plugin. One binary, because each links the C++ core.

#[path = "../support/cli.rs"]
mod cli;
#[path = "../support/program.rs"]
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod program;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/terminal.rs"]
mod terminal;
#[path = "../support/zoo.rs"]
mod zoo;

mod attach;
mod bench;
mod capture;
mod command;
mod compat;
mod deployments;
mod derived_schemas;
mod discovery;
mod dynamic;
mod encryption;
mod exploring;
mod frozen;
mod fs;
mod fuzz;
mod inputs;
mod layers;
mod lifecycle;
mod limits;
mod loading;
mod local_exec;
mod lock_files;
mod mock;
mod plugin_output;
mod pool;
mod processes;
mod projects;
mod protocol;
mod provisioners;
mod queries;
mod recordings;
mod records;
mod replay;
mod runs;
mod scenario_steps;
mod scenario_suites;
mod scenarios;
mod schema_cache;
mod schemas;
mod secret_scopes;
mod secrets;
mod serving;
mod sqlite_store;
mod stacks;
mod stand_ins;
mod steps;
mod stopping;
mod stores;
mod terraform_discovery;
mod text_files;
mod tfstate;
mod typed;
mod typed_providers;
mod typed_schema;
mod verify;
