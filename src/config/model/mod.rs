//! The typed model that every source becomes, and the checks on it. It knows nothing of the sources.
//!
//! Start at `Config` in `settings`, and at `Route` in `route`. The doc comments of the types that derive `JsonSchema`, and
//! of their fields, are also the descriptions in `config/router.schema.json`.

mod access;
mod address;
mod auth;
mod balancing;
mod compression;
mod dns;
mod fault;
mod folder;
pub(super) mod forms;
mod limit;
mod listener;
mod log;
mod log_line;
mod on_error;
mod origins;
mod reply;
mod rewrite;
mod role;
mod route;
mod scalar;
mod script;
mod settings;
mod shared_list;
mod site;
mod spool;
mod template;
mod timeouts;
mod tls;
mod traversal;
mod units;
mod url;
mod validate;

pub use self::access::AccessRule;
pub use self::address::{DnsServer, HostPattern, ListenAddress, Network, is_host_name};
pub use self::auth::{ForwardAuth, Refusal, ServiceUrl};
pub use self::balancing::{HealthCheck, Member};
pub use self::compression::Compression;
pub use self::dns::Dns;
pub use self::fault::{Fault, InjectedDelay, InjectedError};
pub use self::folder::{Destination, Folder};
pub use self::forms::OnByDefault;
pub use self::limit::{Concurrency, Per, Rate, RateLimit};
pub use self::listener::Listener;
pub use self::log::{AccessFormat, Log, LogLevel};
pub use self::log_line::{LogEscape, LogField, LogLine, LogPiece};
pub use self::on_error::{ErrorRoute, ErrorStatus};
pub use self::origins::{Mistakes, Origins};
pub use self::reply::{Cors, MethodRule, Reply, ResponseHeader};
pub use self::rewrite::{RedirectRewrite, Rewrite};
pub use self::role::Role;
pub use self::route::Route;
pub use self::scalar::{FieldName, MethodName, Pattern, Status, UrlPath};
pub use self::script::{Condition, Map, MapPattern, Step, Then};
pub use self::settings::{Config, Limits, RealIp};
pub use self::shared_list::SharedList;
pub use self::site::Site;
pub use self::spool::Spool;
pub use self::template::{Piece, Template, Variable};
pub use self::timeouts::{Pool, RouteTimeouts, Shutdown, Timeouts};
pub use self::tls::{Certificate, ListenerTls, UpstreamTls};
pub use self::units::{Period, Share, Size};
pub use self::url::UpstreamUrl;
pub use self::validate::validate;
