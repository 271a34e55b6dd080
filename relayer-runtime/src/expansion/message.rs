//! What `#[derive(Message)]` expands to.

use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Deref;

use bytes::Bytes;

use crate::error::BoxError;
use crate::message::{Codec, Schema};

/// The type of a field with `#[message(key)]`. `Kind` is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a message's key",
    label = "has no text form",
    note = "implement `Display` for it, or mark a field such as a `Uuid`, a `String`, a number or an `Option` of one"
)]
pub trait Key<Kind> {
    /// The key as it goes on the wire.
    fn text(&self) -> Option<String>;
}

#[diagnostic::do_not_recommend]
impl<T: Display> Key<()> for T {
    fn text(&self) -> Option<String> {
        Some(self.to_string())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Display> Key<Option<()>> for Option<T> {
    fn text(&self) -> Option<String> {
        self.as_ref().map(T::to_string)
    }
}

/// Finds out whether `T` implements `JsonSchema`: if not, `schema` is looked up on `NoSchema`.
pub fn probe<T>() -> Probe<T> {
    Probe(PhantomData)
}

/// See [`probe`].
#[derive(Debug)]
pub struct Probe<T>(PhantomData<T>);

#[cfg(feature = "schemars")]
impl<T: schemars::JsonSchema> Probe<T> {
    /// The schema of `T`.
    pub fn schema(&self) -> Schema {
        Schema::of::<T>()
    }
}

impl<T> Deref for Probe<T> {
    type Target = NoSchema;

    fn deref(&self) -> &NoSchema {
        &NoSchema
    }
}

/// See [`probe`].
#[derive(Debug)]
pub struct NoSchema;

impl NoSchema {
    /// No schema.
    pub fn schema(&self) -> Schema {
        Schema::default()
    }
}

/// The codec of a message whose declaration is a compile error. It fits any type, and never runs.
#[derive(Debug)]
pub struct StubCodec;

#[diagnostic::do_not_recommend]
impl<M> Codec<M> for StubCodec {
    const CONTENT_TYPE: &'static str = "";

    fn encode(_: &M) -> Result<Bytes, BoxError> {
        Err("the message has no codec".into())
    }

    fn decode(_: &Bytes) -> Result<M, BoxError> {
        Err("the message has no codec".into())
    }
}
