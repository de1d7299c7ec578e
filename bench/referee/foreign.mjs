// Another program that spends the same token, and knows nothing of the sender.
import { setTimeout as sleep } from 'node:timers/promises'

/** Calls `url` at random moments, `perSecond` times a second on average, until the process ends. */
export async function spendElsewhere(url, token, perSecond, rng) {
  const headers = { authorization: `Bearer ${token}`, 'x-api-key': token, 'x-foreign': '1' }
  for (;;) {
    await sleep(rng.exponential(1000 / perSecond))
    fetch(url, { headers }).then((res) => res.text())
  }
}
