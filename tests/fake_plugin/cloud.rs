//! The objects that both fakes manage: JSON files at `FAKE_CLOUD/REGION/ID`, which a test can read and change.
//!
//! A create, update or delete has two stages in a script. `Create` comes before the object is made and `Created` after,
//! and likewise `Updated` and `Deleted`.

use std::path::PathBuf;
use std::{env, fs};

use parking_lot::Mutex;
use serde_json::Value;

/// From the provider's configuration.
static REGION: Mutex<String> = Mutex::new(String::new());

pub fn is_in_use() -> bool {
    env::var_os("FAKE_CLOUD").is_some()
}

pub fn configure(config: &Value) {
    *REGION.lock() = config["region"].as_str().unwrap_or("home").into();
}

fn path(id: &str) -> PathBuf {
    let folder = PathBuf::from(env::var_os("FAKE_CLOUD").expect("FAKE_CLOUD is set")).join(&*REGION.lock());
    fs::create_dir_all(&folder).expect("a writable cloud");
    folder.join(id)
}

/// Returns the new object's id, which is its `name` if it has one. A name that is taken is an error.
pub fn create(object: &Value) -> Result<String, String> {
    let generated = || format!("thing-{}", std::time::UNIX_EPOCH.elapsed().expect("a clock").as_nanos());
    let id = object["name"].as_str().map_or_else(generated, String::from);
    if read(&id).is_some() {
        return Err(format!("{id} already exists"));
    }
    write(&id, object);
    Ok(id)
}

pub fn read(id: &str) -> Option<Value> {
    Some(fs::read_to_string(path(id)).ok()?.parse().expect("an object is JSON"))
}

/// Nulls and empty lists are not stored, so that an object looks the same from either ecosystem.
pub fn write(id: &str, object: &Value) {
    let mut object = object.clone();
    let is_set = |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    object.as_object_mut().expect("an object").retain(|key, value| key != "id" && is_set(value));
    fs::write(path(id), object.to_string()).expect("a writable cloud");
}

pub fn delete(id: &str) {
    let _ = fs::remove_file(path(id));
}
