//! The router's behaviour, one file for each part of it. The tests run the real binary over real sockets on loopback,
//! with a DNS server of their own.

mod support;

mod access;
mod admin;
mod admission;
mod balancing;
mod check;
mod check_log;
mod commands;
mod compression;
mod debug_log;
mod detours;
mod dev;
mod dns;
mod early_replies;
mod empty_guards;
mod files;
mod forwarding;
mod guards;
mod health;
mod http2;
#[cfg(target_os = "linux")]
mod idle;
mod inspector;
mod lifecycle;
mod limits;
mod log_lines;
mod logs;
mod manual;
mod metrics;
mod native_file;
mod nginx_file;
mod nginx_meanings;
mod older_files;
mod pod_variables;
mod pool;
mod properties;
mod recipes;
mod reconnecting;
mod refusals;
mod relay;
mod reply_headers;
mod reply_parsing;
mod request_parsing;
mod roles;
mod routing;
mod sign_in;
mod spool;
mod spool_records;
mod spool_refusals;
mod steps;
mod tls;
mod unread_bodies;
mod values;
mod webhooks;
