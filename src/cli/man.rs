use std::path::PathBuf;

use clap::CommandFactory;

use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn run(args: &Args) -> Result<u8> {
    fs_err::create_dir_all(&args.folder)?;
    clap_mangen::generate_to(super::Cli::command(), &args.folder)?;
    super::print::aside(&format!("The pages are in {}. `man piecework` shows the first.", args.folder.display()));
    Ok(0)
}
