//! Deployments through the library, on a mock cloud of each ecosystem.

mod failures;
mod file;
mod options;
mod ordering;
mod references;

use provhost::deployment::{Deployment, DeploymentPlan, Report, ResourceSpec, StoredDeployment};
use provhost::provider::schema::Schema;
use provhost::store::MemoryStore;
use provhost::testing::{MockCall, MockProvider, Operation};
use provhost::{Host, Map, Result, Value, props};
use serde_json::json;

use crate::support::*;

/// A host whose provider `acme` has disks and tapes. A change to `zone` replaces one.
struct Cloud {
    mock: MockProvider,
    is_terraform: bool,
    plugin: &'static str,
    disk: &'static str,
    tape: &'static str,
    /// Returns a `url` that is made from its `name`.
    look_up: &'static str,
    store: MemoryStore,
    host: Host,
    lab: Lab,
}

impl Cloud {
    fn terraform() -> Cloud {
        let text = json!({"type": "string", "optional": true});
        let computed = json!({"type": "string", "computed": true});
        let secret = json!({"type": "string", "computed": true, "sensitive": true});
        let block = json!({"block": {"attributes": {
            "id": computed, "name": text, "zone": text, "note": text, "url": computed, "key": secret,
        }}});
        let schema = json!({
            "provider": {"block": {"attributes": {"region": text, "token": text}}},
            "resource_schemas": {"acme_disk": block, "acme_tape": block},
            "data_source_schemas": {"acme_disk": {"block": {"attributes": {"name": text, "url": computed}}}},
        });
        Cloud::new(schema, "tf:acme", ["acme_disk", "acme_tape", "data.acme_disk"])
    }

    fn pulumi() -> Cloud {
        let text = json!({"type": "string"});
        let inputs = json!({"name": text, "zone": text, "note": text});
        let outputs =
            json!({"name": text, "zone": text, "note": text, "url": text, "key": {"type": "string", "secret": true}});
        let resource = json!({"inputProperties": inputs, "properties": outputs});
        let function = json!({"inputs": {"properties": {"name": text}}, "outputs": {"properties": {"url": text}}});
        let schema = json!({
            "name": "acme",
            "config": {"variables": {"region": text, "token": text}},
            "resources": {"acme:index/disk:Disk": resource, "acme:index/tape:Tape": resource},
            "functions": {"acme:index/getDisk:getDisk": function},
        });
        Cloud::new(schema, "acme", ["acme:index:Disk", "acme:index:Tape", "acme:index:getDisk"])
    }

    fn new(schema: serde_json::Value, plugin: &'static str, [disk, tape, look_up]: [&'static str; 3]) -> Cloud {
        let mock = MockProvider::new(Schema::from_json(schema.to_string()).unwrap());
        mock.replace_on(disk, ["zone"]).unwrap();
        mock.answer(look_up, |inputs| Ok(props! { "url": Value::concat(["at/".into(), inputs["name"].clone()]) }))
            .unwrap();
        let lab = Lab::new();
        let host = lab.builder().provider(plugin, mock.factory()).build().unwrap();
        Cloud {
            mock,
            is_terraform: plugin != "acme",
            plugin,
            disk,
            tape,
            look_up,
            store: MemoryStore::new(),
            host,
            lab,
        }
    }

    fn both() -> [Cloud; 2] {
        [Cloud::terraform(), Cloud::pulumi()]
    }

    /// A disk that has its name as an input too, so that the mock's calls show which it is.
    fn spec(&self, name: &str, mut inputs: Map) -> ResourceSpec {
        inputs.set("name", name);
        ResourceSpec::new(self.disk, inputs)
    }

    fn disks<const N: usize>(&self, disks: [(&str, Map); N]) -> Deployment {
        disks
            .into_iter()
            .fold(Deployment::new(), |all, (name, inputs)| all.resource_with(name, self.spec(name, inputs)))
    }

    fn plan(&self, deployment: &Deployment) -> Result<DeploymentPlan<'_>> {
        deployment.plan(&self.host, &self.host.begin().unwrap(), &self.store)
    }

    /// Plans and applies, whether or not the apply succeeds.
    #[track_caller]
    fn try_apply(&self, deployment: &Deployment) -> Report {
        self.mock.take_calls();
        self.plan(deployment).unwrap().try_all(&self.host.begin().unwrap())
    }

    /// Applies, checks that nothing is left to do, and returns the mutations in their order.
    #[track_caller]
    fn apply(&self, deployment: &Deployment) -> Vec<String> {
        self.try_apply(deployment).into_result().unwrap();
        let mutations = self.mutations();
        let again = self.plan(deployment).unwrap();
        assert!(!again.has_changes(), "{again}");
        mutations
    }

    /// The mutations since the last time, each as in `Create a`.
    fn mutations(&self) -> Vec<String> {
        let is_mutation =
            |call: &MockCall| matches!(call.operation, Operation::Create | Operation::Update | Operation::Delete);
        let calls = self.mock.take_calls().into_iter().filter(is_mutation);
        calls.map(|call| format!("{:?} {}", call.operation, call.inputs["name"].as_str().unwrap())).collect()
    }

    /// The names of what is in the cloud, in order.
    fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.mock.resources().iter().map(|each| each.outputs["name"].to_string()));
        names.sort();
        names
    }

    fn outputs_of(&self, name: &str) -> Map {
        self.mock.resources().into_iter().find(|each| each.outputs["name"] == name.into()).unwrap().outputs
    }

    fn stored(&self) -> StoredDeployment<'_> {
        StoredDeployment::new(&self.host, &self.store).unwrap()
    }
}

fn is_about(name: &'static str) -> impl Fn(&MockCall) -> bool + Send + Sync + 'static {
    move |call| call.inputs["name"] == name.into()
}

/// Each resource's name and action, as in `a create`.
fn actions(plan: &DeploymentPlan<'_>) -> Vec<String> {
    plan.resources().map(|each| format!("{} {}", each.name(), each.action())).collect()
}

/// Each resource's name and status, as in `a done`.
fn statuses(report: &Report) -> Vec<String> {
    report.resources.iter().map(|(name, each)| format!("{name} {}", each.status)).collect()
}

const NONE: [&str; 0] = [];
