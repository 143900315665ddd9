//! The typed model that every source becomes, and the checks on it. It knows nothing of the sources.

mod address;
mod auth;
mod balancing;
mod certificate;
mod compression;
mod folder;
pub(super) mod forms;
mod limit;
mod on_error;
mod origins;
mod route;
mod scalar;
mod script;
mod settings;
mod template;
mod units;
mod url;
mod validate;

pub(super) use self::address::is_host_name;
pub use self::address::{DnsServer, HostPattern, ListenAddress, Network};
pub use self::auth::{ForwardAuth, Refusal, ServiceUrl};
pub use self::balancing::{HealthCheck, Member};
pub use self::certificate::Certificate;
pub use self::compression::Compression;
pub use self::folder::{Destination, Folder};
pub use self::limit::{Concurrency, Per, Rate, RateLimit};
pub use self::on_error::{ErrorRoute, ErrorStatus};
pub use self::origins::Origins;
pub use self::route::*;
pub use self::scalar::{FieldName, MethodName, Pattern, Status, UrlPath};
pub use self::script::{Condition, Map, MapPattern, Step, Then};
pub use self::settings::*;
pub use self::template::{Piece, Template, Variable};
pub use self::units::{Period, Share, Size};
pub use self::url::UpstreamUrl;
pub use self::validate::validate;
