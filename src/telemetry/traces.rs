//! OpenTelemetry traces over OTLP, set up by the standard `OTEL_*` variables. Each request is one server span.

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
use tokio::runtime::Handle;

use crate::net::pem;
use crate::route::Request;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the OTEL_* variables: {0}")]
    Exporter(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error("TLS for traces: {0}")]
    Tls(#[from] rustls::Error),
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
    if otlp_setting("PROTOCOL").is_some_and(|protocol| protocol == "grpc") {
        let is_https = otlp_setting("ENDPOINT").is_some_and(|endpoint| endpoint.starts_with("https://"));
        let tls = || tonic::transport::ClientTlsConfig::new().with_native_roots();
        return Ok(if is_https { builder.with_tonic().with_tls_config(tls()) } else { builder.with_tonic() }.build()?);
    }
    let tls = pem::client_config()?.with_root_certificates(pem::system_roots()).with_no_client_auth();
    let connector =
        hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    let timeout =
        Duration::from_millis(otlp_setting("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000));
    Ok(builder.with_http().with_http_client(HyperClient::new(connector, timeout, None)).build()?)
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
        let parent = TraceContextPropagator::new()
            .extract_with_context(&Context::new(), &HeaderExtractor(&request.head.headers));
        let mut span = self.0.span_builder("HTTP").with_kind(SpanKind::Server).start_with_context(&self.0, &parent);
        span.set_attribute(KeyValue::new("url.scheme", request.peer.scheme()));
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
