//! The folder in which `terraform-provider-cloud` keeps its objects, and what an outsider can do there.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::fault::Call;

#[derive(Clone, Copy, Debug)]
pub struct ResourceType {
    pub name: &'static str,
    /// If not, the cloud generates ids, and several objects may have one name.
    pub id_is_name: bool,
}

pub const RESOURCE_TYPES: [ResourceType; 4] = [
    ResourceType { name: "cloud_sdk_named", id_is_name: true },
    ResourceType { name: "cloud_sdk_generated", id_is_name: false },
    ResourceType { name: "cloud_framework_named", id_is_name: true },
    ResourceType { name: "cloud_framework_generated", id_is_name: false },
];

/// A resource's inputs. A new name or zone forces a replacement.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Settings {
    pub name: String,
    pub zone: String,
    pub size: u8,
    /// Empty if the input is left out.
    #[serde(default)]
    pub color: String,
}

impl Settings {
    pub fn to_inputs(&self) -> Json {
        let mut inputs = json!({"name": self.name, "zone": self.zone, "size": self.size});
        if !self.color.is_empty() {
            inputs["color"] = json!(self.color);
        }
        inputs
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Maker {
    /// provhost or OpenTofu, through the provider.
    Host,
    Outsider,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Object {
    pub id: String,
    /// Counts the objects that the cloud has ever had. It tells apart two that had the same id.
    pub serial: usize,
    pub maker: Maker,
    pub settings: Settings,
}

/// All that a cloud has, and all that it has lost.
#[derive(Debug, PartialEq)]
pub struct Snapshot {
    /// Oldest first.
    pub objects: Vec<Object>,
    /// Each deleted object as it was at its end, in the order of deletion.
    pub deletions: Vec<Object>,
}

impl Snapshot {
    pub fn find(&self, id: &str) -> Option<&Object> {
        self.objects.iter().find(|object| object.id == id)
    }

    pub fn made_by_host(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| object.maker == Maker::Host)
    }

    pub fn next_serial(&self) -> usize {
        self.objects.len() + self.deletions.len() + 1
    }
}

/// A line of the provider's log.
#[derive(Debug, Deserialize)]
pub struct LogEntry {
    pub call: Call,
    pub stage: Stage,
    pub object: Object,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// A create or a delete has arrived. The object of a create has no id yet.
    Received,
    /// The call has changed the cloud.
    Done,
    Faulted,
}

pub struct Cloud {
    pub folder: PathBuf,
}

impl Cloud {
    pub fn new(folder: PathBuf) -> Cloud {
        fs::create_dir_all(folder.join("objects")).unwrap();
        fs::write(folder.join("deletions"), "").unwrap();
        fs::write(folder.join("calls"), "").unwrap();
        fs::write(folder.join("log"), "").unwrap();
        Cloud { folder }
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut objects: Vec<Object> = Vec::new();
        for entry in fs::read_dir(self.folder.join("objects")).unwrap() {
            let text = fs::read_to_string(entry.unwrap().path()).unwrap();
            objects.push(serde_json::from_str(&text).unwrap());
        }
        objects.sort_by_key(|object| object.serial);
        let journal = fs::read_to_string(self.folder.join("deletions")).unwrap();
        let deletions = journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Snapshot { objects, deletions }
    }

    /// Makes or changes an object behind the host's back.
    pub fn write(&self, object: &Object) {
        fs::write(self.folder.join("objects").join(&object.id), json!(object).to_string()).unwrap();
    }

    /// Deletes an object behind the host's back.
    pub fn delete(&self, object: &Object) {
        fs::remove_file(self.folder.join("objects").join(&object.id)).unwrap();
        let mut journal = File::options().append(true).open(self.folder.join("deletions")).unwrap();
        writeln!(journal, "{}", json!(object)).unwrap();
    }

    /// Returns what the provider has logged since this was last called.
    pub fn take_log(&self) -> Vec<LogEntry> {
        let text = fs::read_to_string(self.folder.join("log")).unwrap();
        fs::write(self.folder.join("log"), "").unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The names of the provider's calls since [`Cloud::forget_calls`].
    pub fn calls(&self) -> Vec<String> {
        fs::read_to_string(self.folder.join("calls")).unwrap().lines().map(String::from).collect()
    }

    /// Makes the provider count the occurrences of each call from 1 again.
    pub fn forget_calls(&self) {
        fs::write(self.folder.join("calls"), "").unwrap();
    }
}
