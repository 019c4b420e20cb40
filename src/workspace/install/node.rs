use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Ecosystem, Plan, Stage, in_each};
use crate::card::split;
use crate::error::Result;

const LOCKS: [&str; 3] = ["pnpm-lock.yaml", "yarn.lock", "package-lock.json"];

pub const ECOSYSTEM: Ecosystem =
    Ecosystem { declared, locks: &LOCKS, also_sees: &[".tgz", "pnpm-workspace.yaml"], plan };

fn declared(path: &str, text: &str) -> Option<BTreeSet<String>> {
    (split(path).1 == "package.json").then(|| {
        let manifest: serde_json::Map<String, Value> = serde_json::from_str(text).unwrap_or_default();
        let is_about_packages = |key: &str| {
            key.to_lowercase().ends_with("dependencies") || ["overrides", "resolutions", "workspaces"].contains(&key)
        };
        let tables = manifest.iter().filter(|(key, value)| is_about_packages(key) && value.to_string().len() > 2);
        tables.map(|(key, value)| format!("{key} {value}")).collect()
    })
}

fn plan(stage: &Stage) -> Result<Plan> {
    let has_workspaces = |dir: &Path| {
        std::fs::read_to_string(dir.join("package.json")).is_ok_and(|text| text.contains("\"workspaces\""))
    };
    let tops = stage.tops(|dir| LOCKS.iter().any(|lock| dir.join(lock).exists()) || has_workspaces(dir));
    let tool = |dir: &str| match LOCKS.iter().position(|lock| stage.project.join(dir).join(lock).exists()) {
        Some(0) => "pnpm",
        Some(1) => "yarn",
        _ => "npm",
    };
    let configs = std::env::home_dir().into_iter().chain([stage.user_folder.to_owned()]).map(|dir| dir.join(".npmrc"));
    let mut settings: String =
        configs.map(|file| harmless_settings(&std::fs::read_to_string(file).unwrap_or_default())).collect();
    // The `cafile` may be in a directory that the sandbox hides.
    let ca_copy = stage.private.join("cafile");
    if find_ca_file(&settings).is_some_and(|path| std::fs::copy(stage.user_folder.join(path), &ca_copy).is_ok()) {
        settings += &format!("cafile={}\n", ca_copy.display());
    }
    fs_err::write(stage.private.join("npmrc"), settings)?;

    let quiet = "export NPM_CONFIG_USERCONFIG=\"$PRIVATE/npmrc\" npm_config_audit=false npm_config_fund=false";
    let no_scripts = "npm_config_ignore_scripts=true YARN_IGNORE_SCRIPTS=true YARN_ENABLE_SCRIPTS=false";
    // With git out of reach, no `prepare` script of a git dependency runs beside the network.
    let download = in_each(tops.clone(), |dir| format!("npm_config_git=false {} install", tool(dir)));
    // The project's own install scripts miss its source here, and that must not fail the rest.
    let build = in_each(tops.clone(), |dir| format!("({} rebuild || true)", tool(dir).replace("yarn", "npm")));
    let packages = stage.tree.keys().map(|path| split(path)).filter(|(_, name)| *name == "package.json");
    Ok(Plan {
        download: format!("{quiet} {no_scripts}; {download}"),
        build: Some(format!("{quiet}; {build}")),
        user_command: in_each(tops, |dir| format!("{} install", tool(dir))),
        folders: packages.map(|(dir, _)| Path::new(dir).join("node_modules")).collect(),
        ..Plan::default()
    })
}

/// The last `cafile` in `npmrc`.
fn find_ca_file(npmrc: &str) -> Option<PathBuf> {
    let (_, path) = npmrc.lines().filter_map(|line| line.split_once('=')).rfind(|(key, _)| key.trim() == "cafile")?;
    crate::home::expand(path.trim().trim_matches('"'))
}

/// Which registry to ask, through which proxy, and how to lay packages out, but no login and nothing that names a program.
fn harmless_settings(npmrc: &str) -> String {
    const KEYS: [&str; 8] =
        ["registry", "proxy", "cafile", "nodedir", "peer-deps", "registry-resolved", "node-linker", "hoist"];
    let is_harmless = |line: &&str| {
        line.split_once('=')
            .is_some_and(|(key, value)| KEYS.iter().any(|end| key.trim().ends_with(end)) && !value.contains('@'))
    };
    npmrc.lines().filter(is_harmless).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_installer_keeps_its_proxy_and_the_last_certificate_file() {
        let npmrc = "https-proxy=http://proxy/\ncafile=/a.pem\ncafile = /b.pem\n";
        assert_eq!(harmless_settings(npmrc), npmrc);
        assert_eq!(find_ca_file(npmrc), Some(PathBuf::from("/b.pem")));
    }

    #[test]
    fn logins_stay_out_of_the_installer_s_config() {
        let npmrc = "@shop:registry=http://a/\n//a/:_authToken=secret\ngit=./evil\nregistry=http://me:pw@b/\n";
        assert_eq!(harmless_settings(npmrc), "@shop:registry=http://a/\n");
    }
}
