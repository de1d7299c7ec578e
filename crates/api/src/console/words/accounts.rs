//! How an account or a budget is doing.

use ritmo_proto::{AccountStatus, BudgetStatus, Cause, LimitSource, LimitStatus};

use super::phrases;
use crate::console::{language::Language, parts::Tone};

/// A label, and then what it means and what to do about it.
pub struct Standing {
    pub tone: Tone,
    pub label: &'static str,
    pub why: String,
}

/// An empty queue has no cause, even while Redis would take no message for it.
pub fn cause(status: &AccountStatus) -> Cause {
    let blames_redis = status.problems.iter().any(|problem| problem.contains("Redis"));
    if status.cause() == Cause::Unspecified && blames_redis { Cause::Redis } else { status.cause() }
}

pub fn of_account(v: &Language, status: &AccountStatus) -> Standing {
    let mut standing = of_cause(v, cause(status), status.budget.as_ref());
    match cause(status) {
        Cause::Unspecified if status.sent_per_second > 0.0 => return keeping_up(v),
        Cause::Halted => {
            standing.why = phrases::find(v, &status.halt_reason).map_or(standing.why, Into::into)
        }
        _ => {}
    }
    standing
}

pub fn of_budget(v: &Language, budget: &BudgetStatus, waiters: u64) -> Standing {
    match () {
        () if budget.paused => of_cause(v, Cause::Paused, Some(budget)),
        () if budget.throttled_seconds > 0.0 => of_cause(v, Cause::Throttled, Some(budget)),
        () if waiters > 0 => of_cause(v, Cause::Budget, Some(budget)),
        () => keeping_up(v),
    }
}

fn keeping_up(v: &Language) -> Standing {
    let why = v.say("Messages go out as they come.", "As mensagens saem assim que chegam.");
    Standing { tone: Tone::Good, label: v.say("Sending", "Enviando"), why: why.into() }
}

#[rustfmt::skip]
fn of_cause(v: &Language, cause: Cause, budget: Option<&BudgetStatus>) -> Standing {
    let wait = v.duration(budget.map_or(0.0, |budget| budget.throttled_seconds));
    let (tone, label, why) = match cause {
        Cause::Unspecified => (Tone::Calm, v.say("Idle", "Sem fila"), fill!(v,
            "Nothing is waiting to be sent.",
            "Não há nada esperando para ser enviado.")),
        Cause::Budget | Cause::Scope => (Tone::Busy, v.say("At its limit", "No limite"), fill!(v,
            "Sending as fast as the limit allows. The rest wait their turn.",
            "Enviando o mais rápido que o limite permite. As demais aguardam a vez.")),
        Cause::Throttled => (Tone::Warn, v.say("Told to wait", "Aguardando o provedor"), fill!(v,
            "The provider asked for a pause. Sending goes on by itself in {wait}.",
            "O provedor pediu uma pausa. O envio continua sozinho em {wait}.")),
        Cause::Paused => (Tone::Warn, v.say("Paused", "Em pausa"), fill!(v,
            "Someone paused it. Nothing is sent until it is resumed.",
            "Alguém pausou o envio. Nada sai até que ele seja retomado.")),
        Cause::Halted => (Tone::Bad, v.say("Halted", "Interrompida"), fill!(v,
            "Sends kept failing, so Ritmo stopped. It checks again by itself.",
            "Os envios estavam falhando, então o Ritmo parou. Ele verifica de novo sozinho.")),
        Cause::NoWorker => (Tone::Bad, v.say("No worker", "Sem worker"), fill!(v,
            "No worker, the program that sends, is running for it. Ask whoever runs Ritmo to start one.",
            "Nenhum worker, o programa que envia, está rodando para ela. Peça a quem cuida do Ritmo para iniciar um.")),
        Cause::Scheduled => (Tone::Calm, v.say("Waiting", "Aguardando"), fill!(v,
            "Its messages wait for their time, their sending hours, or their campaign to be resumed.",
            "As mensagens aguardam a hora marcada, o horário de envio ou a retomada da campanha.")),
        Cause::Held => (Tone::Bad, v.say("Held", "Retida"), fill!(v,
            "The database went back to an older copy, so its queue may hold messages that were already sent. Cancel those, then resume.",
            "O banco de dados voltou a uma cópia antiga, então a fila pode ter mensagens que já foram enviadas. Cancele essas e depois retome.")),
        Cause::Redis => (Tone::Bad, v.say("Database trouble", "Problema no banco"), fill!(v,
            "Redis, where messages are kept, is failing, unsafe or too slow. Tell whoever runs Ritmo.",
            "O Redis, onde as mensagens ficam guardadas, está falhando, inseguro ou lento demais. Avise quem cuida do Ritmo.")),
        Cause::WorkersFull => (Tone::Warn, v.say("Workers are full", "Workers lotados"), fill!(v,
            "The programs that send have no room for more. Ask whoever runs Ritmo to add a worker.",
            "Os programas que enviam não dão conta de mais. Peça a quem cuida do Ritmo para adicionar um worker.")),
        Cause::Unanswered => (Tone::Warn, v.say("Slow provider", "Provedor lento"), fill!(v,
            "The provider has yet to answer earlier messages, so Ritmo waits before it sends more.",
            "O provedor ainda não respondeu às mensagens anteriores, então o Ritmo espera antes de enviar mais.")),
    };
    Standing { tone, label, why }
}

/// `2.8/s`, or by the minute if the limit counts so, or if it is very slow.
pub fn rate(v: &Language, per_second: f64, budget: Option<&BudgetStatus>) -> String {
    let limit = budget.and_then(|budget| budget.limits.first());
    match limit.is_some_and(|it| it.window_seconds >= 60.0) || (0.001..0.1).contains(&per_second) {
        true => format!("{}/min", v.amount(per_second * 60.0)),
        false => format!("{}/s", v.amount(per_second)),
    }
}

/// `3 a second`.
pub fn limit(v: &Language, limit: &LimitStatus) -> String {
    let window = match (limit.window_seconds * 1e3).round() as u64 {
        1000 => v.say("a second", "por segundo").into(),
        60_000 => v.say("a minute", "por minuto").into(),
        3_600_000 => v.say("an hour", "por hora").into(),
        86_400_000 => v.say("a day", "por dia").into(),
        millis if millis.is_multiple_of(60_000) => every(v, &v.duration(limit.window_seconds)),
        _ => every(v, &format!("{} s", v.amount(limit.window_seconds))),
    };
    format!("{} {window}", v.number(limit.requests))
}

fn every(v: &Language, span: &str) -> String {
    fill!(v, "every {span}", "a cada {span}")
}

pub fn source(v: &Language, source: LimitSource) -> &'static str {
    match source {
        LimitSource::Unspecified | LimitSource::BuiltIn => {
            v.say("Ritmo’s default", "padrão do Ritmo")
        }
        LimitSource::Config => v.say("from the config", "da configuração"),
        LimitSource::Provider => v.say("the provider says so", "informado pelo provedor"),
        LimitSource::Operator => v.say("set by a person", "definido manualmente"),
    }
}
