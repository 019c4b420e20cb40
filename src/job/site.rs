//! Sets up the place where a job works.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Desk, Job};
use crate::card::{Card, Scope};
use crate::config::{Config, Grants, ProjectConfig};
use crate::error::Result;
use crate::ledger::{Budget, Meter};
use crate::redact::{Redactor, Secrets, is_dotenv};
use crate::role::Role;
use crate::worker::Site;
use crate::workspace::{Folder, Setup, Store, Workspace};

impl Desk {
    pub(super) fn workspace<'a>(&'a self, job: &Job, config: &'a Config, store: &'a Store) -> Result<Workspace<'a>> {
        follow_branch(job, store)?;
        let grants = config.grants(&job.folder.path().join(&job.folder.dir));
        Workspace::open(Setup {
            home: &self.home,
            config,
            folder: job.folder.clone(),
            store,
            named: named(job),
            grants: Grants { network: grants.network || job.terms.network, ..grants },
            secrets: secrets(config, &job.folder),
            progress: self.progress.clone(),
        })
    }

    /// For starting an agent where there is no project.
    pub fn empty_workspace<'a>(&'a self, config: &'a Config, store: &'a Store) -> Result<Workspace<'a>> {
        self.look_at(self.empty_folder()?, config, store)
    }

    /// For roles that only look, outside any job.
    pub fn look_at<'a>(&'a self, folder: Folder, config: &'a Config, store: &'a Store) -> Result<Workspace<'a>> {
        folder.validate()?;
        Workspace::open(Setup {
            home: &self.home,
            config,
            secrets: secrets(config, &folder),
            folder,
            store,
            named: BTreeSet::new(),
            grants: Grants::default(),
            progress: self.progress.clone(),
        })
    }

    /// Their calls are charged to `account`, which has the budget of a job.
    pub fn site<'a>(&'a self, workspace: &'a Workspace<'a>, config: &'a Config, account: &'a str) -> Site<'a> {
        Site { workspace, prompts: &config.prompts, meter: self.account(account, config), progress: &self.progress }
    }

    pub(super) fn account<'a>(&'a self, name: &'a str, config: &Config) -> Meter<'a> {
        Meter {
            ledger: &self.ledger,
            job: name,
            role: Role::Worker.name(),
            attempt: 0,
            budget: Budget::of(&config.limits),
        }
    }

    pub fn empty_store(&self) -> Result<Store> {
        Store::open(&self.home, &self.empty_folder()?, "none")
    }

    fn empty_folder(&self) -> Result<Folder> {
        Ok(Folder { root: self.home.folder("empty")?.to_string_lossy().into_owned(), ..Folder::default() })
    }

    pub(super) fn meter<'a>(&'a self, id: &'a str, job: &Job, config: &Config) -> Meter<'a> {
        let budget = Budget {
            job_usd: job.terms.budget_usd.unwrap_or(config.limits.budget_usd),
            share_usd: job.terms.share_usd,
            outage_timeout: config.limits.outage_timeout,
            deadline: Instant::now().checked_add(job.terms.timeout.unwrap_or(config.limits.timeout)),
            ..Budget::of(&config.limits)
        };
        Meter { attempt: job.attempts.len(), budget, ..self.account(id, config) }
    }
}

pub fn follow_branch(job: &Job, store: &Store) -> Result<()> {
    job.terms.branch.iter().try_for_each(|branch| store.follow(&job.folder, branch))
}

pub fn scope(folder: &Folder, card: &Card, project: &ProjectConfig) -> Result<Scope> {
    let scope = Scope::default().narrow("", &project.allow, &project.protect)?;
    let [allow, protect] = [&card.allow, &card.protect].map(|globs| {
        let from_here = |glob: &String| {
            folder
                .relative(glob)
                .filter(|_| glob.starts_with(&folder.root))
                .map(|path| format!("./{}", folder.shown(&path)))
        };
        globs.iter().map(|glob| from_here(glob).unwrap_or_else(|| glob.clone())).collect::<Vec<_>>()
    });
    scope.narrow(&folder.dir, &allow, &protect)
}

/// The files that the user named. A planner's word does not open an ignored file to change.
pub fn named(Job { folder, card, course, .. }: &Job) -> BTreeSet<String> {
    // A stack trace pasted into the task must not open the user's dependencies to change.
    let is_dependency =
        |path: &String| path.split('/').any(|part| ["node_modules", "site-packages", ".venv"].contains(&part));
    let mut named = BTreeSet::new();
    for card in course.cards.iter().filter(|_| course.planner.is_none()).chain([card]) {
        let is_a_path = |word: &&str| word.contains(['.', '/']) || card.files.iter().any(|file| file == word);
        named.extend(card.named_paths().filter(is_a_path).filter_map(|path| folder.relative(path)));
    }
    named.retain(|path| !folder.path().join(path).is_dir() && !is_dependency(path));
    named
}

/// The user's keys, and the values in the `.env` files of the root and of where the user stands.
pub fn secrets(config: &Config, folder: &Folder) -> Secrets {
    let mut secrets = config.catalog.secrets();
    for dir in BTreeSet::from(["", &folder.dir]) {
        let entries = std::fs::read_dir(folder.path().join(dir)).into_iter().flatten().flatten();
        let dotenvs =
            entries.filter(|entry| entry.file_name().to_str().is_some_and(|name| is_dotenv(name) || name == ".npmrc"));
        dotenvs.for_each(|entry| secrets.add_dotenv(&entry.path()));
    }
    secrets
}

/// Redacts all of a job that people or models wrote, but for its paths.
pub fn redact(job: &mut Job, redactor: &Redactor) {
    let course = &mut job.course;
    let cards = course.cards.iter_mut().chain([&mut job.card]).flat_map(|card| {
        let lists = [&mut card.constraints, &mut card.forbidden, &mut card.criteria, &mut card.acceptance_tests];
        lists.into_iter().flatten().chain([&mut card.goal])
    });
    let texts = [&mut job.summary].into_iter().chain(&mut job.question).chain(&mut job.next);
    let notes =
        course.finished.iter_mut().map(|finished| &mut finished.notes).chain([&mut job.notes, &mut job.messages]);
    let details = job.attempts.iter_mut().flat_map(|attempt| &mut attempt.gates).map(|gate| &mut gate.detail);
    cards.chain(texts).chain(notes.flatten()).chain(details).for_each(|text| *text = redactor.redact(text));
}
