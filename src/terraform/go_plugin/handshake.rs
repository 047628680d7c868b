//! Parses the line with which a plugin announces itself: `CORE|PROTOCOL|NETWORK|ADDRESS|TRANSPORT|CERTIFICATE`.
//!
//! An example is `1|5|unix|/tmp/plugin1|grpc|`. Only an address on this machine is accepted.

use std::net::SocketAddr;

use crate::rpc;

/// Where a plugin listens, and which protocol version it speaks.
#[derive(Debug)]
pub(crate) struct Endpoint {
    /// The address, in the form that gRPC dials.
    pub(crate) address: String,
    pub(crate) protocol: u8,
}

/// What a plugin says about itself, in its handshake or in `TF_REATTACH_PROVIDERS`. None of it is checked yet.
pub(crate) struct Handshake<'a> {
    pub(crate) protocol: &'a str,
    /// `unix` or `tcp`.
    pub(crate) network: &'a str,
    pub(crate) address: &'a str,
    /// `grpc` or `netrpc`.
    pub(crate) transport: &'a str,
}

/// Parses a line of a plugin's output as its handshake.
///
/// Returns `None` if the line is not a handshake. If it is one that we cannot use, the error is the reason.
pub(crate) fn parse(line: &str, offered_protocols: &[&str]) -> Option<Result<Endpoint, String>> {
    let line = strip_ansi_escapes::strip_str(line);
    let fields: Vec<&str> = line.trim().split('|').collect();
    let [core, protocol, network, address, rest @ ..] = &fields[..] else { return None };
    if core.parse::<u32>().is_err() || protocol.parse::<u32>().is_err() {
        return None;
    }
    if *core != "1" {
        return Some(Err(format!("its handshake is for go-plugin core {core}, and only core 1 is supported")));
    }
    let certificate = rest.get(1).copied().unwrap_or_default();
    if !certificate.is_empty() {
        return Some(Err("it insists on TLS, which is not supported".into()));
    }
    let transport = rest.first().copied().unwrap_or("netrpc");
    Some(Handshake { protocol, network, address, transport }.endpoint(offered_protocols))
}

impl Handshake<'_> {
    /// Returns where to connect, or the reason why we cannot use this plugin.
    pub(crate) fn endpoint(&self, offered_protocols: &[&str]) -> Result<Endpoint, String> {
        let Handshake { protocol, transport, .. } = self;
        let is_supported = offered_protocols.contains(protocol) && *transport == "grpc";
        match protocol.parse() {
            Ok(protocol) if is_supported => Ok(Endpoint { address: self.local_address()?, protocol }),
            _ => Err(format!(
                "it speaks protocol {protocol} over {transport}, and has to speak {} over grpc",
                offered_protocols.join(" or ")
            )),
        }
    }

    /// Returns the address in the form that gRPC dials. Fails unless it is on this machine.
    fn local_address(&self) -> Result<String, String> {
        let Handshake { network, address, .. } = *self;
        let is_loopback_port = |address: SocketAddr| address.ip().is_loopback() && address.port() != 0;
        if network == "unix" && address.starts_with('/') {
            // gRPC reads the address as a URI, in which two slashes would begin a host name.
            Ok(rpc::socket_address(&format!("/{}", address.trim_start_matches('/'))))
        } else if network == "tcp" && address.parse().is_ok_and(is_loopback_port) {
            Ok(address.into())
        } else {
            Err(format!(
                "it listens on {network} {address}, which is neither a socket's absolute path nor a loopback port"
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_is_checked_field_by_field() {
        let read =
            |line| parse(line, &["5"]).map(|answer| answer.map_or_else(|reason| reason, |endpoint| endpoint.address));
        for line in ["", "starting", "a|b|c|d|e", "1|5|unix"] {
            assert_eq!(read(line), None, "{line}");
        }
        let cases = [
            ("1|5|unix|/tmp/a b%/plugin1|grpc|", "unix:/tmp/a%20b%25/plugin1"),
            (" 1|5|tcp|127.0.0.1:9|grpc||true\r", "127.0.0.1:9"),
            ("1|4|unix|/s|netrpc|", "protocol 4 over netrpc"),
            ("1|5|unix|/s", "over netrpc"),
            ("1|6|unix|/s|grpc|", "protocol 6"),
            ("2|5|unix|/s|grpc|", "core 2"),
            ("1|5|unix|/s|grpc|MIIC", "TLS"),
            ("1|5|tcp|0.0.0.0:9|grpc|", "neither"),
            ("1|5|unix|tmp/s|grpc|", "neither"),
            ("1|5|unix|//tmp/s|grpc|", "unix:/tmp/s"),
        ];
        for (line, expected) in cases {
            assert!(read(line).unwrap().contains(expected), "{line}: {:?}", read(line));
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::value::tests::seeded())]

        #[test]
        fn a_damaged_handshake_never_leads_off_this_machine(tcp: bool, damage in crate::value::tests::damage()) {
            let line = if tcp { "1|5|tcp|127.0.0.1:4242|grpc|" } else { "1|5|unix|/tmp/plugin1|grpc|" };
            if let Some(Ok(Endpoint { address, protocol: 5 })) = parse(&String::from_utf8_lossy(&damage.to(line.into())), &["5"]) {
                let is_socket = address.starts_with("unix:/") && !address.starts_with("unix://");
                assert!(is_socket || address.parse::<SocketAddr>().unwrap().ip().is_loopback(), "{address}");
            }
        }
    }
}
