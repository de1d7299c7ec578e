// A relay that puts a loopback port some milliseconds away. It prints its own port.
// Usage: distance.mjs PORT ROUND_TRIP_MS
import { connect, createServer } from 'node:net'
import { listen } from '../lib/ports.mjs'

const [port, roundTrip] = process.argv.slice(2).map(Number)

/** Timers of one length fire in the order in which they were set. */
function carry(from, to) {
  from.on('data', (chunk) => setTimeout(() => to.write(chunk), roundTrip / 2))
  from.on('close', () => setTimeout(() => to.destroy(), roundTrip / 2))
  from.on('error', () => {})
}

console.log(await listen(createServer({ noDelay: true }, (client) => {
  const server = connect({ host: '127.0.0.1', port, noDelay: true })
  carry(client, server)
  carry(server, client)
})))
