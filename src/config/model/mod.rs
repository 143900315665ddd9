//! The typed model that every source becomes, and the checks on it. It knows nothing of the sources.

mod address;
mod balancing;
mod certificate;
mod compression;
pub(super) mod forms;
mod limit;
mod log_line;
mod origins;
mod route;
mod scalar;
mod settings;
mod template;
mod units;
mod url;
mod validate;

pub(super) use self::address::is_host_name;
pub use self::address::{DnsServer, HostPattern, ListenAddress, Network};
pub use self::balancing::{HealthCheck, Member};
pub use self::certificate::Certificate;
pub use self::compression::Compression;
pub use self::limit::{Concurrency, Per, Rate, RateLimit};
pub use self::log_line::{LogEscape, LogField, LogLine, LogPiece};
pub use self::origins::Origins;
pub use self::route::*;
pub use self::scalar::{FieldName, MethodName, Pattern, Status, UrlPath};
pub use self::settings::*;
pub use self::template::{Piece, Template, Variable};
pub use self::units::{Period, Share, Size};
pub use self::url::UpstreamUrl;
pub use self::validate::validate;
