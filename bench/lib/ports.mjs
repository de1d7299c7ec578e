// Ports on loopback.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

/** Makes a server listen on any free port, and gives that. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server.address().port
}

export async function freePort() {
  const server = createServer()
  const port = await listen(server)
  await once(server.close(), 'close')
  return port
}

export const accepts = (port) => new Promise((resolve) => {
  const socket = connect(port, '127.0.0.1', () => resolve(socket.end())).on('error', () => resolve(false))
})
