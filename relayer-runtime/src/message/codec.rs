use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::BoxError;

/// Turns messages of type `M` into bytes and back. Choose one with `#[message(codec = …)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot encode and decode `{M}`",
    note = "derive `Serialize` and `Deserialize` for JSON, or name another codec with `#[message(codec = …)]`"
)]
pub trait Codec<M> {
    /// The `content-type` header of encoded messages.
    const CONTENT_TYPE: &'static str;

    /// Encodes a message. An error is returned to the sender.
    fn encode(message: &M) -> Result<Bytes, BoxError>;

    /// Decodes a body. An error dead-letters the message at once.
    fn decode(body: &Bytes) -> Result<M, BoxError>;
}

/// JSON through serde: the default codec.
#[derive(Debug)]
pub struct Json;

#[diagnostic::do_not_recommend]
impl<M: Serialize + DeserializeOwned> Codec<M> for Json {
    const CONTENT_TYPE: &'static str = "application/json";

    fn encode(message: &M) -> Result<Bytes, BoxError> {
        Ok(serde_json::to_vec(message)?.into())
    }

    fn decode(body: &Bytes) -> Result<M, BoxError> {
        Ok(serde_json::from_slice(body)?)
    }
}

/// The bytes as they are, for a type that is `AsRef<[u8]>` and `From<Vec<u8>>`.
#[derive(Debug)]
pub struct Raw;

#[diagnostic::do_not_recommend]
impl<M: AsRef<[u8]> + From<Vec<u8>>> Codec<M> for Raw {
    const CONTENT_TYPE: &'static str = "application/octet-stream";

    fn encode(message: &M) -> Result<Bytes, BoxError> {
        Ok(Bytes::copy_from_slice(message.as_ref()))
    }

    fn decode(body: &Bytes) -> Result<M, BoxError> {
        Ok(body.to_vec().into())
    }
}
