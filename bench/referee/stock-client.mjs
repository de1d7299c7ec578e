// One replica on the stock gRPC library: Acquire, fetch, Report. It gives no time of the write.
// Usage: node stock-client.mjs COORDINATOR URL TOKENS
import { createHash } from 'node:crypto'
import { promisify } from 'node:util'
import grpc from '@grpc/grpc-js'
import { loadSync } from '@grpc/proto-loader'
import { post } from './send.mjs'

const CALLERS = 3
const [coordinator, url, tokenCount] = process.argv.slice(2)
const api = grpc.loadPackageDefinition(loadSync('ritmo/v1/permits.proto', { includeDirs: [`${import.meta.dirname}/../../proto`], defaults: true }))
const permits = new api.ritmo.v1.Permits(new URL(coordinator).host, grpc.credentials.createInsecure())
const call = (method, request) => promisify(permits[method]).call(permits, request)

async function caller(token) {
  const budget = { provider: 'zapster', tokenFingerprint: createHash('sha256').update(token).digest('hex') }
  for (;;) {
    const { permit } = await call('acquire', { budget, willReport: true, maxWaitSeconds: 120 })
    const res = await post(`${url}/v1/wa/messages`, token)
    await call('report', { permitId: permit.id, status: res.status, headers: [...res.headers].map(([name, value]) => ({ name, value })) })
    await res.text()
  }
}

console.log('started')
for (let n = 0; n < CALLERS * Number(tokenCount); n++) caller(`token-${n % Number(tokenCount)}`)
