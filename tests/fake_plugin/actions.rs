//! What a script can make the plugin do. In an argument, `%XX` stands for a byte, and `$NAME` at the start
//! for the call's property of that name.

use std::io::Write;
use std::process::Command;
use std::time::Duration;
use std::{env, io, process, thread};

use grpcio::{CallOption, ChannelBuilder, Client, MethodType, RpcStatus};
use parking_lot::{Condvar, Mutex};
use protobuf::{EnumOrUnknown, Message};
use serde_json::Value;

use crate::pb::engine;

/// How many Cancel calls have come.
static CANCELS: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());
/// From Attach. Otherwise the address is the last argument.
pub static ATTACHED_ENGINE: Mutex<Option<String>> = Mutex::new(None);

/// The stages that are not the name of one of a Pulumi provider's methods.
const OTHER_STAGES: [&str; 10] = [
    "boot",
    "GetRequiredPlugins",
    "Run",
    "Created",
    "Updated",
    "Deleted",
    "Upgrade",
    "Import",
    "PlanCreate",
    "PlanDelete",
];
/// The words that [`Call::perform`] carries out.
const DEEDS: &str = "say out err err-json long-line show-env sleep hang exit await-cancels await-file ignore-sigint child \
                     detach log status set-root get-root health";
/// The words that shape an answer, of either fake, and those of Pulumi's alone.
const OPTIONS: &str = "announce fail message partial with id";
const PULUMI_OPTIONS: &str = "pad missing-key bad-input refuse accept version schema items gone replace delete-first \
                              changes copy requires bail error fail-if-cancelled raw flood no-message schema-file";

/// Appends a call to the journal, and counts it if it is a Cancel.
pub fn note(mut entry: Value) {
    entry["pid"] = process::id().into();
    if let Ok(path) = env::var("FAKE_JOURNAL") {
        let journal = std::fs::OpenOptions::new().create(true).append(true).open(path);
        journal.and_then(|mut file| file.write_all(format!("{entry}\n").as_bytes())).expect("a writable journal");
    }
    if entry["method"] == "Cancel" {
        *CANCELS.0.lock() += 1;
        CANCELS.1.notify_all();
    }
}

/// Ends the plugin unless it knows the word's stage and action.
fn require_known(word: &str) {
    let (stage, rest) = word.split_once(':').unwrap_or_default();
    let action = rest.split('=').next().unwrap_or_default();
    let is_in = |words: &str| words.split(' ').any(|known| known == action);
    let is_pulumis = env::var_os("TF_PLUGIN_MAGIC_COOKIE").is_none();
    let knows_stage = crate::answers::METHODS.contains(&stage) || OTHER_STAGES.contains(&stage);
    if !knows_stage || !(is_in(DEEDS) || is_in(OPTIONS) || (is_pulumis && is_in(PULUMI_OPTIONS))) {
        eprintln!("the script has a word that is not known: {word}");
        process::exit(64);
    }
}

/// The part of the script that applies to one call.
pub struct Call {
    stage: &'static str,
    words: Vec<(String, Vec<u8>)>,
}

impl Call {
    /// The words for one stage, whose deeds have been carried out.
    pub fn performed(stage: &'static str, properties: &Value) -> Call {
        let call = Call::new(stage, properties);
        call.perform().expect("the script can be carried out");
        call
    }

    fn new(stage: &'static str, properties: &Value) -> Call {
        let plain = |value: &Value| value["value"].as_str().or(value.as_str()).unwrap_or_default().to_owned();
        let script = format!("{} {}", env::var("FAKE_SCRIPT").unwrap_or_default(), plain(&properties["do"]));
        for word in script.split_whitespace() {
            require_known(word);
        }
        let words =
            script.split_whitespace().filter_map(|word| word.strip_prefix(stage)?.strip_prefix(':')).map(|word| {
                let (action, argument) = word.split_once('=').unwrap_or((word, ""));
                let argument =
                    argument.strip_prefix('$').map_or_else(|| unescape(argument), |key| plain(&properties[key]).into());
                (action.to_owned(), argument)
            });
        Call { stage, words: words.collect() }
    }

    /// A word that shapes the answer. The last one counts.
    pub fn option(&self, name: &str) -> Option<String> {
        self.bytes(name).map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    /// Whether the call has to fail because the plugin has been sent Cancel.
    pub fn is_cancelled(&self) -> bool {
        self.bytes("fail-if-cancelled").is_some() && *CANCELS.0.lock() > 0
    }

    /// Lays the properties in the word `with` over these.
    pub fn overlay(&self, properties: &mut Value) {
        if let Some(Value::Object(more)) = self.option("with").map(|json| json.parse().expect("JSON")) {
            for (key, value) in more {
                properties[key] = value;
            }
        }
    }

    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        self.words.iter().rfind(|(action, _)| action == name).map(|(_, argument)| argument.clone())
    }

    /// Carries out the words that are deeds, in order.
    fn perform(&self) -> io::Result<()> {
        for (action, bytes) in &self.words {
            let text = String::from_utf8_lossy(bytes);
            let number = || text.parse::<usize>().expect("a number");
            match action.as_str() {
                "say" => writeln!(io::stderr(), "in {}", self.stage)?,
                "out" => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())?,
                "err" => io::stderr().write_all(bytes)?,
                "err-json" => writeln!(io::stderr(), "{}", Value::from(&*text))?,
                "long-line" => writeln!(io::stdout(), "{}", "x".repeat(number()))?,
                "show-env" => writeln!(io::stderr(), "{text}={}", env::var(&*text).unwrap_or_default())?,
                "sleep" => thread::sleep(Duration::from_millis(number() as u64)),
                "hang" => forever(),
                "exit" => process::exit(number() as i32),
                "await-cancels" => CANCELS.1.wait_while(&mut CANCELS.0.lock(), |cancels| *cancels < number()),
                "await-file" => {
                    while !std::fs::exists(&*text)? {
                        thread::sleep(Duration::from_millis(2));
                    }
                }
                "ignore-sigint" => ignore_sigint(),
                "child" => writeln!(io::stderr(), "child {}", Command::new("sleep").arg("600").spawn()?.id())?,
                // It holds our output open from outside our process group.
                "detach" => Command::new("setsid")
                    .args(["-f", "sh", "-c", "echo detached $$ >&2; exec sleep 60"])
                    .status()
                    .map(drop)?,
                "log" | "status" => log(bytes, action == "status"),
                "set-root" => {
                    let request = engine::SetRootResourceRequest { urn: text.into(), ..Default::default() };
                    call_engine("/pulumirpc.Engine/SetRootResource", &request).expect("the engine answers");
                }
                "get-root" => {
                    let reply =
                        call_engine("/pulumirpc.Engine/GetRootResource", &engine::GetRootResourceRequest::new());
                    let reply = engine::GetRootResourceResponse::parse_from_bytes(&reply.expect("the engine answers"))?;
                    writeln!(io::stderr(), "root {}", reply.urn)?;
                }
                "health" => {
                    let reply = call_engine("/grpc.health.v1.Health/Check", &engine::GetRootResourceRequest::new());
                    writeln!(io::stderr(), "health {}", reply.map_or_else(|status| status.code().into(), |_| 0))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

pub fn forever() -> ! {
    loop {
        thread::park();
    }
}

fn ignore_sigint() {
    // SAFETY: SIG_IGN is no function.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
}

fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).expect("two hex digits"));
        bytes.extend(part[2..].bytes());
    }
    bytes
}

fn log(message: &[u8], ephemeral: bool) {
    let request = engine::LogRequest {
        severity: EnumOrUnknown::new(if ephemeral { engine::LogSeverity::INFO } else { engine::LogSeverity::WARNING }),
        message: message.into(),
        urn: "urn:pulumi:s::p::fake:index:Thing::logged".into(),
        stream_id: 7,
        ephemeral,
        ..Default::default()
    };
    call_engine("/pulumirpc.Engine/Log", &request).expect("the engine answers");
}

fn call_engine(name: &'static str, request: &impl Message) -> Result<Vec<u8>, RpcStatus> {
    let address = ATTACHED_ENGINE.lock().clone().or_else(|| env::args().next_back()).expect("an engine address");
    // With the default settings, so that it would use a proxy as real plugins do.
    let client = Client::new(ChannelBuilder::new(crate::ENVIRONMENT.clone()).connect(&address));
    let reply = client.unary_call(
        &crate::method(MethodType::Unary, name),
        &request.write_to_bytes().expect("bytes"),
        CallOption::default(),
    );
    reply.map_err(|error| match error {
        grpcio::Error::RpcFailure(status) => status,
        other => panic!("{other}"),
    })
}
