// Other real limiters, each set to Zapster's limit for each token. Each function starts one, and gives its port.
import { mkdtempSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { accepts, freePort, listen } from '../lib/ports.mjs'
import { Process } from '../lib/process.mjs'
import { providers } from './providers.mjs'

const { limit, window } = providers.zapster
const ACCEPTED = providers.zapster.accepted(1)
const tokenOf = (req) => req.headers.authorization

async function nginx(folder, burst) {
  const upstream = await listen(createServer((req, res) => req.resume().on('end', () => res.end(JSON.stringify(ACCEPTED)))))
  const [port, prefix] = [await freePort(), mkdtempSync(join(folder, 'nginx-'))]
  const spills = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${prefix};`)
  // As root it looks up a group for its workers, which not every system has. It starts none here.
  const user = process.getuid() === 0 ? 'user root;' : ''
  writeFileSync(join(prefix, 'nginx.conf'), `
    ${user} daemon off; master_process off; pid ${prefix}/pid; error_log stderr crit; events {}
    http {
      access_log off; ${spills.join(' ')}
      limit_req_zone $http_authorization zone=tokens:1m rate=${limit / window}r/s;
      limit_req_status 429;
      server {
        listen 127.0.0.1:${port};
        location / { limit_req zone=tokens ${burst}; proxy_pass http://127.0.0.1:${upstream}; }
      }
    }`)
  // setpriv ends nginx even when this process is killed.
  const server = new Process('setpriv', ['--pdeathsig', 'KILL', 'nginx', '-e', 'stderr', '-p', prefix, '-c', join(prefix, 'nginx.conf')])
  await server.until('a listener', () => accepts(port))
  return port
}

async function fastify() {
  const app = (await import('fastify')).default()
  await app.register(import('@fastify/rate-limit'), { max: limit, timeWindow: 1000 * window, keyGenerator: tokenOf })
  app.all('/*', async () => ACCEPTED)
  await app.listen({ host: '127.0.0.1', port: 0 })
  return app.server.address().port
}

async function nest() {
  await import('reflect-metadata')
  const { All, Controller, Module } = await import('@nestjs/common')
  const { APP_GUARD, NestFactory } = await import('@nestjs/core')
  const { ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler')
  // Plain JavaScript has no decorators, so they are called as the functions that they are.
  class Api {
    answer() {
      return ACCEPTED
    }
  }
  All('*path')(Api.prototype, 'answer', Object.getOwnPropertyDescriptor(Api.prototype, 'answer'))
  Controller()(Api)
  class App {}
  const throttler = ThrottlerModule.forRoot({ throttlers: [{ ttl: 1000 * window, limit }], getTracker: tokenOf })
  Module({ imports: [throttler], controllers: [Api], providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }] })(App)
  const app = await NestFactory.create(App, { logger: false })
  return (await app.listen(0, '127.0.0.1')).address().port
}

export const limiters = {
  nest,
  fastify,
  nginx: (folder) => nginx(folder, ''),
  'nginx-burst': (folder) => nginx(folder, `burst=${limit - 1} nodelay`),
}
