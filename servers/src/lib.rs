//! Throwaway servers from local binaries, on free loopback ports. Unix only.
//!
//! A server and its files go away when its handle is dropped, and also when the process that
//! started it exits or is killed. All calls block.

mod daemon;
mod nats;
mod postgres;
mod proxy;
mod rabbitmq;
mod sandbox;

pub use nats::Nats;
pub use postgres::Postgres;
pub use proxy::{Cut, Proxy};
pub use rabbitmq::RabbitMq;
