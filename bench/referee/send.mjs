// One message as every simulated sender writes it. Both providers take this form.
let serial = 0

export function post(url, token, through = fetch) {
  const to = '5511900000000'
  return through(url, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'x-api-key': token, 'x-instance-id': 'i', 'content-type': 'application/json' },
    body: JSON.stringify({ recipient: to, to, type: 'text', text: `${process.pid}-${serial++}` }),
  })
}
