//! The REST API: Flink's routes with Flink's field names, and a few of our own.

pub mod diagnosis;
mod error;
mod guard;
mod physical;
mod routes;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use fuseline_cluster::Cluster;
use fuseline_cluster::api::ClusterInfo;
use fuseline_plan::JobGraph;
use fuseline_worker::Token;
use serde::Deserialize;
use tokio::net::TcpListener;

/// What the routes work with.
pub struct Api {
    pub cluster: Cluster,
    pub info: ClusterInfo,
    /// The settings that the operator has made, with secrets masked.
    pub settings: Vec<(String, String)>,
    pub token: Token,
    pub most_request_bytes: usize,
    /// Plans a script's job, or says what is wrong with it. So this crate needs no parser.
    pub plan_script: Box<ScriptPlanner>,
}

pub type ScriptPlanner = dyn Fn(&ScriptRequest) -> Result<JobGraph, String> + Send + Sync;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptRequest {
    pub script: String,
    pub lang: Option<ScriptLanguage>,
    pub parallelism: Option<u32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScriptLanguage {
    Sql,
    Flow,
}

pub async fn serve(listener: TcpListener, api: Api) -> std::io::Result<()> {
    let api = Arc::new(api);
    let router = Router::new()
        .merge(routes::all())
        .nest("/v1", routes::all())
        .layer(DefaultBodyLimit::max(api.most_request_bytes))
        .layer(axum::middleware::from_fn_with_state(api.clone(), guard::guard))
        .with_state(api);
    // Results are streamed, and a row should not wait for the next to fill a packet.
    axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router).await
}
