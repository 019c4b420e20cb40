//! Which addresses a page may come from. A model picks them, and pages that it has read may have told it to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use reqwest::Url;

use crate::config::Grants;
use crate::error::{Error, Result};

/// All that the host stands for. The request must go to these, since a second look-up may give others.
pub async fn vetted(url: &Url, grants: &Grants) -> Result<Vec<SocketAddr>> {
    let (Some(host), Some(port), "http" | "https") = (url.host_str(), url.port_or_known_default(), url.scheme()) else {
        return Err(Error::usage("Only http and https addresses can be fetched."));
    };
    let found = tokio::net::lookup_host(format!("{host}:{port}")).await;
    let found: Vec<_> =
        found.map_err(|error| Error::usage(format!("The host {host} was not found: {error}")))?.collect();
    if found.iter().all(|address| is_allowed(host, *address, grants)) {
        return Ok(found);
    }
    Err(Error::usage(format!(
        "{host}:{port} is a loopback, private or link-local address, so it is refused. \
         Only the user can grant it, with `ports` or `hosts` under `[projects]` in the config."
    )))
}

fn is_allowed(host: &str, address: SocketAddr, grants: &Grants) -> bool {
    let is_it = |granted: &String| {
        granted.eq_ignore_ascii_case(host) || granted.eq_ignore_ascii_case(&format!("{host}:{}", address.port()))
    };
    is_public(address.ip())
        || grants.hosts.iter().any(is_it)
        || address.ip().is_loopback() && grants.ports.contains(&address.port())
}

fn is_public(address: IpAddr) -> bool {
    let carried = |high: u16, low: u16| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match address {
        IpAddr::V4(address) => {
            let is_special = matches!(address.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _]);
            !(is_special || address.is_loopback() || address.is_private() || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // Mapped, NAT64 and 6to4 addresses carry one of IPv4.
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                carried(high, low)
            }
            // Teredo.
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a URL spells it, with no look-up and no connection.
    fn allows(host: &str, grants: &Grants) -> bool {
        let url = Url::parse(&format!("http://{host}")).unwrap();
        let host = url.host_str().unwrap();
        let port = url.port_or_known_default().unwrap();
        is_allowed(host, format!("{host}:{port}").parse().unwrap(), grants)
    }

    #[test]
    fn no_spelling_of_an_inner_address_passes() {
        let inner = "127.0.0.1 127.9 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.169.254 \
            100.100.100.200 224.0.0.1 255.255.255.255 [::1] [::] [::ffff:10.0.0.1] [::127.0.0.1] [fe80::1] [fd00:ec2::254] \
            [64:ff9b::a9fe:a9fe] [2002:7f00:1::] [ff02::1] example.com@10.0.0.1";
        for host in inner.split_whitespace() {
            assert!(!allows(host, &Grants { network: true, ..Grants::default() }), "{host}");
        }
        for host in ["93.184.215.14", "172.32.0.1", "100.128.0.1", "[2606:4700::1111]", "[::ffff:1.1.1.1]"] {
            assert!(allows(host, &Grants::default()), "{host}");
        }
    }

    #[test]
    fn a_grant_opens_only_what_it_names() {
        let grants =
            Grants { ports: vec![8080], hosts: vec!["10.0.0.5".into(), "10.0.0.6:81".into()], ..Grants::default() };
        let hosts = ["127.0.0.1:8080", "127.0.0.1:8081", "10.0.0.4:8080", "10.0.0.5:9", "10.0.0.6:81", "10.0.0.6"];
        assert_eq!(hosts.map(|host| allows(host, &grants)), [true, false, false, true, true, false]);
    }
}
