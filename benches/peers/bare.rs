//! grpcio's own blocking calls, with no host around them. No host that is built on it can be faster.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use grpcio::{CallOption, ChannelBuilder, Client, Environment, Marshaller, Method, MethodType, pb_de, pb_ser};
use pb::provider::{InvokeRequest, InvokeResponse};
use protobuf::Message;
use protobuf::well_known_types::empty::Empty;
use protobuf::well_known_types::struct_::{self, Struct};
use provhost::{Map, Value};

use crate::worker::ECHO;

mod pb {
    include!(concat!(env!("OUT_DIR"), "/pb/mod.rs"));
}

/// With a channel that keeps the core's thread pool, as the library has.
static ENVIRONMENT: LazyLock<Arc<Environment>> = LazyLock::new(|| {
    let environment = Arc::new(Environment::new(1));
    std::mem::forget(grpcio::Channel::lame(environment.clone(), "none"));
    environment
});

/// A configured provider. Dropping it kills it.
pub struct Bare(Child, Client);

impl Bare {
    pub fn start(plugin: &mut Command) -> Bare {
        let mut child = plugin.stdout(Stdio::piped()).spawn().unwrap();
        let channel = ChannelBuilder::new(ENVIRONMENT.clone()).enable_http_proxy(false).enable_retry(false);
        let client =
            Client::new(channel.use_local_subchannel_pool(true).connect(&format!("127.0.0.1:{}", port(&mut child))));
        let provider = Bare(child, client);
        let _: Empty = provider.call("/pulumirpc.ResourceProvider/Configure", &Empty::new());
        provider
    }

    fn call<Q: Message, R: Message + Unpin>(&self, name: &'static str, request: &Q) -> R {
        let (req_mar, resp_mar) = (Marshaller { ser: pb_ser, de: pb_de }, Marshaller { ser: pb_ser, de: pb_de });
        let method = Method { ty: MethodType::Unary, name, req_mar, resp_mar };
        self.1.unary_call(&method, request, CallOption::default()).unwrap()
    }

    /// Makes calls with empty messages, such as `Handshake`.
    pub fn call_empty(&self, methods: &[&'static str]) {
        for method in methods {
            let _: Empty = self.call(method, &Empty::new());
        }
    }

    pub fn invoke(&self, request: &InvokeRequest) {
        let _: InvokeResponse = self.call("/pulumirpc.ResourceProvider/Invoke", request);
    }
}

impl Drop for Bare {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub fn encoded(args: &Map) -> InvokeRequest {
    InvokeRequest { tok: ECHO.into(), args: to_struct(args).write_to_bytes().ok(), ..Default::default() }
}

fn port(child: &mut Child) -> String {
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap()
}

fn to_struct(map: &Map) -> Struct {
    fn convert(value: &Value) -> struct_::Value {
        let mut out = struct_::Value::new();
        match value {
            Value::Map(map) => out.set_struct_value(to_struct(map)),
            Value::List(items) => out.mut_list_value().values = items.iter().map(convert).collect(),
            Value::Bool(flag) => out.set_bool_value(*flag),
            Value::Number(number) => out.set_number_value(number.as_f64().unwrap()),
            text => out.set_string_value(text.to_string()),
        }
        out
    }
    Struct { fields: map.iter().map(|(key, value)| (key.clone(), convert(value))).collect(), ..Struct::new() }
}
