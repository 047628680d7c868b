//! Every kind of call is recorded, mocked and replayed, in both protocols.

use serde_json::Value as Json;

use super::Hotel;
use crate::support::*;

const CONFIG: &str = "--config-file config.json --config token=opensesame";

/// Each command, with `STATE` for the start of a file's name.
const COMMANDS: [&str; 12] = [
    "create hotel_room name=a --secret guest=incognito code=doorcode CONFIG --state STATE.json",
    "update --secret guest=anonymous code=newcode --state STATE.json",
    "move hotel_suite --state STATE.json",
    "delete --state STATE.json",
    "list hotel_room CONFIG",
    "list hotel_room CONFIG --limit 1",
    "list hotel_room prefix=bad CONFIG",
    "import hotel_room --identity name=east CONFIG --state STATE-east.json",
    "action hotel_ring room=east CONFIG",
    "action hotel_ring room=east outcome=fail CONFIG",
    "invoke ephemeral.hotel_key room=east CONFIG",
    "apply main.yaml --yes --state STATE.db",
];

fn run_all(lab: &Lab, state: &str, option: &str) -> Vec<(Option<i32>, String)> {
    let run = |words: &str| {
        let ran = lab.cli(&format!("{} {option}", words.replace("CONFIG", CONFIG).replace("STATE", state)));
        let is_meant_to_fail = words.contains("=bad") || words.contains("=fail");
        assert_eq!(ran.status, Some(i32::from(is_meant_to_fail)), "{words} {option}: {}", ran.stderr);
        let output = if is_meant_to_fail { ran.stderr } else { ran.stdout };
        // An ephemeral key's port is not recorded, so the mock makes it up.
        (ran.status, output.lines().filter(|line| !line.contains("\"port\"")).collect())
    };
    COMMANDS.map(run).into()
}

#[test]
fn every_kind_of_call_is_mocked_and_no_secret_is_recorded() {
    for hotel in Hotel::both() {
        let lab = &hotel.lab;
        lab.write("cloud/east.room", "ada");
        lab.write("cloud/west.room", "bob");
        hotel.declare(
            "data: {key: {token: ephemeral.hotel_key, inputs: {room: b}}}\n\
             resources: {room: {type: hotel_room, inputs: {name: b, guest: eve, code: '${key.outputs.value}'}}}",
        );
        let real = run_all(lab, "real", "--record calls.log");

        let log = lab.read("calls.log");
        let key = hotel.noted(&["create b"]).remove(0).split_once("code=").unwrap().1.to_owned();
        for secret in ["incognito", "anonymous", "doorcode", "newcode", "opensesame", &key, "key-", &lab.text("cloud")]
        {
            assert_lacks(&log, secret);
        }
        assert_has(&log, &[r#""port":"REDACTED BY PROVHOST #"#]);
        let lines = log.lines().map(|line| line.parse::<Json>().unwrap());
        let private = Vec::from_iter(lines.filter_map(|line| line["response"]["private"].as_str().map(String::from)));
        assert!(
            private.len() > 2 && private.iter().all(|text| text.starts_with("REDACTED BY PROVHOST #")),
            "{private:?}"
        );

        let journal = hotel.noted(&[""]);
        std::fs::remove_dir_all(lab.path("plugins")).unwrap();
        assert_eq!(run_all(lab, "mocked", "--mock calls.log"), real);
        assert_eq!(hotel.noted(&[""]), journal);
    }
}

#[test]
fn a_recording_in_one_protocol_replays_in_the_other_with_its_private_bytes() {
    let [five, six] = Hotel::both();
    five.cli("create hotel_room name=a guest=ada --state r.json --record calls.log").succeeds();
    for words in ["update guest=bob", "move hotel_suite", "delete"] {
        five.lab.cli(&format!("{words} --state r.json --record calls.log")).succeeds();
    }
    five.cli("invoke ephemeral.hotel_key room=a --record calls.log").succeeds();

    let ran = six.cli(&format!("replay {} --allow-mutations", five.lab.text("calls.log")));
    assert_has(&ran.succeeds().stdout, &["MoveResourceState hotel_suite ... ok", " 0 ignored"]);
    assert_lacks(&ran.stderr, "has not deleted");
    let changes = ["create", "update", "move", "delete", "open"];
    assert_eq!(six.noted(&changes), five.noted(&changes));
    assert_has(six.noted(&["move"]).concat(), &["floor=7"]);
    assert_eq!(six.open_keys(), 0);
}
