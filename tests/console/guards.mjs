// What the console must not do, and how it fails.
import assert from 'node:assert/strict'
import { ADMIN_KEY } from './stage.mjs'
import { search } from './support.mjs'

const MARKUP = '<img src=x onerror=alert(1)></p><script>alert(2)</script>"><h1>&amp;'

export async function enter(v, key = ADMIN_KEY) {
  await v.page.goto('/')
  await v.signIn(key)
}

export async function seeOnlyOwn(v, { shop }, other) {
  const to = '+447700900600'
  const [own, foreign] = [await v.stage.send(shop, { to, text: 'Ours' }), await v.stage.send(other, { to, text: 'Theirs' })]
  const sections = await v.find('link', undefined, v.find('navigation', 'Sections')).allInnerTexts()
  assert.ok(sections.includes('Triage') && !sections.includes('Keys'), `${sections}`)
  for (const section of sections) {
    await v.goTo(section)
    assert.ok(!(await v.page.content()).includes(other), `${section} names another account`)
    await v.look(`all-${section.toLowerCase()}`)
  }
  await search(v, to)
  await v.sees(own.text)
  assert.equal(await v.holder('row', to).count(), 1)
  for (const path of [`/messages/${foreign.id}`, `/accounts/${other}`, '/keys', '/new-account']) {
    await v.refused(403, () => v.page.goto(path))
    await v.find('heading', 'Not allowed').waitFor()
    await v.look('not-allowed')
  }
}

export async function loseKey(v, name) {
  await v.goTo('Overview')
  await v.stage.api('DELETE', `keys/${name}`)
  await v.find('heading', 'Sign in').waitFor()
}

export async function keepMarkupAsText(v, { shop }) {
  const isInert = async (name) => {
    await v.sees(MARKUP)
    assert.equal(await v.find('main').locator('img, script').count(), 0, name)
    assert.equal(await v.page.getByRole('heading', { level: 1 }).count(), 1, name)
    await v.look(`markup-in-${name}`)
  }
  const media_url = `${v.stage.jaeger}/picture.png`
  const job = await v.stage.send(shop, { to: '+447700900700', text: MARKUP, key: MARKUP, media_url })
  await search(v, MARKUP)
  await isInert('a-list')
  await v.follow('link', `+${job.to}`)
  await isInert('a-message')

  const cell = `"${MARKUP.replaceAll('"', '""')}"`
  await v.page.goto(`/campaigns/new?account=${shop}`)
  await v.attach('Sheet', '<b>.csv', `to,text,${cell}\n+447700900701,${cell},x\n`)
  await v.press(v.find('button', 'Preview'))
  await v.find('button', 'Start sending 1 message').waitFor()
  assert.equal(await v.page.getByRole('paragraph').getByText(MARKUP, { exact: true }).count(), 1)
  assert.equal(await v.find('main').locator('img, script').count(), 0)
}

/** Should markup ever get through, the policy is what stops it. */
export async function refuseInlineCode(v) {
  await v.goTo('Messages')
  await v.page.evaluate(() => {
    document.querySelector('main').insertAdjacentHTML('beforeend', '<button onclick="document.title = `ran`" style="color: red">Planted</button>')
  })
  await v.press(v.find('button', 'Planted'))
  assert.notEqual(await v.page.title(), 'ran')
  const faults = v.takeFaults().join('\n')
  assert.ok(faults.includes('CSP: script-src') && faults.includes('CSP: style-src'), faults)
}

/** The checks of every other job are worth only as much as this shows. */
export async function noticeFaults(v) {
  await v.page.evaluate(() => {
    document.querySelector('main').insertAdjacentHTML('beforeend', `<input type="checkbox"><pre>${'wide '.repeat(99)}</pre>`)
    console.error('planted')
  })
  await v.look('planted-faults')
  const faults = v.takeFaults().join('\n')
  for (const fault of [/^planted/m, /^axe, .*: label:/m, /wider than the screen/]) assert.match(faults, fault)
}

/** Another port is the same site, so the cookie goes along. Another name is not. */
export async function refuseForeignForm(v, { shop }) {
  const { stage } = v
  const isPaused = async () => (await stage.api('GET', `status?account=${shop}`)).accounts[0].budget.paused
  stage.otherPage = `<link rel="icon" href="data:,"><form method="post" action="${stage.url}/accounts/${shop}"><button name="do" value="pause">Win a prize</button></form>`
  for (const host of ['127.0.0.1', 'localhost']) {
    await v.page.goto(`http://${host}:${stage.otherPort}/`)
    await v.refused(403, () => v.follow('button', 'Win a prize'))
    await v.sees('That form came from another site')
    assert.equal(await isPaused(), false)
  }
  await v.look('foreign-form')
  // The same form works from the console's own page, and its viewer is still signed in.
  await v.page.goto(`/accounts/${shop}`)
  await v.follow('button', 'Pause sending')
  assert.equal(await isPaused(), true)
}

export async function startEmpty(v) {
  for (const [section, said] of [['Overview', 'No accounts yet'], ['Messages', 'No messages yet'], ['Campaigns', 'No campaigns yet']]) {
    await v.goTo(section)
    await v.find('heading', said).waitFor()
    await v.look(`empty-${section.toLowerCase()}`)
  }
  await v.refused(404, () => v.page.goto('/messages/shop-1'))
  await v.look('not-found')
}

/** It ends the stage. */
export async function showOutages(v) {
  await v.goTo('Overview')
  await v.stage.redis.client.config('SET', 'maxmemory', '1gb', 'maxmemory-policy', 'allkeys-lru')
  await v.find('heading', /^The database is/).first().waitFor()
  await v.look('redis-in-danger')
  await v.refused('ERR_', async () => {
    await v.stage.server.stop()
    await v.sees('Ritmo does not answer')
    await v.look('offline')
    await v.page.close()
  })
}
