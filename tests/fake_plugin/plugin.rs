//! A plugin that misbehaves to order. It shares no code with provhost but the generated messages.
//!
//! It is a Pulumi plugin, or a [`terraform`] provider if it is started as one.
//!
//! Its script is words of the form `Stage:action` or `Stage:action=argument`, where a stage is `boot` or a
//! method's name. The words come from the variable `FAKE_SCRIPT`, and for one call also from the property
//! `do`. [`actions`] lists what they can be, and any other word ends the plugin, so that a misspelt
//! one cannot make a test pass. Every call is appended to the file `FAKE_JOURNAL` as JSON.

mod actions;
mod answers;
mod cloud;
mod structs;
mod terraform;

mod pb {
    include!(concat!(env!("OUT_DIR"), "/pb/mod.rs"));
}

use std::future::poll_fn;
use std::io::Read;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::thread;

use futures_executor::block_on;
use futures_sink::Sink;
use grpcio::*;

pub static ENVIRONMENT: LazyLock<Arc<Environment>> = LazyLock::new(|| Arc::new(Environment::new(1)));

/// Every method is served as a stream of raw bytes, which looks the same on the wire as a single answer.
pub const fn method(ty: MethodType, name: &'static str) -> Method<Vec<u8>, Vec<u8>> {
    const RAW: Marshaller<Vec<u8>> = Marshaller {
        ser: |bytes, slice| {
            *slice = bytes.as_slice().into();
            Ok(())
        },
        de: |mut reader| {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).map(|_| bytes).map_err(|error| Error::Codec(error.into()))
        },
    };
    Method { ty, name, req_mar: RAW, resp_mar: RAW }
}

fn main() {
    let boot = actions::Call::performed("boot", &serde_json::Value::Null);

    let is_terraforms = std::env::var_os("TF_PLUGIN_MAGIC_COOKIE").is_some();
    let mut methods = Vec::new();
    if is_terraforms {
        methods.extend(terraform::METHODS.map(|name| ("tfplugin5.Provider", name)));
        methods.push(("plugin.GRPCController", "Shutdown"));
    } else {
        methods.extend(answers::METHODS.map(|name| ("pulumirpc.ResourceProvider", name)));
        let language = ["GetPluginInfo", "GetRequiredPlugins", "Run", "Cancel"];
        methods.extend(language.map(|name| ("pulumirpc.LanguageRuntime", name)));
        methods.extend(["GetPluginInfo", "Cancel"].map(|name| ("pulumirpc.Analyzer", name)));
    }
    let answer = if is_terraforms { terraform::answer } else { answers::answer };
    let mut service = ServiceBuilder::new();
    for (owner, name) in methods {
        let method = method(MethodType::ServerStreaming, format!("/{owner}/{name}").leak());
        service = service.add_server_streaming_handler(&method, move |_, request, sink| {
            if name == "Shutdown" {
                std::process::exit(0);
            }
            thread::spawn(move || block_on(reply(sink, answer(name, &request))));
        });
    }
    let settings = ChannelBuilder::new(ENVIRONMENT.clone()).max_receive_message_len(-1).reuse_port(false).build_args();
    let builder = ServerBuilder::new(ENVIRONMENT.clone()).channel_args(settings).requests_slot_per_cq(16);
    let mut server = builder.register_service(service.build()).build().expect("a server");
    let port = server.add_listening_port("127.0.0.1:0", ServerCredentials::insecure()).expect("a port");
    server.start();
    let usual = if is_terraforms { "1|5|tcp|127.0.0.1:PORT|grpc|\n" } else { "PORT\n" };
    print!("{}", boot.option("announce").unwrap_or(usual.into()).replace("PORT", &port.to_string()));
    actions::forever();
}

async fn reply(
    mut sink: ServerStreamingSink<Vec<u8>>,
    (messages, failure): (Vec<Vec<u8>>, Option<RpcStatus>),
) -> Result<()> {
    for message in messages {
        poll_fn(|cx| Pin::new(&mut sink).poll_ready(cx)).await?;
        Pin::new(&mut sink).start_send((message, WriteFlags::default()))?;
        poll_fn(|cx| Pin::new(&mut sink).poll_flush(cx)).await?;
    }
    match failure {
        Some(status) => sink.fail(status).await,
        None => poll_fn(|cx| Pin::new(&mut sink).poll_close(cx)).await,
    }
}
