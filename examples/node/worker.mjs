// Sends five messages under the fleet's limit, on the stock gRPC library.
import { createHash } from 'node:crypto'
import { promisify } from 'node:util'
import grpc from '@grpc/grpc-js'
import { loadSync } from '@grpc/proto-loader'

const { ZAPSTER_URL, ZAPSTER_TOKEN, ZAPSTER_INSTANCE, RECIPIENT, COORDINATOR = '127.0.0.1:7420' } = process.env
const proto = loadSync('ritmo/v1/permits.proto', { includeDirs: [`${import.meta.dirname}/../../proto`], defaults: true })
const permits = new (grpc.loadPackageDefinition(proto).ritmo.v1.Permits)(COORDINATOR, grpc.credentials.createInsecure())
const [acquire, report] = [permits.acquire, permits.report].map((call) => promisify(call.bind(permits)))
const budget = { provider: 'zapster', tokenFingerprint: createHash('sha256').update(ZAPSTER_TOKEN).digest('hex') }

/** Like fetch, under the budget. A 429 pauses the whole fleet, so the next acquire does the waiting. */
async function pacedFetch(url, init) {
  for (;;) {
    const asked = performance.now()
    const { permit } = await acquire({ budget, willReport: true })
    let fate = { unused: true }
    try {
      if (performance.now() - asked >= 1000 * (permit.waitedSeconds + permit.freshSeconds)) continue
      fate = { noAnswer: true }
      // fetch does not say when it writes, so the report leaves that out.
      const res = await fetch(url, { ...init, redirect: 'manual' })
      fate = { status: res.status, headers: [...res.headers].map(([name, value]) => ({ name, value })) }
      if (res.status !== 429) return res
      await res.body?.cancel()
    } finally {
      // A lost report must not make a sent message look failed.
      await report({ permitId: permit.id, ...fate }).catch(console.error)
    }
  }
}

for (let n = 0; n < 5; n++) {
  const res = await pacedFetch(`${ZAPSTER_URL}/v1/wa/messages`, {
    method: 'POST',
    headers: { authorization: `Bearer ${ZAPSTER_TOKEN}`, 'x-instance-id': ZAPSTER_INSTANCE, 'content-type': 'application/json' },
    body: JSON.stringify({ recipient: RECIPIENT, text: `Hello from Node ${n}` }),
  })
  console.log(res.status, await res.text())
}
