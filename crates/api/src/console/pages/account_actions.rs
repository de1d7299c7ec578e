//! The forms of an account's page: its orders, its token and its removal.

use maud::html;
use ritmo_proto::{
    Cause, PauseRequest, RemoveAccountRequest, ResumeRequest, SetLimitRequest, Target, target::Kind,
};

use super::account::status;
use crate::{
    calls,
    console::{
        forms, links,
        reply::{Answer, Reply},
        visit::Visit,
    },
};

pub async fn act(v: &Visit) -> Answer {
    let (client, name) = (v.client()?, v.field("account"));
    let (target, here) =
        (Some(Target { kind: Some(Kind::Account(name.into())) }), links::account(name));
    let notice = match v.field("do") {
        "pause" => {
            calls::pause(client, PauseRequest { target }).await?;
            v.say(
                "Sending is paused, also for any account that shares this one’s limit.",
                "O envio foi pausado, inclusive nas contas que dividem o limite com esta.",
            )
        }
        "resume" => {
            if !forms::is_confirmed(v) && status(v, name, false).await?.cause() == Cause::Held {
                return Ok(confirm_release(v, &here));
            }
            calls::resume(client, ResumeRequest { target, held: false }).await?;
            v.say("Sending has been resumed.", "O envio foi retomado.")
        }
        "limit" => {
            let limits = v.field("limits").split([' ', ',']).filter(|it| !it.is_empty());
            calls::set_limit(
                client,
                SetLimitRequest { target, limits: limits.map(Into::into).collect() },
            )
            .await?;
            v.say("The limit has been saved.", "O limite foi salvo.")
        }
        "token" => {
            client.rotate_token(name, v.field("token").trim()).await?;
            v.say("The token has been replaced.", "O token foi trocado.")
        }
        "remove" if !forms::is_confirmed(v) => return Ok(confirm_removal(v, name, &here)),
        "remove" => {
            let (cancel, purge) = (v.field("jobs") == "cancel", v.field("jobs") == "purge");
            calls::remove_account(
                client,
                RemoveAccountRequest { account: name.into(), cancel, purge },
            )
            .await?;
            return Ok(Reply::go(
                "/accounts",
                v.say("The account has been removed.", "A conta foi removida."),
            ));
        }
        _ => return Err(forms::no_action()),
    };
    Ok(Reply::go(here, notice))
}

pub fn confirm_release(v: &Visit, back: &str) -> Reply {
    let why = v.say(
        "The database went back to an older copy. Queued messages that were sent after that copy was made will arrive twice.",
        "O banco de dados voltou a uma cópia antiga. Mensagens na fila que foram enviadas depois dessa cópia chegarão duas vezes.",
    );
    let (question, button) =
        v.say(("Resume sending?", "Resume sending"), ("Retomar o envio?", "Retomar o envio"));
    forms::confirm(v, question, html! { p.note.warn { (why) } }, (button, true), back)
}

fn confirm_removal(v: &Visit, name: &str, back: &str) -> Reply {
    let choices = [
        (
            "keep",
            v.say(
                "Remove it only if nothing is left to send",
                "Remover só se não houver nada para enviar",
            ),
        ),
        (
            "cancel",
            v.say(
                "Cancel what is queued, and keep its history",
                "Cancelar o que está na fila e manter o histórico",
            ),
        ),
        (
            "purge",
            v.say(
                "Delete everything, its messages and opt-outs too",
                "Apagar tudo, inclusive mensagens e descadastros",
            ),
        ),
    ];
    let details = html! {
        p {
            (v.say(
                "Its token is forgotten, and keys that were only for it are revoked.",
                "O token é esquecido, e as chaves que eram só dela são revogadas.",
            ))
        }
        fieldset {
            legend { (v.say("Its messages", "As mensagens dela")) }
            @for (value, text) in choices {
                label.choice {
                    input type="radio" name="jobs" value=(value) checked[value == "keep"]; (text)
                }
            }
        }
    };
    let question = fill!(v, "Remove the account {name}?", "Remover a conta {name}?");
    forms::confirm(
        v,
        &question,
        details,
        (v.say("Remove the account", "Remover a conta"), true),
        back,
    )
}
