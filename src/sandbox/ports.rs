//! Carries granted local ports into a private network, through socket files.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::spawn;

pub const SOCKETS_INSIDE: &str = "/run/piecework/ports";
pub const PROGRAM_INSIDE: &str = "/run/piecework/program";

fn loopback(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// The outer half: a folder with one socket for each port, which leads to that port on the host.
pub fn relay_to_host(ports: &[u16]) -> io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    for port in BTreeSet::from_iter(ports.iter().copied()) {
        let listener = UnixListener::bind(folder.path().join(port.to_string()))?;
        spawn(move || {
            for inner in listener.incoming().flatten() {
                spawn(move || TcpStream::connect(&loopback(port)[..]).map(|host| splice(&inner, &host)));
            }
        });
    }
    Ok(folder)
}

/// The inner half: listens on each granted port while `command` runs, and returns its exit code.
pub fn forward_ports(command: &[String]) -> io::Result<u8> {
    for socket in std::fs::read_dir(SOCKETS_INSIDE)? {
        let socket = socket?;
        let port = socket.file_name().to_string_lossy().parse().map_err(io::Error::other)?;
        for listener in loopback(port).into_iter().flat_map(TcpListener::bind) {
            let path = socket.path();
            spawn(move || {
                for (client, outer) in listener.incoming().flatten().map(|client| (client, UnixStream::connect(&path)))
                {
                    spawn(move || outer.map(|outer| splice(&outer, &client)));
                }
            });
        }
    }
    Ok(super::guard::exit_code(std::process::Command::new(&command[0]).args(&command[1..]).status()?))
}

fn splice(local: &UnixStream, network: &TcpStream) {
    fn pour(mut from: impl Read, mut to: impl Write + AsFd) {
        let _ = io::copy(&mut from, &mut to);
        let _ = rustix::net::shutdown(to, rustix::net::Shutdown::Write);
    }
    let _ = network.set_nodelay(true);
    std::thread::scope(|scope| {
        scope.spawn(|| pour(local, network));
        pour(network, local);
    });
}

/// The TCP ports that something listens on, from the kernel's tables. Empty where there are none to read.
pub fn listening_ports() -> BTreeSet<u16> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| std::fs::read_to_string(table).unwrap_or_default());
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
