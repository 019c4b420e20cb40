//! macOS's `sandbox-exec`, with a generated profile.

use std::process::Command;

use super::{Access, Launch, Policy};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

const START: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (regex #"^/dev/fd/"))
(deny signal)
(allow signal (target same-sandbox))
(deny appleevent-send lsopen job-creation)
"#;
const NO_KEYCHAIN: &str = r#"(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))
"#;
/// The Security framework locks a database in the user's cache directory before it writes to a keychain.
const KEYCHAIN: &str = r#"(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/C/mds(/|$)"))
"#;

pub fn command(launch: &Launch) -> Command {
    let mut command = Command::new(PROGRAM);
    command.arg("-p").arg(profile(&launch.policy));
    // Paths go in as parameters, so that none can change the profile's meaning.
    for (index, path) in launch.policy.rules.keys().enumerate() {
        command.arg("-D").arg(format!("PATH{index}={}", path.display()));
    }
    command.arg("--").args(&launch.command);
    command
}

/// The last rule that matches wins, and a folder's rule comes before those of its content.
fn profile(policy: &Policy) -> String {
    let mut profile = START.to_owned() + if policy.keychain { KEYCHAIN } else { NO_KEYCHAIN };
    for (index, access) in policy.rules.values().enumerate() {
        let rule = match access {
            Access::Hidden => "deny file-read-data file-write*",
            Access::Write => "allow file-read-data file-write*",
            _ => "allow file-read-data",
        };
        profile += &format!("({rule} (subpath (param \"PATH{index}\")))\n");
    }
    if !policy.network {
        profile += "(deny network*)\n";
        for port in &policy.ports {
            profile += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
        }
    }
    profile
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_is_opened_after_our_folder_is_hidden() {
        let mut policy = Policy { ports: vec![5432], ..Policy::default() };
        policy.set("/data/copy\")", Access::Write);
        policy.set("/data", Access::Hidden);
        let expected = "(deny file-read-data file-write* (subpath (param \"PATH0\")))\n\
            (allow file-read-data file-write* (subpath (param \"PATH1\")))\n\
            (deny network*)\n(allow network-outbound (remote tcp \"localhost:5432\"))\n";
        assert_eq!(profile(&policy), [START, NO_KEYCHAIN, expected].concat());
    }
}
