// What marketing staff do: a campaign from a sheet to its results, and the list of those who opted out.
import assert from 'node:assert/strict'
import { range } from '../../bench/lib/rig.mjs'

const ROWS = 30
const number = (n) => `+447700900${300 + n}`
/** As Excel saves it in Brazil. No heading says which column has the numbers, and one row has none. */
const SHEET = Buffer.from(['Seção;Destino', ...range(ROWS).map((n) => `Ficção ${n};${number(n)}`), 'Poesia;n/d'].join('\r\n'), 'latin1')

export async function runCampaign(v, { shop }) {
  const { stage } = v
  const sent = async () => (await stage.deliveries(shop)).filter(({ text }) => text.startsWith('New in '))
  // So slow that the campaign is still under way when it is paused.
  await stage.api('PUT', `accounts/${shop}/limit`, { limits: ['10/1h'] })
  await v.goTo(['Campaigns', 'Campanhas'])
  await v.follow('link', ['New campaign', 'Nova campanha'])
  await v.look('new-campaign')
  if (!v.isConfined) await v.choose(['Account', 'Conta'], shop)

  await v.refused(400, async () => {
    await v.attach(['Sheet', 'Planilha'], 'broken.xlsx', 'PK\x03\x04 and no more')
    await v.sees(['It is damaged', 'Está danificada'], v.find('alert'))
  })
  await v.look('broken-sheet')
  await v.attach(['Sheet', 'Planilha'], `${shop} news.csv`, SHEET)
  await v.choose(['Column of phone numbers', 'Coluna dos telefones'], 'Destino')
  await v.type(['Text', 'Texto'], 'New in ')
  await v.press(v.find('button', 'Seção'))
  await v.press(v.find('button', ['Preview', 'Ver prévia']))
  await v.sees('New in Ficção 0')
  await v.sees(['Should finish', 'Previsão de término'])
  await v.find('cell', `${ROWS + 2}`, v.find('group', ['Rows with a fault', 'Linhas com erro'])).waitFor()
  await v.look('preview')
  assert.deepEqual(await sent(), [])

  await v.follow('button', [`Leave out 1 row and start sending ${ROWS} messages`, `Ignorar 1 linha e iniciar o envio de ${ROWS} mensagens`])
  await v.find('heading', ['Under way', 'Em andamento']).waitFor()
  await v.look('campaign')
  await v.follow('button', ['Pause', 'Pausar'])
  await v.find('heading', ['Paused', 'Pausada']).waitFor()
  await stage.api('PUT', `accounts/${shop}/limit`, { limits: [] })
  await stage.send(shop, { to: '+447700900299', text: 'This one passes the paused campaign' })
  assert.ok((await sent()).length <= 10)

  await v.follow('button', ['Resume', 'Retomar'])
  await v.find('heading', ['Finished', 'Concluída']).waitFor()
  assert.deepEqual((await sent()).map(({ to, text }) => `+${to} ${text}`).sort(), range(ROWS).map((n) => `${number(n)} New in Ficção ${n}`))
  const results = (await v.download(['Download as CSV', 'Baixar em CSV'])).toString().trim().split('\n')
  assert.equal(results.length, ROWS + 2)
  assert.match(results[1], /^"Ficção 0",.*,"sent",/)
  assert.equal((await v.download(['Download for Excel', 'Baixar para Excel'])).toString('latin1', 0, 2), 'PK')

  await v.goTo(['Campaigns', 'Campanhas'])
  await v.sees([`${ROWS} of ${ROWS} sent`, `Enviadas: ${ROWS} de ${ROWS}`], v.holder('row', `${shop} news`))
  await v.look('campaigns')
}

export async function keepOptOuts(v, { shop }) {
  const [typed, imported] = ['+447700900401', '+447700900402']
  const fate = async (to) => (await v.stage.send(shop, { to, text: 'An offer' })).state
  await v.goTo(['Opt-outs', 'Descadastros'])
  await v.choose(['Account', 'Conta'], shop)
  await v.follow('button', ['Show', 'Mostrar'])
  await v.sees(['Nobody has opted out', 'Ninguém se descadastrou'])
  await v.look('no-opt-outs')
  await v.type(['Numbers', 'Números'], '+44 7700 900401')
  await v.follow('button', ['Add to the list', 'Adicionar à lista'])
  await v.attach(['Sheet', 'Planilha'], 'stop.csv', `Phone\n${imported}\n`)
  await v.follow('button', ['Add the sheet', 'Adicionar a planilha'])
  await v.sees(['2 people on the list', '2 pessoas na lista'])
  await v.look('opt-outs')

  await v.follow('button', ['Remove…', 'Remover…'], v.holder('row', typed))
  await v.follow('button', ['Take off the list', 'Tirar da lista'])
  assert.deepEqual([await fate(typed), await fate(imported)], ['sent', 'cancelled'])
}
