//! Runs a Pulumi program read-only, stops it if it takes more than a minute, and prints its exports.
//!
//! `cargo run --example query -- DIRECTORY [STACK]`

use std::time::Duration;

use provhost::query::Query;
use provhost::{Error, Host, Project, Severity};

fn main() -> provhost::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let project = Project::open(arguments.next().unwrap_or(".".into()))?;
    let host = Host::builder()
        .on_event(|event, _| {
            if event.severity > Severity::Debug {
                eprintln!("{}", event.message);
            }
        })
        .build()?;
    let stack = host.stack(&project, arguments.next().as_deref())?;

    let run = host.begin()?;
    let stopper = run.stopper();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(60));
        stopper.stop();
    });
    match Query::new(project, stack).start(&host, &run)?.wait() {
        Ok(exports) => {
            for (name, value) in exports.iter() {
                println!("{name} = {value}");
            }
        }
        // A query may only read. The host refuses any resource that the program declares.
        Err(Error::Program { refused, .. }) if !refused.is_empty() => {
            println!("This is no query: it would create {}.", refused[0].name());
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
