-- Takes in receipts. The request is a `Received` of `src/outbox/receipts.rs`.
-- Returns for each receipt about a message whether its job is known.

local halts = require('outbox.halts')
local receipts = require('outbox.receipts')
local script = require('outbox.script')

-- Only the newest word on the connection counts. Of two at one time, that is the disconnect.
local function note_connection(outbox, word)
  local record = outbox.record
  local order = 2 * math.min(word.time, outbox.now) + (word.connected and 0 or 1)
  if order <= (record.connection or 0) then return end
  record.connection, outbox.changed = order, true
  if word.connected then halts.reconnect(outbox) else halts.disconnect(outbox) end
end

return script.of(function(outbox, request)
  local known = {}
  for _, word in ipairs(request.connection) do note_connection(outbox, word) end
  for i, receipt in ipairs(request.messages) do known[i] = receipts.add(outbox, receipt) end
  return known
end)
