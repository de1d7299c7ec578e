//! Stores an account, or replaces its settings or its token.

use ritmo_core::{Invalid, bounds, provider::Instance};
use ritmo_proto::{PutAccountRequest, PutAccountResponse};
use ritmo_store::registry::{Account, Origin, Registration};

use super::leave_to_config;
use crate::{access::Caller, fault::Fault};

/// What a seal adds to a token: the encapsulated key, and the tag.
const SEAL_BYTES: usize = 48;

pub async fn put(caller: Caller, request: PutAccountRequest) -> Result<PutAccountResponse, Fault> {
    let PutAccountRequest { account: name, settings, token, only_new, only_token, revive } =
        request;
    let (coordinator, outbox) = (caller.fleet()?, caller.allow(&name)?.outbox());
    let directory = &coordinator.directory;
    let mut settings = settings.unwrap_or_default();
    let provider = directory.providers().get(&settings.provider)?;
    if !only_token {
        settings.instance = Instance::new(provider, settings.instance.trim())?.id().into();
        bounds::label("budget", &settings.budget)?;
    }
    let mut token = token.ok_or_else(|| Invalid::new("token", "is missing"))?;
    token.fingerprint.make_ascii_lowercase();
    if !(SEAL_BYTES + 1..=SEAL_BYTES + bounds::TOKEN_BYTES).contains(&token.sealed.len()) {
        return Err(Invalid::new("token.sealed", "is not a sealed token").into());
    }
    let with =
        |settings| directory.counted(Registration::of_stored(&name, settings, token.clone())?.0);
    let registration = with(settings.clone())?;

    let workers = caller.workers().await?;
    leave_to_config(coordinator, &name, &workers)?;
    if !workers.openers().any(|it| it.sealing_keys.contains(&token.sealing_key)) {
        return Err(Fault::Unmet("no worker holds the key that the token is sealed to".into()));
    }
    if !directory.knows(&name) && !only_token {
        outbox.begin().await?;
    }
    let put = directory.decide(|draft| {
        match draft.account(&name).map(|old| &old.origin) {
            Some(Origin::Purging) => {
                let problem =
                    format!("`{name}` is being purged; if that was cut short, purge it again");
                return Err(Fault::Unmet(problem));
            }
            Some(Origin::Removed) if !revive && !only_token => {
                return Err(Fault::Unmet(format!(
                    "`{name}` was removed, and its jobs and opt-outs are still there. For another \
                     customer, first remove it with --purge. For the same one, add it with --revive"
                )));
            }
            _ => {}
        }
        let old = draft.account(&name).filter(|old| old.stored().is_some());
        let is_repeat = old.and_then(Account::stored).is_some_and(|old| old.token == token);
        let created = old.is_none() || (only_new && is_repeat);
        match old.map(Account::settings) {
            Some(_) if only_new && !is_repeat => {
                return Err(Fault::Taken(format!("the account `{name}` is already there")));
            }
            Some(kept) if only_token && kept.provider == settings.provider => {
                draft.register(&with(kept)?);
            }
            _ if only_token => {
                let provider = &settings.provider;
                return Err(Fault::NotFound(format!("no stored account `{name}` at {provider}")));
            }
            _ => draft.register(&registration),
        }
        Ok(PutAccountResponse { account: draft.account(&name).map(|it| it.record(&name)), created })
    });
    let response = put.await??;
    tracing::info!(account = name, by = caller.rights().name, "account stored");
    Ok(response)
}
