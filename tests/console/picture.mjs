// `make console-picture`: docs/console.png, from `ritmo demo --console` once its charts have filled.
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Process } from '../../bench/lib/process.mjs'
import { binaries } from '../../bench/lib/rig.mjs'
import { withBrowser } from './browser.mjs'

const FILLED_AFTER_MS = 305_000

const demo = new Process(join(binaries, 'ritmo'), ['demo', '--console', '--json'])
try {
  const { console: url } = JSON.parse(await demo.line(0))
  console.error(`Waiting five minutes for the charts at ${url}`)
  await sleep(FILLED_AFTER_MS)
  await withBrowser(async (browser) => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 766 } })
    await page.goto(url)
    await page.screenshot({ path: process.argv[2], caret: 'initial' })
  })
} finally {
  await demo.stop('SIGTERM')
}
