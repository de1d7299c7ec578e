//! Holds a file's rows against the fingerprints of what the account has queued before.

use std::collections::HashMap;

use prost_types::Timestamp;
use ritmo_proto::{ListFingerprintsRequest, ListFingerprintsResponse};

use crate::{Campaign, CampaignError, rows::ReadAhead};

/// Rows of a file that have been queued before.
#[derive(Debug, Clone, Default, thiserror::Error)]
#[error("{rows} of its {of} messages were queued before, in batch {batch:?} on {}", self.day())]
pub struct Repeat {
    pub rows: u64,
    pub of: u64,
    /// The batch that had the most of them, and when it got the last.
    pub batch: String,
    pub queued_at: Timestamp,
}

impl Repeat {
    fn day(&self) -> String {
        let time = jiff::Timestamp::from_second(self.queued_at.seconds).unwrap_or_default();
        time.strftime("%F at %H:%M UTC").to_string()
    }
}

impl Campaign {
    /// Refuses a file that mostly repeats other batches, unless its batch was given a name. Returns
    /// the rows that this batch has had, and whose jobs have gone.
    pub(crate) async fn find_repeats(&mut self) -> Result<Option<Repeat>, CampaignError> {
        let mut page = self.fingerprints(String::new()).await?;
        if page.groups.is_empty() && page.next_page_token.is_empty() {
            return Ok(None);
        }
        // For each row with no job, whether another batch has had it.
        let (mut rows, mut chunks) = (HashMap::new(), ReadAhead::new(&mut self.file.rows)?);
        while let Some(chunk) = chunks.next().await? {
            let sound = chunk.iter().filter(|row| !self.conflicts.contains(&row.message.key));
            let new = sound.filter(|row| !self.earlier.contains(&row.fingerprint));
            rows.extend(new.map(|row| (row.fingerprint, false)));
        }
        let (of, mut batches) = (self.summary().messages, HashMap::<String, Repeat>::new());
        loop {
            for group in page.groups {
                let (is_own, mut found) = (group.batch == self.batch, 0);
                for value in group.values {
                    if is_own && rows.remove(&value).is_some() {
                        self.earlier.insert(value);
                        found += 1;
                    } else if let Some(is_repeated) = rows.get_mut(&value) {
                        (*is_repeated, found) = (true, found + 1);
                    }
                }
                if found > 0 {
                    let repeat = batches.entry(group.batch.clone()).or_default();
                    let queued_at = group.queued_at.unwrap_or_default();
                    *repeat =
                        Repeat { rows: repeat.rows + found, of, batch: group.batch, queued_at };
                }
            }
            if page.next_page_token.is_empty() {
                break;
            }
            page = self.fingerprints(page.next_page_token).await?;
        }
        let own = batches.remove(&self.batch);
        let repeated = rows.values().filter(|is_repeated| **is_repeated).count() as u64;
        match batches.into_values().max_by_key(|it| (it.rows, it.queued_at.seconds)) {
            Some(most) if !self.is_named && 2 * repeated > of => {
                Err(CampaignError::Repeat(Repeat { rows: repeated, ..most }))
            }
            _ => Ok(own),
        }
    }

    async fn fingerprints(
        &self,
        page_token: String,
    ) -> Result<ListFingerprintsResponse, CampaignError> {
        let request = &ListFingerprintsRequest { account: self.account.clone(), page_token };
        let page = self
            .client
            .campaigns(|mut api| async move { api.list_fingerprints(request.clone()).await });
        Ok(page.await?.into_inner())
    }
}
