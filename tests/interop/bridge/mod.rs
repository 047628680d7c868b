//! Providers inside Pulumi's Terraform bridge, which is how most of Pulumi's are made.
//!
//! The fixture in `provider/` keeps its resources in a folder. Most tests take the same steps with `provhost` and
//! with `pulumi`, each in a cloud of its own, and require the same calls and the same objects in both.

mod archives;
mod captured;
mod depot;
mod failures;
mod lifecycle;
mod mock;
mod pair;
mod recordings;
mod schema;
mod spelling;
mod upgrades;

const SDK_BUCKET: &str = "depot:sdk:Bucket";
const FRAMEWORK_BUCKET: &str = "depot:framework:Bucket";

/// Makes two tests of each function that takes a bucket's type: one for each half of the bridge.
macro_rules! test_both_buckets {
    ($($function:ident),+ $(,)?) => {$(
        mod $function {
            #[test]
            fn sdk() {
                super::$function(crate::bridge::SDK_BUCKET);
            }

            #[test]
            fn framework() {
                super::$function(crate::bridge::FRAMEWORK_BUCKET);
            }
        }
    )+};
}
use test_both_buckets;
