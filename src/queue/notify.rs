//! Tells the user, by their own command or webhook, that a job needs them.

use std::sync::Mutex;

use serde_json::{Map, Value};

use super::{Event, Watcher};
use crate::config::{Config, NOTICE};
use crate::error::Kind;
use crate::job::Desk;
use crate::output::clip;
use crate::receipt::{DeedState, Receipt, Status};
use crate::redact::Secrets;
use crate::worker::perform;

/// Why the last job ended.
static LAST_CAUSE: Mutex<Option<Kind>> = Mutex::new(None);

/// A notice that fails changes nothing for the job. What ends many jobs in a row is told once.
pub async fn tell(desk: &Desk, receipt: &Receipt, cause: Option<Kind>, watcher: &Watcher) {
    let last_cause = std::mem::replace(&mut *LAST_CAUSE.lock().expect("no holder panics"), cause);
    let is_known =
        last_cause == cause && matches!(cause, Some(Kind::Outage | Kind::Blocked | Kind::Exhausted | Kind::Quota));
    if is_known || matches!(receipt.status, Status::Done | Status::Cancelled) {
        return;
    }
    let Ok(Config { notify: Some(action), .. }) = Config::load(&desk.home) else { return };

    let text = format!("piecework: {} ended as {}. {}", receipt.name(), receipt.status.name(), receipt.reason());
    let values = [
        &receipt.id,
        receipt.status.name(),
        &text,
        &receipt.goal,
        &receipt.folder.to_string_lossy(),
        receipt.next.as_deref().unwrap_or_default(),
    ];
    let values =
        Map::from_iter(NOTICE.into_iter().zip(values).map(|(name, value)| (name.to_owned(), Value::from(value))));
    let problem = match perform(&action, values, &desk.home.config).await {
        Ok((DeedState::Succeeded, _)) => return,
        Ok((_, output)) => output,
        Err(error) => error.message,
    };
    let redactor = Secrets::from_environment(&Vec::from_iter(action.key_env.as_deref())).for_text();
    watcher(Event::Say(format!("The notice could not be sent: {}", clip(&redactor.redact(&problem), 200))));
}
