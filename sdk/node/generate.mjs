// Makes src/generated from ../../proto: the API's description, and its types.
import { execFileSync } from 'node:child_process'
import { readdirSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import protobuf from 'protobufjs'

const proto = join(import.meta.dirname, '../../proto')
const out = join(import.meta.dirname, 'src/generated')
const files = readdirSync(join(proto, 'ritmo/v1')).map((name) => `ritmo/v1/${name}`)
rmSync(out, { recursive: true, force: true })

const generator = createRequire(import.meta.url).resolve('@grpc/proto-loader/build/bin/proto-loader-gen-types.js')
// The options that src/coordinators.ts loads the description with.
const shape = ['--longs=Number', '--enums=String', '--defaults']
const places = [`--includeDirs=${proto}`, `--outDir=${out}`, '--grpcLib=@grpc/grpc-js', '--importFileExtension=.js']
execFileSync(process.execPath, [generator, ...shape, ...places, '--', ...files], { stdio: 'inherit' })

const root = new protobuf.Root()
root.resolvePath = (_, file) => join(proto, file)
writeFileSync(join(out, 'description.ts'), `export const description: object = ${JSON.stringify(root.loadSync(files))}\n`)
