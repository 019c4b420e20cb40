//! Runs commands in the copy, so that they behave as they do in the user's folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::outside::Supply;
use super::{Patch, State, Workspace};
use crate::error::{Error, Result};
use crate::sandbox::{Access, Output, Policy};

const GIT_CONFIG: &str = "[user]\nname = piecework\nemail = piecework@localhost\n[safe]\ndirectory = *\n";

/// A command or an agent that is under way. An advisor may look at the copy meanwhile, and what it finds must not be
/// taken for the result, however the command ends.
pub(super) struct Running<'a>(pub &'a Workspace<'a>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.disturb(State::Worked { captured: false });
    }
}

impl Workspace<'_> {
    /// Runs a worker's command, whose changes become part of the work.
    pub async fn run_for_worker(&self, script: &str, timeout: Duration) -> Result<Output> {
        let before = self.current_supplies();
        let failure = self.install(&self.work()?).await?;
        self.disturb(State::Worked { captured: false });
        if self.current_supplies() != before {
            self.with_layout(|layout, index| self.slot.supply(layout, index))?;
        }
        let running = Running(self);
        let mut output = self.redacted(self.run(script, timeout).await?);
        drop(running);
        if let Some(failure) = failure {
            output.text = format!("[{}]\n{}", failure.describe(), output.text);
        }
        Ok(output)
    }

    /// Runs a check on the base and exactly this patch. The output is not redacted yet.
    pub async fn run_check(&self, patch: &Patch, script: &str) -> Result<Output> {
        self.stage(patch).await?;
        self.state.set(State::Checked(patch.digest()));
        let output = self.run(script, self.config.limits.check_timeout).await?;
        let is_denied = |line: &&str| ["ermission denied", "not permitted"].iter().any(|sign| line.contains(sign));
        let strays = output.text.lines().filter(is_denied).any(|line| self.repoint(line) != line);
        if strays && !output.succeeded() {
            return Err(Error::fault(format!(
                "the check `{script}` reached for {} instead of the job's copy",
                self.folder.root
            ))
            .hint(
                "Without mounts, absolute paths still lead to your folder. Make them relative, or install bubblewrap.",
            ));
        }
        Ok(self.respelled(output))
    }

    /// Runs a command where the project is an empty folder. The output is not redacted yet.
    pub async fn run_without_project(&self, script: &str) -> Result<Output> {
        self.run_bare(script, &[], self.grants.network, self.config.limits.check_timeout).await
    }

    /// Runs a worker's command with no network, where the project has only these files to read. What it writes is lost.
    pub async fn run_aside(&self, script: &str, files: &[String], timeout: Duration) -> Result<Output> {
        Ok(self.redacted(self.run_bare(script, files, false, timeout).await?))
    }

    async fn run_bare(&self, script: &str, files: &[String], network: bool, timeout: Duration) -> Result<Output> {
        let private = self.slot.fresh("bare")?;
        let empty = private.join("project");
        fs_err::create_dir_all(empty.join(&self.folder.dir))?;
        let mut policy = self.policy_for(&empty, &private, network)?;
        policy.dir.push(&self.folder.dir);
        // The project's environment holds tools, without which every command would fail in a way of its own.
        if let Some(virtualenv) = self.virtualenv().filter(|_| self.sandbox.has_mounts()) {
            policy.set(&virtualenv, Access::ReadFrom(virtualenv.clone()));
        }
        for place in files.iter().flat_map(|file| self.resolve(file)).filter(|place| place.real.is_file()) {
            super::files::make_parents(&empty, &place.path)?;
            if self.sandbox.has_mounts() {
                policy.set(self.folder.path().join(&place.path), Access::ReadFrom(place.real));
            } else if std::os::unix::fs::symlink(&place.real, empty.join(&place.path)).is_ok() {
                policy.set(place.real, Access::Read);
            }
        }
        let output = self.sandbox.run(policy, script, timeout).await?;
        Ok(Output { text: output.text.replace(&*empty.to_string_lossy(), &self.folder.root), ..output })
    }

    async fn run(&self, script: &str, timeout: Duration) -> Result<Output> {
        self.sandbox.run(self.command_policy()?, &self.reach_neighbours(&self.repoint(script)), timeout).await
    }

    pub(super) fn redacted(&self, output: Output) -> Output {
        let output = self.respelled(output);
        Output { text: self.output_redactor().redact(&output.text), ..output }
    }

    /// One spelling of the project's path, so that failing tests keep their names from copy to copy.
    fn respelled(&self, output: Output) -> Output {
        Output { text: output.text.replace(&*self.slot.copy.to_string_lossy(), &self.folder.root), ..output }
    }

    /// Clears what an earlier job left in the slot, and writes the files that commands are pointed at.
    pub(super) fn prepare_commands(&self) -> Result<()> {
        self.slot.fresh("installs")?;
        let setup = self.slot.fresh("setup")?;
        fs_err::create_dir(setup.join("outputs"))?;
        fs_err::write(setup.join("gitconfig"), GIT_CONFIG)?;
        if !self.sandbox.has_mounts() {
            fs_err::write(setup.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
        }
        Ok(())
    }

    /// Where commands find the objects of the user's repository.
    pub(super) fn objects_seen(&self) -> PathBuf {
        match &self.repository {
            Some(repository) if !self.sandbox.has_mounts() => repository.common_dir.join("objects"),
            _ => self.slot.path.join("objects"),
        }
    }

    /// A policy that shows `project` in place of the user's folder, with temporary and cache folders under `private`.
    pub(super) fn policy_for(&self, project: &Path, private: &Path, network: bool) -> Result<Policy> {
        let mut policy = Policy::new(self.home, network, &self.config.catalog.key_names());
        let root = self.folder.path();
        let [tmp, cache] = ["tmp", "cache"].map(|name| private.join(name));
        fs_err::create_dir_all(&tmp)?;
        policy.link_toolchains(&cache, &tmp.join(".config"))?;
        policy.set(&cache, Access::Write);
        // What is hidden inside the user's folder is already missing from the copy.
        policy.rules.retain(|path, _| !path.starts_with(root) || path.starts_with(&self.home.data));
        if let Some(repository) = self.repository.as_ref().filter(|found| !found.common_dir.starts_with(root)) {
            policy.set(&repository.common_dir, Access::Hidden);
        }
        if self.sandbox.has_mounts() {
            policy.set(root, Access::WriteTo(project.to_owned()));
            policy.set("/tmp", Access::WriteTo(tmp));
            policy.set_variable("XDG_CONFIG_HOME", "/tmp/.config");
            policy.dir = root.to_owned();
        } else {
            // Hidden, so that code which still points at the user's files fails instead of testing them.
            policy.set(root, Access::Hidden);
            policy.set(project, Access::Write);
            policy.set_variable("TMPDIR", &tmp);
            policy.set(tmp, Access::Write);
            policy.dir = project.to_owned();
        }
        for (name, folder) in [("GOCACHE", "go-build"), ("npm_config_cache", "npm"), ("PIP_CACHE_DIR", "pip")] {
            policy.set_variable(name, cache.join(folder));
        }
        policy.set(self.slot.path.join("setup"), Access::Read);
        policy.set_variable("GIT_CONFIG_GLOBAL", self.slot.path.join("setup/gitconfig"));
        policy.set_variable("npm_config_update_notifier", "false");
        // Compiled Python can look fresh when it is not, and a compiler cache's server is out of reach.
        let uncached = [("PYTHONDONTWRITEBYTECODE", "1"), ("RUSTC_WRAPPER", "")];
        let offline =
            [("CARGO_NET_OFFLINE", "true"), ("GOPROXY", "off"), ("npm_config_offline", "true"), ("UV_NO_SYNC", "1")];
        for (name, value) in uncached.into_iter().chain(offline.into_iter().filter(|_| !network)) {
            policy.set_variable(name, value);
        }
        if let Some(virtualenv) = self.virtualenv() {
            policy.set(&virtualenv, Access::Read);
            policy.prepend("PATH", &virtualenv.join("bin"));
        }
        policy.reveal_certificates();
        Ok(policy)
    }

    pub(super) fn command_policy(&self) -> Result<Policy> {
        let mut policy = self.policy_for(&self.slot.copy, &self.slot.path, self.grants.network)?;
        let has_mounts = self.sandbox.has_mounts();
        policy.dir.push(&self.folder.dir);
        policy.ports.clone_from(&self.grants.ports);
        policy.env.extend(self.grants.env.iter().filter_map(|name| Some((name.clone(), crate::home::variable(name)?))));

        let supplies = self.current_supplies();
        for (path, supply) in &supplies {
            match (supply, self.folder.path().join(path)) {
                (Supply::Mirrored(_), _) => {}
                (Supply::Lent(source), _) if !has_mounts => policy.set(source, Access::Read),
                (Supply::Lent(source), seen) => policy.set(seen, Access::ReadFrom(source.clone())),
                (Supply::Overlaid(source), seen) => policy.set(seen, Access::OverlayOf(source.clone())),
            }
        }
        if let Some(repository) = &self.repository {
            let objects = repository.common_dir.join("objects");
            policy.set(self.objects_seen(), if has_mounts { Access::ReadFrom(objects) } else { Access::Read });
        }
        self.installs.borrow().active().for_each(|install| install.amend(&mut policy));
        if let Some(source) = self.shadowed_source() {
            policy.prepend("PYTHONPATH", &source);
        }
        if !has_mounts {
            policy.env.values_mut().for_each(|value| *value = self.repoint(value));
            policy.prepend("PYTHONPATH", &self.slot.path.join("setup"));
            policy.set_variable("PIECEWORK_FOLDER", self.folder.path());
            policy.set_variable("PIECEWORK_COPY", &self.slot.copy);
        }
        Ok(policy)
    }

    /// The user's variables that commands do not get, other than our keys and the shell's own.
    pub fn withheld_variables(&self) -> Vec<String> {
        let passed = self.command_policy().map(|policy| policy.env).unwrap_or_default();
        let keys = self.config.catalog.key_names();
        let is_withheld = |name: &String| !passed.contains_key(name) && !keys.contains(&name.as_str());
        let is_the_shell_s = |name: &String| name.len() < 4 || ["OLDPWD", "SHLVL", "TMPDIR"].contains(&name.as_str());
        crate::home::variables()
            .map(|(name, _)| name)
            .filter(|name| is_withheld(name) && !is_the_shell_s(name))
            .collect()
    }

    /// Without mounts, `..` from the copy does not lead to the project's neighbours, so such paths are spelled out.
    fn reach_neighbours(&self, script: &str) -> String {
        let here = self.folder.path().join(&self.folder.dir);
        let spell_out = |word: &str| {
            let leaves = !self.sandbox.has_mounts()
                && !script.contains("cd ")
                && word.starts_with("../")
                && self.folder.relative(word).is_none();
            let real = leaves.then(|| here.join(word).canonicalize().ok()).flatten()?;
            Some(shlex::try_quote(&self.repoint(real.to_str()?)).ok()?.into_owned())
        };
        script.split(' ').map(|word| spell_out(word).unwrap_or_else(|| word.to_owned())).collect::<Vec<_>>().join(" ")
    }

    /// Without mounts, turns mentions of the user's folder into mentions of the copy.
    pub(super) fn repoint(&self, text: &str) -> String {
        let root = &self.folder.root;
        let is_in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let mut repointed = text.to_owned();
        for (start, _) in text.rmatch_indices(root).filter(|_| !self.sandbox.has_mounts()) {
            let is_whole = !text[..start].ends_with(is_in_name) && !text[start + root.len()..].starts_with(is_in_name);
            if is_whole && !Path::new(&text[start..]).starts_with(&self.home.data) {
                repointed.replace_range(start..start + root.len(), &self.slot.copy.to_string_lossy());
            }
        }
        repointed
    }
}
