-- The terms that the law advises: limits, spacing, and the room that the provider has left.
local wire = require('constants').ledger

local unpack = struct.unpack

local terms = {}

-- Sets these fields of the ledger:
--   gap, burst            the least time between permits of cost 1, and how many may go without it
--   room_end, room_until  until that time the provider has room only for numbers below that one
--   is_spread             whether that room is spread over the time left (0 or 1)
--   most_in_flight        how many requests may await their answers, or 0 for any number
--   longest_flight        after this long one has ended, whether or not it was reported
--   limits, count         shortest window first: `requests`, `window`, and `own`, the part that we may use
--   longest, most_cost    the longest window, and the greatest cost that can ever fit
function terms.read(ledger, packed)
  local at
  ledger.terms = false
  ledger.gap, ledger.burst, ledger.room_end, ledger.room_until, ledger.is_spread, ledger.most_in_flight,
    ledger.longest_flight, ledger.count, at = unpack(wire.TERMS, packed)
  local most_cost = math.huge
  for i = 1, ledger.count do
    local limit = ledger.limits[i] or { requests = 0, window = 0, own = 0, used = 0, held = '' }
    limit.requests, limit.window, limit.own, at = unpack(wire.LIMIT, packed, at)
    if limit.requests < most_cost then most_cost = limit.requests end
    ledger.limits[i], ledger.longest = limit, limit.window
  end
  ledger.terms, ledger.most_cost = packed, most_cost
end

return terms
