//! A chart, and a Kubernetes cluster to release it in.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::process::command;
use super::{Kubernetes, Server};
use crate::installed;
use crate::support::{Lab, Ran, Running};

const VALUES: &str = "greeting: hello\naudience: world\npassword: default-password\n";
const TEMPLATE: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  greeting: {{ .Values.greeting | quote }}
  audience: {{ .Values.audience | quote }}
  password: {{ .Values.password | quote }}
";

pub struct Helm {
    pub cluster: Arc<Kubernetes>,
}

impl Helm {
    pub const CHART_VERSION: &str = "1.0.0";

    pub fn on_shared_cluster() -> Helm {
        Helm { cluster: Kubernetes::shared() }
    }

    /// Writes the chart `greeter` into the directory of that name. A release of it is one ConfigMap with the
    /// release's name, which holds the values `greeting`, `audience` and `password`.
    pub fn write_chart(lab: &Lab, version: &str) {
        lab.write("greeter/Chart.yaml", format!("apiVersion: v2\nname: greeter\nversion: {version}\n"));
        lab.write("greeter/values.yaml", VALUES);
        lab.write("greeter/templates/configmap.yaml", TEMPLATE);
    }

    /// Returns what `helm list` says of a release, or `None` if there is no such release.
    pub fn status(&self, release: &str) -> Option<Json> {
        let filter = format!("--filter=^{release}$");
        let releases = self.run(&Lab::new(), &["list", "--all", "--output=json", &filter]).json();
        releases.get(0).cloned()
    }

    /// Upgrades a release to another version of the chart, and keeps its values.
    pub fn upgrade(&self, release: &str, chart_version: &str) {
        let lab = Lab::new();
        Helm::write_chart(&lab, chart_version);
        self.run(&lab, &["upgrade", release, "./greeter", "--reuse-values"]).succeeds();
    }

    fn run(&self, lab: &Lab, arguments: &[&str]) -> Ran {
        let mut helm = command(installed("servers/bin/helm"));
        helm.args(["--kube-apiserver", &self.cluster.url(), "--kube-token", Kubernetes::TOKEN]);
        helm.arg("--kube-insecure-skip-tls-verify").args(arguments);
        helm.current_dir(lab.path("")).env("HOME", lab.path(""));
        Running::start(&mut helm, "").finish()
    }
}

impl Server for Helm {
    fn provider(&self) -> &'static str {
        "helm"
    }

    fn config(&self) -> Json {
        json!({"kubernetes": self.cluster.config()})
    }
}
