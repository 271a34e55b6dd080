//! Which id the inbox goes by.

use uuid::{Uuid, Variant};

use super::Delivery;
#[doc(hidden)]
pub use super::envelope::parse_id as parse;
use crate::error::BoxError;

/// Accepts an id of any UUID version, for producers that do not make version 7:
/// `identity = relayer_runtime::identity::any_uuid`.
pub fn any_uuid(delivery: &Delivery) -> Result<Uuid, BoxError> {
    match delivery.raw_id().map(str::trim) {
        None | Some("") => Err("the message has no id".into()),
        Some(_) => delivery.envelope.uuid().ok_or_else(|| "the message id is not a UUID".into()),
    }
}

/// The identity of a consumer that declares none.
pub(crate) fn version_7(delivery: &Delivery) -> Result<Uuid, BoxError> {
    let id = any_uuid(delivery)?;
    if is_version_7(id) {
        return Ok(id);
    }
    Err("the message id is not a UUID of version 7: to accept other ids, give the consumer an `identity`".into())
}

pub(crate) fn is_version_7(id: Uuid) -> bool {
    id.get_version_num() == 7 && id.get_variant() == Variant::RFC4122
}

/// What an `identity` function may return.
#[diagnostic::on_unimplemented(
    message = "an `identity` function cannot return `{Self}`",
    note = "return `Uuid`, `Option<Uuid>` or `Result<Uuid, E>`"
)]
pub trait IntoIdentity {
    /// The id, or why there is none.
    fn into_identity(self) -> Result<Uuid, BoxError>;
}

impl IntoIdentity for Uuid {
    fn into_identity(self) -> Result<Uuid, BoxError> {
        Ok(self)
    }
}

impl IntoIdentity for Option<Uuid> {
    fn into_identity(self) -> Result<Uuid, BoxError> {
        self.ok_or_else(|| "the `identity` function found no id".into())
    }
}

impl<E: Into<BoxError>> IntoIdentity for Result<Uuid, E> {
    fn into_identity(self) -> Result<Uuid, BoxError> {
        self.map_err(Into::into)
    }
}
