//! Lists the newest batches of one account, or of thousands.

use std::cmp::Reverse;

use futures_util::future::try_join_all;
use ritmo_proto::{ListBatchesRequest, ListBatchesResponse};
use ritmo_store::outbox::Sought;

use crate::{access::Caller, fault::Fault};

const DEFAULT_LIMIT: usize = 50;
const MOST: usize = 100;
/// The accounts that are read at once.
const AT_ONCE: usize = 16;

pub async fn list(
    caller: Caller,
    request: ListBatchesRequest,
) -> Result<ListBatchesResponse, Fault> {
    let limit = match request.limit as usize {
        0 => DEFAULT_LIMIT,
        limit => limit.min(MOST),
    };
    let accounts = caller.one_or_all(&request.account).await?;
    let Some(first) = accounts.first() else { return Ok(ListBatchesResponse::default()) };
    let outboxes = Vec::from_iter(accounts.iter().map(|account| account.outbox()));
    let newest = first.coordinator().store.sieve(&outboxes, Sought::Batches).await;
    let unread = newest.into_iter().zip(0..).filter_map(|(time, at)| Some((Reverse(time?), at)));
    let mut unread: Vec<(Reverse<u64>, usize)> = unread.collect();
    unread.sort_unstable();

    let mut found = Vec::<((Reverse<u64>, usize), String)>::new();
    for some in unread.chunks(AT_ONCE) {
        if found.get(limit - 1).is_some_and(|(last, _)| *last < some[0]) {
            break;
        }
        let lists = try_join_all(some.iter().map(|(_, at)| outboxes[*at].batches())).await?;
        for ((_, at), batches) in some.iter().zip(lists) {
            found
                .extend(batches.into_iter().map(|(name, started)| ((Reverse(started), *at), name)));
        }
        found.sort_unstable();
        found.truncate(limit);
    }
    let statuses = found.iter().map(|((_, at), name)| outboxes[*at].batch(name));
    Ok(ListBatchesResponse { batches: try_join_all(statuses).await? })
}
