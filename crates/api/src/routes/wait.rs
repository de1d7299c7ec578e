//! `?wait`: holds an answer back until its jobs have ended.

use ritmo_client::{Error, Watch};
use ritmo_core::{Invalid, bounds};
use ritmo_proto::watch_response::Update;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};
use utoipa::IntoParams;

use crate::Shared;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Waits up to so many seconds, until nothing is queued or sending any more.
    #[param(value_type = Option<f64>, minimum = 0, maximum = 3600, nullable = false)]
    wait: Option<String>,
}

impl WaitQuery {
    pub fn deadline(&self) -> Result<Option<Instant>, Invalid> {
        let Some(text) = &self.wait else { return Ok(None) };
        let wait = bounds::seconds("wait", text.parse().unwrap_or(f64::NAN), bounds::LONGEST_WAIT);
        let wait = wait.map_err(|it| Invalid::new("wait", it.problem + ", as in wait=10"))?;
        Ok(Some(Instant::now() + wait))
    }
}

/// The watch's subject as it is when it ends, at the deadline, or when this process stops.
pub async fn latest(
    mut watch: Watch,
    deadline: Option<Instant>,
    shared: &Shared,
) -> Result<Option<Update>, Error> {
    let mut latest = watch.next().await?;
    let Some(deadline) = deadline else { return Ok(latest) };
    let follow = async {
        while let Ok(Some(update)) = watch.next().await {
            latest = Some(update);
        }
    };
    shared.stopping.run_until_cancelled(timeout_at(deadline, follow)).await;
    Ok(latest)
}
