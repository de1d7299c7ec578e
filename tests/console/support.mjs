// What support staff do: see what needs them, find a message, and settle the doubtful ones.
import assert from 'node:assert/strict'

const SEARCH = ['Number, key or id', 'Número, chave ou ID']
const NOTHING_LEFT = ['Nothing to do here', 'Nada a fazer aqui']

export async function search(v, text) {
  await v.goTo(['Messages', 'Mensagens'])
  await v.type(SEARCH, text)
  await v.follow('button', ['Search', 'Buscar'])
}

export async function findMessage(v, { shop }) {
  const [ending, key] = [`000${v.id}`, `${v.name}-order-17`]
  const to = `+55 11 99999-${ending}`
  const job = await v.stage.send(shop, { to, key, text: 'Your order 17 is on its way #429' }, (it) => it.read_at)

  await search(v, '(11) 98888-0000')
  await v.sees(['No message found', 'Nenhuma mensagem encontrada'])
  await v.look('no-message')
  for (const typed of [key, `(11) 99999-${ending}`]) {
    await search(v, typed)
    assert.equal(await v.holder('row', to).count(), 1, typed)
  }
  await v.look('messages')
  await v.follow('link', to)
  await v.find('heading', ['Read', 'Lida']).waitFor()
  const steps = await v.find('listitem').allInnerTexts()
  const expected = v.say(
    [/^Queued/, /asked to slow down.*HTTP 429.*rate_limited/s, /took it.*HTTP 200/s, /^Reached their phone/, /^Read/],
    [/^Entrou na fila/, /mais devagar.*HTTP 429.*rate_limited/s, /aceitou.*HTTP 200/s, /^Chegou ao celular/, /^Lida/],
  )
  // On a busy machine a permit may go stale, which is one more attempt.
  assert.deepEqual(steps.map((step) => expected.findIndex((it) => it.test(step))).filter((at) => at >= 0), [0, 1, 2, 3, 4], steps.join('\n'))
  const [clock] = new Date(job.created_at).toLocaleTimeString(v.locale, { timeZone: v.timezoneId }).match(/[\d:]+/)
  assert.ok(steps[0].includes(clock.replace(/^0/, '')), `${steps[0]} is not at ${clock}`)
  assert.match(job.trace_id, /^[0-9a-f]{32}$/)
  assert.equal(await v.find('link', ['Open in Jaeger', 'Abrir no Jaeger']).getAttribute('href'), `${v.stage.jaeger}/trace/${job.trace_id}`)
  await v.look('message')

  await search(v, job.id)
  await v.find('heading', [`Message to ${to}`, `Mensagem para ${to}`]).waitFor()
}

async function openTab(v, account, tab) {
  await v.goTo(['Triage', 'Triagem'])
  if (!v.isConfined) {
    await v.choose(['Account', 'Conta'], account)
    await v.follow('button', ['Filter', 'Filtrar'])
  }
  await v.follow('link', tab, v.find('main'))
}

/** Presses a button, and then the one that confirms it. */
async function act(v, name, button, confirmation = button) {
  await v.follow('button', button)
  await v.look(name)
  await v.follow('button', confirmation)
}

export async function triage(v, { clinic }) {
  const { stage } = v
  const send = (n, text) => stage.send(clinic, { to: `+447700900${v.id}0${n}`, text })
  const failed = [await send(1, 'First #invalid'), await send(2, 'Second #invalid')]
  // A sent message between two doubtful ones keeps the account from halting.
  const [seen, , unseen] = [await send(3, 'Seen #504'), await send(4, 'Fine'), await send(5, 'Unseen #504')]
  const tick = ({ to }) => v.tick([`Select the message to +${to}`, `Marcar a mensagem para +${to}`])

  await v.goTo(['Overview', 'Visão geral'])
  await v.follow('link', ['Review', 'Revisar'], v.holder('listitem', ['may or may not have arrived', 'ou não ter chegado']))
  await v.look('triage')
  await tick(seen)
  await act(v, 'resolve', ['Mark as sent', 'Marcar como enviada'])
  const resolved = await stage.job(seen.id)
  assert.deepEqual([resolved.state, resolved.resolved_by !== ''], ['sent', true])

  await v.follow('link', `+${unseen.to}`)
  await v.look('unknown-message')
  await v.follow('button', ['Send again', 'Enviar de novo'])
  await v.sees(['it may arrive twice', 'pode chegar duas vezes'])
  await v.look('resend')
  assert.equal((await stage.job(unseen.id)).attempts_spent, 1, 'nothing is sent before the warning is answered')
  await v.follow('button', ['Send again, even if it arrives twice', 'Enviar de novo, mesmo que chegue duas vezes'])
  await stage.awaitJob(unseen.id, (it) => it.attempts_spent === 2)
  assert.equal((await stage.deliveries(clinic)).filter(({ text }) => text === unseen.text).length, 2)

  const all = ['Select all on this page', 'Marcar todas desta página']
  await openTab(v, clinic, ['Failed', 'Falhas'])
  await v.tick(all)
  await act(v, 'retry', ['Send again', 'Enviar de novo'])
  await v.sees(['Queued again: 2 messages', 'De volta à fila: 2 mensagens'])
  for (const { id } of failed) await stage.awaitJob(id, (it) => it.state === 'failed' && it.attempts_spent === 2)

  await v.follow('link', ['Failed', 'Falhas'])
  await v.tick(all)
  await act(v, 'cancel', ['Cancel sending', 'Cancelar envio'])
  await v.sees(NOTHING_LEFT)
  await v.look('no-triage')
  for (const { id } of failed) assert.equal((await stage.job(id)).state, 'cancelled')
}

export async function mendHalt(v, { shop, gym }) {
  await v.stage.addAccount(gym, `revoked-${gym}`)
  const job = await v.stage.send(gym, { to: '+447700900200', text: 'See you at six' }, (it) => it.attempts.some(({ status }) => status === 401))
  await v.goTo(['Overview', 'Visão geral'])
  const headings = await v.page.getByRole('heading', { level: 2 }).allInnerTexts()
  assert.equal(headings[0], v.say('Needs a person', 'Precisa de atenção'))
  const halt = v.holder('listitem', gym)
  await v.sees(['refuses its token', 'recusa o token'], halt)

  // No page is loaded from here on: a pause has to show by itself, beside the 429 that the shop has met.
  await v.stage.api('POST', `accounts/${shop}/pause`)
  const marked = [/429 answers: [1-9]\d*\. Paused for [1-9]/, /Respostas 429: [1-9]\d*\. Em pausa por [1-9]/]
  await v.sees(['Someone paused it', 'Alguém pausou'], v.holder('article', shop))
  await v.find('img', marked, v.holder('article', shop)).waitFor()
  await v.look('overview')
  await v.stage.api('POST', `accounts/${shop}/resume`)

  await v.follow('link', ['Open the account', 'Abrir a conta'], halt)
  await v.look('halted-account')
  await v.type(['New token', 'Novo token'], `${gym}-fresh-token`)
  await v.follow('button', ['Replace the token', 'Trocar o token'])
  await v.stage.awaitJob(job.id, (it) => it.state === 'sent')
  assert.ok(!(await v.page.content()).includes('fresh-token'))
}
