//! Envelopes as AMQP messages.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable, ShortString};

use crate::message::{Envelope, header};
use crate::transport::cloudevents::{Binding, Native};
use crate::transport::{Received, pattern};

const PERSISTENT: u8 = 2;
/// All properties share one frame, of 128 KiB by default. A larger one closes the connection.
const MAX_HEADER_BYTES: usize = 127 * 1024;
/// A table entry's two lengths and its type.
const ENTRY_BYTES: usize = 6;
/// Where a message with no type came from, if none of the replica's routes fits.
const EXCHANGE: &str = "relayer-exchange";
const ROUTING_KEY: &str = "relayer-routing-key";
/// A message with no type at all is a dead letter at once, and no other replica would get to try.
const NO_KEY: &str = "(no routing key)";
const YEAR_10000: u64 = 253_402_300_800;

/// One route into a consumer's queue.
pub(super) struct Route {
    pub(super) exchange: String,
    pub(super) key: String,
    pub(super) is_source: bool,
}

impl Route {
    fn source(&self) -> Option<String> {
        self.is_source.then(|| self.key.clone())
    }
}

/// The client panics when it converts a longer text by itself.
pub(super) fn short(what: &str, text: &str) -> Result<ShortString, String> {
    ShortString::try_new(text).map_err(|_| format!("{what} would take {} bytes, and AMQP's limit is 255", text.len()))
}

/// The routing key and the properties, or why RabbitMQ cannot take the message.
pub(super) fn write(envelope: &Envelope, max_body: usize) -> Result<(ShortString, BasicProperties), String> {
    let size = envelope.body.len();
    if size > max_body {
        return Err(format!("the body would take {size} bytes, and RabbitMQ's limit is {max_body}"));
    }
    let message_type = short("the type's name", &envelope.message_type)?;
    let mut properties = BasicProperties::default().with_delivery_mode(PERSISTENT).with_type(message_type.clone());
    if let Some(id) = &envelope.id {
        properties = properties.with_message_id(short("the id", id)?);
    }
    let (mut headers, mut size) = (FieldTable::default(), 0);
    for (name, value) in Binding::Amqp.write(envelope) {
        if name == header::CONTENT_TYPE {
            properties = properties.with_content_type(short("the content type", &value)?);
        } else {
            size += name.len() + value.len() + ENTRY_BYTES;
            headers.insert(short("a header's name", &name)?, AMQPValue::LongString(value.into_owned().into()));
        }
    }
    if size > MAX_HEADER_BYTES {
        return Err(format!("the headers would take {size} bytes, and RabbitMQ's limit is {MAX_HEADER_BYTES}"));
    }
    Ok((message_type, properties.with_headers(headers)))
}

pub(super) fn read(delivery: Delivery, routes: &[Route]) -> Received {
    let Delivery { delivery_tag, exchange, routing_key, redelivered, properties, data, .. } = delivery;
    let (exchange, key) = (exchange.as_str(), routing_key.as_str());
    let table = properties.headers().iter().flat_map(FieldTable::inner);
    let headers = table.filter_map(|(name, value)| Some((name.as_str(), text(value)?)));
    let content_type = properties.content_type().as_ref().map(|value| value.as_str().as_bytes().into());
    let native =
        Native { id: properties.message_id().as_ref().map(ShortString::as_str), message_type: None, key: None };
    let headers = headers.chain(content_type.map(|value| (header::CONTENT_TYPE, value)));
    let mut envelope = Binding::Amqp.read(headers, data.into(), native);
    // A producer that passes headers on must not name an origin.
    for name in [EXCHANGE, ROUTING_KEY] {
        envelope.headers.remove(name);
    }
    let route = route(routes, exchange, key);
    let source = route.and_then(Route::source);
    if envelope.message_type.is_empty() && source.is_none() {
        envelope.message_type = if key.is_empty() { NO_KEY } else { key }.into();
        if route.is_none() {
            envelope = envelope.with_header(EXCHANGE, exchange).with_header(ROUTING_KEY, key);
        }
    }
    Received { source, redelivered, ..Received::new(delivery_tag, envelope) }
}

/// The source of a message that `read` found no route for, on a replica with other routes.
pub(super) fn stored_source(routes: &[Route], envelope: &Envelope) -> Option<String> {
    route(routes, envelope.headers.get(EXCHANGE)?, envelope.headers.get(ROUTING_KEY)?)?.source()
}

/// A delivery does not say which binding brought it. One that fits none may be another version's.
fn route<'a>(routes: &'a [Route], exchange: &str, key: &str) -> Option<&'a Route> {
    let mut candidates = routes.iter().filter(|route| route.exchange == exchange);
    let fits = |route: &&Route| if route.is_source { pattern::matches(&route.key, key, "#") } else { route.key == key };
    // The default exchange leads straight to the queue, with the queue's name as the key.
    let direct = || routes.iter().find(|route| exchange.is_empty() && route.is_source && route.key == key);
    candidates.find(fits).or_else(direct)
}

/// Tables and arrays, such as the broker's own `x-death`, have no text.
fn text(value: &AMQPValue) -> Option<Cow<'_, [u8]>> {
    let shown = |value: &dyn ToString| Some(value.to_string().into_bytes().into());
    match value {
        AMQPValue::LongString(text) => Some(text.as_bytes().into()),
        AMQPValue::ShortString(text) => Some(text.as_str().as_bytes().into()),
        AMQPValue::ByteArray(bytes) => Some(bytes.as_slice().into()),
        AMQPValue::Boolean(value) => shown(value),
        AMQPValue::ShortShortInt(value) => shown(value),
        AMQPValue::ShortShortUInt(value) => shown(value),
        AMQPValue::ShortInt(value) => shown(value),
        AMQPValue::ShortUInt(value) => shown(value),
        AMQPValue::LongInt(value) => shown(value),
        AMQPValue::LongUInt(value) => shown(value),
        AMQPValue::LongLongInt(value) => shown(value),
        AMQPValue::Float(value) => shown(value),
        AMQPValue::Double(value) => shown(value),
        AMQPValue::DecimalValue(decimal) => shown(&format!("{}e-{}", decimal.value, decimal.scale)),
        AMQPValue::Timestamp(seconds @ ..YEAR_10000) => {
            shown(&humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(*seconds)))
        }
        AMQPValue::Timestamp(value) => shown(value),
        AMQPValue::FieldArray(_) | AMQPValue::FieldTable(_) | AMQPValue::Void => None,
    }
}
