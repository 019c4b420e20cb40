//! bubblewrap: a private view of the files, the processes and the network.

use std::path::Path;
use std::process::{Command, Stdio};

use super::{Access, Launch, Sandbox, ports};

const ISOLATE: [&str; 11] = [
    "--unshare-all",
    "--die-with-parent",
    "--cap-drop",
    "ALL",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
];

/// Tries it for real: it may be installed where user namespaces or overlays are not allowed.
/// A success is remembered in the file `memo`, for as long as the program, the boot and the container are the same.
pub fn probe(project: &Path, memo: &Path) -> Option<Sandbox> {
    let program = which::which("bwrap").ok()?;
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let setting = format!(
        "{program:?} {:?} {boot:?} {:?}",
        program.metadata().ok()?.modified(),
        std::fs::read_link("/proc/self/ns/mnt")
    );
    let remembered = std::fs::read_to_string(memo).ok().and_then(|text| text.strip_prefix(&setting)?.parse().ok());
    let works = |overlays: &bool| {
        let mut command = Command::new(&program);
        command.env_clear().args(ISOLATE).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if *overlays {
            command.arg("--overlay-src").arg(project).arg("--tmp-overlay").arg(project);
        }
        command.args(["/bin/sh", "-c", ":"]).status().is_ok_and(|status| status.success())
    };
    let overlays = remembered.or_else(|| {
        [true, false]
            .into_iter()
            .find(works)
            .inspect(|overlays| drop(std::fs::write(memo, format!("{setting}{overlays}"))))
    })?;
    Some(Sandbox::Bubblewrap { program, overlays })
}

/// `relay` holds the sockets that lead to the granted ports.
pub fn command(program: &Path, launch: &Launch, relay: Option<&Path>) -> std::io::Result<Command> {
    let mut policy = launch.policy.clone();
    let mut inner = launch.command.clone();
    // Both hold sockets, such as Docker's and ssh-agent's, and a read-only mount does not stop a connection.
    for shared in ["/tmp", "/run"].map(Path::new).into_iter().filter(|shared| shared.is_dir()) {
        policy.rules.entry(shared.to_owned()).or_insert(Access::Hidden);
        policy.reveal_named(shared, &launch.command.join(" "));
    }
    if let Some(relay) = relay {
        policy.set(ports::SOCKETS_INSIDE, Access::ReadFrom(relay.to_owned()));
        policy.set(ports::PROGRAM_INSIDE, Access::ReadFrom(std::env::current_exe()?));
        inner.splice(..0, [ports::PROGRAM_INSIDE, "internal", "forward", "--"].map(str::to_owned));
    }

    let mut command = Command::new(program);
    command.args(ISOLATE).args(policy.network.then_some("--share-net"));
    for (path, access) in &policy.rules {
        match access {
            Access::Read => command.arg("--ro-bind-try").args([path, path]),
            Access::Write => command.arg("--bind").args([path, path]),
            Access::ReadFrom(source) => command.arg("--ro-bind-try").args([source, path]),
            Access::WriteTo(target) => command.arg("--bind").args([target, path]),
            Access::OverlayOf(source) => command.arg("--overlay-src").arg(source).arg("--tmp-overlay").arg(path),
            Access::Hidden if path.is_dir() => command.arg("--tmpfs").arg(path),
            Access::Hidden => command.args(["--dev-bind", "/dev/null"]).arg(path),
        };
    }
    command.arg("--chdir").arg(&policy.dir).arg("--").args(inner);
    Ok(command)
}
