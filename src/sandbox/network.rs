//! The user's proxies, certificate authorities and gateways, which `data/sandbox.toml` lists by variable.

use std::path::{Path, PathBuf};

use super::policy::DEFAULTS;
use super::{Access, Policy};
use crate::output::pattern;

/// Whether `name` configures a proxy or the trusted certificates.
pub fn is_network_variable(name: &str) -> bool {
    is_certificate_variable(name) || contains_name(&DEFAULTS.connection_variables, name)
}

/// Whether `name` points a vendor's SDK at a gateway.
pub fn is_endpoint_variable(name: &str) -> bool {
    DEFAULTS.endpoint_variables.iter().any(|listed| listed == name)
}

pub(super) fn is_certificate_variable(name: &str) -> bool {
    contains_name(&DEFAULTS.certificate_variables, name)
}

fn contains_name(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

impl Policy {
    /// Makes the paths in the certificate variables of `self.env` readable. Call it after hiding paths.
    pub fn reveal_certificates(&mut self) {
        let mut paths = Vec::new();
        for (_, value) in self.env.iter_mut().filter(|(name, _)| is_certificate_variable(name)) {
            let resolved = Vec::from_iter(value.split(':').flat_map(|path| Path::new(path).canonicalize()));
            // A relative path, or a symlink in a hidden directory, would not resolve in the sandbox.
            if !resolved.is_empty() {
                *value = Vec::from_iter(resolved.iter().map(|path| path.to_string_lossy())).join(":");
            }
            paths.extend(resolved);
        }
        for path in paths {
            if path.is_file() {
                self.set(path, Access::Read);
                continue;
            }
            // A directory that has its own rule, such as `~/.config`, holds more than certificates.
            self.rules.entry(path.clone()).or_insert(Access::Read);
            for certificate in list_certificates(&path) {
                if !self.shows_host_path(&certificate) {
                    self.set(certificate, Access::Read);
                }
            }
        }
    }

    fn shows_host_path(&self, path: &Path) -> bool {
        matches!(path.ancestors().find_map(|above| self.rules.get(above)), None | Some(Access::Read | Access::Write))
    }
}

/// The files that OpenSSL finds in `directory` by subject hash. Most are symlinks, which may lead out of it.
fn list_certificates(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let hashed = entries.filter(|entry| pattern!(r"^[0-9a-f]{8}\.\d+$").is_match(&entry.file_name().to_string_lossy()));
    hashed.flat_map(|entry| entry.path().canonicalize()).filter(|path| path.is_file()).collect()
}
