use std::io::{IsTerminal, Read, Write};

use super::print;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::home::Home;
use crate::output::{plain, shows_failure, summarize};
use crate::redact::Secrets;
use crate::workspace::Folder;

const MOST_BYTES: u64 = 256 << 20;
const CUT_OFF: &str = "\nERROR: piecework sum stopped reading at its limit of 256 MiB\n";

#[derive(clap::Args)]
pub struct Args {
    /// The most bytes to print, roughly
    #[arg(long, value_name = "BYTES", default_value_t = crate::output::SUM_LIMIT as u32, value_parser = clap::value_parser!(u32).range(200..))]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The command to run; without one, stdin is read
    #[arg(trailing_var_arg = true)]
    command: Vec<String>,
}

pub fn run(args: &Args) -> Result<u8> {
    let (bytes, code) = if !args.command.is_empty() {
        crate::sandbox::run_unconfined(&args.command, read).map(|(bytes, code)| (bytes, Some(code)))?
    } else if std::io::stdin().is_terminal() {
        return Err(Error::usage("there is nothing to shorten")
            .hint("Give a command, as in `piecework sum -- pytest`, or pipe one in."));
    } else {
        (read(&mut std::io::stdin())?, None)
    };
    let secrets = || Ok::<_, Error>(crate::job::secrets(&Config::load(&Home::find()?)?, &Folder::current()?));
    let redactor = secrets().unwrap_or_else(|_| Secrets::from_environment(&[])).for_text();
    let whole = redactor.redact(&plain(&String::from_utf8_lossy(&bytes)));
    let short = summarize(&whole, args.limit as usize);
    // With nowhere to keep the rest, nothing is left out.
    let file = short.as_ref().and_then(|_| save(&whole).ok());
    let summary = short.as_deref().filter(|_| file.is_some()).unwrap_or(&whole).trim_end();
    let exit_code = code.unwrap_or_else(|| exit_code_from(&whole));
    if args.json {
        print::json(&serde_json::json!({"summary": summary, "exit_code": exit_code, "file": file}))?;
        return Ok(exit_code);
    }
    let failure =
        (exit_code != 0).then(|| code.map_or("failed".to_owned(), |code| format!("failed with exit code {code}")));
    let footer =
        failure.into_iter().chain(file.map(|file| format!("all: cat {file}"))).reduce(|a, b| format!("{a}; {b}"));
    let lines = [summary.to_owned(), footer.map(|footer| format!("[{footer}]")).unwrap_or_default()];
    lines.iter().filter(|line| !line.is_empty()).try_for_each(|line| print::line(line))?;
    Ok(exit_code)
}

/// A pipe has lost the exit code, so the output must tell. What was never read may have held a failure.
fn exit_code_from(output: &str) -> u8 {
    u8::from(output.ends_with(CUT_OFF) || shows_failure(output))
}

fn read(source: &mut dyn Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MOST_BYTES).read_to_end(&mut bytes)?;
    if source.read(&mut [0])? > 0 {
        bytes.extend(CUT_OFF.bytes());
    }
    Ok(bytes)
}

/// In the temporary folder, since an agent's sandbox may let us write nowhere else.
fn save(text: &str) -> Result<String> {
    let mut file = tempfile::Builder::new().prefix("sum-").suffix(".txt").tempfile()?;
    file.write_all(text.as_bytes())?;
    let path = file.keep().map_err(|error| error.error)?.1;
    Ok(shlex::try_quote(&path.to_string_lossy()).map_err(Error::fault)?.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_past_the_limit_is_no_pass() {
        let bytes = read(&mut std::io::repeat(b'y')).unwrap();
        assert_eq!(exit_code_from(std::str::from_utf8(&bytes).unwrap()), 1);
    }
}
