//! The process's logs and traces.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logs and traces")]
pub struct LogSettings {
    /// What to log to standard error: a level, or directives such as warn,tabledex=debug
    #[arg(long, env = "RUST_LOG", value_name = "FILTER", default_value = "warn,tabledex=info")]
    log: String,
    /// How to write each line
    #[arg(long, env = "TABLEDEX_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// Send traces to this OpenTelemetry collector, by OTLP over gRPC
    #[arg(long, env = "TABLEDEX_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<String>,
}

pub struct Logging(Option<SdkTracerProvider>);

impl Logging {
    pub fn start(settings: LogSettings) -> Result<Self> {
        let lines = fmt::layer().with_writer(io::stderr);
        let lines = match settings.log_format {
            Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        let wanted = EnvFilter::try_new(&settings.log).context("--log")?;
        let lines = lines.with_filter(wanted.and(filter_fn(|metadata| !metadata.is_span())));

        let provider = settings.otlp_endpoint.map(tracer_provider).transpose().context("--otlp-endpoint")?;
        let traces = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("tabledex"))
                .with_filter(filter_fn(|metadata| is_ours(metadata) && *metadata.level() <= Level::INFO))
        });
        // Only a filter over all layers switches a call site off, and keeps the registry from storing its spans.
        let is_traced = traces.is_some();
        let needed = filter_fn(move |metadata| is_safe(metadata) && (is_traced || !metadata.is_span()));
        tracing_subscriber::registry().with(lines).with(traces).with(needed).try_init()?;
        Ok(Self(provider))
    }

    /// Sends the spans that are still waiting.
    pub async fn stop(self) {
        if let Some(provider) = self.0
            && let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown()).await
        {
            tracing::warn!(%error, "the last traces were not sent");
        }
    }
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("tabledex")
}

/// Below INFO, the Azure and HTTP crates log tokens, signatures and bodies. No setting lets those through.
fn is_safe(metadata: &Metadata<'_>) -> bool {
    is_ours(metadata) || *metadata.level() <= Level::INFO
}

fn tracer_provider(endpoint: String) -> Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint).build()?;
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "tabledex".into());
    let resource = Resource::builder().with_service_name(name).build();
    Ok(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
}
