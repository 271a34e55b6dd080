//! Publishing, and knowing that somebody will get the message.
//!
//! A stream with interest retention confirms a message that no consumer wants, and drops it. So each
//! type needs a witness: a durable consumer that was seen before the publish and is still there.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;

use async_nats::jetstream::context::PublishError as NatsError;
use futures_util::future::{join, join_all};
use parking_lot::Mutex;

use super::api::Api;
use super::{Nats, wire};
use crate::error::BoxError;
use crate::message::Envelope;
use crate::transport::{PublishError, Transport};

/// By message type.
pub(super) type Witnesses = Mutex<HashMap<String, Witness>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Witness {
    name: String,
    created: String,
}

type Outcome = Result<(), PublishError>;

impl Nats {
    pub(super) async fn publish_batch(&self, batch: &[&Envelope]) -> Result<Vec<Outcome>, BoxError> {
        let api = self.api().await?;
        let mut outcomes = self.publish_witnessed(api, batch).await?;
        // A second round has fresh witnesses, or finds that there are none.
        let again: Vec<_> = batch.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_none()).collect();
        if !again.is_empty() {
            let again: Vec<_> = again.into_iter().map(|(envelope, _)| *envelope).collect();
            let second = self.publish_witnessed(api, &again).await?;
            outcomes.iter_mut().filter(|outcome| outcome.is_none()).zip(second).for_each(|(slot, new)| *slot = new);
        }
        let unsure = || Err(PublishError::Unavailable("the stream's consumers are changing".into()));
        Ok(outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(unsure)).collect())
    }

    /// `None` for a message whose witness has gone.
    async fn publish_witnessed(&self, api: &Api, batch: &[&Envelope]) -> Result<Vec<Option<Outcome>>, BoxError> {
        let stream = self.stream_name();
        let witnesses = self.witnesses_of(api, &stream, batch).await?;
        let mut sent = Vec::with_capacity(batch.len());
        for envelope in batch {
            let wanted = witnesses.contains_key(&*envelope.message_type);
            sent.push(self.publish_one(api, envelope, wanted));
        }
        let distinct: BTreeSet<&Witness> = witnesses.values().collect();
        let lookups = distinct.iter().map(|witness| api.consumer(&stream, &witness.name));
        let (outcomes, found) = join(join_all(sent), join_all(lookups)).await;

        let mut gone = BTreeSet::new();
        for (witness, found) in distinct.into_iter().zip(found) {
            let found = found?.filter(|info| info.created == witness.created);
            let lost = |(name, _): &(&&str, _)| found.as_ref().is_none_or(|info| !info.wants(&self.subject(name)));
            gone.extend(witnesses.iter().filter(|(_, its)| *its == witness).filter(lost).map(|(name, _)| *name));
        }
        if !gone.is_empty() {
            self.witnesses.lock().retain(|name, _| !gone.contains(&**name));
        }
        let is_sure = |envelope: &Envelope| !gone.contains(&*envelope.message_type);
        Ok(batch.iter().zip(outcomes).map(|(envelope, outcome)| is_sure(envelope).then_some(outcome)).collect())
    }

    async fn publish_one(&self, api: &Api, envelope: &Envelope, wanted: bool) -> Outcome {
        self.check(envelope).map_err(PublishError::Refused)?;
        if !wanted {
            return Err(PublishError::NoSubscriber);
        }
        let (subject, headers) = (self.subject(&envelope.message_type), wire::headers(envelope));
        let sent = api.context.publish_with_headers(subject, headers, envelope.body.clone()).await;
        sent.map_err(classify)?.await.map(drop).map_err(classify)
    }

    /// The witness of each type that has one.
    async fn witnesses_of<'a>(
        &self,
        api: &Api,
        stream: &str,
        batch: &[&'a Envelope],
    ) -> Result<HashMap<&'a str, Witness>, BoxError> {
        let types: BTreeSet<&str> = batch.iter().map(|envelope| &*envelope.message_type).collect();
        let unknown: Vec<&str> =
            types.iter().copied().filter(|name| !self.witnesses.lock().contains_key(*name)).collect();
        let consumers = if unknown.is_empty() { Vec::new() } else { api.consumers(stream).await? };
        let mut known = self.witnesses.lock();
        for name in unknown {
            let subject = self.subject(name);
            if let Some(info) = consumers.iter().find(|info| info.wants(&subject)) {
                known.insert(name.into(), Witness { name: info.name.clone(), created: info.created.clone() });
            }
        }
        Ok(types.into_iter().filter_map(|name| Some((name, known.get(name)?.clone()))).collect())
    }
}

/// JetStream's statuses follow HTTP's: below 500, the message is at fault.
fn classify(error: NatsError) -> PublishError {
    match error.source().and_then(|source| source.downcast_ref::<async_nats::jetstream::Error>()) {
        Some(refusal) if refusal.code() < 500 => PublishError::Refused(refusal.to_string()),
        _ => PublishError::unavailable(&error),
    }
}
