use super::print;
use crate::error::Result;
use crate::role::Role;

#[derive(clap::Args)]
pub struct Args {
    /// Whose prompt
    role: Role,
}

pub fn run(args: &Args) -> Result<u8> {
    print::line(args.role.prompt()).map(|()| 0)
}
