// One replica on the Node SDK's fetch, kept backlogged on every token. It prints each status but 200.
// Usage: node sdk-client.mjs COORDINATORS URL TOKENS
import { Ritmo } from 'ritmo'
import { post } from './send.mjs'

const CALLERS = 3
const [urls, url, tokenCount] = process.argv.slice(2)
const ritmo = new Ritmo({ urls })

async function caller(token) {
  const paced = ritmo.fetch({ provider: 'zapster', token, maxWait: 120 })
  for (;;) {
    const res = await post(`${url}/v1/wa/messages`, token, paced)
    await res.text()
    if (res.status !== 200) console.log(res.status)
  }
}

console.log('started')
for (let n = 0; n < CALLERS * Number(tokenCount); n++) caller(`token-${n % Number(tokenCount)}`)
