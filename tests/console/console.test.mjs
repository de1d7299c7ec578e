// `make test-console`: the console's jobs in Chromium, as four people would do them.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Rig } from '../../bench/lib/rig.mjs'
import { keepAccount, keepKeys, signIn, signOut } from './admin.mjs'
import { withBrowser } from './browser.mjs'
import { enter, keepMarkupAsText, loseKey, noticeFaults, refuseForeignForm, refuseInlineCode, seeOnlyOwn, showOutages, startEmpty } from './guards.mjs'
import { keepOptOuts, runCampaign } from './marketing.mjs'
import { Stage } from './stage.mjs'
import { findMessage, mendHalt, triage } from './support.mjs'
import { PHONE, Visitor } from './visitor.mjs'

const STAFF = {
  'in English, with a mouse': { id: 1, name: 'en', timezoneId: 'Asia/Kolkata' },
  "in Portuguese, by keyboard alone, in the dark at a phone's width": {
    id: 2, name: 'pt', locale: 'pt-BR', timezoneId: 'America/Sao_Paulo', viewport: PHONE, colorScheme: 'dark', keyboard: true,
  },
}
const STAFF_JOBS = {
  'signs in with a key that no script can read': signIn,
  'finds a message by number, key and id, and reads its timeline': findMessage,
  'resolves, resends, retries and cancels': triage,
  'sees a halt and a live chart, and replaces the token': mendHalt,
  'runs a campaign from its sheet to its results': runCampaign,
  'keeps the opt-outs': keepOptOuts,
  'adds, steers and removes an account': keepAccount,
  'makes and revokes a key': keepKeys,
  'signs out': signOut,
}

/** Each person has accounts of their own, and numbers that hold their `id`, so that all can work at once. */
const accountsOf = (name) => Object.fromEntries(['shop', 'clinic', 'gym', 'school'].map((kind) => [kind, `${kind}-${name}`]))

/** Each job is a test, which also fails if a page has done anything wrong. It goes on from where the last one ended. */
async function work(t, visitor, accounts, jobs) {
  let isLost = false
  for (const [name, job] of Object.entries(jobs)) {
    await t.test(name, { skip: isLost && 'an earlier job has failed' }, async () => {
      isLost = true
      await job(visitor, accounts)
      isLost = false
      assert.deepEqual(visitor.takeFaults(), [])
    })
  }
}

test('the console', { concurrency: true }, (t) => Rig.run((rig) => withBrowser(async (browser) => {
  const stage = await Stage.start(rig)
  const open = (person) => Visitor.open(browser, stage, person)
  const operator = await open({ name: 'operator' })
  await t.test('with no accounts', (t) => work(t, operator, {}, { 'says what to do first': (v) => enter(v).then(() => startEmpty(v)) }))

  const staff = Object.values(STAFF).map(({ name }) => accountsOf(name))
  for (const name of [...staff.flatMap(({ shop, clinic }) => [shop, clinic]), 'bakery', 'garage']) await stage.addAccount(name)
  await stage.postReceiptsTo(staff.map(({ shop }) => shop))
  const customerKey = await stage.addKey('bakery', ['enqueue'], ['bakery'])

  await Promise.all([
    ...Object.entries(STAFF).map(([how, person]) => t.test(how, { concurrency: 1 }, async (t) => work(t, await open(person), accountsOf(person.name), STAFF_JOBS))),
    t.test('with a key for one account', { concurrency: 1 }, async (t) => work(t, await open({ id: 3, name: 'customer', isConfined: true }), { shop: 'bakery', clinic: 'bakery' }, {
      'sees nothing of another account': (v, own) => enter(v, customerKey).then(() => seeOnlyOwn(v, own, 'garage')),
      'runs a campaign': runCampaign,
      'settles its own messages': triage,
      'is signed out when the key is revoked': (v) => loseKey(v, 'bakery'),
    })),
  ])
  await t.test('on its guard', (t) => work(t, operator, { shop: 'garage' }, {
    "keeps a message's markup as text": keepMarkupAsText,
    'runs no inline script or style': refuseInlineCode,
    'would notice an error, a missing label and a page that is too wide': noticeFaults,
    'refuses a form from another origin': refuseForeignForm,
    'says when Redis is in danger, and when Ritmo does not answer': showOutages,
  }))
})))
