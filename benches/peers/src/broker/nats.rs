use anyhow::{Context as _, Result, anyhow};
use async_channel::Sender;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{self, Context};
use async_trait::async_trait;
use futures_util::TryStreamExt;

use super::{BILLING, Client, Delivery, OUTGOING, PREFETCH};

pub struct Nats {
    context: Context,
    stream: Stream,
    subject: async_nats::Subject,
}

impl Nats {
    pub async fn connect(url: &str, prefix: &str) -> Result<Self> {
        let context = jetstream::new(async_nats::connect(url).await?);
        Ok(Self { stream: context.get_stream(prefix).await?, context, subject: format!("{prefix}.{OUTGOING}").into() })
    }
}

#[async_trait]
impl Client for Nats {
    async fn read(&self, feed: Sender<Delivery>) -> Result<()> {
        let consumer: PullConsumer = self.stream.get_consumer(BILLING).await.map_err(|error| anyhow!(error))?;
        let mut messages = consumer.stream().max_messages_per_batch(PREFETCH.into()).messages().await?;
        while let Some(message) = messages.try_next().await? {
            let body = message.payload.to_vec();
            let acknowledge = Box::pin(async move { message.ack().await.map_err(|error| anyhow!(error)) });
            feed.send(Delivery { body, acknowledge }).await.ok().context("the workers have ended")?;
        }
        Ok(())
    }

    async fn publish(&self, body: Vec<u8>) -> Result<()> {
        self.context.publish(self.subject.clone(), body.into()).await?.await?;
        Ok(())
    }

    async fn awaits_acknowledgement(&self) -> Result<bool> {
        Ok(self.waiting(BILLING).await? > 0)
    }

    async fn waiting(&self, consumer: &str) -> Result<u64> {
        let info = self.stream.consumer_info(consumer).await?;
        Ok(info.num_pending + info.num_ack_pending as u64)
    }

    async fn remove(&self) -> Result<()> {
        Ok(self.context.delete_stream(&self.stream.cached_info().config.name).await.map(drop)?)
    }
}
