// A client that knows nothing of limits: it sends on every token as fast as answers come, and
// prints the status of each answer that is not a 200.
// Usage: node client.mjs URL TOKENS
import { post } from './send.mjs'

const [url, tokenCount] = process.argv.slice(2)

async function flood(token) {
  for (;;) {
    const res = await post(`${url}/v1/wa/messages`, token)
    await res.text()
    if (res.status !== 200) console.log(res.status)
  }
}

await Promise.all(Array.from({ length: Number(tokenCount) }, (_, n) => flood(`token-${n}`)))
