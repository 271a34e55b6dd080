//! Each account's entries are booked in order, one is scheduled, and another is cancelled.
//!
//! ```sh
//! cargo run -p relayer-examples --bin ordered_and_scheduled
//! ```

use std::sync::Arc;
use std::time::Duration;

use relayer_runtime::prelude::*;
use relayer_runtime::testing::TestDatabase;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "accounts.entry")]
struct Entry {
    #[message(key)]
    account: String,
    text: String,
}

fn entry(account: &str, text: &str) -> Entry {
    Entry { account: account.into(), text: text.into() }
}

#[derive(DbContext)]
#[context(outbox)]
struct BankDb;

#[consumer(name = "accounts.booking", context = BankDb, ordered)]
async fn book(entry: Entry, delivery: &Delivery, done: State<Arc<Notify>>) -> anyhow::Result<()> {
    if entry.text == "deposit" && delivery.attempt() == 1 {
        println!("{}: the deposit fails once, and only this account waits", entry.account);
        anyhow::bail!("not yet");
    }
    println!("{}: {}", entry.account, entry.text);
    if entry.text == "interest" {
        done.notify_one();
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (database, done) = (TestDatabase::new().await?, Arc::new(Notify::new()));
    let builder = Relayer::builder().context::<BankDb>(database.pool()).consumer::<book>().state(done.clone());
    let app = builder.migrate().build().await?;

    let mut tx = app.begin::<BankDb>().await?;
    tx.send_with(&entry("savings", "interest"), SendOptions::new().delay(Duration::from_secs(1)))?;
    let fee = tx.send_with(&entry("current", "late fee"), SendOptions::new().delay(Duration::from_millis(500)))?;
    for (account, text) in [("savings", "deposit"), ("savings", "withdrawal"), ("current", "payment")] {
        tx.send(&entry(account, text))?;
    }
    tx.commit().await?;

    let mut tx = app.begin::<BankDb>().await?;
    println!("the late fee is cancelled: {}", tx.cancel(fee).await?);
    tx.commit().await?;
    Ok(app.run_until(done.notified()).await?)
}
