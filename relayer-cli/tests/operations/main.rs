//! The admin API, the built command and the dashboard, against real PostgreSQL and Chromium.

mod browser;
mod consumers;
mod dashboard;
mod dead_letters;
mod send;
mod setup;
mod status;
mod support;
mod webdriver;
