//! An action is a mutation.

use provhost::props;

use super::Hotel;
use crate::support::*;

#[test]
fn an_action_runs_once_and_only_by_its_own_command() {
    for hotel in Hotel::both() {
        hotel.cli("invoke hotel_ring room=a").fails(1, &["that is an action"]);
        hotel.cli("invoke action.hotel_ring room=a").fails(1, &["that is an action"]);
        hotel.cli("action hotel_ring room=a outcome=refuse").fails(1, &["Do not disturb"]);
        hotel.cli("action hotel_ring").fails(1, &["room: is required"]);
        assert_eq!(hotel.cli("action hotel_ring room=a --preview").json()["ran"], false);
        hotel.declare("data:\n  ring: {token: action.hotel_ring, inputs: {room: a}}");
        hotel.apply().fails(1, &["that is an action"]);
        assert!(hotel.noted(&["ring"]).is_empty());

        let ran = hotel.cli("action hotel_ring room=b");
        assert_eq!(ran.json()["ran"], true);
        assert_has(&ran.stderr, &["ringing b"]);
        hotel.cli("action action.hotel_ring room=c outcome=fail").fails(1, &["Nobody answers"]);
        assert_eq!(hotel.noted(&["ring"]), ["ring b", "ring c"]);
    }
}

#[test]
fn a_scenario_runs_an_action_and_imports_by_identity() {
    for hotel in Hotel::both() {
        hotel.cli("create hotel_room name=a guest=ada --state r.json").succeeds();
        let scenario = "providers: {hotel: {config: {directory: '${dir}/cloud'}}}
steps:
- {import: hotel_room, as: room, identity: {name: a}, expect: {outputs: {guest: ada}}}
- {action: hotel_ring, inputs: {room: '${room.outputs.name}'}}
- {action: hotel_ring, inputs: {room: b, outcome: refuse}, expect_error: Do not disturb}";
        hotel.lab.write("s.yaml", scenario);
        hotel.lab.cli("test s.yaml").succeeds();
        assert_eq!(hotel.noted(&["ring", "delete"]), ["ring a"]);
    }
}

#[test]
fn a_crash_leaves_an_action_uncertain_and_a_stop_waits_for_one() {
    for hotel in Hotel::both() {
        let host = hotel.builder().build().unwrap();
        let run = host.begin().unwrap();
        let provider = host.shared_provider("tf:hotel", hotel.config()).unwrap();
        let ring = |room: &str, outcome: &str| {
            provider.run_action(&run, "hotel_ring", props! { "room": room, "outcome": outcome })
        };
        assert!(!ring("a", "fail").unwrap_err().is_uncertain());
        assert!(ring("b", "crash").unwrap_err().is_uncertain());

        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| ring("c", "wait"));
            hotel.lab.heard("ringing c");
            run.stopper().stop_and_wait().unwrap();
            assert!(waiting.join().unwrap().unwrap_err().is_uncertain());
        });
        eventually("the action is cancelled", || !hotel.noted(&["hang up"]).is_empty());
        assert_eq!(hotel.noted(&["ring"]), ["ring a", "ring b", "ring c"]);
    }
}
