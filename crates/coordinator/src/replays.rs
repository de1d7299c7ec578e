//! The `Replays` service.

use ritmo_core::{Invalid, access::Need, bounds};
use ritmo_proto::{ReplayStep, ReplayVerb, StepRequest, StepResponse, replays_server::Replays};
use tonic::{Request, Response, Status};

use crate::{access::Gate, fault::Fault};

#[tonic::async_trait]
impl Replays for Gate {
    /// It has no span, since one call carries the steps of many requests.
    async fn step(&self, request: Request<StepRequest>) -> Result<Response<StepResponse>, Status> {
        let caller = self.caller(request.metadata(), Need::Permits).await?;
        let steps = request.into_inner().steps;
        check(&steps).map_err(Fault::from)?;
        Ok(Response::new(StepResponse { results: caller.step_replays(steps).await }))
    }
}

fn check(steps: &[ReplayStep]) -> Result<(), Invalid> {
    if steps.len() > bounds::REPLAY_STEPS {
        return Err(Invalid::new("steps", format!("takes at most {}", bounds::REPLAY_STEPS)));
    }
    for (place, step) in steps.iter().enumerate() {
        let fields = [
            ("verb", step.verb() != ReplayVerb::Unspecified),
            ("token", step.token.len() == 8),
            ("name", step.name.len() == 16),
            ("content", matches!(step.content.len(), 0 | 16)),
            ("age_seconds", step.age_seconds.is_finite() && step.age_seconds >= 0.0),
            ("answer", step.answer.len() <= bounds::REPLAY_ANSWER_BYTES),
        ];
        if let Some((field, _)) = fields.iter().find(|(_, is_valid)| !is_valid) {
            return Err(Invalid::new(format!("steps[{place}].{field}"), "is out of range"));
        }
    }
    Ok(())
}
