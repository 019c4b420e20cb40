//! The advisors of a user's own conversation. They run in a process of their own, for as long as the lead is at work.

use std::time::{Duration, Instant};

use crate::config::{Config, Waking};
use crate::error::{Error, Result};
use crate::job::Desk;
use crate::lead::conversation::Conversation;
use crate::lead::{Lead, in_full, short_hash};
use crate::route::Team;
use crate::supervise::{Advisor, Watch};
use crate::transcript::Event;
use crate::workspace::{Patch, Store, Workspace, try_lock};

const POLL: Duration = Duration::from_millis(25);
/// No hook tells of a lead that was interrupted. Its next step starts the advisors again.
const LONGEST_SILENCE: Duration = Duration::from_mins(3);

/// Starts them, unless they are running or there are none.
pub fn wake(desk: &Desk, config: &Config, conversation: &Conversation) -> Result<()> {
    let has_none = config.team(Some(crate::config::RELAY))?.is_some_and(|team| team.advisors.is_empty());
    if has_none || conversation.unwatched.is_none() {
        return Ok(());
    }
    let name = format!("advisors-{}", short_hash(conversation.id.as_bytes()));
    match try_lock(&desk.home.folder("locks")?.join(name))? {
        Some(lock) => crate::sandbox::spawn_detached(&["internal", "advise", &conversation.id], lock),
        None => Ok(()),
    }
}

pub async fn advise(id: &str) -> Result<()> {
    let desk = Desk::open_quietly()?;
    let load =
        || desk.ledger.conversation::<Conversation>(id)?.ok_or_else(|| Error::usage("there is no such conversation"));
    loop {
        let mut conversation = load()?;
        let turn = conversation.turn;
        if let Err(error) = watch_turn(&desk, &mut conversation).await {
            return conversation.update(&desk.ledger, |conversation| {
                conversation.unwatched = None;
                conversation.problem = Some(format!("Nobody advises this conversation: {}", in_full(&error)));
                Ok(())
            });
        }
        if load()?.turn == turn {
            return Ok(());
        }
    }
}

async fn watch_turn(desk: &Desk, conversation: &mut Conversation) -> Result<()> {
    let config = Config::load(&desk.home)?;
    let mut team = Team::assemble(&mut Lead::relay(Some(conversation.lead)), desk.hirer(&config)).await?;
    if team.is_made_up && team.strongest().is_some() {
        team.workers.sort_by_key(|worker| worker.rest().is_none());
        team.advisors.extend(team.workers.pop().map(|worker| Advisor { worker, angle: None }));
    }
    if team.advisors.is_empty() {
        return Err(Error::usage("the embedded model is too small to advise")
            .hint("`piecework agents` says how to get another."));
    }

    let account = conversation.account();
    let store = Store::open(&desk.home, &conversation.folder, "none")?;
    let workspace = desk.look_at(conversation.folder.clone(), &config, &store)?;
    let card = super::judging::request(&conversation.events(&desk.ledger, 0)?);
    // A lead has no `consult` tool.
    let waking = if team.waking == Waking::OnRequest { Waking::Signals } else { team.waking };
    let watch = Watch::new(desk.site(&workspace, &config, &account), &card, &team.advisors, waking, &config.limits);
    tokio::select! {
        biased;
        outcome = feed(desk, conversation, &watch, &workspace) => outcome,
        never = watch.run(0) => match never {},
    }
}

/// Shows the watch each step, and leaves its notes for the next hook.
async fn feed(
    desk: &Desk,
    conversation: &mut Conversation,
    watch: &Watch<'_>,
    workspace: &Workspace<'_>,
) -> Result<()> {
    let ledger = &desk.ledger;
    let turn = conversation.turn;
    let mut heard_at = Instant::now();
    while let Some(now) = ledger.conversation::<Conversation>(&conversation.id)?.filter(|now| now.turn == turn) {
        let new = ledger.events(&now.id, now.unwatched.unwrap_or(i64::MAX))?;
        let next = new.last().map(|(number, _)| number + 1);
        let events: Vec<_> = new.into_iter().map(|(_, event)| event).collect();
        for step in events.windows(2).filter(|step| matches!(step[1], Event::ToolResult { .. })) {
            watch.see(step);
        }
        if next.is_some() && watch.is_busy() {
            workspace.rebase()?;
            workspace.begin_work(Patch::default()).await?;
        }

        let note = watch.take();
        if next.is_some() || note.is_some() {
            heard_at = Instant::now();
            conversation.update(ledger, |conversation| {
                if conversation.turn == turn {
                    conversation.notes.extend(note);
                    conversation.unwatched = next.or(conversation.unwatched);
                }
                Ok(())
            })?;
        }

        if let Some(failure) = watch.failure() {
            return Err(Error::fault(failure));
        }
        let is_over = !watch.is_busy() && !now.is_at_work;
        if is_over || heard_at.elapsed() > LONGEST_SILENCE {
            break;
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
