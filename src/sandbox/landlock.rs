//! Landlock with seccomp, for Linux without bubblewrap. It has no mounts and no private network.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule};

use super::{Access, Policy};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const NEWEST: ABI = ABI::V9;
const WITH_TCP_RULES: u8 = 4;
const WITH_SOCKET_FILE_RULES: u8 = 9;

/// The newest version that adds something we use. Before 3, any file could be truncated.
pub fn version() -> Option<u8> {
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if strict().handle_access(AccessFs::ResolveUnix).is_ok() {
        Some(WITH_SOCKET_FILE_RULES)
    } else if strict().handle_access(AccessNet::ConnectTcp).is_ok() {
        Some(WITH_TCP_RULES)
    } else {
        strict().handle_access(AccessFs::Truncate).ok().map(|_| 3)
    }
}

/// Confines the calling thread, and whatever it starts.
pub fn confine(policy: &Policy, version: u8) -> Result<()> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
    if !policy.network {
        ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST))?;
    }
    let mut ruleset = ruleset.create()?;
    // Rules only grant, so the names in a hidden folder stay visible: its parent must be listable.
    grant(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    grant_reading(&mut ruleset, Path::new("/"), policy)?;
    for (path, access) in &policy.rules {
        match access {
            Access::Read => grant_reading(&mut ruleset, path, policy)?,
            Access::Write => grant(&mut ruleset, path, AccessFs::from_all(NEWEST))?,
            _ => {}
        }
    }
    for device in ["/dev/null", "/dev/zero", "/dev/full", "/dev/shm"] {
        grant(&mut ruleset, Path::new(device), AccessFs::from_all(NEWEST))?;
    }
    for &port in policy.ports.iter().filter(|_| !policy.network) {
        (&mut ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    ruleset.restrict_self()?;

    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    filter_sockets(policy, version)
}

/// Grants `path`, going around whatever is hidden below it.
fn grant_reading(ruleset: &mut RulesetCreated, path: &Path, policy: &Policy) -> Result<()> {
    let hides_below =
        |(other, access): (&std::path::PathBuf, &Access)| *access == Access::Hidden && other.starts_with(path);
    if !policy.rules.iter().any(hides_below) {
        return grant(ruleset, path, AccessFs::from_read(NEWEST));
    }
    for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
        // A link is judged by where it leads.
        if !policy.rules.contains_key(&entry.path()) && !entry.file_type()?.is_symlink() {
            grant_reading(ruleset, &entry.path(), policy)?;
        }
    }
    Ok(())
}

fn grant(ruleset: &mut RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
    if let Ok(file) = PathFd::new(path) {
        let access = if path.is_dir() { access } else { access & AccessFs::from_file(NEWEST) };
        ruleset.add_rule(PathBeneath::new(file, access))?;
    }
    Ok(())
}

/// Refuses the kinds of socket that Landlock does not watch, and io_uring, which can open them unseen.
fn filter_sockets(policy: &Policy, version: u8) -> Result<()> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let argument = |index, test, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64);
    let mut refused = Vec::new();
    if version < WITH_SOCKET_FILE_RULES {
        refused.push(vec![argument(0, Eq, libc::AF_UNIX)?]);
    }
    if !policy.network {
        let not_local = argument(0, Ne, libc::AF_UNIX)?;
        if policy.ports.is_empty() || version < WITH_TCP_RULES {
            refused.push(vec![not_local]);
        } else {
            refused.push(vec![not_local.clone(), argument(0, Ne, libc::AF_INET)?, argument(0, Ne, libc::AF_INET6)?]);
            refused.push(vec![not_local.clone(), argument(2, Ne, 0)?, argument(2, Ne, libc::IPPROTO_TCP)?]);
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_SEQPACKET] {
                refused.push(vec![not_local.clone(), argument(1, MaskedEq(0xf), kind)?]);
            }
        }
    }
    let mut calls = BTreeMap::from([(libc::SYS_io_uring_setup, Vec::new())]);
    if !refused.is_empty() {
        calls.insert(
            libc::SYS_socket,
            refused.into_iter().map(SeccompRule::new).collect::<std::result::Result<_, _>>()?,
        );
    }
    // The error that a machine with no network gives, which programs explain better than "permission denied".
    let refusal = SeccompAction::Errno(libc::ENETUNREACH as u32);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter)?)?)
}
