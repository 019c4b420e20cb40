//! Turns cards into queued jobs, or finds the jobs that they have already.

use std::collections::HashMap;

use super::cards::{Listed, all_or_mistakes, in_order};
use crate::card::Card;
use crate::error::{Kind, Result};
use crate::job::{Desk, Job, Terms};
use crate::ledger::{Entry, STANDING};
use crate::receipt::Status;
use crate::workspace::{Digest, Folder};

/// Lays the caller's flags over a job's card and terms.
pub type Amend<'a> = &'a dyn Fn(&mut Card, &mut Terms);

/// Adds to the standing queue. Returns the jobs' ids, in the order of the cards.
pub async fn add(desk: &Desk, folder: Folder, cards: Vec<Listed>, amend: Amend<'_>) -> Result<Vec<String>> {
    let cards = in_order(cards)?;
    let mut terms = Terms::default();
    amend(&mut Card::default(), &mut terms);
    let intake = Intake::check(desk, folder, terms, &cards, amend).await?;
    desk.ledger.atomically(|| intake.enter(desk, STANDING, Vec::new()))
}

/// Cards that have all been found fit. Each comes after those that it needs.
pub struct Intake<'a> {
    desk: crate::job::Intake,
    cards: &'a [Listed],
    amend: Amend<'a>,
}

impl<'a> Intake<'a> {
    pub async fn check(
        desk: &Desk,
        folder: Folder,
        terms: Terms,
        cards: &'a [Listed],
        amend: Amend<'a>,
    ) -> Result<Self> {
        let intake = Self { desk: desk.intake(folder, terms).await?, cards, amend };
        all_or_mistakes(cards.iter().map(|listed| intake.job(listed).map(drop))).map(|_| intake)
    }

    fn job(&self, listed: &Listed) -> Result<Job> {
        let mut card = listed.card.clone();
        (self.amend)(&mut card, &mut Terms::default());
        self.desk.admit(card).map_err(|error| listed.blame(error))
    }

    /// `present` are the batch's entries so far. Returns the job of each card.
    pub fn enter(&self, desk: &Desk, batch: i64, present: Vec<Entry>) -> Result<Vec<String>> {
        let mut present = HashMap::<_, _>::from_iter(present.into_iter().map(|entry| (entry.name.clone(), entry)));
        let mut entries = Vec::<Entry>::new();
        let mut places = HashMap::<_, usize>::new();
        let mut twins = HashMap::new();
        for listed @ Listed { card, .. } in self.cards {
            let needs = Vec::from_iter(card.needs.iter().map(|need| &entries[places[need]]));
            let content =
                Card { id: None, needs: needs.iter().map(|need| need.name.clone()).collect(), ..card.clone() };
            let digest = Digest::of(&serde_json::to_vec(&content)?).hex()[..32].to_owned();
            let name = match &card.id {
                Some(id) if !listed.is_numbered => id.clone(),
                // Cards that are alike are told apart by their order.
                _ => format!("{digest} {}", twins.entry(digest.clone()).and_modify(|count| *count += 1).or_insert(0)),
            };

            let known = present.remove(&name).map(|entry| self.take_up(desk, entry, card, &digest));
            let entry = match known.transpose()?.flatten() {
                Some(entry) => entry,
                None => {
                    let mut job = self.job(listed)?;
                    job.terms.batch = Some(batch);
                    Entry { job: desk.record(job)?, name, digest, has_ended: false }
                }
            };
            desk.ledger.put_in_queue(batch, &entry, &Vec::from_iter(needs.iter().map(|need| &*need.job)))?;
            places.extend(card.id.as_ref().map(|id| (id, entries.len())));
            entries.push(entry);
        }
        Ok(entries.into_iter().map(|entry| entry.job).collect())
    }

    /// What is done stays done, and what was stopped from outside goes on. What failed or waits for a person is
    /// finished, until its card changes.
    fn take_up(&self, desk: &Desk, entry: Entry, card: &Card, digest: &str) -> Result<Option<Entry>> {
        let job = desk.load(&entry.job)?;
        if job.status != Status::Done && entry.digest != digest {
            return Ok(None);
        }
        let has_ended =
            matches!(job.status, Status::Done | Status::Failed | Status::NeedsUser) && job.cause != Some(Kind::Blocked);
        if !has_ended || job.card.id != card.id {
            desk.revise(&entry.job, |job| {
                job.card.id.clone_from(&card.id);
                if !has_ended {
                    (self.amend)(&mut job.card, &mut job.terms);
                    job.status = Status::Queued;
                }
            })?;
        }
        Ok(Some(Entry { has_ended, ..entry }))
    }
}
