use proptest::prelude::*;
use protobuf::Message;
use protobuf::well_known_types::struct_::Struct;

use super::{decode, encode};
use crate::formats::tagged::{SECRET, SIGNATURE};
use crate::props;
use crate::value::tests::{floats, seeded, values};
use crate::value::{Map, Value};

fn maps() -> impl Strategy<Value = Map> {
    prop::collection::btree_map(".{0,8}", values(floats()), 0..4).prop_map(Map::from_iter)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn maps_survive_the_wire(map in maps()) {
        prop_assert_eq!(decode(&encode(&map).unwrap()).unwrap(), map);
    }

    #[test]
    fn protobufs_own_struct_agrees(map in maps()) {
        let theirs = Struct::parse_from_bytes(&encode(&map).unwrap()).unwrap();
        prop_assert_eq!(theirs.fields.len(), map.len());
        prop_assert_eq!(decode(&theirs.write_to_bytes().unwrap()).unwrap(), map);
    }

    #[test]
    fn damaged_bytes_are_an_error_or_a_sound_map(map in maps(), damage in crate::value::tests::damage()) {
        let bytes = damage.to(encode(&map).unwrap());
        super::salvage(&bytes);
        if let Ok(read) = decode(&bytes) {
            prop_assert_eq!(decode(&encode(&read).unwrap()).unwrap(), read);
        }
    }
}

#[test]
fn nesting_without_end_is_refused_before_the_stack_runs_out() {
    let wrap = |tag: u8, inner: Vec<u8>| {
        let mut bytes = vec![tag];
        protobuf::CodedOutputStream::vec(&mut bytes).write_bytes_no_tag(&inner).unwrap();
        bytes
    };
    let value = (0..5000).fold(Vec::new(), |inner, _| wrap(super::LIST, wrap(super::MEMBER, inner)));
    assert!(decode(&wrap(super::MEMBER, wrap(super::VALUE, value))).unwrap_err().to_string().contains("100 levels"));
}

#[test]
fn every_sentinel_is_unknown_and_a_whole_result_may_be_secret() {
    let sentinels = ["1c4a061d-8072-4f0a-a4cb-0ff528b18fe7", "dd056dcd-154b-4c76-9bd3-c8f88648b5ff"];
    assert_eq!(
        decode(&encode(&props! { "a": sentinels }).unwrap()).unwrap(),
        props! { "a": [Value::Unknown, Value::Unknown] }
    );

    let outer =
        Struct::parse_from_bytes(&encode(&props! { "whole": Value::secret(props! { "a": 1 }) }).unwrap()).unwrap();
    assert_eq!(
        decode(&outer.fields["whole"].struct_value().write_to_bytes().unwrap()).unwrap(),
        props! { "a": Value::secret(1) }
    );
    assert!(
        encode(&props! { SIGNATURE: SECRET }).is_err()
            && encode(&props! { "a": props! { SIGNATURE: SECRET } }).is_err()
    );
}
