// The system's Chromium, without its own traffic to the internet.
import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

export async function withBrowser(body) {
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => ['chromium', 'chromium-browser'].map((name) => join(folder, name)))
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync)
  if (!executablePath) throw new Error('chromium is not on PATH; install it, or give its path in CHROMIUM')
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost'] })
  try {
    return await body(browser)
  } finally {
    await browser.close()
  }
}
