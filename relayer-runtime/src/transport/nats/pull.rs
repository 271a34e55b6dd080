//! Asking one durable consumer for messages.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_nats::{Message, Request, StatusCode, Subscriber};
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::Instant;

use super::api::Api;
use super::durable::Durable;
use crate::error::BoxError;

/// How long after its expiry a request is given up. The server does not always announce the end.
const GRACE: Duration = Duration::from_secs(1);
/// The server counts a message's subjects against a request's bytes.
const SUBJECT_BYTES: usize = 8 * 1024;

/// At most one request is open. The server sends each message as soon as it has one, so an idle
/// consumer waits for no timer and a busy one gets a whole batch for one request.
pub(super) struct Pull {
    inbox: String,
    replies: Subscriber,
    requests: u64,
    open: Option<Open>,
}

struct Open {
    reply: String,
    remaining: usize,
    deadline: Instant,
}

impl Pull {
    pub(super) async fn new(api: &Api) -> Result<Self, BoxError> {
        let inbox = api.client.new_inbox();
        let replies = api.client.subscribe(format!("{inbox}.*")).await?;
        Ok(Self { inbox, replies, requests: 0, open: None })
    }

    /// Sends a request, unless one is open.
    pub(super) async fn request(
        &mut self,
        api: &Api,
        durable: &Durable,
        (messages, bytes): (usize, usize),
        expiry: Duration,
    ) -> Result<(), BoxError> {
        if self.open.as_ref().is_some_and(|open| Instant::now() < open.deadline) {
            return Ok(());
        }
        self.requests += 1;
        let reply = format!("{}.{}", self.inbox, self.requests);
        // The largest message must fit, or it would never come.
        let bytes = bytes.max(api.client.max_payload() + SUBJECT_BYTES).min(i32::MAX as usize);
        let body = json!({ "batch": messages, "max_bytes": bytes, "expires": expiry.as_nanos() as u64 });
        let request = Request::new().inbox(reply.clone()).payload(body.to_string().into());
        api.context.send_request(format!("CONSUMER.MSG.NEXT.{}.{}", durable.stream, durable.name), request).await?;
        self.open = Some(Open { reply, remaining: messages, deadline: Instant::now() + expiry + GRACE });
        Ok(())
    }

    /// The next message, or `None` when a request has ended.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Message>, BoxError>> {
        let message = ready!(self.replies.poll_next_unpin(cx)).ok_or("the NATS client was closed")?;
        // A stored message can carry a status too, but only it can be acknowledged.
        if message.reply.is_some() {
            self.open.take_if(|open| {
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

    /// Ends the open request, and returns what the server had already sent for it.
    pub(super) async fn stop(&mut self) -> Vec<Message> {
        if self.replies.drain().await.is_err() {
            return Vec::new();
        }
        self.replies.by_ref().collect().await
    }
}
