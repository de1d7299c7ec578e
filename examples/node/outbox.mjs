// Queues a message, waits for its result, and finds it among the account's events.
import { Ritmo } from 'ritmo'

const ritmo = new Ritmo()
const { id } = await ritmo.send('shop', { to: process.env.RECIPIENT, text: "Hello from Node's outbox", key: 'order-1042' })
console.log(id, 'is', (await ritmo.wait(id)).state)

for await (const event of ritmo.events('shop')) {
  console.log(event.type, event.jobId)
  if (event.jobId === id) break
}
