//! The copy as a vendor's agent gets it: with the network, without the project's secrets, and writable only to a writer.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::commands::Running;
use super::outside::name_of;
use super::{State, Workspace};
use crate::card::Mode;
use crate::error::{Error, Result};
use crate::redact::is_secret_file;
use crate::sandbox::{Access, Policy, Sandbox};

/// Keep it for as long as the agent runs.
pub struct Room<'a> {
    pub policy: Policy,
    /// Where agents' homes are kept from job to job.
    pub homes: PathBuf,
    /// The system prompt, in a file that the agent can read.
    pub system: tempfile::NamedTempFile,
    workspace: &'a Workspace<'a>,
    writing: Option<Running<'a>>,
}

impl<'a> Workspace<'a> {
    pub fn room(&'a self, mode: Mode, system: &str) -> Result<Room<'a>> {
        let mut room = Room {
            policy: self.command_policy()?,
            homes: self.store.cache.join("agents"),
            system: tempfile::Builder::new().suffix(".md").tempfile_in(self.slot.path.join("setup"))?,
            workspace: self,
            writing: (mode != Mode::Read).then(|| Running(self)),
        };
        room.system.write_all(system.as_bytes())?;
        room.policy.connect();
        // A key that is granted for the project's tests must not come to pay for the agent.
        let keys = self.config.catalog.key_names();
        for name in &self.grants.env {
            if keys.contains(&&**name) || name.ends_with("_API_KEY") || name.starts_with("ANTHROPIC_") {
                room.policy.env.remove(name);
            }
        }
        if mode == Mode::Read {
            let access =
                if self.sandbox.has_mounts() { Access::ReadFrom(self.slot.copy.clone()) } else { Access::Read };
            room.policy.set(room.root(), access);
        }
        let base = self.base();
        let supplies = self.current_supplies();
        let paths = base.files.keys().map(Path::new).chain(supplies.keys().map(PathBuf::as_path));
        for path in paths.filter(|path| is_secret_file(name_of(path))) {
            match supplies.get(path).and_then(|supply| supply.borrowed()) {
                Some(source) if source.is_dir() => {}
                Some(source) => {
                    room.policy.set(source, Access::Hidden);
                    room.policy.set(self.folder.path().join(path), Access::Hidden);
                }
                None if self.slot.copy.join(path).is_dir() => {}
                None => room.hide(path),
            }
        }
        room.note_changes();
        Ok(room)
    }
}

impl Room<'_> {
    /// Hides what has one of these names, in the folders from the project's root to where the user stands.
    pub fn mask(&mut self, names: &[String]) -> Result<()> {
        let workspace = self.workspace;
        let is_writable = self.writing.is_some();
        let paths =
            Path::new(&workspace.folder.dir).ancestors().flat_map(|dir| names.iter().map(|name| dir.join(name)));
        for path in paths.filter(|path| workspace.slot.copy.join(path).symlink_metadata().is_ok()) {
            let is_a_link = workspace.slot.copy.join(&path).is_symlink();
            if is_a_link
                || workspace.sandbox == Sandbox::None
                || is_writable && matches!(workspace.sandbox, Sandbox::Landlock(_))
            {
                return Err(Error::fault(format!(
                    "it would load the project's {}, which cannot be hidden here",
                    path.display()
                ))
                .hint("Use another worker, or install bubblewrap and see that it is no link."));
            }
            self.hide(&path);
        }
        Ok(())
    }

    /// Takes the whole project out of sight.
    pub fn empty(&mut self) {
        let Workspace { sandbox, folder, slot, home, .. } = self.workspace;
        let is_the_project_s = |path: &Path| {
            path.starts_with(&slot.copy) || path.starts_with(folder.path()) && !path.starts_with(&home.data)
        };
        self.policy.rules.retain(|path, _| !is_the_project_s(path));
        self.policy.set(folder.path(), Access::Hidden);
        self.policy.dir = if sandbox.has_mounts() { folder.path().to_owned() } else { slot.path.join("tmp") };
    }

    /// Says that the agent may have changed the copy since it was last looked at.
    pub fn note_changes(&self) {
        let workspace = self.workspace;
        if self.writing.is_some() {
            workspace.disturb(State::Worked { captured: false });
        } else if workspace.sandbox == Sandbox::None && !matches!(workspace.state.get(), State::Worked { .. }) {
            // Nothing stops its writes, so they are wiped before the copy is used again.
            workspace.disturb(State::Unknown);
        }
    }

    /// Text for the agent, which without mounts has the project under another path.
    pub fn repoint(&self, text: &str) -> String {
        self.workspace.repoint(text)
    }

    /// And the reverse, for text from it.
    pub fn respell(&self, text: &str) -> String {
        text.replace(&*self.root().to_string_lossy(), &self.workspace.folder.root)
    }

    fn root(&self) -> PathBuf {
        let Workspace { sandbox, folder, slot, .. } = self.workspace;
        if sandbox.has_mounts() { folder.path() } else { &slot.copy }.to_owned()
    }

    /// A mount needs something to stand on, and would follow a link.
    fn hide(&mut self, path: &Path) {
        if self.workspace.slot.copy.join(path).symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
            self.policy.set(self.root().join(path), Access::Hidden);
        }
    }
}
