//! What became of a message, and of each attempt to send it.

use prost_types::Timestamp;
use ritmo_proto::{Job, JobState, Outcome, Priority};

use super::accounts::Standing;
use crate::console::{language::Language, parts::Tone};

/// The name of all the messages in a state.
pub fn states(v: &Language, state: JobState) -> (Tone, &'static str) {
    match state {
        JobState::Unspecified => (Tone::Calm, v.say("Any state", "Qualquer situação")),
        JobState::Queued => (Tone::Busy, v.say("Queued", "Na fila")),
        JobState::Sending => (Tone::Busy, v.say("Being sent", "Em envio")),
        JobState::Sent => (Tone::Good, v.say("Sent", "Enviadas")),
        JobState::Failed => (Tone::Bad, v.say("Failed", "Falhas")),
        JobState::Unknown => (Tone::Warn, v.say("Unknown", "Incertas")),
        JobState::Cancelled => (Tone::Calm, v.say("Cancelled", "Canceladas")),
        JobState::Expired => (Tone::Calm, v.say("Expired", "Expiradas")),
    }
}

/// Answers "did they get it?".
#[rustfmt::skip]
pub fn of_job(v: &Language, job: &Job) -> Standing {
    let (tone, label, why) = match job.state() {
        _ if job.read_at.is_some() => (Tone::Good, v.say("Read", "Lida"), v.say(
            "Yes. It reached their phone, and they opened it.",
            "Sim. Chegou ao celular e a pessoa abriu.")),
        _ if job.delivered_at.is_some() => (Tone::Good, v.say("Delivered", "Entregue"), v.say(
            "Yes. It reached their phone. There is no word that they have read it.",
            "Sim. Chegou ao celular. Não há confirmação de leitura.")),
        _ if job.undeliverable_at.is_some() => (Tone::Bad, v.say("Not delivered", "Não entregue"), v.say(
            "No. The provider took it, but then could not deliver it. Check the number.",
            "Não. O provedor aceitou, mas depois não conseguiu entregar. Confira o número.")),
        JobState::Sent if !job.resolved_by.is_empty() => (Tone::Good, v.say("Sent", "Enviada"), v.say(
            "Someone checked, and marked it as sent.",
            "Alguém conferiu e marcou como enviada.")),
        JobState::Sent => (Tone::Good, v.say("Sent", "Enviada"), v.say(
            "The provider took it. There is no word yet that it reached their phone.",
            "O provedor aceitou. Ainda não há confirmação de que chegou ao celular.")),
        JobState::Unspecified | JobState::Queued => (Tone::Busy, v.say("Queued", "Na fila"), v.say(
            "Not yet. It is waiting to be sent.",
            "Ainda não. Está esperando para ser enviada.")),
        JobState::Sending => (Tone::Busy, v.say("Being sent", "Em envio"), v.say(
            "Not yet. It is on its way to the provider.",
            "Ainda não. Está a caminho do provedor.")),
        JobState::Failed if may_have_arrived(job) => (Tone::Bad, v.say("Failed", "Falhou"), v.say(
            "Maybe. The last attempt failed, but an earlier one got no clear answer.",
            "Talvez. A última tentativa falhou, mas uma anterior ficou sem resposta clara.")),
        JobState::Failed => (Tone::Bad, v.say("Failed", "Falhou"), v.say(
            "No. It was not sent, so it is safe to send it again.",
            "Não. Ela não foi enviada, então é seguro enviar de novo.")),
        JobState::Unknown => (Tone::Warn, v.say("Unknown", "Incerta"), v.say(
            "Maybe. The provider gave no clear answer. Look at the chat on the sending phone, then mark it here.",
            "Talvez. O provedor não deu uma resposta clara. Veja a conversa no celular que envia e marque aqui.")),
        JobState::Cancelled | JobState::Expired if may_have_arrived(job) => (Tone::Calm, v.say("Given up", "Abandonada"), v.say(
            "Maybe. An attempt got no clear answer, and it will not be tried again.",
            "Talvez. Uma tentativa ficou sem resposta clara, e não haverá outra.")),
        JobState::Cancelled | JobState::Expired if !job.opted_out && has_failed(job) => (Tone::Calm, v.say("Given up", "Abandonada"), v.say(
            "No. Sending it failed, and it will not be tried again.",
            "Não. O envio falhou, e não haverá outra tentativa.")),
        JobState::Cancelled if job.opted_out => (Tone::Calm, v.say("Opted out", "Descadastro"), v.say(
            "No. This person asked not to get messages, so it was cancelled.",
            "Não. Esta pessoa pediu para não receber mensagens, então ela foi cancelada.")),
        JobState::Cancelled => (Tone::Calm, v.say("Cancelled", "Cancelada"), v.say(
            "No. Someone cancelled it before it was sent.",
            "Não. Alguém cancelou antes do envio.")),
        JobState::Expired => (Tone::Calm, v.say("Expired", "Expirada"), v.say(
            "No. Its deadline passed before its turn came.",
            "Não. O prazo acabou antes de chegar a vez dela.")),
    };
    Standing { tone, label, why: why.into() }
}

/// Its `not_before`, if that lies ahead.
pub fn scheduled(job: &Job) -> Option<Timestamp> {
    let start = job.message.as_ref()?.not_before;
    start.filter(|start| start.seconds > jiff::Timestamp::now().as_second())
}

fn has_failed(job: &Job) -> bool {
    use Outcome::{BadRecipient, Refused, Rejected};
    let last = job.attempts.last().map(|attempt| attempt.outcome());
    matches!(last, Some(BadRecipient | Rejected | Refused)) || !job.resolved_by.is_empty()
}

/// What to check about a message that the provider has refused.
#[rustfmt::skip]
pub fn advice(v: &Language, job: &Job) -> Option<&'static str> {
    Some(match job.attempts.last()?.outcome() {
        Outcome::BadRecipient => v.say(
            "The provider refused the number. Check its digits, and that it has WhatsApp.",
            "O provedor recusou o número. Confira os dígitos e se ele tem WhatsApp."),
        Outcome::Rejected => v.say(
            "The provider refused this message. Check the number, the text and any attachment: unchanged, it will likely be refused again.",
            "O provedor recusou esta mensagem. Confira o número, o texto e o anexo: sem mudanças, ela deve ser recusada de novo."),
        Outcome::Refused => v.say(
            "The provider refused it without a clear reason. Check that the number has WhatsApp, or ask the provider about the code in the timeline.",
            "O provedor recusou sem um motivo claro. Confira se o número tem WhatsApp ou pergunte ao provedor sobre o código na linha do tempo."),
        _ => return None,
    })
}

/// Whether sending it again could make it arrive twice.
pub fn may_have_arrived(job: &Job) -> bool {
    let is_doubtful = job.attempts.iter().any(|attempt| attempt.outcome() == Outcome::Unknown);
    job.state() == JobState::Unknown || (is_doubtful && job.resolved_by.is_empty())
}

#[rustfmt::skip]
pub fn outcome(v: &Language, outcome: Outcome) -> (Tone, &'static str) {
    match outcome {
        Outcome::Unspecified => (Tone::Busy, v.say("Being sent", "Em envio")),
        Outcome::Sent => (Tone::Good, v.say("The provider took it", "O provedor aceitou")),
        Outcome::Throttled => (Tone::Warn, v.say("The provider asked to slow down", "O provedor pediu para ir mais devagar")),
        Outcome::Unreachable => (Tone::Warn, v.say("The provider could not be reached", "Não foi possível contatar o provedor")),
        Outcome::Returned => (Tone::Calm, v.say("It went back to the queue, unsent", "Voltou para a fila sem ser enviada")),
        Outcome::BadToken => (Tone::Bad, v.say("The provider refused the account’s token", "O provedor recusou o token da conta")),
        Outcome::BadAccount => (Tone::Bad, v.say("The provider refused the account or its phone", "O provedor recusou a conta ou o celular dela")),
        Outcome::BadRecipient => (Tone::Bad, v.say("The provider refused this number", "O provedor recusou este número")),
        Outcome::Rejected => (Tone::Bad, v.say("The provider refused this message", "O provedor recusou esta mensagem")),
        Outcome::Unknown => (Tone::Warn, v.say("No clear answer from the provider", "Sem resposta clara do provedor")),
        Outcome::Refused => (Tone::Warn, v.say("The provider refused it, for no known reason", "O provedor recusou, sem motivo conhecido")),
    }
}

pub fn priority(v: &Language, priority: Priority) -> &'static str {
    match priority {
        Priority::Urgent => v.say("Urgent", "Urgente"),
        Priority::Unspecified | Priority::Normal => "Normal",
        Priority::Bulk => v.say("Bulk", "Em massa"),
    }
}
