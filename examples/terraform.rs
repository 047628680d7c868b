//! Creates a key pair with Terraform's `tls` provider, which Terraform or OpenTofu must already have installed.

use provhost::{Config, Host, props};

fn main() -> provhost::Result<()> {
    let host = Host::from_env()?;
    let run = host.begin()?;
    let tls = host.provider(&run, "tf:tls", Config::default())?;

    let key = tls.create(&run, "tls_private_key", props! { "algorithm": "ED25519" })?;
    print!("public: {}", key.outputs["public_key_openssh"]);
    // The schema marks this output as sensitive, so it prints as `[secret]`.
    println!("private: {}", key.outputs["private_key_openssh"]);

    // A plan only shows what would change.
    let plan = tls.plan(&run, "tls_private_key", Some(&key), props! { "algorithm": "RSA" })?;
    println!("{plan}");
    tls.delete(&run, &key)
}
