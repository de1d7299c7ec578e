// What an admin does: sign in, and keep the accounts and the keys.
import assert from 'node:assert/strict'
import { ADMIN_KEY } from './stage.mjs'

export async function signIn(v) {
  await v.page.goto('/triage?state=failed')
  await v.look('sign-in')
  await v.refused(401, () => v.signIn('not-the-key'))
  await v.sees(['That key is wrong', 'Essa chave está errada'], v.find('alert'))
  await v.look('wrong-key')
  await v.signIn(ADMIN_KEY)
  assert.equal(v.page.url(), `${v.stage.url}/triage?state=failed`)

  const cookies = (await v.page.context().cookies()).filter(({ value }) => value.includes(ADMIN_KEY))
  assert.deepEqual(cookies.map(({ httpOnly }) => httpOnly), [true])
  const inReach = await v.page.evaluate(() => [document.cookie, localStorage, sessionStorage, document.documentElement.outerHTML])
  assert.ok(!JSON.stringify(inReach).includes(ADMIN_KEY))
  const brightness = await v.page.evaluate(() => Number(getComputedStyle(document.body).color.match(/\d+/)[0]))
  assert.equal(brightness > 128, v.colorScheme === 'dark', 'the text is light only in the dark theme')
}

export async function keepAccount(v, { school }) {
  const { stage } = v
  const token = `${school}-secret-token`
  const status = async () => (await stage.api('GET', `status?account=${school}`)).accounts[0]
  await v.goTo(['Accounts', 'Contas'])
  await v.look('accounts')
  await v.follow('link', ['Add an account', 'Adicionar conta'])
  await v.type(['Name', 'Nome'], school)
  await v.choose(['Provider', 'Provedor'], 'zapster')
  await v.type('Token', token)
  await v.refused(400, () => v.follow('button', ['Add the account', 'Adicionar a conta']))
  await v.sees(['Instance:', 'Instância:'], v.find('alert'))
  assert.equal(await v.field(['Name', 'Nome']).inputValue(), school)
  assert.ok(!(await v.page.content()).includes(token), 'a refused form shows the token')
  await v.look('new-account')

  await v.type(['Instance', 'Instância'], `${school}-phone`)
  await v.type('Token', token)
  await v.follow('button', ['Add the account', 'Adicionar a conta'])
  await stage.send(school, { to: '+447700900500', text: 'Welcome' })
  assert.deepEqual((await stage.deliveries(school)).map((it) => it.token), [token])
  assert.ok(!(await v.page.content()).includes(token), "the account's page shows the token")

  await v.type(['Your own limit', 'Seu próprio limite'], '2/1s')
  await v.follow('button', ['Save the limit', 'Salvar o limite'])
  await v.follow('button', ['Pause sending', 'Pausar o envio'])
  const { budget } = await status()
  assert.deepEqual([budget.paused, budget.limits[0].limit], [true, '2/1s'])
  await v.look('account')
  await v.follow('button', ['Resume sending', 'Retomar o envio'])
  assert.equal((await status()).budget.paused, false)

  await v.follow('button', ['Remove the account…', 'Remover a conta…'])
  await v.look('remove-account')
  await v.follow('button', ['Remove the account', 'Remover a conta'])
  assert.equal(await v.find('link', school).count(), 0)
  assert.ok((await stage.api('GET', 'accounts')).accounts.every(({ account }) => account !== school))
}

export async function keepKeys(v, { clinic }) {
  const name = `${clinic}-desk`
  await v.goTo(['Keys', 'Chaves'])
  await v.type(['Name', 'Nome'], name)
  await v.tick([/^Read /, /^Ler /])
  await v.type(['Only these accounts', 'Só estas contas'], clinic)
  await v.follow('button', ['Make the key', 'Criar a chave'])
  const secret = await v.page.getByText(/^ritmo_key_/).innerText()
  const ask = () => fetch(`${v.stage.url}/v1/key`, { headers: { authorization: `Bearer ${secret}` } })
  const { roles, accounts } = await (await ask()).json()
  assert.deepEqual({ roles, accounts }, { roles: ['read'], accounts: [clinic] })
  await v.look('new-key')

  await v.page.reload()
  assert.ok(!(await v.page.content()).includes(secret), 'the key is shown a second time')
  await v.look('keys')
  await v.follow('button', ['Revoke…', 'Revogar…'], v.holder('row', name))
  await v.follow('button', ['Revoke the key', 'Revogar a chave'])
  assert.equal((await ask()).status, 401)
}

export async function signOut(v) {
  await v.follow('button', ['Sign out', 'Sair'])
  await v.page.goto('/')
  await v.find('heading', ['Sign in', 'Entrar']).waitFor()
}
