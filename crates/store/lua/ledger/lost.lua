-- Makes up for grants that a coordinator saw and that Redis has lost: in a wipe, in a restart, or because
-- the primary that made them was replaced before its replica had them.
local held = require('ledger.held')
local slots = require('ledger.slots')

local min, max = math.min, math.max

-- A lost request is taken to be counted this long after it could have been granted.
local GUARD = 100

local lost = {}

-- Assumes the worst: a full window of grants, ending now.
local function assume_spent(ledger)
  local limit = ledger.limits[1]
  local step = math.ceil(limit.own / 256)
  limit.held, limit.used = '', 0
  for later = 0, limit.own - 1, step do
    local age = max(0, later - ledger.burst + 1) * ledger.gap
    held.add(limit, ledger.now + GUARD + limit.window - age, min(step, limit.own - later))
  end
  slots.keep(ledger, ledger.now + GUARD + limit.window)
end

-- `seen` is the number after the caller's last grant, which `primary` made. Two primaries go on from the
-- same number, so a former one's grants are compared with what the present one inherited.
function lost.make_up(ledger, seen, primary, time)
  local missing = seen - (primary == ledger.primary and ledger.number or ledger.inherited)
  if seen < ledger.born or missing > ledger.limits[1].own then
    ledger.born, ledger.number = 0, max(ledger.number, math.floor(time * 1000))
    assume_spent(ledger)
  elseif missing > 0 then
    slots.hold(ledger, ledger.now + GUARD, missing)
  else
    return
  end
  ledger.number, ledger.inherited = max(ledger.number, seen), max(ledger.inherited, seen)
end

return lost
