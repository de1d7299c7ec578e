//! The console: pages that are rendered here, one style sheet and one script.
//!
//! A page makes the calls that a route would, under the key in its viewer's cookie. What a key may
//! do hides links and buttons, but only the coordinator refuses. Nothing is kept between requests,
//! so any replica can answer any of them.

#[macro_use]
mod language;

mod assets;
mod chart;
mod cookies;
mod forms;
mod frame;
mod links;
mod pages;
mod parts;
mod reply;
mod search;
mod visit;
mod words;

use axum::{
    Router,
    extract::{Request, State},
    response::Response,
    routing::{MethodFilter, on},
};
use futures_util::future::BoxFuture;
use http::{Method, StatusCode};

use self::{
    pages::*,
    reply::{Answer, Reply},
    visit::Visit,
};
use crate::{Shared, problem::Problem};

type Handler = fn(&Visit) -> BoxFuture<'_, Answer>;

macro_rules! routes {
    ($($method:ident $path:literal $handler:path;)*) => {
        &[$((Method::$method, $path, |visit| Box::pin($handler(visit)))),*]
    };
}

/// A form posts to its own page, which is shown again if the form is refused.
static ROUTES: &[(Method, &str, Handler)] = routes! {
    GET "/" overview::show;
    POST "/" overview::release;
    GET "/sign-in" sign_in::show;
    POST "/sign-in" sign_in::enter;
    POST "/sign-out" sign_in::leave;
    GET "/messages" messages::show;
    GET "/messages/{id}" message::show;
    GET "/triage" triage::show;
    POST "/triage" triage_actions::act;
    GET "/campaigns" campaigns::show;
    GET "/campaigns/new" new_campaign::show;
    POST "/campaigns/columns" new_campaign::columns;
    POST "/campaigns/preview" preview::show;
    POST "/campaigns/start" preview::start;
    GET "/accounts/{account}/campaigns/{batch}" campaign::show;
    POST "/accounts/{account}/campaigns/{batch}" campaign::act;
    GET "/accounts/{account}/campaigns/{batch}/results" campaign::results;
    GET "/accounts" accounts::show;
    GET "/new-account" accounts::show_new;
    POST "/new-account" accounts::add;
    GET "/accounts/{account}" account::show;
    POST "/accounts/{account}" account_actions::act;
    GET "/keys" keys::show;
    POST "/keys" keys::act;
    GET "/optouts" opt_outs::show;
    POST "/optouts" opt_outs::act;
    POST "/optouts/import" opt_outs::import;
};

/// Every page and form, as its method and the pattern of its path.
pub fn console_routes() -> impl Iterator<Item = (&'static Method, &'static str)> {
    ROUTES.iter().map(|(method, path, _)| (method, *path))
}

pub fn router() -> Router<Shared> {
    ROUTES.iter().fold(assets::router(), |router, &(ref method, path, handler)| {
        let filter = if method == Method::GET { MethodFilter::GET } else { MethodFilter::POST };
        let serve = move |State(shared), request| serve(shared, request, path, handler);
        router.route(path, on(filter, serve))
    })
}

async fn serve(shared: Shared, request: Request, path: &str, handler: Handler) -> Response {
    let mut visit = Visit::new(shared, request.headers(), request.method(), request.uri());
    if let Err(problem) = visit.begin(request, !path.starts_with("/sign-")).await {
        return refuse(&visit, problem);
    }
    let problem = match handler(&visit).await {
        Ok(reply) => return reply.send(&visit, None),
        Err(problem) => problem,
    };
    let own_page = ROUTES.iter().find(|(method, own, _)| method == Method::GET && *own == path);
    if let Some((.., show)) = own_page.filter(|_| visit.is_post)
        && let Ok(page @ Reply::Page { .. }) = show(&visit).await
    {
        return page.send(&visit, Some(&problem));
    }
    refuse(&visit, problem)
}

/// For a browser at an address that has no page.
pub async fn not_found(shared: Shared, request: Request) -> Response {
    let missing = || Problem::new(StatusCode::NOT_FOUND, "no_route", "no page has this address");
    let mut visit = Visit::new(shared, request.headers(), request.method(), request.uri());
    let problem = visit.identify().await.err().unwrap_or_else(missing);
    refuse(&visit, problem)
}

fn refuse(visit: &Visit, problem: Problem) -> Response {
    match problem.status() {
        _ if visit.is_upload => Reply::Part(Default::default()).send(visit, Some(&problem)),
        StatusCode::UNAUTHORIZED => sign_in::ask(visit).send(visit, None),
        _ => frame::dead_end(visit, &problem).send(visit, Some(&problem)),
    }
}
