//! OpenTelemetry traces over OTLP, set up by the standard `OTEL_*` variables. Each request is one server span.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, TraceContextExt, Tracer as _, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_otlp::{WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use rustls::ClientConfig;
use rustls::sign::SingleCertAndKey;
use tokio::runtime::Handle;
use tonic::transport::{ClientTlsConfig, Identity};

use crate::config::{Certificate, ConfigError, Files};
use crate::message::{Fields, Name};
use crate::net::pem;
use crate::route::Request;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the OTEL_* variables: {0}")]
    Exporter(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error("TLS for traces: {0}")]
    Tls(#[from] rustls::Error),
    #[error("the OTEL_* variables: {0}")]
    File(#[from] ConfigError),
    #[error("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY must be set together")]
    HalfAPair,
}

/// The exporter's thread and queue. When the queue is full, spans are dropped; requests never wait for it.
pub struct Traces(SdkTracerProvider);

#[derive(Clone)]
pub struct Tracer(SdkTracer);

pub struct Span(pub(super) opentelemetry_sdk::trace::Span);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An exporter setting: the one for traces, else the one for all signals.
fn otlp_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Traces {
    /// `None` unless the environment asks for traces. Exports run on the current runtime.
    pub fn from_environment() -> Result<Option<Self>, SetupError> {
        let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
            None => otlp_setting("ENDPOINT").is_some(),
        };
        if !is_wanted || variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let exporter =
            OnRuntime { exporter: exporter()?, runtime: Handle::current(), is_failing: AtomicBool::new(false) };
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|list| list.contains("service.name="));
        let resource =
            if is_named { Resource::builder() } else { Resource::builder().with_service_name("internal-router") };
        Ok(Some(Self(
            SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build(),
        )))
    }

    pub fn tracer(&self) -> Tracer {
        Tracer(self.0.tracer("internal-router"))
    }

    /// Sends what is queued, but does not wait long for a dead collector.
    pub async fn finish(self) {
        let _ = tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(Duration::from_secs(1))).await;
    }
}

fn exporter() -> Result<opentelemetry_otlp::SpanExporter, SetupError> {
    let builder = opentelemetry_otlp::SpanExporter::builder();
    if otlp_setting("PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc")) {
        let builder = builder.with_tonic();
        return Ok(if is_grpc_secure() { builder.with_tls_config(grpc_tls()?) } else { builder }.build()?);
    }
    let connector =
        hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(http_tls()?).https_or_http().enable_http1().build();
    let timeout =
        Duration::from_millis(otlp_setting("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000));
    Ok(builder.with_http().with_http_client(HyperClient::new(connector, timeout, None)).build()?)
}

/// An endpoint without a scheme, such as `collector:4317`, means TLS unless `INSECURE` is set.
fn is_grpc_secure() -> bool {
    otlp_setting("ENDPOINT").is_some_and(|endpoint| match endpoint.split_once("://") {
        Some((scheme, _)) => scheme.eq_ignore_ascii_case("https"),
        None => !otlp_setting("INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true")),
    })
}

/// The authorities to trust in the place of the system's.
fn authorities() -> Option<PathBuf> {
    otlp_setting("CERTIFICATE").map(PathBuf::from)
}

fn client_certificate() -> Result<Option<Certificate>, SetupError> {
    match (otlp_setting("CLIENT_CERTIFICATE"), otlp_setting("CLIENT_KEY")) {
        (Some(cert), Some(key)) => Ok(Some(Certificate { cert: cert.into(), key: key.into() })),
        (None, None) => Ok(None),
        _ => Err(SetupError::HalfAPair),
    }
}

fn http_tls() -> Result<ClientConfig, SetupError> {
    let files = &mut Files::default();
    let roots = match authorities() {
        Some(path) => pem::root_store(&path, &pem::certificates(&path, files)?)?,
        None => pem::system_roots(),
    };
    let builder = pem::client_config()?.with_root_certificates(roots);
    Ok(match client_certificate()? {
        Some(pair) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pem::certified_key(&pair, files)?)))
        }
        None => builder.with_no_client_auth(),
    })
}

/// tonic takes the files as they are, and would accept one without a certificate. So they are checked first.
fn grpc_tls() -> Result<ClientTlsConfig, SetupError> {
    let files = &mut Files::default();
    let tls = match authorities() {
        Some(path) => {
            pem::certificates(&path, files)?;
            ClientTlsConfig::new().ca_certificate(tonic::transport::Certificate::from_pem(files.read(&path)?))
        }
        None => ClientTlsConfig::new().with_native_roots(),
    };
    let Some(pair) = client_certificate()? else { return Ok(tls) };
    pem::certified_key(&pair, files)?;
    Ok(tls.identity(Identity::from_pem(files.read(&pair.cert)?, files.read(&pair.key)?)))
}

/// The batching thread has no runtime, and both transports need one.
#[derive(Debug)]
struct OnRuntime {
    exporter: opentelemetry_otlp::SpanExporter,
    runtime: Handle,
    is_failing: AtomicBool,
}

impl SpanExporter for OnRuntime {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.runtime.block_on(self.exporter.export(batch));
        if !self.is_failing.swap(outcome.is_err(), Ordering::Relaxed) && outcome.is_err() {
            // The error is left out: it can quote the endpoint with its credentials.
            tracing::warn!("the OTLP collector does not take traces; they are dropped until it does");
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

impl Tracer {
    pub(super) fn start(&self, request: Request<'_>) -> Box<Span> {
        let is_of_trace = |name: Name<'_>| name == Name::new("traceparent") || name == Name::new("tracestate");
        let headers = request.head.fields.iter().filter(|(name, _)| is_of_trace(*name)).collect::<Fields>().into_map();
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &HeaderExtractor(&headers));
        let mut span = self.0.span_builder("HTTP").with_kind(SpanKind::Server).start_with_context(&self.0, &parent);
        if span.is_recording() {
            span.set_attribute(KeyValue::new("url.scheme", request.peer.scheme()));
            span.set_attribute(KeyValue::new("network.peer.address", request.peer.ip.to_string()));
        }
        Span(span).into()
    }
}

impl Span {
    pub(super) fn trace_id(&self) -> String {
        self.0.span_context().trace_id().to_string()
    }

    /// The headers that make this span the parent of the upstream's.
    pub(super) fn headers(&self) -> HeaderMap {
        let (context, mut headers) =
            (Context::new().with_remote_span_context(self.0.span_context().clone()), HeaderMap::new());
        TraceContextPropagator::new().inject_context(&context, &mut HeaderInjector(&mut headers));
        headers
    }
}
