use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use uuid::Uuid;

use super::declaration::{Endpoint, Settings};
use super::policy::{Decision, Policy, Progress};
use crate::boundary::{AnyMessage, Ended, Failure, Faults, Outcome, Runner, Session, Step, Work, panic_error};
use crate::error::{BoxError, Error};
use crate::message::{Delivery, Envelope, Order, identity};
use crate::telemetry::{ConsumerMetrics, trace};
use crate::text::printable;

/// Stands for a message that has no id. Nil is for an id that is not known yet, which keeps cleanup
/// from deleting any inbox row that it might match.
const NO_IDENTITY: Uuid = Uuid::max();

/// One consumer, checked and ready for deliveries.
pub(crate) struct Processor {
    pub(crate) runner: Runner,
    pub(crate) settings: Settings,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) metrics: ConsumerMetrics,
    /// The place in `endpoints` of each wire name.
    pub(super) by_type: HashMap<&'static str, usize>,
    pub(super) system: &'static str,
}

/// A delivery that is decoded and valid.
pub(crate) struct Prepared {
    endpoint: usize,
    message: AnyMessage,
    pub(crate) delivery: Delivery,
}

impl Processor {
    pub(crate) fn name(&self) -> &str {
        &self.runner.consumer
    }

    pub(crate) fn takes(&self, message_type: &str) -> bool {
        self.by_type.contains_key(message_type)
    }

    fn derives_ids(&self) -> bool {
        self.endpoints.iter().any(|endpoint| endpoint.identity.is_some())
    }

    /// Fills in the type and the key that a foreign producer left out.
    pub(crate) fn complete(&self, mut envelope: Envelope, source: Option<&str>) -> Envelope {
        // An event that names another type is not this handler's, wherever it came from.
        let source = source.filter(|_| envelope.message_type.is_empty());
        let reads_source = |endpoint: &&Endpoint| endpoint.sources.iter().any(|own| Some(&**own) == source);
        if let Some(endpoint) = self.endpoints.iter().find(reads_source) {
            envelope.message_type = endpoint.message.name.to_owned();
        }
        if self.settings.order != Order::Any
            && envelope.key.is_none()
            && let Some(&place) = self.by_type.get(&*envelope.message_type)
        {
            envelope.key = guarded(|| Ok((self.endpoints[place].key_of)(&envelope.body))).ok().flatten();
        }
        envelope.into_storable()
    }

    /// Checks and decodes a message for its next attempt, and notes its identity.
    pub(crate) fn prepare(&self, envelope: &Arc<Envelope>, progress: &mut Progress) -> Result<Prepared, Failure> {
        let attempt = progress.tally.attempts.saturating_add(1);
        let mut delivery = Delivery { id: envelope.uuid().unwrap_or_default(), envelope: envelope.clone(), attempt };
        let original = if delivery.id.is_nil() { NO_IDENTITY } else { delivery.id };
        let Some(&place) = self.by_type.get(&*envelope.message_type) else {
            progress.identity =
                if self.derives_ids() && !envelope.message_type.is_empty() { Uuid::nil() } else { original };
            return Err(self.check_limits(envelope).err().unwrap_or_else(|| unknown_type(&envelope.message_type)));
        };
        let endpoint = &self.endpoints[place];

        let identified = guarded(|| match &endpoint.identity {
            Some(identity) => identity(&delivery).and_then(non_nil),
            None => identity::version_7(&delivery),
        });
        progress.identity = *identified.as_ref().unwrap_or(&original);
        self.check_limits(envelope)?;
        delivery.id = identified.map_err(|cause| Failure::permanent(Failure::INVALID_ID, cause))?;
        let message = guarded(|| (endpoint.decode)(&envelope.body)).map_err(|cause| {
            Failure::permanent(Failure::UNDECODABLE, format!("the body cannot be decoded: {cause}"))
        })?;
        Ok(Prepared { endpoint: place, message, delivery })
    }

    fn check_limits(&self, envelope: &Envelope) -> Result<(), Failure> {
        self.runner.context.sending.limits.check(envelope).map_err(|reason| Failure::permanent("too_large", reason))
    }

    /// Runs one attempt under its span. See [`Runner::run`].
    pub(crate) async fn attempt(
        &self,
        session: Session,
        Prepared { endpoint, message, delivery }: Prepared,
        faults: Faults,
        abort: &CancellationToken,
        next: impl FnOnce() -> Option<Uuid>,
    ) -> (Option<Session>, Ended) {
        let endpoint = &self.endpoints[endpoint];
        let span = trace::process(self.system, self.name(), endpoint.message.name, &delivery);
        let started = Instant::now();
        let work = Work { chain: &endpoint.chain, message, delivery, faults };
        let (session, ended) = self.runner.run(session, work, abort, next).instrument(span.clone()).await;
        let error_type = match &ended.outcome {
            Outcome::Contended | Outcome::Unavailable(_) => return (session, ended),
            Outcome::Committed => None,
            Outcome::Duplicate => {
                self.metrics.duplicate();
                None
            }
            Outcome::RetryRequested(_) => Some("retry_requested"),
            Outcome::Cancelled => Some("cancelled"),
            Outcome::Failed(failure) => Some(failure.kind),
        };
        if let Some(error_type) = error_type {
            span.record("otel.status_code", "error").record("error.type", error_type);
        }
        self.metrics.attempted(started.elapsed(), error_type);
        (session, ended)
    }

    pub(crate) fn judge(&self, outcome: Outcome, progress: &mut Progress) -> Decision {
        let (consumer, retry, derives_ids) = (self.name(), &self.settings.retry, self.derives_ids());
        Policy { consumer, retry, metrics: &self.metrics, derives_ids }.judge(outcome, progress)
    }

    /// One attempt from start to finish, on a connection of its own.
    pub(crate) async fn attempt_alone(
        &self,
        envelope: &Arc<Envelope>,
        progress: &mut Progress,
        faults: Faults,
    ) -> Result<Decision, Error> {
        let prepared = match self.prepare(envelope, progress) {
            Ok(prepared) => prepared,
            Err(failure) => return Ok(self.judge(Outcome::Failed(failure), progress)),
        };
        let session = self.runner.connect().await.map_err(|error| Error::Unsettled(error.into()))?;
        let (_, ended) = self.attempt(session, prepared, faults, &CancellationToken::new(), || None).await;
        if let Some(scope) = ended.scope {
            let disposed = scope.dispose(self.settings.timeout).await;
            disposed.and(faults.strike_after(Step::Disposal)).map_err(Error::Unsettled)?;
        }
        match ended.outcome {
            Outcome::Unavailable(error) => Err(Error::Unsettled(error.into())),
            outcome => Ok(self.judge(outcome, progress)),
        }
    }
}

/// Another replica may know the type, in a rolling deploy. None can know a missing one.
fn unknown_type(message_type: &str) -> Failure {
    if message_type.is_empty() {
        let cause = "the message has no type: to read foreign messages, give the consumer a `source`";
        return Failure::permanent(Failure::UNKNOWN_TYPE, cause.into());
    }
    Failure::new(Failure::UNKNOWN_TYPE, format!("no handler for the type `{}`", printable(message_type)))
}

fn non_nil(id: Uuid) -> Result<Uuid, BoxError> {
    if id.is_nil() { Err("the `identity` function returned the nil UUID".into()) } else { Ok(id) }
}

/// Runs a user's function on outside input.
fn guarded<T>(function: impl FnOnce() -> Result<T, BoxError>) -> Result<T, String> {
    let result = catch_unwind(AssertUnwindSafe(function)).map_err(panic_error).flatten();
    result.map_err(|error| crate::text::describe(&*error))
}
