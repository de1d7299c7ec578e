// What a crowd of Watch streams on one account costs another.
import { connect } from 'node:http2'
import { setTimeout as sleep } from 'node:timers/promises'
import { getJson, range } from '../lib/rig.mjs'
import { row, timed, whole, withFleet } from './measure.mjs'

const PER_SECOND = 80
const STREAMS_OF_A_CONNECTION = 200

/** A protobuf field of under 128 bytes. */
const field = (number, bytes) => Buffer.concat([Buffer.from([(number << 3) | 2, bytes.length]), Buffer.from(bytes)])

/** Opens a Watch stream, and waits for its first update. It reads and drops the later ones. */
function watch(connection, request) {
  const stream = connection.request({ ':method': 'POST', ':path': '/ritmo.v1.Outbox/Watch', 'content-type': 'application/grpc', te: 'trailers' })
  stream.end(Buffer.concat([Buffer.from([0, 0, 0, 0, request.length]), request]))
  return new Promise((resolve, reject) => stream.on('data', () => resolve(stream)).on('error', reject).on('close', () => reject(new Error('a watch ended'))))
}

/** The rate of a0 before and while `count` streams watch a subject of a1. Both accounts send at their limits. */
function besideWatchers(context, count, what, subject) {
  const seconds = 2 * context.seconds
  return withFleet(context, { accounts: 2, durable: true, limit: `${PER_SECOND}/1s` }, async ({ rig, fleet, sandbox, server }) => {
    const file = rig.messages('campaign', PER_SECOND * (2 * seconds + 120))
    for (const account of ['a0', 'a1']) await fleet.cli('send', '--account', account, '--file', file, '--batch', 'busy')
    const later = await fleet.cli('send', '--account', 'a1', '--to', '5521900000000', '--text', 'later', '--not-before', '1h')
    await fleet.start('worker')
    const delivered = async () => (await getJson(`${sandbox.url}/_log`)).filter((it) => it.delivered && it.token === 'token-0').length
    const rate = async () => {
      await sleep(3000)
      const before = await delivered()
      let after
      const ms = await timed(async () => {
        await sleep(1000 * seconds)
        after = await delivered()
      })
      return (1000 * (after - before)) / ms
    }

    const alone = await rate()
    const [connections, streams] = [[], []]
    try {
      while (streams.length < count) {
        connections.push(connect(server[0].url))
        const more = range(Math.min(STREAMS_OF_A_CONNECTION, count - streams.length))
        streams.push(...(await Promise.all(more.map(() => watch(connections.at(-1), subject(later.job_id))))))
      }
      const loss = 1 - (await rate()) / alone
      const open = streams.filter((stream) => !stream.closed).length
      return row(`${whole(open)} watchers of ${what}: what another account of ${PER_SECOND}/1s loses`, `${(100 * loss).toFixed(1)}%`, '< 5%', loss < 0.05 && open === count)
    } finally {
      for (const connection of connections) connection.destroy()
    }
  })
}

export async function watchers(context) {
  const count = context.size(19_000)
  return [
    await besideWatchers(context, count, 'a queued job', (id) => field(1, id)),
    await besideWatchers(context, count, 'a batch that is going out', () => field(2, Buffer.concat([field(1, 'a1'), field(2, 'busy')]))),
  ]
}
