//! How a case reads and changes each kind of server, without going through a provider.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::production::servers::{Helm, Kubernetes, Moto, Postgres, Server, Vault};
use crate::support::Lab;

pub trait Backend: Server {
    /// Says where to find a resource.
    type Object: DeserializeOwned + Sync;
    /// A change to the server.
    type Request: DeserializeOwned + Sync;

    /// Returns what the server holds for the resource with this id, or `None` if it does not exist.
    fn fetch(&self, object: &Self::Object, id: &str) -> Option<Json>;

    fn send(&self, request: &Self::Request, id: &str);

    /// Writes the files that the inputs name.
    fn write_files(&self, _lab: &Lab) {}
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    object: String,
    patch: Json,
}

impl Backend for Kubernetes {
    /// A name such as `configmap/settings`.
    type Object = String;
    type Request = Patch;

    fn fetch(&self, object: &String, _id: &str) -> Option<Json> {
        self.get(object)
    }

    fn send(&self, request: &Patch, _id: &str) {
        self.patch(&request.object, &request.patch);
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartUpgrade {
    release: String,
    chart_version: String,
}

impl Backend for Helm {
    /// The name of a release.
    type Object = String;
    type Request = ChartUpgrade;

    fn fetch(&self, release: &String, _id: &str) -> Option<Json> {
        let config_map = self.cluster.get(&format!("configmap/{release}"));
        let status = self.status(release);
        if config_map.is_none() && status.is_none() {
            return None;
        }
        Some(json!({"config_map": config_map, "release": status}))
    }

    fn send(&self, request: &ChartUpgrade, _id: &str) {
        self.upgrade(&request.release, &request.chart_version);
    }

    fn write_files(&self, lab: &Lab) {
        Helm::write_chart(lab, Helm::CHART_VERSION);
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VaultWrite {
    path: String,
    data: Json,
}

impl Backend for Vault {
    /// An API path.
    type Object = String;
    type Request = VaultWrite;

    fn fetch(&self, path: &String, _id: &str) -> Option<Json> {
        self.read(path)
    }

    fn send(&self, request: &VaultWrite, _id: &str) {
        self.write(&request.path, &request.data);
    }
}

impl Backend for Postgres {
    /// A query for one row.
    type Object = String;
    /// Statements.
    type Request = String;

    fn fetch(&self, query: &String, _id: &str) -> Option<Json> {
        self.row(query)
    }

    fn send(&self, statements: &String, _id: &str) {
        self.execute(statements);
    }
}

/// A call by its names in boto3. In the parameters, `$ID` stands for the resource's id.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsCall {
    service: String,
    operation: String,
    parameters: Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsObject {
    call: AwsCall,
    /// The error code that means that the resource does not exist.
    missing: String,
}

impl AwsCall {
    fn send(&self, moto: &Moto, id: &str) -> Result<Json, String> {
        let parameters = self.parameters.to_string().replace("$ID", id);
        moto.call(&self.service, &self.operation, &parameters.parse().unwrap())
    }
}

impl Backend for Moto {
    type Object = AwsObject;
    type Request = AwsCall;

    fn fetch(&self, object: &AwsObject, id: &str) -> Option<Json> {
        match object.call.send(self, id) {
            Ok(found) => Some(found),
            Err(code) => {
                assert_eq!(code, object.missing);
                None
            }
        }
    }

    fn send(&self, request: &AwsCall, id: &str) {
        request.send(self, id).unwrap();
    }
}
