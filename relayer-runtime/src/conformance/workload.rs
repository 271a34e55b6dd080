//! The suite's contexts, messages and handlers.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::prelude::*;
use crate::{PipelineBuilder, Raw};

#[derive(DbContext)]
#[context(outbox, crate = crate)]
pub(super) struct Db;

/// Without an inbox, so that a second delivery shows as a second effect.
#[derive(DbContext)]
#[context(crate = crate)]
pub(super) struct UnguardedDb;

#[derive(Serialize, Deserialize, Message)]
#[message(name = "jobs.posted", crate = crate)]
pub(super) struct Job(pub(super) i32);

#[derive(Serialize, Deserialize, Message)]
#[message(name = "reports.filed", crate = crate)]
pub(super) struct Report(pub(super) i32);

#[derive(Serialize, Deserialize, Message)]
#[message(name = "ledger.debited", crate = crate)]
pub(super) struct Debited {
    #[message(key)]
    pub(super) account: i32,
    pub(super) number: i32,
}

#[derive(Serialize, Deserialize, Message)]
#[message(name = "ledger.credited", crate = crate)]
pub(super) struct Credited {
    #[message(key)]
    pub(super) account: i32,
    pub(super) number: i32,
}

/// Raw bytes, under a key that no protocol can carry unescaped.
pub(super) struct Blob(pub(super) Vec<u8>);

impl Blob {
    pub(super) const KEY: &str = " é 100% \"key\"\r\n";
}

impl Message for Blob {
    const NAME: &'static str = "blobs.stored";
    const KEYED: bool = true;
    type Codec = Raw;

    fn key(&self) -> Option<String> {
        Some(Self::KEY.into())
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

pub(super) trait Numbered: Message {
    fn number(&self) -> i32;
}

macro_rules! numbered {
    ($($message:ty: |$this:ident| $number:expr;)+) => {
        $(impl Numbered for $message {
            fn number(&self) -> i32 {
                let $this = self;
                $number
            }
        })+
    };
}

numbered! {
    Job: |job| job.0;
    Report: |report| report.0;
    Debited: |entry| entry.number;
    Credited: |entry| entry.number;
    Blob: |blob| blob.0.len() as i32;
}

/// How one replica's handlers behave, and what they have seen.
pub(super) struct Script {
    pub(super) replica: i32,
    pub(super) pause: Duration,
    /// Whether this attempt at this number fails.
    pub(super) fails: fn(i32, u32) -> bool,
    /// Handlers wait while it is false.
    pub(super) gate: watch::Sender<bool>,
    pub(super) deliveries: Mutex<Vec<Delivery>>,
}

impl Script {
    pub(super) fn new(replica: i32) -> Self {
        Self {
            replica,
            pause: Duration::ZERO,
            fails: |_, _| false,
            gate: watch::Sender::new(true),
            deliveries: Mutex::default(),
        }
    }

    pub(super) fn gated(replica: i32) -> Self {
        Self { gate: watch::Sender::new(false), ..Self::new(replica) }
    }

    /// How many attempts have started.
    pub(super) fn started(&self) -> usize {
        self.deliveries.lock().len()
    }
}

/// The consumers' names. The first two differ only in a character that some brokers forbid.
pub(super) const NAMES: [&str; 3] = ["orders.billing", "orders_billing", "audit"];

/// The consumer `NAMES[N]`, which records the number of each `M`.
pub(super) fn recorder<M: Numbered, C: DbContext, const N: usize>() -> PipelineBuilder {
    Pipeline::builder(NAMES[N]).handler(record::<M, C, N>).boundary(Boundary::of::<C>())
}

async fn record<M: Numbered, C: DbContext, const N: usize>(
    message: M,
    tx: &mut Tx<C>,
    script: State<Arc<Script>>,
    delivery: &Delivery,
) -> Result<(), BoxError> {
    let number = message.number();
    script.deliveries.lock().push(delivery.clone());
    script.gate.subscribe().wait_for(|is_open| *is_open).await?;
    if !script.pause.is_zero() {
        tokio::time::sleep(script.pause).await;
    }
    let effect = sqlx::query(include_str!("record_effect.sql")).bind(NAMES[N]).bind(script.replica).bind(number);
    effect.execute(tx.conn()).await?;
    if (script.fails)(number, delivery.attempt()) { Err("failed as scripted".into()) } else { Ok(()) }
}
