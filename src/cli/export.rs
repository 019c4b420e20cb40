use super::print;
use super::progress::open_desk;
use crate::error::Result;
use crate::role::Role;

#[derive(clap::Args)]
pub struct Args {
    /// Keep only this role's steps, and the jobs that have any
    #[arg(long)]
    role: Option<Role>,
    /// Print one array instead of a line for each job
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let mut count = 0;
    for case in desk.cases()? {
        let mut case = case?;
        case.steps.retain(|step| args.role.is_none_or(|role| step.role == role.name()));
        if args.role.is_none() || !case.steps.is_empty() {
            let lead = match (args.json, count) {
                (false, _) => "",
                (true, 0) => "[",
                (true, _) => ",",
            };
            print::line(&format!("{lead}{}", serde_json::to_string(&case)?))?;
            count += 1;
        }
    }
    if count == 0 {
        print::aside("No such job has failed, and `piecework verify` has overruled none.");
    }
    if args.json {
        print::line(if count == 0 { "[]" } else { "]" })?;
    }
    Ok(0)
}
