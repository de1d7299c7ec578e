// Lets runs start one at a time, and only while the machine has room, since a busy core delays requests.
import { cpus } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { sum } from '../lib/rig.mjs'

/** With half of the cores' time free, a process that wakes seldom waits for one. */
const MOST_BUSY = 0.5
const SAMPLE_MS = 400

/** From this mean wait for a core on, the tuned peers were seen to draw more 429s than on a quiet machine. */
export const DISTURBED_MS = 1
export const wasDisturbed = (result) => result.core_wait_ms > DISTURBED_MS

/** Niced work gives way to the runs, so it does not count. */
const busyMs = () => sum(cpus().map(({ times }) => times.user + times.sys + times.irq))

async function untilRoom() {
  for (let busy = 1; busy > MOST_BUSY; ) {
    const before = busyMs()
    await sleep(SAMPLE_MS)
    busy = (busyMs() - before) / (SAMPLE_MS * cpus().length)
  }
}

let turn = Promise.resolve()
let running = 0

/** Runs `body`, which calls `started` once its start is over: that is the only part that takes much CPU. */
export async function whenThereIsRoom(body) {
  let started
  const earlier = turn
  turn = new Promise((resolve) => (started = resolve))
  await earlier
  if (running > 0) await untilRoom()
  running++
  try {
    return await body(started)
  } finally {
    running--
    started()
  }
}
