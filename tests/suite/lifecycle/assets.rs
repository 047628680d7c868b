//! Assets and archives are sent with a hash of their contents, and old ones as that hash alone.

use std::fs;

use provhost::value::{Archive, ArchiveSource, Asset, AssetSource};
use provhost::{Action, Error, Map, Value, props};

use crate::support::*;

fn code(source: ArchiveSource) -> Map {
    props! { "code": Archive::from(source) }
}

#[test]
fn an_edit_anywhere_in_an_archive_is_a_change() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let file = Asset::from(AssetSource::Path("src/deep/main.py".into()));
    let sources = [
        ArchiveSource::Path("src".into()),
        ArchiveSource::Uri(format!("file://{}", lab.text("src"))),
        ArchiveSource::Assets(props! { "main.py": file }),
        ArchiveSource::Assets(props! { "inner": Archive::from(ArchiveSource::Path("src".into())) }),
    ];
    for source in sources {
        lab.write("src/deep/main.py", "one");
        let made = provider.create(&run, THING, code(source.clone())).unwrap();
        let action = || provider.plan(&run, THING, Some(&made), code(source.clone())).unwrap().action();
        lab.write("src/.pulumi/state", format!("{source:?}"));
        assert_eq!(action(), Action::None, "{source:?}");
        lab.write("src/deep/main.py", "two");
        assert_eq!(action(), Action::Update, "{source:?}");
    }

    let made = provider.create(&run, THING, code(ArchiveSource::Path("src".into()))).unwrap();
    fs::rename(lab.path("src/deep/main.py"), lab.path("src/main.py")).unwrap();
    assert_eq!(provider.plan(&run, THING, Some(&made), made.inputs.clone()).unwrap().action(), Action::Update);
}

#[test]
fn an_old_asset_is_sent_as_its_hash_and_is_whole_again_afterwards() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let inputs = || code(ArchiveSource::Path("code.zip".into()));
    lab.write("code.zip", "one");
    let made = provider.create(&run, THING, inputs()).unwrap();
    assert_eq!(provider.read(&run, &made).unwrap().unwrap(), made);

    lab.write("code.zip", "two");
    let updated = provider.update(&run, &made, inputs()).unwrap();
    fs::remove_file(lab.path("code.zip")).unwrap();
    provider.delete(&run, &updated).unwrap();
    let olds = [
        ("Read", "properties"),
        ("Diff", "olds"),
        ("Diff", "old_inputs"),
        ("Update", "olds"),
        ("Delete", "properties"),
    ];
    for (method, field) in olds {
        let sent = &lab.calls(method)[0][field]["code"];
        assert!(sent["hash"].is_string() && sent["path"].is_null(), "{method} had {sent}");
    }
    assert_eq!(lab.calls("Update")[0]["properties"]["code"]["path"], "code.zip");
}

#[test]
fn a_plan_whose_asset_was_edited_is_out_of_date() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    lab.write("code.zip", "one");
    let plan = provider.plan(&run, THING, None, code(ArchiveSource::Path("code.zip".into()))).unwrap();
    lab.write("code.zip", "two");
    assert!(matches!(provider.apply(&run, plan), Err(Error::StalePlan { .. })));
    assert!(lab.calls("Create").is_empty());
}

#[test]
fn a_remote_archive_needs_its_hash() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let mut remote = Archive::from(ArchiveSource::Uri("https://example.com/code.zip".into()));
    assert_has(provider.create(&run, THING, props! { "code": remote.clone() }).unwrap_err(), &["needs the SHA-256"]);
    remote.hash = Some("ab12".into());
    let made = provider.create(&run, THING, props! { "code": remote.clone() }).unwrap();
    assert_eq!(made.outputs["code"], Value::from(remote));
}
