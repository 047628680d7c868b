//! Makes a key pair with Terraform's `tls` provider, found wherever Terraform or OpenTofu has put it.

use provhost::{Config, Host, props};

fn main() -> provhost::Result<()> {
    let host = Host::from_env()?;
    let run = host.begin()?;
    let tls = host.provider(&run, "tf:tls", Config::default())?;

    let key = tls.create(&run, "tls_private_key", props! { "algorithm": "ED25519" })?;
    print!("public: {}", key.outputs["public_key_openssh"]);
    println!("private: {}", key.outputs["private_key_openssh"]);

    let plan = tls.plan(&run, "tls_private_key", Some(&key), props! { "algorithm": "RSA" })?;
    println!("{plan}");
    tls.delete(&run, &key)
}
