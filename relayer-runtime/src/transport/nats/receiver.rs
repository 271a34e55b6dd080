//! Reading a subscription's durable consumers.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use async_nats::{Message, Subject};
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::api::Api;
use super::durable::Durable;
use super::pull::Pull;
use super::{salvage, trim, wire};
use crate::error::BoxError;
use crate::transport::{Demand, Received, Receiver, Subscription, async_trait};

const ACKNOWLEDGE: &[u8] = b"";
/// Never with a delay: a delayed message keeps its place among those that are out.
const RELEASE: &[u8] = b"-NAK";
const IN_PROGRESS: &[u8] = b"+WPI";

const CONNECTION_CHECK: Duration = Duration::from_millis(250);
const AUDIT_INTERVAL: Duration = Duration::from_secs(5);
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct NatsReceiver {
    api: Api,
    durables: Vec<Durable>,
    ordered: bool,
    /// Requests die with the connection that they were made on.
    connection: u64,
    reading: tokio::sync::Mutex<Reading>,
    /// Where to acknowledge each delivery that has arrived and is not settled.
    replies: Mutex<HashMap<u64, Subject>>,
}

struct Reading {
    /// One for each durable.
    pulls: Vec<Pull>,
    arrived: VecDeque<Arrival>,
    last_tag: u64,
    audited: Instant,
}

struct Arrival {
    received: Received,
    /// The durable and subject of a message that this replica did not ask for.
    unasked: Option<(usize, Subject)>,
}

impl NatsReceiver {
    pub(super) async fn start(api: Api, durables: Vec<Durable>, subscription: &Subscription) -> Result<Self, BoxError> {
        let connection = api.connections();
        let mut reading = Reading { pulls: Vec::new(), arrived: VecDeque::new(), last_tag: 0, audited: Instant::now() };
        let mut replies = HashMap::new();
        for durable in &durables {
            let info = durable.audit(&api, subscription.ordered).await?;
            reading.pulls.push(Pull::new(&api, &info, subscription.lease).await?);
            if connection > 1 {
                for (reply, received) in salvage::unreadable(&api, durable, &info).await? {
                    reading.last_tag += 1;
                    replies.insert(reading.last_tag, reply);
                    let received = Received { tag: reading.last_tag, ..received };
                    reading.arrived.push_back(Arrival { received, unasked: None });
                }
            }
        }
        Ok(Self {
            api,
            durables,
            ordered: subscription.ordered,
            connection,
            reading: reading.into(),
            replies: replies.into(),
        })
    }

    /// Takes in all that the client has buffered. Ready if there was anything.
    fn poll_arrivals(&self, reading: &mut Reading, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let mut progress = Poll::Pending;
        for index in 0..reading.pulls.len() {
            while let Poll::Ready(message) = reading.pulls[index].poll(cx)? {
                progress = Poll::Ready(Ok(()));
                if let Some(message) = message {
                    self.take_in(reading, index, message);
                }
            }
        }
        progress
    }

    fn take_buffered(&self, reading: &mut Reading) -> Result<(), BoxError> {
        let _ = self.poll_arrivals(reading, &mut Context::from_waker(Waker::noop()))?;
        Ok(())
    }

    fn take_in(&self, reading: &mut Reading, index: usize, message: Message) {
        let Some(reply) = message.reply else { return };
        let durable = &self.durables[index];
        reading.last_tag += 1;
        let headers = wire::lines(message.headers.as_ref());
        let mut received = wire::read(durable, reading.last_tag, &message.subject, headers, message.payload);
        received.redelivered = delivery_count(&reply) != Some("1");
        self.replies.lock().insert(received.tag, reply);
        let unasked = (!durable.asked_for(&message.subject)).then_some((index, message.subject));
        reading.arrived.push_back(Arrival { received, unasked });
    }

    /// Acknowledges what came only because a filter is a wildcard. The list of subjects is read after
    /// the messages came, so a type that a newer replica has added is never skipped.
    async fn skip_unwanted(&self, reading: &mut Reading) -> Result<(), BoxError> {
        let Some(index) = reading.arrived.iter().find_map(|arrival| Some(arrival.unasked.as_ref()?.0)) else {
            return Ok(());
        };
        let info = self.durables[index].audit(&self.api, self.ordered).await?;
        let mut skipped = Vec::new();
        reading.arrived.retain_mut(|arrival| {
            let is_wanted = arrival.unasked.take().is_none_or(|(_, subject)| info.wants(&subject));
            skipped.extend((!is_wanted).then_some(arrival.received.tag));
            is_wanted
        });
        self.settle(&skipped, &[]).await
    }

    async fn check_health(&self, reading: &mut Reading) -> Result<(), BoxError> {
        self.api.require_connection()?;
        if self.api.connections() != self.connection {
            return Err("the connection to NATS was lost".into());
        }
        if reading.audited.elapsed() >= AUDIT_INTERVAL {
            for durable in &self.durables {
                durable.audit(&self.api, self.ordered).await?;
                if let Err(error) = trim::trim(&self.api, &durable.stream).await {
                    tracing::warn!(%error, "could not delete acknowledged messages from a stream");
                }
            }
            reading.audited = Instant::now();
        }
        Ok(())
    }

    /// Ends the requests, and releases what nobody has been given.
    async fn stop_reading(&self, reading: &mut Reading) -> Result<(), BoxError> {
        let stops = reading.pulls.drain(..).map(|pull| pull.stop(&self.api));
        let late = join_all(stops).await.into_iter().flatten().filter_map(|message| message.reply).collect();
        self.answer(late, RELEASE).await?;
        let tags: Vec<u64> = reading.arrived.drain(..).map(|arrival| arrival.received.tag).collect();
        self.settle(&[], &tags).await
    }

    async fn answer(&self, replies: Vec<Subject>, answer: &'static [u8]) -> Result<(), BoxError> {
        self.api.require_connection()?;
        // The client writes all that is queued in one go.
        for reply in replies {
            self.api.client.publish(reply, Bytes::from_static(answer)).await?;
        }
        Ok(())
    }

    fn forget(&self, tags: &[u64]) -> Vec<Subject> {
        let mut replies = self.replies.lock();
        tags.iter().filter_map(|tag| replies.remove(tag)).collect()
    }
}

#[async_trait]
impl Receiver for NatsReceiver {
    async fn receive(&self, demand: &Demand) -> Result<Vec<Received>, BoxError> {
        let reading = &mut *self.reading.lock().await;
        while !demand.stop.is_cancelled() {
            self.check_health(reading).await?;
            // Replies to an expired request must not count against the next one.
            self.take_buffered(reading)?;
            self.skip_unwanted(reading).await?;
            if !reading.arrived.is_empty() {
                return Ok(demand.take(|| reading.arrived.pop_front().map(|arrival| arrival.received)));
            }
            let share = (demand.messages.div_ceil(self.durables.len()).max(1), demand.bytes / self.durables.len());
            for (pull, durable) in reading.pulls.iter_mut().zip(&self.durables) {
                pull.request(&self.api, durable, share).await?;
            }
            tokio::select! {
                biased;
                arrived = poll_fn(|cx| self.poll_arrivals(reading, cx)) => arrived?,
                () = demand.stop.cancelled() => {}
                () = sleep(CONNECTION_CHECK) => {}
            }
        }
        self.stop_reading(reading).await.map(|()| Vec::new())
    }

    async fn keep_alive(&self, tags: &[u64]) -> Result<(), BoxError> {
        let mut tags = tags.to_vec();
        // The timer also runs for what an open request has brought since the last `receive`.
        if let Ok(mut reading) = self.reading.try_lock() {
            self.take_buffered(&mut reading)?;
            tags.extend(reading.arrived.iter().map(|arrival| arrival.received.tag));
        }
        let replies = {
            let replies = self.replies.lock();
            tags.iter().filter_map(|tag| replies.get(tag).cloned()).collect()
        };
        self.answer(replies, IN_PROGRESS).await
    }

    async fn settle(&self, acknowledge: &[u64], release: &[u64]) -> Result<(), BoxError> {
        self.answer(self.forget(acknowledge), ACKNOWLEDGE).await?;
        self.answer(self.forget(release), RELEASE).await
    }

    async fn close(&self) {
        let close = async {
            self.stop_reading(&mut *self.reading.lock().await).await?;
            let unsettled = self.replies.lock().drain().map(|(_, reply)| reply).collect();
            self.answer(unsettled, RELEASE).await?;
            Ok::<_, BoxError>(self.api.client.flush().await?)
        };
        // Whatever this fails to let go comes again when its lease ends.
        let _ = timeout(CLOSE_DEADLINE, close).await;
    }
}

/// From `$JS.ACK.<stream>.<consumer>.<count>.…`, which newer servers lengthen with a domain and an account.
fn delivery_count(reply: &str) -> Option<&str> {
    reply.split('.').nth(if reply.split('.').count() == 9 { 4 } else { 6 })
}
