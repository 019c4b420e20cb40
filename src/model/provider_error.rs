//! Classifies the errors that providers send, by the wordings in `data/quirks.toml` and then by their status.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::failure::{RequestError, Scope};
use super::quirks::{Condition, ErrorClass, ErrorRule, QUIRKS};
use super::wire::count;
use super::{Failure, Model, Request};
use crate::config::Api;
use crate::error::Error;
use crate::output::{clip, pattern};

/// A longer delay is read as this one, so that it can be added to a date.
const MAX_DELAY: Duration = Duration::from_hours(31 * 24);
/// Fields of a request that a job can do without, when a server rejects them by name.
const OPTIONAL_FIELDS: [&str; 3] = ["temperature", "stream_options", "prompt_cache_key"];

/// An error from a provider: its whole response, or one frame of a stream.
pub struct ProviderError {
    status: u16,
    /// The whole body in lower case, as compact JSON if it is JSON.
    wording: String,
    message: String,
    delay: Option<Duration>,
    forbids_retry: bool,
    /// The error came inside a stream, with nothing that stands for a status.
    lacks_status: bool,
}

impl ProviderError {
    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let wording = if json.is_null() { body.to_lowercase() } else { json.to_string().to_lowercase() };
        // Google's endpoint for OpenAI chat wraps its error in a list.
        let json = json.get(0).unwrap_or(&json);
        let message = [&json["error"], &json["base_resp"], json].into_iter().find_map(extract_message);
        Self {
            status,
            message: message.unwrap_or_else(|| body.to_owned()),
            delay: parse_retry_after(headers).or_else(|| parse_stated_delay(&wording)),
            forbids_retry: get_header(headers, "x-should-retry") == Some("false"),
            lacks_status: false,
            wording,
        }
    }

    pub fn from_frame(frame: &Value) -> Option<Self> {
        let nested = [&frame["error"], &frame["response"]["error"], &frame["choices"][0]["error"]];
        let nested =
            nested.into_iter().find(|error| error.is_object() || error.as_str().is_some_and(|text| !text.is_empty()));
        // MiniMax reports errors with status 200, in a field that successful frames have too.
        let minimax = Some(&frame["base_resp"]).filter(|response| count(&response["status_code"]) != 0);
        let is_error = frame["type"] == "error" || frame["object"] == "error";
        let error = nested.or(minimax).or(is_error.then_some(frame))?;
        let status = infer_status(error);
        let error = Self::from_response(status.unwrap_or(500), &HeaderMap::new(), &error.to_string());
        Some(Self { lacks_status: status.is_none(), ..error })
    }

    pub fn classify(self, model: &Model, request: &Request) -> RequestError {
        let cause = self.describe(model.key.as_deref());
        let create_error = |hint: &str| model.fault(&cause).hint(hint);
        let create_failure = |scope, hint: &str| Failure::Unavailable(scope, create_error(hint)).into();
        // OpenRouter's 402 states a delay where the credit is only reserved by other calls.
        let is_throttled = self.status == 429 || self.status == 402 && self.delay.is_some();
        let rule = self.find_rule(is_throttled);
        let hint = rule.map_or("Add credit to that account, or use `--to` another worker.", |rule| &rule.hint);

        match rule.map(|rule| rule.class).or(self.classify_status(is_throttled)) {
            Some(ErrorClass::MalformedCall) => RequestError::MalformedOutput(cause),
            Some(ErrorClass::StaleReasoning) => {
                RequestError::StaleReasoning(create_error("Resume with `--to` another worker."))
            }
            Some(ErrorClass::ContextOverflow) => {
                RequestError::Overflow { context_tokens: self.parse_context_size(), cause }
            }
            Some(ErrorClass::OutputLimit) => RequestError::OutputLimit(create_error("Lower the model's `max_output`.")),
            Some(ErrorClass::NoTools) if !request.tools.is_empty() => Failure::NoTools.into(),
            Some(ErrorClass::Policy) => model.create_blocked_failure(&cause).into(),
            Some(ErrorClass::Model) => create_failure(Scope::Model, hint),
            Some(ErrorClass::Account) => create_failure(Scope::Source, hint),
            Some(ErrorClass::InvalidKey) => {
                // A 403 can deny a single model.
                let scope = if self.status == 403 { Scope::Model } else { Scope::Source };
                let hint = model.source.key_env.as_ref().map(|name| format!("Check the key in {name}."));
                create_failure(scope, hint.as_deref().unwrap_or("Give the source a `key_env`."))
            }
            Some(ErrorClass::Transient) if self.forbids_retry => {
                create_failure(Scope::Model, "Resume later, or with `--to` another worker.")
            }
            Some(ErrorClass::Transient) => RequestError::Outage { cause, delay: self.delay, is_throttled },
            Some(ErrorClass::NoTools) | None => self.classify_rejection(model, request, model.fault(&cause)),
        }
    }

    fn find_rule(&self, is_throttled: bool) -> Option<&'static ErrorRule> {
        // The wordings of an overflow are broad, and rate limits and logins also speak of tokens.
        let can_apply = |rule: &&ErrorRule| match rule.class {
            ErrorClass::ContextOverflow if is_throttled => self.wording.contains("request too large"),
            ErrorClass::ContextOverflow => !matches!(self.status, 401..=403),
            ErrorClass::Account => self.status != 402 || !is_throttled,
            _ => true,
        };
        let is_retryable = self.classify_status(is_throttled) == Some(ErrorClass::Transient);
        let meets_condition = |rule: &&ErrorRule| match rule.when {
            Some(Condition::Retryable) => is_retryable,
            Some(Condition::InvalidRequest) => !is_retryable || self.lacks_status,
            Some(Condition::NoDelay) => self.delay.is_none() && !self.wording.contains("perminute"),
            None => true,
        };
        QUIRKS.errors.iter().filter(can_apply).filter(meets_condition).find(|rule| rule.pattern.is_match(&self.wording))
    }

    fn classify_status(&self, is_throttled: bool) -> Option<ErrorClass> {
        match self.status {
            _ if is_throttled => Some(ErrorClass::Transient),
            408 | 409 | 425 | 498 | 500 | 502.. => Some(ErrorClass::Transient),
            401 | 403 => Some(ErrorClass::InvalidKey),
            402 => Some(ErrorClass::Account),
            413 => Some(ErrorClass::ContextOverflow),
            _ => None,
        }
    }

    /// For an error about the request itself.
    fn classify_rejection(&self, model: &Model, request: &Request, error: Error) -> RequestError {
        let is_newly_named =
            |field: &&str| self.wording.contains(field) && !model.learned.rejected_fields.borrow().contains(field);
        let is_sent = |field: &&str| *field != "temperature" || request.temperature.is_some();
        let is_invalid_request = matches!(self.status, 400 | 422);
        if let Some(field) = OPTIONAL_FIELDS.into_iter().filter(is_sent).find(is_newly_named) {
            return RequestError::FieldRejected(field);
        }
        if request.schema.is_some() && is_invalid_request {
            // Each provider takes its own part of JSON Schema, and words a refusal in its own way.
            return RequestError::SchemaRejected;
        }
        let setting = model.base_url.variable.as_deref().unwrap_or("the source's `base_url`");
        let error = error.hint(if self.status == 404 && model.api == Api::OpenaiChat {
            format!("Check the model's name, and {setting}, which for most servers ends in /v1.")
        } else {
            format!("Check the model's name, its effort and {setting}.")
        });
        if is_invalid_request { Failure::Rejected(error) } else { Failure::Unavailable(Scope::Model, error) }.into()
    }

    fn parse_context_size(&self) -> Option<u64> {
        let captures = QUIRKS.error_details.context_size.captures(&self.wording)?;
        captures.iter().skip(1).flatten().next()?.as_str().parse().ok()
    }

    fn describe(&self, key: Option<&str>) -> String {
        let mut message = self.message.replace('\n', " ");
        // The key is removed before the message is clipped, which could leave half of it.
        if let Some(key) = key {
            message = message.replace(key, crate::redact::MARK);
        }
        format!("HTTP {}: {}", self.status, clip(&message, 400))
    }
}

fn extract_message(error: &Value) -> Option<String> {
    let message = [&error["message"], &error["status_msg"], error].into_iter().find_map(Value::as_str)?;
    // OpenRouter's own message says only that a provider has failed.
    Some(match error["metadata"]["raw"].as_str() {
        Some(upstream) => format!("{message}: {upstream}"),
        None => message.to_owned(),
    })
}

/// The status that an error inside a stream would have had before the stream began.
fn infer_status(error: &Value) -> Option<u16> {
    let infer_from = |field: &str| {
        let label = error[field].as_str().map_or_else(|| error[field].to_string(), str::to_owned);
        let listed = QUIRKS.error_details.statuses.get(&label).copied();
        listed.or(label.parse().ok().filter(|status| (400..600).contains(status)))
    };
    ["code", "status_code", "type"].into_iter().find_map(infer_from)
}

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    if let Some(Ok(milliseconds)) = get_header(headers, "retry-after-ms").map(str::parse::<f64>) {
        return Some(clamp_delay(milliseconds / 1000.0));
    }
    let value = get_header(headers, "retry-after")?;
    if let Ok(seconds) = value.parse() {
        return Some(clamp_delay(seconds));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(clamp_delay(date.duration_since(jiff::Timestamp::now()).as_secs_f64()))
}

/// A delay such as `6m50.8s` or `9 hours 45 minutes` in the body of an error.
fn parse_stated_delay(wording: &str) -> Option<Duration> {
    let delay = QUIRKS.error_details.delay.captures(wording)?;
    let convert_to_seconds = |part: regex::Captures| {
        let unit_seconds = match &part[2] {
            "ms" | "mil" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => 86_400.0,
        };
        Some(part[1].parse::<f64>().ok()? * unit_seconds)
    };
    let parts = pattern!(r"([0-9.]+) ?(ms|mil|[smhd])").captures_iter(&delay[1]);
    parts.map(convert_to_seconds).sum::<Option<f64>>().map(clamp_delay)
}

fn clamp_delay(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(MAX_DELAY).min(MAX_DELAY)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fuzz::mangled;

    const THROTTLED: &str = r#"{"error": {"code": 429, "message": "Key made-up-key is over its quota.",
        "details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "13.5s"}]}}"#;

    fn parse_error(status: u16, message: &str) -> ProviderError {
        ProviderError::from_response(status, &HeaderMap::new(), &json!({"error": {"message": message}}).to_string())
    }

    #[test]
    fn a_delay_is_read_from_a_header_or_from_the_body() {
        let parse_delay = |name: &'static str, value: &str| {
            let mut headers = HeaderMap::new();
            headers.insert(name, value.parse().unwrap());
            ProviderError::from_response(429, &headers, THROTTLED).delay.unwrap()
        };
        assert_eq!(parse_delay("retry-after-ms", "250"), Duration::from_millis(250));
        assert_eq!(parse_delay("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), Duration::ZERO);
        assert_eq!(parse_delay("retry-after", "18000000000000000000"), MAX_DELAY);
        assert_eq!(parse_delay("retry-after", "soon"), Duration::from_millis(13_500));
    }

    #[test]
    fn a_delay_is_read_from_the_message() {
        let cases = [
            ("Please try again in 28ms.", Some(28)),
            ("Please try again in 6m50.5s. Visit us.", Some(410_500)),
            ("Please retry after 8 seconds.", Some(8000)),
            ("Try again in ~2 min.", Some(120_000)),
            ("Your quota will reset in 1 hour 30 minutes", Some(5_400_000)),
            ("Try again in 3 different ways", None),
        ];
        for (message, expected) in cases {
            assert_eq!(parse_error(429, message).delay.map(|delay| delay.as_millis()), expected, "{message}");
        }
    }

    #[test]
    fn an_error_is_classified_by_its_wording() {
        use ErrorClass::*;
        let cases = [
            (400, "prompt is too long: 213462 tokens > 200000 maximum", Some(ContextOverflow)),
            (400, "This model's maximum prompt length is 131072", Some(ContextOverflow)),
            (400, "Your request exceeded model token limit: 262144", Some(ContextOverflow)),
            (400, "Range of input length should be [1, 991808]", Some(ContextOverflow)),
            (400, "Please reduce the length of the messages or completion", Some(ContextOverflow)),
            (400, "Prompt 超长", Some(ContextOverflow)),
            (
                429,
                "Request too large for m on tokens per min (TPM): Limit 6000, Requested 12089",
                Some(ContextOverflow),
            ),
            (429, "Input tokens exceed the limit for this minute", None),
            (401, "The token exceeds its maximum age", None),
            (400, "Too many tokens, please wait before trying again.", Some(Transient)),
            (500, "context deadline exceeded", Some(Transient)),
            (504, "The request took too long to complete.", Some(Transient)),
            (503, "Pending tokens exceed capacity", None),
            (429, "Rate limit exceeded. See our fair usage policy.", Some(Transient)),
            (429, "Too many tokens per day, please wait.", Some(Model)),
            (429, "You exceeded your current quota.", Some(Account)),
            (429, "You exceeded your current quota. Please retry in 13s.", Some(Transient)),
            (403, "insufficient_user_quota", Some(Account)),
            (400, "max_tokens exceeds the limit of 4096", Some(OutputLimit)),
            (400, "max_tokens is too large: 32000", Some(OutputLimit)),
            (429, "Quota exceeded for metric: requests, limit: 0, model: m", Some(Model)),
            (429, "Quota exceeded for metric: requests, limit: 10. Check your plan and billing details.", None),
            (429, "Your project has exceeded its monthly spending cap", Some(Account)),
            (500, "insufficient balance (1008)", Some(Account)),
            (500, "error parsing tool call: raw='the context window is too long'", Some(MalformedCall)),
            (400, "messages.1.content.0: Invalid `signature` in `thinking` block.", Some(StaleReasoning)),
            (
                400,
                "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set",
                Some(NoTools),
            ),
            (400, "Unknown parameter: reasoning", None),
        ];
        for (status, message, expected) in cases {
            let rule = parse_error(status, message).find_rule(status == 429);
            assert_eq!(rule.map(|rule| rule.class), expected, "{message}");
        }
        assert!(QUIRKS.errors.iter().all(|rule| rule.hint.is_empty() != matches!(rule.class, Model | Account)));
    }

    #[test]
    fn an_error_inside_a_stream_gets_the_status_that_it_stands_for() {
        let frames = [
            json!({"type": "error", "error": {"type": "rate_limit_error"}}),
            json!({"type": "error", "error": {"type": "overloaded_error"}}),
            json!({"type": "error", "code": "rate_limit_exceeded"}),
            json!({"type": "response.failed", "response": {"error": {"type": "invalid_request_error"}}}),
            json!({"choices": [{"error": {"code": 502}}]}),
            json!({"error": "the runner has stopped"}),
            json!({"base_resp": {"status_code": 1002, "status_msg": "rate limit"}}),
        ];
        let statuses = frames.map(|frame| ProviderError::from_frame(&frame).unwrap().status);
        assert_eq!(statuses, [429, 500, 429, 400, 502, 500, 429]);
        assert!(ProviderError::from_frame(&json!({"error": "", "base_resp": {"status_code": 0}})).is_none());
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_error_gives_one_short_line_without_the_key(body in mangled(&[THROTTLED])) {
            let error = ProviderError::from_response(429, &HeaderMap::new(), &body);
            let cause = error.describe(Some("made-up-key"));
            prop_assert!(!cause.contains("made-up-key") && !cause.contains('\n') && cause.chars().count() <= 410);
            prop_assert!(error.delay <= Some(MAX_DELAY));
        }
    }
}
