//! `MockProvider` against a bridged provider whose schema it follows.

use provhost::record::Target;
use provhost::testing::MockProvider;
use provhost::{Host, Value, props};

use super::depot::Depot;
use super::{FRAMEWORK_BUCKET, SDK_BUCKET};
use crate::production::mock::{Reconciler, assert_each_type_converges};
use crate::support::assert_has;

fn manage_bucket(host: &Host, lose: impl Fn()) -> Vec<String> {
    let mut user = Reconciler::new(host, Target::of(SDK_BUCKET).unwrap(), &["name", "size", "zone", "password"]);
    let bucket = |name: &str, zone: &str, size: i32| {
        Some(props! { "name": name, "zone": zone, "size": size, "password": Value::secret("hunter2") })
    };
    user.reconcile(bucket("one", "north", 1));
    user.reconcile(bucket("one", "north", 1));
    user.reconcile(bucket("one", "north", 2));
    user.reconcile(bucket("two", "south", 2));
    lose();
    user.reconcile(bucket("two", "south", 2));
    user.import_again();
    user.reconcile(None);
    user.notes
}

/// The mock is told nothing but the schema, which says what replaces a bucket.
#[test]
fn the_same_code_sees_the_same_on_the_mock_and_on_the_real_provider() {
    let depot = Depot::new();
    let real_host = depot.lab.host();
    let real = manage_bucket(&real_host, || depot.remove_object("main/two"));

    let schema = real_host.schema(&real_host.begin().unwrap(), "depot").unwrap();
    let mock = MockProvider::new(schema.clone());
    let host = depot.lab.builder().provider("depot", mock.factory()).build().unwrap();
    let mocked = manage_bucket(&host, || mock.remove(SDK_BUCKET, &mock.resources()[0].id).unwrap());
    assert_eq!(mocked, real);
    assert_has(real.join("\n"), &["size: 1 -> 2", "replace gone=false", "create gone=true", "password=[secret]"]);

    assert_each_type_converges(&depot.lab, "depot", &schema, [SDK_BUCKET, FRAMEWORK_BUCKET].into_iter());
}
