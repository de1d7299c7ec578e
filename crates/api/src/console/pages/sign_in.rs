//! Signing in with a key, and out.

use http::StatusCode;
use maud::html;
use ritmo_core::access::Need;

use crate::{
    console::{
        cookies, forms, links,
        reply::{Answer, Reply},
        visit::Visit,
    },
    problem::Problem,
};

/// Sends a visitor here, who goes on to the page that was wanted afterwards.
pub fn ask(v: &Visit) -> Reply {
    let wanted = v.uri.path_and_query().filter(|it| !v.is_post && *it != "/");
    let to = links::with("/sign-in", &[("next", wanted.map_or("", |it| it.as_str()))]);
    let why = cookies::read(&v.headers, cookies::KEY).map_or("", |_| {
        v.say(
            "Your key no longer works, so you were signed out.",
            "Sua chave não funciona mais, então a sessão foi encerrada.",
        )
    });
    Reply::go(to, why).with_key("")
}

fn next(v: &Visit) -> &str {
    links::own(v.field("next")).unwrap_or("/")
}

pub async fn show(v: &Visit) -> Answer {
    if v.admit(None).await.is_ok() {
        return Ok(Reply::go(next(v), ""));
    }
    let title = v.say("Sign in", "Entrar");
    let hint = v.say(
        "No key? Ask whoever runs Ritmo for one. You stay signed in until you close the browser.",
        "Não tem chave? Peça uma a quem cuida do Ritmo. Você continua conectado até fechar o navegador.",
    );
    let key = html! {
        input #key name="key" type="password" required autofocus autocomplete="current-password"
            aria-describedby="key-hint";
    };
    let body = html! {
        form.card.stack method="post" action="/sign-in" {
            h1 { (title) }
            p {
                (v.say(
                    "See what became of your WhatsApp messages.",
                    "Veja o que aconteceu com suas mensagens de WhatsApp.",
                ))
            }
            (forms::labelled("key", v.say("Your key", "Sua chave"), hint, key))
            (forms::hidden(&[("next", next(v))]))
            button.primary { (title) }
        }
    };
    Ok(Reply::page(title, body))
}

pub async fn enter(v: &Visit) -> Answer {
    let key = v.field("key").trim();
    if v.admit(Some(key)).await?.rights.allow(Need::Follow).is_err() {
        let detail = "the key is for programs, and opens no page";
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail));
    }
    Ok(Reply::go(next(v), "").with_key(key))
}

pub async fn leave(v: &Visit) -> Answer {
    Ok(Reply::go("/sign-in", v.say("You have signed out.", "Você saiu.")).with_key(""))
}
