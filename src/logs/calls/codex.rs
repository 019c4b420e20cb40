//! Codex has a record for each call. Older versions have only running totals, which they repeat, and replay in forks.

use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::record::{Text, parse, text};
use super::{Log, Part, hash_request};
use crate::cost::Usage;
use crate::ledger::Window;

/// The payload's key is within so many bytes of a line's start, and its type's name within so many more.
const HEAD_BYTES: usize = 128;
const TYPE_BYTES: usize = 48;

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    /// The conversation that this one was forked from in the end, or itself.
    root: String,
    latest: Option<Figures>,
    has_records: bool,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Line<'a> {
    timestamp: Option<Text<'a>>,
    #[serde(rename = "type")]
    kind: Text<'a>,
    payload: Payload<'a>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Payload<'a> {
    id: Option<Text<'a>>,
    session_id: Option<Text<'a>>,
    thread_id: Option<Text<'a>>,
    forked_from_id: Option<Text<'a>>,
    source: Option<&'a RawValue>,
    cwd: Option<Text<'a>>,
    model: Option<Text<'a>>,
    response_id: Option<Text<'a>>,
    usage: Option<Figures>,
    thread_token_usage: Option<Figures>,
    info: Option<Info>,
    rate_limits: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Info {
    total_token_usage: Option<Figures>,
    last_token_usage: Option<Figures>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Figures {
    input_tokens: Option<u64>,
    cached_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    reasoning_output_tokens: Option<u64>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Limits<'a> {
    limit_id: Option<Text<'a>>,
    plan_type: Option<Text<'a>>,
    primary: Option<Limit>,
    secondary: Option<Limit>,
    credits: Option<Credits>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Credits {
    has_credits: bool,
    unlimited: bool,
}

#[derive(Deserialize)]
struct Limit {
    used_percent: Option<f64>,
    window_minutes: Option<u64>,
    resets_at: Option<serde_json::Value>,
}

impl Figures {
    fn usage(self) -> Usage {
        let counts = [
            self.input_tokens,
            self.cached_input_tokens,
            self.cache_write_input_tokens,
            self.output_tokens,
            self.reasoning_output_tokens,
        ];
        let [prompt, cached, cache_write, output, reasoning] = counts.map(Option::unwrap_or_default);
        Usage::from_total(prompt, cached, cache_write, output, reasoning)
    }
}

impl Limit {
    fn window(self) -> Option<Window> {
        Some(Window {
            name: Window::name_of(self.window_minutes?)?,
            models: None,
            used: self.used_percent? / 100.0,
            resets_at: self.resets_at.and_then(|at| Timestamp::from_second(at.as_i64()?).ok()),
        })
    }
}

/// The part of a line that tells its kind. In Codex's own order of keys that is the start, which spares a search of the rest.
pub fn telling_part(record: &[u8]) -> &[u8] {
    static PAYLOAD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""payload":{"type":""#));
    let up_to = |end: usize| &record[..end.min(record.len())];
    match PAYLOAD.find(up_to(HEAD_BYTES)) {
        Some(start) if record.starts_with(br#"{"timestamp":"#) => up_to(start + TYPE_BYTES),
        _ => record,
    }
}

impl Log {
    pub(super) fn take_codex(&mut self, record: &[u8]) -> serde_json::Result<()> {
        let Line { timestamp, kind, payload } = parse(record)?;
        let at = text(&timestamp);
        match &*kind.0 {
            "session_meta" => self.take_start(at, &payload),
            "turn_context" => self.context.note(at, text(&payload.cwd), None, text(&payload.model)),
            "token_usage_record" => {
                self.context.note(at, None, None, text(&payload.model));
                self.context.codex.has_records = true;
                let key = [&payload.thread_id, &payload.response_id].map(|id| text(id).map_or(record, str::as_bytes));
                let usage = payload.usage.unwrap_or_default().usage();
                // A gateway may repeat one response id, but the running total grows with each call.
                let total = payload.thread_token_usage.unwrap_or_default().usage();
                let counts = [usage.prompt(), total.prompt(), total.output].map(u64::to_le_bytes);
                self.add(&key, hash_request(&[counts.as_flattened()]), usage, None);
            }
            "event_msg" => {
                self.context.note(at, None, None, None);
                if let Some(limits) = payload.rate_limits.and_then(|limits| serde_json::from_str(limits.get()).ok()) {
                    self.take_limits(limits);
                }
                if let Some(info) = &payload.info
                    && !self.context.codex.has_records
                {
                    self.take_totals(info, record);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_start(&mut self, at: Option<&str>, payload: &Payload) {
        let context = &mut self.context;
        // Any but the first is a replay of an ancestor's.
        if context.label.thread.is_empty() {
            context.note(at, text(&payload.cwd), text(&payload.session_id).or(text(&payload.id)), None);
            let is_a_subagent = payload.source.is_some_and(|source| source.get().contains("subagent"));
            context.label.part = if is_a_subagent { Part::Subagent } else { Part::Lead };
        }
        context.codex.root = text(&payload.forked_from_id).or(text(&payload.id)).unwrap_or_default().to_owned();
    }

    fn take_totals(&mut self, info: &Info, record: &[u8]) {
        let totals = &mut self.context.codex;
        let before = std::mem::replace(&mut totals.latest, info.total_token_usage);
        if before.is_some() && before == info.total_token_usage {
            return;
        }
        let total = info.total_token_usage.map(Figures::usage);
        let usage = match info.last_token_usage {
            Some(last) => last.usage(),
            None => total.unwrap_or_default().beyond(before.unwrap_or_default().usage()),
        };
        // A replay has the same figures, at another time.
        let key =
            total.and_then(|total| postcard::to_extend(&(&totals.root, total, usage), Vec::with_capacity(96)).ok());
        self.add(&[key.as_deref().unwrap_or(record)], 0, usage, None);
    }

    /// Limits with another id are those of single models, which it does not name.
    fn take_limits(&mut self, limits: Limits) {
        let windows =
            Vec::from_iter([limits.primary, limits.secondary].into_iter().flatten().filter_map(Limit::window));
        let is_general = text(&limits.limit_id).is_none_or(|id| id == "codex");
        let has_credits = limits.credits.is_some_and(|credits| credits.has_credits || credits.unlimited);
        let is_on_credits = is_general && has_credits && Window::leave_no_quota(&windows);
        // Only a subscription has them, and they come after the call that they apply to.
        if is_on_credits || !windows.is_empty() || limits.plan_type.is_some() {
            let previous = self.context.label.is_subscribed.replace(!is_on_credits);
            let follows_its_call = self.context.codex.has_records || previous.is_none() && self.calls.len() == 1;
            if previous != Some(!is_on_credits) && follows_its_call {
                let label = self.present_label();
                self.calls.last_mut().into_iter().for_each(|call| call.label = label);
            }
        }
        if !windows.is_empty() && is_general {
            self.windows = (windows, self.context.at);
        }
    }
}
