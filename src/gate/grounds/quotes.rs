//! Every claim must have the address of a page that was fetched, and a quote that is on that page.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Finding;
use crate::output::{clip, pattern};
use crate::transcript::Use;
use crate::worker::fetched;

/// Anything shorter is on every page.
const SHORTEST_QUOTE: usize = 3;
const MOST_PROBLEMS: usize = 8;

#[derive(Deserialize, JsonSchema)]
pub struct Claims {
    claims: Vec<Claim>,
}

#[derive(Deserialize, JsonSchema)]
struct Claim {
    text: String,
    url: String,
    quote: String,
}

impl Claims {
    /// For a person.
    pub fn describe(&self) -> String {
        let describe =
            |Claim { text, url, quote }: &Claim| format!("- {text}\n  \"{}\"\n  {url}", quote.replace('\n', " "));
        Vec::from_iter(self.claims.iter().map(describe)).join("\n")
    }
}

pub fn check(answer: &str, uses: &[Use]) -> Finding {
    let Claims { claims } =
        serde_json::from_str(answer).map_err(|error| format!("the answer is no JSON object with `claims`: {error}"))?;
    if claims.is_empty() {
        return Err("the answer has no claim. Fetch a page that answers the question".to_owned());
    }
    let pages: Vec<_> = uses.iter().filter_map(Page::of).collect();
    let problem = |(number, claim): (usize, &Claim)| Some(format!("claim {number}: {}", claim.problem(&pages)?));
    let problems: Vec<_> = (1..).zip(&claims).filter_map(problem).take(MOST_PROBLEMS).collect();
    if problems.is_empty() {
        Ok(format!("every quote is on its page, {} in all", claims.len()))
    } else {
        Err(problems.join("; "))
    }
}

/// What one call fetched, which may be only a part of the page.
struct Page {
    /// The one that was asked for, and the one that was reached.
    addresses: Vec<String>,
    words: String,
}

impl Page {
    fn of(used: &Use) -> Option<Self> {
        if used.call.name != "fetch" || used.failed {
            return None;
        }
        let (reached, text) = fetched(used.output)?;
        let asked = used.call.object().and_then(|arguments| address(arguments.get("url")?.as_str()?));
        Some(Self { addresses: asked.into_iter().chain(address(reached)).collect(), words: words(text) })
    }
}

impl Claim {
    fn problem(&self, pages: &[Page]) -> Option<String> {
        let url = clip(&self.url, 200);
        let named = address(&self.url).unwrap_or_default();
        let parts: Vec<_> = pages.iter().filter(|page| page.addresses.contains(&named)).collect();
        let quote = words(&self.quote);
        let quote = quote.trim_end_matches('.');
        if parts.is_empty() {
            Some(format!("{url} was never fetched"))
        } else if quote.chars().filter(|c| c.is_alphanumeric()).count() < SHORTEST_QUOTE {
            Some("its quote is too short to show anything".to_owned())
        } else if !parts.iter().any(|page| holds(&page.words, quote)) {
            Some(format!("the quote \"{}\" is not on {url}, word for word", clip(&self.quote, 120)))
        } else {
            None
        }
    }
}

fn address(url: &str) -> Option<String> {
    let mut url = reqwest::Url::parse(url.trim()).ok()?;
    url.set_fragment(None);
    Some(url.as_str().trim_end_matches('/').to_owned())
}

/// A text without what its conversion or a copyist may change: marks of Markdown, spaces, case and kinds of quotes.
fn words(text: &str) -> String {
    let text = pattern!(r#"\]\((\\.|[^)\\\s])*( "[^"]*")?\)|[*_`\[\]\\\u{ad}\u{200b}]"#).replace_all(text, "");
    let text = pattern!(r"(?m)^\s*(#+|>|[-+]\s)|\|").replace_all(&text, " ");
    let text = text
        .to_lowercase()
        .replace(['“', '”', '„', '‘', '’', '"'], "'")
        .replace(['–', '—', '‑', '−'], "-")
        .replace('…', "...");
    text.split_whitespace().collect::<Vec<_>>().join(" ").trim_matches('\'').to_owned()
}

/// "5 kg" is not in "15 kg", or "up to 1" in "up to 1.5".
fn holds(text: &str, quote: &str) -> bool {
    text.match_indices(quote).any(|(start, _)| {
        let before = &text[..start];
        let has_lost_its_sign =
            quote.starts_with(|c: char| c.is_ascii_digit()) && (before == "-" || before.ends_with(" -"));
        !has_lost_its_sign
            && !goes_on(quote.bytes().next(), before.bytes().rev())
            && !goes_on(quote.bytes().last(), text[start + quote.len()..].bytes())
    })
}

/// Whether the word or number at the `edge` of a quote goes on in the bytes `beyond` it.
fn goes_on(edge: Option<u8>, mut beyond: impl Iterator<Item = u8>) -> bool {
    let (Some(edge), Some(next)) = (edge, beyond.next()) else { return false };
    match next {
        b'.' | b',' => edge.is_ascii_digit() && beyond.next().is_some_and(|byte| byte.is_ascii_digit()),
        _ => edge.is_ascii_alphanumeric() && next.is_ascii_alphanumeric(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_quote_may_lose_the_markup_but_no_word_or_digit() {
        let page = words(
            "# Kettle\n\nIt holds **1.75 litres**, says [the maker](https://a.example/x\\(1\\)).\nIt’s\u{a0}15 cm wide. Keep at -5 degrees. 容量很大。",
        );
        for quote in ["It holds 1.75 litres, says the maker", "\"it's 15 cm\nwide\"", "容量很大"] {
            assert!(holds(&page, &words(quote)), "{quote}");
        }
        for quote in [
            "It holds 1",
            "75 litres",
            "5 cm wide",
            "It holds 175 litres",
            "It holds … the maker",
            "5 degrees",
            "It](is safe and) holds",
        ] {
            assert!(!holds(&page, &words(quote)), "{quote}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_page_holds_its_own_words(page in crate::fuzz::mangled(&["# Kettle\n\n- It holds **1.75 l**, says [he](https://a.example/x \"t\").\n| -5 | 容量 |"])) {
            let page = words(&page);
            prop_assert!(page.split_whitespace().all(|word| holds(&page, word)));
        }
    }
}
