//! `local-exec`, in process and as a plugin.

use std::thread;
use std::time::Duration;

use provhost::{Error, Host, Map, PluginSpec, ProvisionerHandle, Run, ToSpec, Value, props};
use rustix::process::Signal;

use crate::cli::PROVHOST;
use crate::support::*;

/// A shell, its background child, an orphan, and an orphan with a process group of its own.
const TREE: &str = "echo $$; sleep 600 & echo $!; (sleep 600 & echo $!); (timeout 600 sh -c 'echo $$; echo ready; exec sleep 600' &); sleep 600";

fn specs() -> [PluginSpec; 2] {
    [
        "local-exec".to_spec(provhost::Kind::Provisioner).unwrap(),
        PluginSpec::command("local-exec", PROVHOST, ["serve", "local-exec"]),
    ]
}

fn both_ways(test: impl Fn(&Lab, &Host, &Run, &ProvisionerHandle)) {
    for spec in specs() {
        let lab = Lab::new();
        let host = lab.host();
        let run = host.begin().unwrap();
        test(&lab, &host, &run, &host.provisioner(&run, spec).unwrap());
    }
}

fn quiet(command: &str) -> Map {
    props! { "command": command, "quiet": true }
}

#[test]
fn a_command_runs_with_its_interpreter_folder_and_variables() {
    both_ways(|lab, _, run, exec| {
        let (lines, result) = apply(
            exec,
            run,
            props! { "command": "echo one; echo two >&2; echo; printf 'three\\r\\nfour\\rfive'; cat" },
        );
        result.unwrap();
        assert_eq!(
            lines[0],
            r#"Executing: ["/bin/sh" "-c" "echo one; echo two >&2; echo; printf 'three\\r\\nfour\\rfive'; cat"]"#
        );
        assert_eq!(lines[1..], ["one", "two", "", "three", "four", "five"]);

        lab.write("sub/here", "");
        let config = props! {
            "command": "$(a b)", "interpreter": ["sh", "-c", r#"echo "$1" "$N" * "$TF_PLUGIN_MAGIC_COOKIE$PULUMI_HOME""#, "-"],
            "working_dir": "sub", "environment": props! { "N": 5, "UNSET": Value::Null }, "quiet": "1",
        };
        assert_eq!(apply(exec, run, config).0, [format!("$(a b) 5 here {}", lab.text("home"))]);
    });
}

#[test]
fn what_cannot_run_says_why() {
    both_ways(|_, _, run, exec| {
        let wrong = props! { "comand": "x", "interpreter": Vec::<Value>::new(), "quiet": "perhaps" };
        assert_has(
            exec.validate(run, wrong).unwrap_err(),
            &["did you mean \"command\"", "command: is required", "quiet: must be true or false"],
        );
        exec.validate(run, props! { "command": Value::Unknown }).unwrap();
        let cases = [
            (props! { "command": Value::Unknown }, "\"command\" is still unknown"),
            (props! { "command": "" }, "command: must not be empty"),
            (props! { "command": "x", "environment": props! { "A=B": "c" } }, "cannot be a variable"),
            (props! { "command": "x", "working_dir": "absent" }, "absent is not a directory"),
            (props! { "command": "x", "interpreter": ["/no/such/shell"] }, "cannot run /no/such/shell"),
        ];
        cases.into_iter().for_each(|(config, reason)| assert_has(apply(exec, run, config).1.unwrap_err(), &[reason]));
    });
}

#[test]
fn a_failure_has_the_status_and_the_last_output_and_ends_the_tree() {
    both_ways(|_, _, run, exec| {
        let (lines, result) =
            apply(exec, run, quiet("timeout 600 sleep 600 & echo $!; seq 100000; printf boom; exit 3"));
        let error = result.unwrap_err().to_string();
        assert_has(&error, &["Apply on local-exec failed", "status 3", "100000\n  boom"]);
        assert!(lines.len() == 100_002 && error.len() < 16 << 10);
        dies(lines[0].parse().unwrap());
        assert_has(apply(exec, run, quiet("kill -TERM $$")).1.unwrap_err(), &["SIGTERM"]);
    });
}

#[test]
fn a_stop_ends_the_whole_tree() {
    both_ways(|_, _, run, exec| {
        let pids = apply_and_stop(exec, run, quiet(TREE));
        assert_eq!(pids.len(), 4);
        pids.into_iter().for_each(dies);
        assert!(matches!(apply(exec, run, quiet("true")).1, Err(Error::Stopped)));
    });
}

#[test]
fn a_stop_does_not_wait_for_a_reader_that_is_behind() {
    both_ways(|_, _, run, exec| {
        let result = exec.apply(run, quiet("echo $$; exec yes"), |line| {
            if let Ok(pid) = line.parse() {
                run.stopper().stop();
                dies(pid);
            }
            Ok(())
        });
        // A plugin's last lines may still be on their way when the grace period ends.
        let cut_off = exec.info().pid.is_some() && matches!(result, Err(Error::Aborted { .. }));
        assert!(cut_off || matches!(result, Err(Error::Stopped)), "{result:?}");
    });
}

#[test]
fn a_deadline_a_close_or_the_readers_error_ends_the_command() {
    let lab = Lab::new();
    let host = lab.host();
    let run = host.begin().unwrap();
    let (exec, command) = (host.provisioner(&run, "local-exec").unwrap(), || quiet("echo $$; sleep 600"));
    assert!(matches!(
        apply(&exec.with_timeout(Duration::from_millis(100)), &run, command()).1,
        Err(Error::Timeout { .. })
    ));
    let pid = exec.apply(&run, command(), |line| Err(Error::Invalid(line.into()))).unwrap_err();
    assert!(is_reaped(pid.to_string().parse().unwrap()));
    let close = |_: &str| {
        exec.close();
        Ok(())
    };
    assert!(matches!(exec.apply(&run, command(), close), Err(Error::Stopped)));
}

#[test]
fn the_hosts_death_ends_the_whole_tree() {
    for plugin in [String::new(), format!(" --plugin {PROVHOST}~serve~local-exec")] {
        let lab = Lab::new();
        lab.write("tree.sh", format!("exec >pids; {TREE}"));
        let command = lab.spawn(&format!("provision local-exec command=.~./tree.sh{plugin}"));
        eventually("the tree is up", || {
            std::fs::read_to_string(lab.path("pids")).is_ok_and(|pids| pids.contains("ready"))
        });
        command.signal(Signal::KILL);
        command.finish();
        assert_eq!(lab.read("pids").lines().filter_map(|pid| pid.parse().ok()).map(dies).count(), 4);
        let scratch = |entry: std::fs::DirEntry| entry.path().join("socket").exists();
        eventually("no socket is left", || !std::fs::read_dir(lab.path("")).unwrap().flatten().any(scratch));
    }
}

#[test]
fn a_background_child_of_a_command_that_succeeded_lives_on_and_may_still_print() {
    for plugin in [String::new(), format!(" --plugin {PROVHOST}~serve~local-exec")] {
        let lab = Lab::new();
        lab.write("tunnel.sh", "(until [ -e go ]; do sleep 0.01; done; seq 100000 && touch alive) & echo $!");
        let ran = lab.cli(&format!("provision local-exec command=.~./tunnel.sh quiet:=true{plugin}"));
        let pid = ran.succeeds().stdout.trim().parse().unwrap();
        assert!(is_alive(pid));
        lab.write("go", "");
        dies(pid);
        assert!(lab.path("alive").exists());
    }
}

#[test]
fn any_bytes_are_text() {
    both_ways(|_, _, run, exec| {
        let (lines, result) =
            apply(exec, run, quiet(r"printf '\377\ncaf\303'; sleep 0.05; printf '\251\n\033[2Jclear\n\377'; exit 1"));
        assert_eq!(lines, ["\u{FFFD}", "café", "clear", "\u{FFFD}"]);
        assert_has(result.unwrap_err(), &["status 1", "café"]);
        assert_eq!(apply(exec, run, quiet("head -c 5000000 /dev/zero | tr '\\0' x")).0.concat().len(), 5_000_000);
    });
}

#[test]
fn only_the_secret_is_masked_in_the_output_the_command_and_the_error() {
    both_ways(|_, _, run, exec| {
        let config = props! { "command": "echo before hunter2 $KEY after; exit 1", "environment": props! { "KEY": Value::secret("hunter2") } };
        let (lines, result) = apply(exec, run, config);
        assert_eq!(
            lines,
            [
                r#"Executing: ["/bin/sh" "-c" "echo before [secret] $KEY after; exit 1"]"#,
                "before [secret] [secret] after"
            ]
        );
        assert!(result.unwrap_err().to_string().ends_with("before [secret] [secret] after"));
    });
}

#[test]
fn no_stop_leaks_into_the_next_run() {
    for spec in specs() {
        let host = Lab::new().builder().working_dir("/").env_remove("TMPDIR").build().unwrap();
        for round in 0..20 {
            let run = host.begin().unwrap();
            let (exec, stopper) = (host.provisioner(&run, &spec).unwrap(), run.stopper());
            let stopped = round % 2 == 0 && stopper.stop() && stopper.stop();
            let (lines, result) = apply(&exec, &run, quiet("echo ran"));
            assert_eq!(
                (lines.is_empty(), matches!(result, Err(Error::Stopped)), result.is_ok()),
                (stopped, stopped, !stopped)
            );
            assert_eq!((run.finish().is_stopped(), stopper.stop()), (stopped, stopped));
        }
    }
}

/// The command leaves a child behind, so what became of that child tells which way the race really went.
#[test]
fn stop_raced_against_a_commands_end_a_thousand_times() {
    let lab = Lab::new();
    let (host, mut results) = (lab.host(), [0, 0]);
    for round in 0..1000u64 {
        let run = host.begin().unwrap();
        let (exec, (printed, pids)) =
            (host.provisioner(&run, "local-exec").unwrap(), crossbeam_channel::unbounded::<u32>());
        let (stopper, busy) = (run.stopper(), round % 50 * 20);
        let command =
            quiet(&format!("sleep 600 >&- 2>&- & echo $!; i=0; while [ $i -lt {busy} ]; do i=$((i+1)); done"));
        let (result, (child, stopped)) = thread::scope(|scope| {
            let racer = scope.spawn(|| {
                let child = pids.recv_timeout(PATIENCE).unwrap();
                thread::sleep(Duration::from_micros(round * 7919 % 2000));
                (child, stopper.stop())
            });
            (
                exec.apply(&run, command, |line| printed.send(line.parse().unwrap()).map_err(Error::failed)),
                racer.join().unwrap(),
            )
        });
        assert!(stopped && run.finish().is_stopped());
        match result {
            Ok(()) => {
                // One that had been sent SIGKILL would die rather than stop.
                signal(child, Signal::STOP);
                let state = || std::fs::read_to_string(format!("/proc/{child}/stat")).unwrap_or_default();
                eventually("it stops or dies", || state().contains(") T ") || !is_alive(child));
                assert!(is_alive(child), "round {round}: it succeeded, and yet its child was killed");
                signal(child, Signal::KILL);
            }
            Err(ref error) => assert!(matches!(error, Error::Stopped), "round {round}: {error}"),
        }
        dies(child);
        results[usize::from(result.is_ok())] += 1;
    }
    assert!(results.iter().all(|count| *count > 0), "stopped and succeeded {results:?} times: that was no race");
}

#[test]
fn the_command_prints_the_lines_and_exits_as_usual() {
    let lab = Lab::new();
    let ran = lab.cli(r#"provision local-exec command=echo~$A --secret environment:={"A":"hunter2"}"#);
    assert_eq!(
        (ran.succeeds().stdout.as_str(), ran.stderr.as_str()),
        ("Executing: [\"/bin/sh\" \"-c\" \"echo $A\"]\n[secret]\n", "")
    );
    lab.cli("provision local-exec command=exit~4").fails(1, &["status 4"]);
    lab.cli("provision local-exec command=sleep~600 --timeout 0.2").fails(1, &["timed out"]);
    lab.cli("provision nope").fails(1, &["terraform-provisioner-nope", "was not found", "which is local-exec"]);
    lab.cli("provision nope --plugin no-such-program").fails(1, &["no-such-program was not found"]);
    lab.cli("provision nope --plugin 'open").fails(2, &["not closed"]);

    let command = lab.spawn("provision local-exec command=touch~started;~sleep~600");
    eventually("it starts", || lab.path("started").exists());
    command.signal(Signal::INT);
    command.finish().fails(130, &["stopped"]);
}

#[test]
fn a_stop_while_the_command_is_being_announced_keeps_it_from_starting() {
    let lab = Lab::new();
    let host = lab.host();
    let run = host.begin().unwrap();
    // Had it been tried, this would be another error.
    let config = props! { "command": "x", "interpreter": ["/no/such/shell"] };
    let stop = |_: &str| {
        run.stopper().stop();
        Ok(())
    };
    assert!(matches!(host.provisioner(&run, "local-exec").unwrap().apply(&run, config, stop), Err(Error::Stopped)));
}

#[test]
fn an_inherited_deafness_to_sigchld_does_not_hide_the_status() {
    let mut command = std::process::Command::new("bash");
    command.args(["-c", r#"trap '' CHLD; exec "$0" provision local-exec command=true"#, PROVHOST]);
    Running::start(&mut command, "").finish().succeeds();
}
