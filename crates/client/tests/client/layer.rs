use http::{Request, Response};
use ritmo_client::{Budget, Client, Error, PaceLayer, Priority};
use ritmo_proto::report_request::Fate;
use tonic::Code;
use tower::{BoxError, Layer, ServiceExt, service_fn};

use crate::{
    permits::budget,
    scripted::{ScriptedCoordinator, refusal},
};

fn layer(coordinator: &ScriptedCoordinator) -> PaceLayer {
    PaceLayer::new(Client::new([coordinator.url()]).unwrap(), budget())
}

#[tokio::test]
async fn a_request_picks_its_budget_and_its_answer_is_reported() {
    let coordinator = ScriptedCoordinator::generous();
    let http = service_fn(async |_| Response::builder().status(429).body(()));
    let own = Budget::named("wappfy", "tenant");
    let request = Request::builder().extension(own.clone()).extension(Priority::Urgent).body(());
    let response = layer(&coordinator).layer(http).oneshot(request.unwrap()).await.unwrap();
    assert_eq!(response.status(), 429);
    let asked = coordinator.ask(0).await.request.unwrap();
    assert_eq!((asked.priority(), asked.budget), (Priority::Urgent, Some(own.to_proto())));
    assert_eq!(coordinator.report("0").await.fate, Some(Fate::Status(429)));
}

#[tokio::test]
async fn a_request_that_failed_may_have_been_written_and_keeps_its_slot() {
    let coordinator = ScriptedCoordinator::generous();
    let http = service_fn(async |_| Err::<Response<()>, BoxError>("reset".into()));
    let error = layer(&coordinator).layer(http).oneshot(Request::new(())).await.unwrap_err();
    assert_eq!(error.to_string(), "reset");
    assert_eq!(coordinator.report("0").await.fate, Some(Fate::NoAnswer(true)));
}

#[tokio::test]
async fn nothing_is_sent_without_a_permit() {
    let coordinator = ScriptedCoordinator::start();
    let http = service_fn(async |_| -> Result<Response<()>, BoxError> { panic!("it was sent") });
    let call = layer(&coordinator).layer(http).oneshot(Request::new(()));
    let (result, ()) = tokio::join!(call, coordinator.answer(0, refusal(Code::ResourceExhausted)));
    assert!(matches!(result.unwrap_err().downcast_ref(), Some(Error::Refused { .. })));
}
