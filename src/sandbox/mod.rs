//! Every child process, and the walls around those that run model-written code.

mod bubblewrap;
mod git;
mod guard;
#[cfg(target_os = "linux")]
mod landlock;
mod network;
mod policy;
mod ports;
mod process;
mod program;
mod seatbelt;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::git::{Git, git};
pub use self::guard::guard;
pub use self::network::{is_endpoint_variable, is_network_variable};
pub use self::policy::{Access, Policy};
pub use self::ports::{forward_ports, listening_ports};
pub use self::process::{Exit, Output, run_action, run_unconfined, spawn_detached};
pub use self::program::{Line, Program};
use crate::config::SandboxChoice;
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Sandbox {
    Bubblewrap {
        program: PathBuf,
        overlays: bool,
    },
    /// With the kernel's Landlock version.
    Landlock(u8),
    Seatbelt,
    None,
}

/// One shell command, and all that it may touch.
#[derive(Serialize, Deserialize)]
struct Launch {
    sandbox: Sandbox,
    policy: Policy,
    command: Vec<String>,
    /// The lines that follow the launch are its stdin, up to an empty one.
    has_input: bool,
}

impl Sandbox {
    /// Finds the strongest sandbox that works here. `project` is where overlays would be used, and `memo` a file of our own.
    pub fn probe(choice: SandboxChoice, project: &Path, memo: &Path) -> Result<Self> {
        process::prepare();
        #[cfg(target_os = "linux")]
        let fallback = || landlock::version().map(Self::Landlock);
        #[cfg(not(target_os = "linux"))]
        let fallback = || Path::new(seatbelt::PROGRAM).exists().then_some(Self::Seatbelt);
        let found = match choice {
            SandboxChoice::Auto => bubblewrap::probe(project, memo).or_else(fallback),
            SandboxChoice::Bubblewrap => bubblewrap::probe(project, memo),
            SandboxChoice::Landlock => fallback(),
            SandboxChoice::None => Some(Self::None),
        };
        found.ok_or_else(|| {
            Error::fault("no sandbox works on this machine, so model-written code cannot run safely").hint(
                "Install bubblewrap and allow user namespaces. In a throwaway container, set `sandbox = \"none\"`.",
            )
        })
    }

    /// Whether a folder can be shown at another path.
    pub fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap { .. })
    }

    pub fn has_overlays(&self) -> bool {
        matches!(self, Self::Bubblewrap { overlays: true, .. })
    }

    /// `None` for no sandbox.
    pub fn name(&self) -> Option<&'static str> {
        match self {
            Self::Bubblewrap { .. } => Some("bubblewrap"),
            Self::Landlock(_) => Some("Landlock"),
            Self::Seatbelt => Some("sandbox-exec"),
            Self::None => None,
        }
    }

    /// One line that says what is enforced.
    pub fn describe(&self, network: bool, ports: &[u16]) -> String {
        let Some(name) = self.name() else { return "none: commands can do whatever you can".to_owned() };
        let network = match ports {
            _ if network => "network allowed".to_owned(),
            [] => "no network".to_owned(),
            ports => format!("no network but port {}", crate::output::list(ports.iter().map(u16::to_string))),
        };
        format!("{name}: writes stay in the copy, credentials hidden, {network}")
    }

    /// The same for a vendor's agent.
    pub fn describe_for_agents(&self) -> String {
        let Some(name) = self.name() else { return "none: an agent can do whatever you can".to_owned() };
        format!("{name}: writes stay in the copy, other credentials hidden; an agent keeps its network and its login")
    }

    /// Runs a shell command. When this returns or is dropped, no process of the command is left.
    pub async fn run(&self, policy: Policy, script: &str, timeout: Duration) -> Result<Output> {
        let shell = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|shell| Path::new(shell).exists());
        let command = [shell.unwrap_or("/bin/sh"), "-c", script].map(str::to_owned).to_vec();
        process::run(&Launch { sandbox: self.clone(), policy, command, has_input: false }, timeout).await
    }

    /// Starts a program to talk to.
    pub fn start(&self, policy: Policy, command: Vec<String>) -> Result<Program> {
        Program::start(&Launch { sandbox: self.clone(), policy, command, has_input: true })
    }
}
