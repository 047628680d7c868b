//! A Pulumi provider that does no work, so that what a benchmark measures is its host.
//!
//! Any function gives its arguments back unread, except `idle:index:wait`, which is answered at Cancel. It announces
//! itself `IDLE_START_MS` after it began.

mod pb {
    include!(concat!(env!("OUT_DIR"), "/pb/mod.rs"));
}

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use grpcio::*;
use parking_lot::Mutex;
use pb::provider::*;
use protobuf::Message;
use protobuf::well_known_types::empty::Empty;

static WAITING: Mutex<Vec<UnarySink<InvokeResponse>>> = Mutex::new(Vec::new());

fn serve<Q: Message, R: Message>(
    service: ServiceBuilder,
    name: &str,
    answer: fn(&RpcContext<'_>, Q, UnarySink<R>),
) -> ServiceBuilder {
    let name = format!("/pulumirpc.ResourceProvider/{name}").leak();
    let (req_mar, resp_mar) = (Marshaller { ser: pb_ser, de: pb_de }, Marshaller { ser: pb_ser, de: pb_de });
    let method = Method { ty: MethodType::Unary, name, req_mar, resp_mar };
    service.add_unary_handler(&method, move |cx, request, sink| answer(&cx, request, sink))
}

fn send<R>(cx: &RpcContext<'_>, sink: UnarySink<R>, response: R) {
    let sent = sink.success(response);
    cx.spawn(async { drop(sent.await) });
}

fn main() {
    let began = Instant::now();
    let mut service = serve(ServiceBuilder::new(), "Handshake", |cx, _: Empty, sink| {
        send(
            cx,
            sink,
            ProviderHandshakeResponse { accept_secrets: true, accept_resources: true, ..Default::default() },
        );
    });
    for name in ["GetPluginInfo", "Configure"] {
        service = serve(service, name, |cx, _: Empty, sink| send(cx, sink, Empty::new()));
    }
    service = serve(service, "CheckConfig", |cx, request: CheckRequest, sink| {
        send(cx, sink, CheckResponse { inputs: request.news, ..Default::default() });
    });
    service = serve(service, "GetSchema", |cx, _: Empty, sink| {
        let schema = r#"{"name": "idle", "functions": {"idle:index:echo": {}, "idle:index:wait": {}}}"#;
        send(cx, sink, GetSchemaResponse { schema: schema.into(), ..Default::default() });
    });
    service = serve(service, "Invoke", |cx, request: InvokeRequest, sink| match request.tok.as_str() {
        "idle:index:wait" => {
            WAITING.lock().push(sink);
            eprintln!("waiting");
        }
        _ => send(cx, sink, InvokeResponse { return_: request.args, ..Default::default() }),
    });
    service = serve(service, "Cancel", |cx, _: Empty, sink| {
        WAITING.lock().drain(..).for_each(|waiting| send(cx, waiting, InvokeResponse::new()));
        send(cx, sink, Empty::new());
    });

    let environment = Arc::new(Environment::new(1));
    let settings = ChannelBuilder::new(environment.clone()).max_receive_message_len(-1).reuse_port(false).build_args();
    let builder = ServerBuilder::new(environment).channel_args(settings).requests_slot_per_cq(64);
    let mut server = builder.register_service(service.build()).build().expect("a server");
    let port = server.add_listening_port("127.0.0.1:0", ServerCredentials::insecure()).expect("a port");
    server.start();
    let delay = std::env::var("IDLE_START_MS").map_or(0, |text| text.parse().expect("a number"));
    thread::sleep(Duration::from_millis(delay).saturating_sub(began.elapsed()));
    println!("{port}");
    loop {
        thread::park();
    }
}
