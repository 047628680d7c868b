//! Defines a provider, hosts it, and stops its slow create from another thread without losing the resource.
//!
//! Here `Oven` runs inside the host's process. To make it a plugin executable, `main` would be `provhost::serve(Oven)`.

use std::thread;
use std::time::Duration;

use provhost::provider::{CreateRequest, Provider};
use provhost::{Config, Context, Error, Host, Resource, Result, props};

struct Oven;

impl Provider for Oven {
    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let loaf = |baked: bool| Resource::new(&request.urn, "loaf-1", props! { "baked": baked });
        cx.status("baking");
        match cx.sleep(Duration::from_secs(3600)) {
            Ok(()) => Ok(loaf(true)),
            // `sleep` fails when the run is stopped. The error carries the half-made resource, so that it is not lost.
            Err(stop) => Err(Error::with_partial(stop, loaf(false))),
        }
    }
}

fn main() -> Result<()> {
    let host = Host::builder().provider("oven", || Oven).on_event(|event, _| println!("{}", event.message)).build()?;
    let run = host.begin()?;
    let oven = host.provider(&run, "oven", Config::default())?;

    let stopper = run.stopper();
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(200));
        stopper.stop()
    });

    if let Err(error) = oven.create(&run, "oven:index:Loaf", props! {}) {
        println!("{error}\nkept: {:?}", error.partial());
    }
    println!("{:?}", run.finish());
    Ok(())
}
