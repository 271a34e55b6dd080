use anyhow::{Context as _, Result, ensure};
use async_channel::Sender;
use async_trait::async_trait;
use futures_util::TryStreamExt;
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Connection};

use super::{BILLING, Client, Delivery, OUTGOING, PREFETCH, SHIPPING};

const PERSISTENT: u8 = 2;

pub struct RabbitMq {
    exchange: String,
    consuming: Channel,
    publishing: Channel,
    /// One for each channel, as RabbitMQ advises.
    connections: [Connection; 2],
}

impl RabbitMq {
    pub async fn connect(url: &str, exchange: &str) -> Result<Self> {
        let connect = || Connection::connect(url, Default::default());
        let connections = [connect().await?, connect().await?];
        let (consuming, publishing) = (connections[0].create_channel().await?, connections[1].create_channel().await?);
        consuming.basic_qos(PREFETCH, Default::default()).await?;
        publishing.confirm_select(Default::default()).await?;
        Ok(Self { exchange: exchange.into(), consuming, publishing, connections })
    }

    fn queue(&self, consumer: &str) -> ShortString {
        format!("{}.{consumer}", self.exchange).into()
    }
}

#[async_trait]
impl Client for RabbitMq {
    async fn read(&self, feed: Sender<Delivery>) -> Result<()> {
        let consume =
            self.consuming.basic_consume(self.queue(BILLING), "".into(), Default::default(), Default::default());
        let mut deliveries = consume.await?;
        while let Some(lapin::message::Delivery { data, acker, .. }) = deliveries.try_next().await? {
            let acknowledge = Box::pin(async move { Ok(acker.ack(Default::default()).await.map(drop)?) });
            feed.send(Delivery { body: data, acknowledge }).await.ok().context("the workers have ended")?;
        }
        Ok(())
    }

    async fn publish(&self, body: Vec<u8>) -> Result<()> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        let publish =
            self.publishing.basic_publish(self.exchange.as_str().into(), OUTGOING.into(), options, &body, properties);
        ensure!(publish.await?.await?.is_ack(), "RabbitMQ refused a message");
        Ok(())
    }

    async fn waiting(&self, consumer: &str) -> Result<u64> {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        Ok(self
            .consuming
            .queue_declare(self.queue(consumer), options, Default::default())
            .await?
            .message_count()
            .into())
    }

    async fn remove(&self) -> Result<()> {
        for consumer in [BILLING, SHIPPING] {
            self.consuming.queue_delete(self.queue(consumer), Default::default()).await?;
        }
        for connection in &self.connections {
            connection.close(200, "done".into()).await?;
        }
        Ok(())
    }
}
