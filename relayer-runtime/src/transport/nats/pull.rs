//! Asking one durable consumer for messages.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_nats::{Message, Request, StatusCode, Subscriber};
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::api::{Api, ConsumerInfo};
use super::durable::Durable;
use crate::error::BoxError;

/// A stop waits for it.
const LONGEST_EXPIRY: Duration = Duration::from_millis(500);
/// 2.9.10 wakes a durable only for the subjects that it was created or loaded with, even once its
/// filter is removed. A new request wakes it too.
const UNFILTERED_EXPIRY: Duration = Duration::from_millis(100);
/// How long after its expiry a request is given up. The server does not always announce the end.
const GRACE: Duration = Duration::from_secs(1);
/// The server counts a message's subjects against a request's bytes.
const SUBJECT_BYTES: usize = 8 * 1024;

/// At most one request is open. The server sends each message as soon as it has one, so an idle
/// consumer waits for no timer and a busy one gets a whole batch for one request.
pub(super) struct Pull {
    inbox: String,
    replies: Subscriber,
    /// A request dies with its connection.
    connection: u64,
    expiry: Duration,
    requests: u64,
    open: Option<Open>,
}

struct Open {
    reply: String,
    remaining: usize,
    deadline: Instant,
}

impl Pull {
    pub(super) async fn new(api: &Api, info: &ConsumerInfo, lease: Duration) -> Result<Self, BoxError> {
        let may_oversleep = api.is_old_server() && info.filter() == ">";
        let expiry = lease.min(if may_oversleep { UNFILTERED_EXPIRY } else { LONGEST_EXPIRY });
        let (inbox, connection) = (api.client.new_inbox(), api.connections());
        let replies = api.client.subscribe(format!("{inbox}.*")).await?;
        Ok(Self { inbox, replies, connection, expiry, requests: 0, open: None })
    }

    /// Sends a request, unless one is open.
    pub(super) async fn request(
        &mut self,
        api: &Api,
        durable: &Durable,
        (messages, bytes): (usize, usize),
    ) -> Result<(), BoxError> {
        if self.open.as_ref().is_some_and(|open| Instant::now() < open.deadline) {
            return Ok(());
        }
        self.requests += 1;
        let reply = format!("{}.{}", self.inbox, self.requests);
        // The largest message must fit, or it would never come.
        let bytes = bytes.max(api.client.max_payload() + SUBJECT_BYTES).min(i32::MAX as usize);
        let body = json!({ "batch": messages, "max_bytes": bytes, "expires": self.expiry.as_nanos() as u64 });
        let request = Request::new().inbox(reply.clone()).payload(body.to_string().into());
        api.context.send_request(format!("CONSUMER.MSG.NEXT.{}.{}", durable.stream, durable.name), request).await?;
        self.open = Some(Open { reply, remaining: messages, deadline: Instant::now() + self.expiry + GRACE });
        Ok(())
    }

    /// The next message, or `None` when a request has ended.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>, BoxError>> {
        let message = ready!(self.replies.poll_next_unpin(cx)).ok_or("the NATS client was closed")?;
        // A stored message can carry a status too, but only it can be acknowledged.
        if message.reply.is_some() {
            self.open.take_if(|open| {
                // A batch can take longer to arrive than its request takes to expire.
                open.deadline = open.deadline.max(Instant::now() + GRACE);
                open.remaining -= 1;
                open.remaining == 0
            });
            return Poll::Ready(Ok(Some(message)));
        }
        self.open.take_if(|open| *open.reply == *message.subject);
        let description = message.description.unwrap_or_default();
        Poll::Ready(match message.status {
            Some(StatusCode::TIMEOUT) => Ok(None),
            _ if ["Message Size Exceeds MaxBytes", "Batch Completed"].contains(&&*description) => Ok(None),
            Some(StatusCode::NO_RESPONDERS) => Err("the durable consumer is gone".into()),
            _ => Err(format!("NATS ended a request for messages: {description}").into()),
        })
    }

    /// Waits for the open request to end, and returns what came for it. A request cannot be
    /// withdrawn, and unsubscribing drops the replies that are on their way.
    pub(super) async fn stop(mut self, api: &Api) -> Vec<Message> {
        let is_connected = api.require_connection().is_ok() && api.connections() == self.connection;
        let mut late = Vec::new();
        loop {
            let until = self.open.as_ref().filter(|_| is_connected).map_or_else(Instant::now, |open| open.deadline);
            // Whatever this misses comes again when its lease ends.
            let Ok(Ok(message)) = timeout_at(until, poll_fn(|cx| self.poll(cx))).await else { return late };
            late.extend(message);
        }
    }
}
