// A client that knows nothing of limits: it sends on every token as fast as answers come, and
// prints the status of each answer that is not a 200.
// Usage: node client.mjs URL TOKENS
const [url, tokenCount] = process.argv.slice(2)
let serial = 0

async function flood(token) {
  for (;;) {
    const res = await fetch(`${url}/v1/wa/messages`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'x-instance-id': 'i', 'content-type': 'application/json' },
      body: JSON.stringify({ recipient: '5511900000000', text: `${process.pid}-${serial++}` }),
    })
    await res.text()
    if (res.status !== 200) console.log(res.status)
  }
}

await Promise.all(Array.from({ length: Number(tokenCount) }, (_, n) => flood(`token-${n}`)))
