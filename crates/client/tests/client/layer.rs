use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use ritmo_client::{Budget, Client, Error, PaceLayer, Priority, Scopes};
use ritmo_proto::{Permit, answer::Verdict, report_request::Fate};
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
    let http = service_fn(async |_| Response::builder().status(429).body(String::new()));
    let own = Budget::named("wappfy", "tenant");
    let request = Request::builder().extension(own.clone()).extension(Priority::Urgent);
    let request = request.extension(Scopes(vec![("chat".into(), "55".into())])).body(());
    let response = layer(&coordinator).layer(http).oneshot(request.unwrap()).await.unwrap();
    assert_eq!(response.status(), 429);
    let asked = coordinator.ask(0).await.request.unwrap();
    assert_eq!(asked.scopes["chat"], "55");
    assert_eq!((asked.priority(), asked.budget), (Priority::Urgent, Some(own.to_proto())));
    assert_eq!(coordinator.report("0").await.fate, Some(Fate::Status(429)));
}

#[tokio::test]
async fn a_request_that_failed_may_have_been_written_and_keeps_its_slot() {
    let coordinator = ScriptedCoordinator::generous();
    let http = service_fn(async |_| Err::<Response<String>, BoxError>("reset".into()));
    let error = layer(&coordinator).layer(http).oneshot(Request::new(())).await.unwrap_err();
    assert_eq!(error.to_string(), "reset");
    assert_eq!(coordinator.report("0").await.fate, Some(Fate::NoAnswer(true)));
}

#[tokio::test]
async fn nothing_is_sent_without_a_permit() {
    let coordinator = ScriptedCoordinator::start();
    let http =
        service_fn(async |_| -> Result<Response<String>, BoxError> { panic!("it was sent") });
    let call = layer(&coordinator).layer(http).oneshot(Request::new(()));
    let (result, ()) = tokio::join!(call, coordinator.answer(0, refusal(Code::ResourceExhausted)));
    assert!(matches!(result.unwrap_err().downcast_ref(), Some(Error::Refused { .. })));
}

#[tokio::test]
async fn the_rules_get_the_start_of_a_body_that_may_explain_a_throttle_and_the_caller_all_of_it() {
    let coordinator = ScriptedCoordinator::start();
    let paced = layer(&coordinator);
    let cases =
        [(400, false, 9, 9), (400, false, 9000, 4096), (200, true, 9, 9), (200, false, 9, 0)];
    for (n, (status, success_may_throttle, size, reported)) in cases.into_iter().enumerate() {
        let http = service_fn(move |_| async move {
            let data = (0..size).map(|_| Frame::data(Bytes::from("x")));
            let frames = data.chain([Frame::trailers(HeaderMap::new())]).map(Ok::<_, io::Error>);
            Response::builder().status(status).body(StreamBody::new(stream::iter(frames)))
        });
        let (id, fresh_seconds) = (n.to_string(), 600.0);
        let permit = Permit { id, fresh_seconds, success_may_throttle, ..Permit::default() };
        let call = paced.layer(http).oneshot(Request::new(()));
        let (response, ()) = tokio::join!(call, coordinator.answer(n, Verdict::Permit(permit)));
        assert_eq!(coordinator.report(&n.to_string()).await.body.len(), reported);
        let whole = response.unwrap().into_body().collect().await.unwrap();
        assert!(whole.trailers().is_some() && whole.to_bytes().len() == size);
    }
}

#[tokio::test]
async fn a_body_that_stalls_or_breaks_off_is_reported_as_far_as_it_came() {
    let coordinator = ScriptedCoordinator::generous();
    let paced = layer(&coordinator);
    for (id, breaks) in [("0", false), ("1", true)] {
        let http = service_fn(move |_| async move {
            let fault = breaks.then(|| Err(io::Error::other("reset")));
            let frames = [Ok(Frame::data(Bytes::from("slow")))].into_iter().chain(fault);
            let body = StreamBody::new(stream::iter(frames).chain(stream::pending()));
            Response::builder().status(429).body(body)
        });
        let body = paced.layer(http).oneshot(Request::new(())).await.unwrap().into_body();
        assert_eq!(coordinator.report(id).await.body, b"slow");
        assert!(!breaks || body.collect().await.is_err());
    }
}
