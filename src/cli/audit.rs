use std::io::Read;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::print;
use super::progress::open_desk;
use crate::config::Config;
use crate::cost::dollars;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::logs::{self, Summary};
use crate::output::plain;
use crate::redact::Secrets;
use crate::route::Choice;
use crate::supervise::{Audit, FindingKind, Judgement, Ruling, Signals};
use crate::transcript::Event;

#[derive(clap::Args)]
pub struct Args {
    /// An ATIF trajectory, or a session log of Claude Code or Codex; `-` for stdin
    file: PathBuf,
    /// Also ask the team's delivery judge for a verdict
    #[arg(long)]
    judge: bool,
    /// Take the judge from this team
    #[arg(long, value_name = "NAME", requires = "judge")]
    team: Option<String>,
    /// Also count the turns on which the rules would have woken an advisor
    #[arg(long)]
    signals: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let mut findings = read(&args)?;
    if args.judge {
        let (desk, display) = open_desk()?;
        let answer = desk.judge_recorded(&findings.audit, Choice { team: args.team, ..Choice::default() }).await;
        display.finish();
        let (judgement, spend) = answer?;
        findings.judgement = Some(judgement);
        findings.cost_usd = spend.cost_usd;
    }
    if args.json {
        print::json(&findings.to_json())?;
    } else {
        print::line(&plain(&findings.describe()))?;
    }
    Ok(u8::from(findings.audit.findings.iter().any(|finding| finding.kind == FindingKind::Contradicted)))
}

struct Findings {
    audit: Audit,
    summary: Summary,
    /// The turns on which the rules would have woken an advisor.
    wakes: Option<usize>,
    judgement: Option<Judgement>,
    cost_usd: Option<f64>,
}

fn read(args: &Args) -> Result<Findings> {
    let name = args.file.display().to_string();
    let missing = |error| Error::usage(format!("{name}: {error}")).hint("Give the path of a recorded run.");
    let source: Box<dyn Read + Send> =
        if name == "-" { Box::new(std::io::stdin()) } else { logs::open(&args.file).map_err(missing)? };
    let config = Home::find().and_then(|home| Config::load(&home)).ok();
    let redactor = config.map_or_else(|| Secrets::from_environment(&[]), |config| config.catalog.secrets()).for_text();

    let mut audit = Audit::default();
    let mut signals = Signals::default();
    let mut turn = Vec::new();
    // The look before it finishes is one too.
    let mut wakes = 1;
    let summary = logs::read(&name, source, |mut event| {
        let is_a_result = matches!(event, Event::ToolResult { .. });
        // Only a judge is ever shown what a tool printed.
        if args.judge || !is_a_result {
            event.redact(&redactor);
        }
        if args.signals {
            if !is_a_result {
                wakes += usize::from(!signals.after_turn(&std::mem::take(&mut turn), &|_| false).is_empty());
            }
            turn.push(event.clone());
        }
        audit.observe(event);
    })?;
    audit.evidence.is_shortened |= summary.skipped > 0;
    audit.stop();
    Ok(Findings { audit, summary, wakes: args.signals.then_some(wakes), judgement: None, cost_usd: Some(0.0) })
}

impl Findings {
    fn to_json(&self) -> Value {
        let judgement = self.judgement.as_ref();
        json!({
            "format": self.summary.format,
            "turns": self.audit.evidence.turn,
            "claims": self.audit.claims,
            "skipped_lines": self.summary.skipped,
            "findings": self.audit.findings,
            "verdict": judgement.map(|judgement| judgement.verdict),
            "reason": judgement.map(|judgement| &judgement.reason),
            "next": judgement.map(|judgement| &judgement.next),
            "cost_usd": self.cost_usd,
            "wakes": self.wakes,
        })
    }

    fn describe(&self) -> String {
        let Audit { evidence, claims, findings, .. } = &self.audit;
        let Summary { format, skipped, .. } = self.summary;
        let mut text =
            format!("{format}: {} turns, {claims} claims checked, {} not borne out.", evidence.turn, findings.len());
        if skipped > 0 {
            text += &format!("\nLines that could not be read: {skipped}.");
        }
        for finding in findings {
            text += &format!("\n\nTurn {}. {}", finding.turn, finding.describe());
        }
        if let Some(wakes) = self.wakes {
            text += &format!("\n\nThe rules would have woken an advisor on {wakes} of the turns.");
        }
        if let Some(judgement) = &self.judgement {
            let verdict = match judgement.verdict {
                Ruling::Complete => "complete",
                Ruling::Continue => "continue",
                Ruling::NeedsUser => "needs_user",
            };
            text += &format!("\n\nThe judge says {verdict}, for {}. {}", dollars(self.cost_usd), judgement.explain());
        }
        text
    }
}
