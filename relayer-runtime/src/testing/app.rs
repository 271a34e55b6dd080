use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use sqlx::Row;

use crate::app::{Relayer, RelayerBuilder};
use crate::boundary::Faults;
use crate::context::{Context, DbContext};
use crate::error::Error;
use crate::message::{Codec, Delivery, Envelope, Message};
use crate::pipeline::{Consumer, Decision, Processor, Progress};
use crate::store::{Tally, envelope_of, sql_file};

/// An app that is driven by hand. It dereferences to [`Relayer`], and has no need to run.
#[derive(Clone, Debug)]
pub struct TestApp(Relayer);

/// What one attempt did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Delivered {
    /// How it ended.
    pub outcome: Outcome,
    /// What it committed to the outbox, in order, scheduled sends included.
    pub envelopes: Vec<Envelope>,
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The handler ran, and its work is committed.
    Committed,
    /// The inbox knew the message, so the handler did not run.
    Duplicate,
    /// It was rolled back, and a running app would try again.
    Retry {
        /// The pause before that.
        delay: Duration,
        /// Why it failed. Empty where the database was at fault and no attempt is spent.
        error: String,
    },
    /// It was rolled back, and a running app would keep a dead letter.
    DeadLetter {
        /// Why it failed.
        cause: String,
    },
}

impl RelayerBuilder {
    /// Builds for a test. The tables are created, no transport is touched, and what is sent stays
    /// in the outbox, where the test can read it.
    pub async fn build_for_test(self) -> Result<TestApp, Error> {
        self.migrate().without_transports().compose().await.map(TestApp)
    }
}

impl TestApp {
    /// Runs one attempt of the consumer `F` on a message with a new id.
    pub async fn deliver<F: Consumer>(&self, message: &impl Message) -> Result<Delivered, Error> {
        self.deliver_envelope::<F>(Envelope::encode(message)?).await
    }

    /// Like [`deliver`](Self::deliver), with your own id, headers or bytes.
    pub async fn deliver_envelope<F: Consumer>(&self, envelope: Envelope) -> Result<Delivered, Error> {
        self.deliver_to(&F::pipeline().finish().name, Delivery::new(envelope)).await
    }

    /// Like [`deliver`](Self::deliver), by consumer name and at any attempt number.
    pub async fn deliver_to(&self, consumer: &str, delivery: Delivery) -> Result<Delivered, Error> {
        let processor = self.processor(consumer)?;
        let context = &processor.runner.context;
        let before = outbox_rows(context, 0).await?.pop().map_or(0, |(seq, _)| seq);
        let mut progress = Progress::new(Tally { attempts: delivery.attempt() - 1, history: Vec::new() });
        let decision = processor.attempt_alone(&delivery.envelope, &mut progress, Faults::default()).await?;
        let error = progress.tally.last_error().unwrap_or_default().to_owned();
        let outcome = match decision {
            Decision::Committed => Outcome::Committed,
            Decision::Duplicate => Outcome::Duplicate,
            Decision::Again(delay) | Decision::Later(delay) => Outcome::Retry { delay, error },
            Decision::LetGo => Outcome::Retry { delay: Duration::ZERO, error },
            Decision::Dead => Outcome::DeadLetter { cause: error },
        };
        let envelopes = outbox_rows(context, before).await?.into_iter().map(|(_, envelope)| envelope).collect();
        Ok(Delivered { outcome, envelopes })
    }

    /// Every `M` in the outbox of `C`, in order, wherever it was sent from.
    pub async fn sent<C: DbContext, M: Message>(&self) -> Result<Vec<M>, Error> {
        let rows = outbox_rows(self.0.context::<C>()?, 0).await?;
        Ok(decoded(rows.iter().map(|(_, envelope)| envelope)))
    }

    pub(super) fn processor(&self, name: &str) -> Result<&Arc<Processor>, Error> {
        let mut processors = self.0.0.consumers.iter().map(|consumer| &consumer.processor);
        let missing = || Error::Unregistered(format!("the consumer `{name}` is not registered: add it to the builder"));
        processors.find(|processor| processor.name() == name).ok_or_else(missing)
    }
}

impl Deref for TestApp {
    type Target = Relayer;

    fn deref(&self) -> &Relayer {
        &self.0
    }
}

impl Delivered {
    /// The messages of type `M` that the attempt sent.
    ///
    /// # Panics
    ///
    /// If one of them cannot be decoded again.
    pub fn sent<M: Message>(&self) -> Vec<M> {
        decoded(self.envelopes.iter())
    }
}

fn decoded<'a, M: Message>(envelopes: impl Iterator<Item = &'a Envelope>) -> Vec<M> {
    let decode = |envelope: &Envelope| {
        M::Codec::decode(&envelope.body).unwrap_or_else(|error| panic!("a sent `{}` is undecodable: {error}", M::NAME))
    };
    envelopes.filter(|envelope| envelope.message_type == M::NAME).map(decode).collect()
}

async fn outbox_rows(context: &Context, after: i64) -> sqlx::Result<Vec<(i64, Envelope)>> {
    let Some(outbox) = context.current().outbox.clone() else { return Ok(Vec::new()) };
    let rows = context.database.fetch(outbox.store.query(sql_file!("testing/outbox")).bind(after)).await?;
    rows.iter().map(|row| Ok((row.try_get("seq")?, envelope_of(row)?))).collect()
}
