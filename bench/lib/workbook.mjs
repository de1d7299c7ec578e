// Writes .xlsx files as spreadsheets do, with shared strings and styled dates.
import { constants, crc32, deflateRawSync } from 'node:zlib'

const SCHEMAS = 'http://schemas.openxmlformats.org'
const MAIN = `xmlns="${SCHEMAS}/spreadsheetml/2006/main"`
const RELATION = `${SCHEMAS}/officeDocument/2006/relationships`

/** Little-endian fields, each as its width in bytes and its value. */
const fields = (...pairs) => Buffer.concat(pairs.map(([width, value]) => Buffer.from(new Uint32Array([value]).buffer, 0, width)))

const packed = (text) => ({ data: deflateRawSync(text), size: Buffer.byteLength(text), crc: crc32(text) })

function zip(parts) {
  const [body, directory] = [[], []]
  let offset = 0
  for (const [path, { data, size, crc }] of Object.entries(parts)) {
    const name = Buffer.from(path)
    const shared = fields([2, 20], [2, 0], [2, 8], [2, 0], [2, 33], [4, crc], [4, data.length], [4, size], [2, name.length], [2, 0])
    directory.push(fields([4, 0x02014b50], [2, 20]), shared, fields([2, 0], [2, 0], [2, 0], [4, 0], [4, offset]), name)
    body.push(fields([4, 0x04034b50]), shared, name, data)
    offset += 4 + shared.length + name.length + data.length
  }
  const [listing, count] = [Buffer.concat(directory), Object.keys(parts).length]
  return Buffer.concat([...body, listing, fields([4, 0x06054b50], [4, 0], [2, count], [2, count], [4, listing.length], [4, offset], [2, 0])])
}

function book(sheet, strings) {
  const relation = (type, target) => packed(`<Relationships><Relationship Id="r1" Type="${RELATION}/${type}" Target="${target}"/></Relationships>`)
  return zip({
    '_rels/.rels': relation('officeDocument', 'xl/workbook.xml'),
    'xl/workbook.xml': packed(`<workbook ${MAIN} xmlns:r="${RELATION}"><sheets><sheet name="List" sheetId="1" r:id="r1"/></sheets></workbook>`),
    'xl/_rels/workbook.xml.rels': relation('worksheet', 'worksheets/sheet1.xml'),
    'xl/styles.xml': packed(`<styleSheet ${MAIN}><numFmts><numFmt numFmtId="164" formatCode="dd/mm/yyyy"/></numFmts>
      <cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs></styleSheet>`),
    'xl/sharedStrings.xml': packed(`<sst ${MAIN}>${strings.map((text) => `<si><t xml:space="preserve">${text}</t></si>`).join('')}</sst>`),
    'xl/worksheets/sheet1.xml': sheet,
  })
}

/** A workbook of rows whose cells are texts, numbers or dates. */
export function workbook(rows) {
  const strings = []
  const cell = (value, place) => {
    if (value instanceof Date) return `<c r="${place}" s="1" t="n"><v>${25569 + value / 86_400_000}</v></c>`
    return typeof value === 'number' ? `<c r="${place}" s="0" t="n"><v>${value}</v></c>` : `<c r="${place}" s="0" t="s"><v>${strings.push(value) - 1}</v></c>`
  }
  const row = (cells, n) => `<row r="${n + 1}" customFormat="false" ht="12.8" hidden="false" customHeight="false" outlineLevel="0" collapsed="false">${
    cells.map((value, column) => cell(value, `${'ABCDEFGH'[column]}${n + 1}`)).join('')}</row>`
  return book(packed(`<worksheet ${MAIN}><sheetData>${rows.map(row).join('')}</sheetData></worksheet>`), strings)
}

/** A small workbook whose sheet unpacks to so many MiB. */
export function swollenWorkbook(mib) {
  const spaces = Buffer.alloc(2 ** 20, ' ')
  const block = deflateRawSync(spaces, { finishFlush: constants.Z_FULL_FLUSH })
  const blocks = Array(mib).fill(block)
  return book({ data: Buffer.concat([...blocks, deflateRawSync('')]), size: mib * spaces.length, crc: blocks.reduce((crc) => crc32(spaces, crc), 0) }, [])
}
