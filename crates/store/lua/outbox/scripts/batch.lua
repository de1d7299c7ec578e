-- Reads and changes what a batch keeps beside its jobs. The request is a `BatchCall` of `src/outbox/batches.rs`.

local BULK = require('constants').rank.BULK
local batches = require('outbox.batches')
local history = require('outbox.history')
local keys = require('outbox.keys')
local marks = require('outbox.marks')
local parking = require('outbox.parking')
local rules = require('outbox.rules')
local script = require('outbox.script')
local writes = require('outbox.writes')

local calls = {}

function calls.describe(outbox, request)
  local batch = request.batch
  return {
    paused = rules.is_paused(outbox, batch), hours = batch ~= '' and rules.hours(outbox, batch) or nil,
    bulk_hours = rules.hours(outbox, ''), sheets = batches.sheets(outbox, batch),
    started = batches.started(outbox, batch),
  }
end

-- Returns the cursor to go on from, and some of the batches that have hours or sheets, each with its start.
function calls.list(outbox, request)
  local page, found = redis.call('ZSCAN', keys.watched(outbox), request.cursor, 'COUNT', '100'), {}
  for at = 1, #page[2], 2 do found[#found + 1] = { page[2][at], batches.started(outbox, page[2][at]) } end
  return { page[1], found }
end

-- Claims that were made ahead go back, and so meet the new rule.
local function enforce(outbox, batch)
  parking.review(outbox, batch)
  outbox.recall = outbox.record.sending[batch] ~= nil or batch == '' and next(outbox.record.sending) ~= nil
  marks.advance(outbox, 'changes')
end

-- Returns whether there is such a batch.
function calls.pause(outbox, request)
  local batch = request.batch
  if not rules.is_paused(outbox, batch) and not batches.has_jobs(outbox, batch) then return false end
  rules.set_paused(outbox, batch, request.paused)
  enforce(outbox, batch)
  return true
end

function calls.set_hours(outbox, request)
  rules.set_hours(outbox, request.batch, request.hours)
  if request.batch ~= '' then batches.watch(outbox, request.batch) end
  enforce(outbox, request.batch)
  return true
end

-- Reviews some of the batches that the account's old hours may have parked. Returns the cursor to go on from.
function calls.review(outbox, request)
  local page = redis.call('ZSCAN', keys.parked(outbox, BULK), request.cursor, 'COUNT', '50')
  for at = 1, #page[2], 2 do parking.review(outbox, page[2][at]) end
  return page[1]
end

function calls.save_part(outbox, request, call)
  batches.save_part(outbox, request.batch, request.sheet, request.number, call.args[2])
  return true
end

function calls.read_part(outbox, request)
  return { redis.call('HGET', keys.sheet(outbox, request.batch, request.sheet), writes.digits(request.number)) or nil }
end

function calls.history(outbox, request)
  return history.page(outbox, request.after, request.lasts)
end

return script.of(function(outbox, request, call) return calls[request.kind](outbox, request, call) end)
