use clap::CommandFactory;

use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "piecework", &mut script);
    super::print::bytes(&script).map(|()| 0)
}
