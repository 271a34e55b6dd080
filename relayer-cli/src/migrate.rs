use anyhow::Result;
use relayer_runtime::Error;
use relayer_runtime::migrations::{self, VERSION};
use serde_json::json;

use crate::database::Database;
use crate::output::{Output, progress};

#[derive(clap::Args)]
pub struct Args {
    /// Print the SQL for another migration tool. Needs no database
    #[arg(long, conflicts_with = "check")]
    print: bool,
    /// Print only what comes after this version
    #[arg(long, requires = "print", value_name = "VERSION")]
    from: Option<u32>,
    /// Change nothing, and exit with 4 unless the tables are current
    #[arg(long)]
    check: bool,
}

pub async fn run(args: Args, database: &Database, out: Output) -> Result<()> {
    let location = database.location()?;
    if args.print {
        let sql = migrations::script_from(&location, args.from.unwrap_or(0));
        return out.show(&json!({ "version": VERSION, "sql": sql }), || sql.clone());
    }
    let mut conn = database.connect().await?;
    let spinner = progress("{spinner} Checking the tables {elapsed}")?;
    let applied = if args.check { 0 } else { migrations::migrate(&mut conn, &location).await.map_err(Error::from)? };
    migrations::check(&mut conn, &location).await.map_err(Error::from)?;
    drop(spinner);
    out.show(&json!({ "version": VERSION, "applied": applied }), || match applied {
        0 => format!("The tables in {location} are current."),
        _ => format!("Brought the tables in {location} to version {VERSION}."),
    })
}
