use super::print;
use super::progress::open_desk;
use crate::error::Result;
use crate::web::Server;

#[derive(clap::Args)]
pub struct Args {
    /// On 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the address as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<u8> {
    open_desk()?;
    let server = Server::bind(args.port).await?;
    let stop = crate::job::signalled()?;
    print::line(&if args.json { serde_json::json!({"url": server.url()}).to_string() } else { server.url() })?;
    print::aside("Open that address. It holds this run's token, so keep it to yourself. Ctrl-C ends the page.");
    tokio::select! {
        () = stop => Ok(0),
        ended = server.serve() => ended.map(|()| 0),
    }
}
