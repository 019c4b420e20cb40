//! An ordinary job, on a small project that is made for it.

use super::print;
use super::progress::open_desk;
use crate::card::Card;
use crate::error::Result;
use crate::job::Terms;
use crate::route::Choice;
use crate::workspace::Folder;

struct Project {
    files: [(&'static str, &'static str); 2],
    check: &'static str,
}

const IN_PYTHON: Project = Project {
    files: [
        ("largest.py", include_str!("../../data/demo/largest.py")),
        ("test_largest.py", include_str!("../../data/demo/test_largest.py")),
    ],
    check: "python3 -m unittest",
};

/// For a machine with no Python. Whatever built piecework has a C compiler.
const IN_C: Project = Project {
    files: [
        ("factorial.c", include_str!("../../data/demo/factorial.c")),
        ("test_factorial.c", include_str!("../../data/demo/test_factorial.c")),
    ],
    check: "cc test_factorial.c -o test && ./test",
};

#[derive(clap::Args)]
pub struct Args {
    /// Print the receipt as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    let root = fs_err::canonicalize(tempfile::Builder::new().prefix("piecework-demo-").tempdir()?.keep())?;
    let project = if which::which("python3").is_ok() { IN_PYTHON } else { IN_C };
    project.files.iter().try_for_each(|(name, text)| fs_err::write(root.join(name), text))?;
    print::aside(&format!("A project with a bug and a failing test: {}", root.display()));

    let (desk, display) = open_desk()?;
    let card = Card { acceptance_tests: vec![project.check.to_owned()], ..Card::from_goal("This file has a bug.") };
    let terms = Terms { choice: Choice { to: Some("local".to_owned()), ..Choice::default() }, ..Terms::default() };
    let ready =
        desk.submit(Folder { root: root.display().to_string(), ..Folder::default() }, card, Vec::new(), terms).await?;
    let id = ready.job.id.clone();
    let code = super::run::start(&desk, &display, ready, false, args.json).await?;
    if code == 0 {
        print::remark(&format!("\n`piecework diff {id}` shows the change; `show` has every step."));
    }
    Ok(code)
}
