//! Which Python environment commands get, and that it imports the project's own code.

use std::path::{Path, PathBuf};

use super::{Patch, Workspace, outside};
use crate::home::variable;

impl Workspace<'_> {
    /// The project's own environment, unless the user has activated another.
    pub(super) fn virtualenv(&self) -> Option<PathBuf> {
        let root = self.folder.path();
        if let Some(active) = variable("VIRTUAL_ENV").map(PathBuf::from) {
            return active.starts_with(root).then_some(active);
        }
        let dirs = [root.join(&self.folder.dir), root.to_owned()];
        let mut candidates = dirs.iter().flat_map(|dir| [".venv", "venv", "env"].map(|name| dir.join(name)));
        candidates.find(|path| outside::is_virtualenv(path))
    }

    /// The project's source folder, if the environment holds another copy of the project: one that was installed
    /// without `-e`, or from another checkout. Its tests would pass or fail whatever the worker does.
    pub(super) fn shadowed_source(&self) -> Option<PathBuf> {
        let active = || variable("VIRTUAL_ENV").or_else(|| variable("CONDA_PREFIX")).map(PathBuf::from);
        let environment = self.virtualenv().or_else(active)?;
        let (dir, name) = [&*self.folder.dir, ""].into_iter().find_map(|dir| Some((dir, self.project_name(dir)?)))?;
        let project = self.folder.path().join(dir);
        let installed = installed(&environment, &name)?;
        // Source alone cannot stand in for a package with compiled parts.
        let is_pure = std::fs::read_to_string(installed.join("WHEEL")).ok()?.contains("Root-Is-Purelib: true");
        let is_shadowed = is_pure && editable_source(&installed).is_none_or(|source| source != project);
        let source = project.join("src");
        is_shadowed.then(|| if source.is_dir() { source } else { project })
    }

    /// As installers spell it.
    fn project_name(&self, dir: &str) -> Option<String> {
        let text = self.text_with(&Patch::default(), &crate::card::join(dir, "pyproject.toml")?)?;
        let manifest: toml::Table = toml::from_str(&text).ok()?;
        let table = manifest.get("project").or_else(|| manifest.get("tool")?.get("poetry"))?;
        Some(table.get("name")?.as_str()?.to_lowercase().replace(['-', '.'], "_"))
    }
}

/// The `.dist-info` folder of a package.
fn installed(environment: &Path, name: &str) -> Option<PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut packages = entries(environment.join("lib")).flat_map(|python| entries(python.join("site-packages")));
    packages.find(|path| {
        let folder = outside::name_of(path).to_lowercase();
        folder.ends_with(".dist-info") && folder.split('-').next() == Some(name)
    })
}

fn editable_source(installed: &Path) -> Option<PathBuf> {
    let origin: serde_json::Value =
        serde_json::from_slice(&std::fs::read(installed.join("direct_url.json")).ok()?).ok()?;
    let url = origin["url"].as_str().filter(|_| origin["dir_info"]["editable"] == true)?;
    reqwest::Url::parse(url).ok()?.to_file_path().ok()?.canonicalize().ok()
}
