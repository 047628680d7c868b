//! Plays a Pulumi program. The fake language runtime only says where the monitor is, and waits to be told to end.

use futures_executor::block_on;
use grpcio::*;
use protobuf::Message;
use provhost::query::{Query, Running};
use provhost::{Host, Project, Run};
use serde_json::Value as Json;

use crate::support::{Lab, eventually};

#[path = "../fake_plugin/structs.rs"]
pub mod structs;

pub mod pb {
    include!(concat!(env!("OUT_DIR"), "/pb/mod.rs"));
}

use pb::monitor::*;

pub struct Program(Client);

impl Lab {
    /// The project `shop`, in the language `lang`, which follows this script as well.
    pub fn with_project(self, script: &str) -> Lab {
        self.write("Pulumi.yaml", "name: shop\nruntime: lang\n");
        self.install_at("plugins/pulumi-language-lang", &format!("{script} Run:await-file={}", self.text("end")));
        self
    }

    pub fn query(&self, host: &Host) -> Query {
        let project = Project::open(self.path("")).unwrap();
        let stack = host.stack(&project, None).unwrap();
        Query::new(project, stack)
    }

    pub fn play<'a>(&self, query: Query, host: &'a Host, run: &'a Run) -> (Running<'a>, Program) {
        let earlier = self.calls("Run").len();
        let running = query.start(host, run).unwrap();
        let program = self.join(earlier, &running);
        (running, program)
    }

    /// Waits for the runtime to be asked for one more program than `earlier`.
    pub fn join<T>(&self, earlier: usize, running: &Running<'_, T>) -> Program {
        eventually("the program starts", || self.calls("Run").len() > earlier || running.is_finished());
        let request = self.calls("Run").into_iter().nth(earlier).expect("the query ended before its program began");
        let channel = ChannelBuilder::new(Environment::new(1).into()).enable_http_proxy(false);
        Program(Client::new(channel.connect(request["monitor"].as_str().unwrap())))
    }

    pub fn end_program(&self) {
        self.write("end", "");
    }
}

/// Gives the status's message.
pub type Answer<T> = std::result::Result<T, String>;

impl Program {
    /// Sends the request now. The result waits for its answer.
    pub fn begin<Q: Message, R: Message + Unpin>(
        &self,
        name: &str,
        request: &Q,
    ) -> impl FnOnce() -> Answer<R> + use<Q, R> {
        let method = Method {
            ty: MethodType::Unary,
            name: format!("/pulumirpc.ResourceMonitor/{name}").leak(),
            req_mar: Marshaller { ser: pb_ser, de: pb_de },
            resp_mar: Marshaller { ser: pb_ser, de: pb_de },
        };
        let call = self.0.unary_call_async(&method, request, CallOption::default()).unwrap();
        move || {
            block_on(call).map_err(|error| match error {
                Error::RpcFailure(status) => status.message().into(),
                other => other.to_string(),
            })
        }
    }

    pub fn begin_invoke(&self, request: ResourceInvokeRequest, args: Json) -> impl FnOnce() -> Answer<Json> + use<> {
        let call = self.begin("Invoke", &ResourceInvokeRequest { args: structs::write(&args), ..request });
        move || {
            let response: ResourceInvokeResponse = call()?;
            response
                .failures
                .first()
                .map_or(Ok(structs::read(&response.return_)), |failure| Err(failure.property.clone()))
        }
    }

    pub fn invoke(&self, token: &str, args: Json) -> Answer<Json> {
        self.begin_invoke(function(token), args)()
    }

    pub fn register(&self, request: RegisterResourceRequest) -> Answer<RegisterResourceResponse> {
        self.begin("RegisterResource", &request)()
    }

    pub fn export(&self, outputs: Json) {
        let urn = self.register(resource("pulumi:pulumi:Stack", "shop-dev")).unwrap().urn;
        let request = RegisterResourceOutputsRequest { urn, outputs: structs::write(&outputs), ..Default::default() };
        let _: protobuf::well_known_types::empty::Empty = self.begin("RegisterResourceOutputs", &request)().unwrap();
    }
}

pub fn function(token: &str) -> ResourceInvokeRequest {
    ResourceInvokeRequest { tok: token.into(), ..Default::default() }
}

pub fn resource(token: &str, name: &str) -> RegisterResourceRequest {
    RegisterResourceRequest { type_: token.into(), name: name.into(), accept_secrets: true, ..Default::default() }
}

/// The threads of this process that are running a server's handlers.
pub fn handler_threads() -> usize {
    let names = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(|task| std::fs::read(task.ok()?.path().join("comm")).ok());
    names.filter(|name| name == b"ph-handler\n").count()
}
