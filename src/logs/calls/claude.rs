//! Claude Code writes a line for each block of a reply, and copies those into forks and side conversations.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::record::{Text, parse, text};
use super::{Call, Log, Part, hash, hash_request};
use crate::cost::Usage;

/// How far apart the lines of one reply may be, where sub-agents write between them.
const RECENT_CALL_COUNT: usize = 16;
/// A shorter message id is too short to be random.
const MIN_UNIQUE_ID_BYTES: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
struct Line<'a> {
    message: Option<Message<'a>>,
    timestamp: Option<Text<'a>>,
    cwd: Option<Text<'a>>,
    session_id: Option<Text<'a>>,
    request_id: Option<Text<'a>>,
    request_ref: Option<Text<'a>>,
    is_sidechain: Option<bool>,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
    credential: Option<Text<'a>>,
    /// Some versions report a sub-agent's lines as progress.
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Progress<'a> {
    #[serde(borrow)]
    message: Line<'a>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Message<'a> {
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    usage: Option<Figures<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Figures<'a> {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<Details>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<Details>,
    speed: Option<Text<'a>>,
    iterations: Option<Vec<Figures<'a>>>,
    /// These two are an iteration's.
    #[serde(rename = "type")]
    kind: Option<Text<'a>>,
    model: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Details {
    ephemeral_1h_input_tokens: Option<u64>,
    thinking_tokens: Option<u64>,
}

impl Figures<'_> {
    /// Whether this iteration is a pass of the main model, which the message's own counts include.
    fn is_in_total(&self) -> bool {
        !matches!(text(&self.kind), Some("advisor_message" | "compaction"))
    }

    /// A request that consults an advisor reads its context once in each pass, and its counts are their sum.
    fn get_last_pass(&self) -> Usage {
        let total = self.usage();
        let mut passes = self.iterations.iter().flatten().filter(|iteration| iteration.is_in_total());
        let Some(last) = passes.next_back().map(Self::usage).filter(|_| passes.next().is_some()) else { return total };
        Usage { cache_write_hour: last.cache_write.min(total.cache_write_hour), ..last }
    }

    fn usage(&self) -> Usage {
        let for_an_hour = self.cache_creation.as_ref().and_then(|cache| cache.ephemeral_1h_input_tokens);
        let thinking = self.output_tokens_details.as_ref().and_then(|output| output.thinking_tokens);
        Usage {
            input: self.input_tokens.unwrap_or_default(),
            cached: self.cache_read_input_tokens.unwrap_or_default(),
            cache_write: self.cache_creation_input_tokens.unwrap_or_default(),
            cache_write_hour: for_an_hour.unwrap_or_default(),
            output: self.output_tokens.unwrap_or_default(),
            reasoning: thinking.unwrap_or_default(),
        }
    }
}

/// The line without what lies between the start of the reply's content and its usage, which is most of it. Where the keys
/// have another order, that is no JSON or lacks the id or the model.
fn abridged(record: &[u8]) -> Option<Vec<u8>> {
    static KEYS: LazyLock<[Finder; 3]> =
        LazyLock::new(|| ["\"content\":", "\"usage\":", "\"message\":"].map(Finder::new));
    let [content, usage, message] = &*KEYS;
    let (before, rest) = record.split_at(content.find(record)?);
    let (between, after) = rest.split_at(usage.find(rest)?);
    // After a crash, a line may run into the next.
    message.find(between).is_none().then(|| [before, after].concat())
}

impl Log {
    pub(super) fn take_claude(&mut self, record: &[u8]) -> serde_json::Result<()> {
        let short = abridged(record);
        let mut line = match short.as_deref().map(parse::<Line>) {
            Some(Ok(line @ Line { message: Some(Message { id: Some(_), model: Some(_), usage: Some(_) }), .. })) => {
                line
            }
            _ => parse(record)?,
        };
        if let Some(credential) = text(&line.credential) {
            self.context.label.is_subscribed = (credential == "key").then_some(false);
        }
        if let Some(Progress { message: inner }) = line.data.and_then(|data| serde_json::from_str(data.get()).ok()) {
            line = Line { cwd: line.cwd, session_id: line.session_id, is_sidechain: Some(true), ..inner };
        }
        let Some(Message { id, model, usage: Some(figures) }) = &line.message else { return Ok(()) };

        let is_aside = line.is_sidechain == Some(true);
        self.context.note(text(&line.timestamp), text(&line.cwd), text(&line.session_id), text(model));
        self.context.label.part = if is_aside { Part::Subagent } else { Part::Lead };
        if text(&figures.speed) == Some("fast") {
            self.context.label.model += "-fast";
        }
        let id = text(id).map_or(record, str::as_bytes);
        let usage = figures.get_last_pass();
        let request = match (text(&line.request_id), text(&line.request_ref)) {
            // A side conversation's copy has a request id of its own.
            (Some(_), _) if is_aside => 0,
            (Some(request), _) | (None, Some(request)) => hash_request(&[request.as_bytes()]),
            (None, None) => self.infer_request(id, usage, text(&line.timestamp)),
        };
        self.add(&[id], request, usage, line.cost_usd);

        let earlier_part = if is_aside { Part::Subagent } else { Part::EarlierPass };
        self.context.label.part = earlier_part;
        self.add(&[id, b"earlier passes"], request, figures.usage().beyond(usage), None);
        for (number, iteration) in (0u8..=u8::MAX).zip(figures.iterations.iter().flatten()) {
            if !iteration.is_in_total() {
                let is_advisor = text(&iteration.kind) == Some("advisor_message");
                self.context.label.part = if is_advisor { Part::Advisor } else { earlier_part };
                self.context.note(None, None, None, text(&iteration.model).or(text(model)));
                self.add(&[id, &[number]], request, iteration.usage(), None);
            }
        }
        Ok(())
    }

    /// Tells apart the calls of a gateway that sends no request id, and may repeat one message `id`. The lines of a reply
    /// have one prompt size, and a copy keeps the `timestamp` of the first.
    fn infer_request(&self, id: &[u8], usage: Usage, timestamp: Option<&str>) -> u32 {
        let key = hash(&[id]);
        let previous = self.calls.iter().rev().take(RECENT_CALL_COUNT).find(|call| call.key == key);
        let is_same_reply = |call: &&Call| {
            // A line from the start of a stream may have only an estimate of the prompt.
            let is_provisional = call.usage().output <= 1 && id.len() >= MIN_UNIQUE_ID_BYTES;
            call.usage().prompt() == usage.prompt() || is_provisional
        };
        match previous.filter(is_same_reply) {
            Some(call) => call.request,
            None => hash_request(&[&usage.prompt().to_le_bytes(), timestamp.unwrap_or_default().as_bytes()]),
        }
    }
}
