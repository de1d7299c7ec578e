-- A ledger, and the one packed string that stores it. Times are in milliseconds.
local terms = require('ledger.terms')

local pack, unpack = struct.pack, struct.unpack

local VERSION = 1
-- The limits after the first are packed apart. The law comes last, so that it need not be unpacked.
local STATE, FURTHER_LIMIT = '<BddddddI4ddddBffdBc0I4c0Hc0dI4c0I4c0', '<dI4c0'
local STATE_AND_LAW = STATE .. 'c0'
-- A ledger outlives its last slot by this long, so that steady traffic keeps its law.
local LINGER = 4000
-- The slots of a window up to this are free again before Redis has restarted, so they are not worth an fsync.
local FLEETING = 2000

local state = {}

-- A table to load ledgers into. A call uses one for all of its budgets, since making a table costs
-- more than a step.
function state.blank()
  return {
    now = 0, -- the ledger's own time, which is Redis's plus `skew`, and never goes back
    skew = 0,
    born = 0, -- the numbers of its first and its next permit; a permit takes as many as it costs
    number = 0,
    turn = 0, -- the turn of the last permit, and its cost; spacing counts from these
    turn_cost = 0,
    freed_to = 0, -- slots have been freed up to this time, so no permit may start before it
    throttled_until = 0,
    paused = 0, -- an operator's pause (0 or 1), and the version of the orders that say so
    orders = 0,
    skipped = { 0, 0, 0 }, -- by priority: permits that went to others while it waited
    notes = '', -- the waiters of other coordinators; see `ledger.contenders`
    pending = '', -- the permits that have no report yet, and their cost; see `ledger.pending`
    out = 0,
    terms = false, -- `ledger.terms` unpacks these into the fields that it lists
    limits = {},
    law = false, -- see `state.law`
    stored = '',
    law_at = 1,
    version = 0, -- of the law
    expires_at = 0,
    keep_until = 0, -- what this step needs it to live until
    durable = false, -- whether this step must reach the append-only file
  }
end

-- Starts a ledger anew, on the given terms.
function state.create(ledger, packed_terms, time)
  -- Numbers start from the clock, so that nothing from an earlier life matches one of this.
  local first = math.floor(time * 1000)
  ledger.now, ledger.skew, ledger.born, ledger.number, ledger.version = time, 0, first, first, first
  ledger.turn, ledger.turn_cost, ledger.freed_to, ledger.throttled_until = 0, 0, 0, 0
  ledger.paused, ledger.orders, ledger.skipped[2], ledger.skipped[3] = 0, 0, 0, 0
  ledger.notes, ledger.pending, ledger.out, ledger.law, ledger.expires_at = '', '', 0, '', 0
  ledger.keep_until, ledger.durable = time, false
  terms.read(ledger, packed_terms)
  for i = 1, ledger.count do
    ledger.limits[i].used, ledger.limits[i].held = 0, ''
  end
end

function state.load(ledger, packed, time)
  local skipped = ledger.skipped
  local version, last, packed_terms, used, held, further
  version, last, ledger.skew, ledger.version, ledger.born, ledger.number, ledger.turn, ledger.turn_cost,
    ledger.freed_to, ledger.throttled_until, ledger.expires_at, ledger.orders, ledger.paused, skipped[2], skipped[3],
    ledger.out, packed_terms, ledger.pending, ledger.notes, used, held, further, ledger.law_at = unpack(STATE, packed)
  if version ~= VERSION then error('a ledger is stored in version ' .. version .. ', which is not known here', 0) end
  if packed_terms ~= ledger.terms then terms.read(ledger, packed_terms) end
  local limits, at = ledger.limits, 1
  limits[1].used, limits[1].held = used, held
  for i = 2, ledger.count do
    limits[i].used, limits[i].held, at = unpack(FURTHER_LIMIT, further, at)
  end

  local now = time + ledger.skew
  if now < last then now, ledger.skew = last, last - time end
  ledger.now, ledger.keep_until, ledger.stored, ledger.law, ledger.durable = now, now, packed, false, false
end

-- The law's state: bytes that mean nothing here. Most steps replace them unseen.
function state.law(ledger)
  return ledger.law or string.sub(ledger.stored, ledger.law_at)
end

-- `call.reach` is where Redis has been told to send this call's writes.
function state.save(ledger, key, call)
  local lifetime
  -- The append-only file may have missed the write that set the expiry, so a durable one sets it again.
  if ledger.keep_until + LINGER > ledger.expires_at or ledger.durable then
    -- Setting an expiry costs a tenth of a step, so each lasts for many steps.
    local spare = math.min(ledger.longest / 8 + 1000, 60000)
    ledger.expires_at = math.max(ledger.expires_at, ledger.keep_until + LINGER + spare)
    lifetime = string.format('%d', ledger.expires_at - ledger.now)
  end
  local limits, skipped, further = ledger.limits, ledger.skipped, ''
  for i = 2, ledger.count do
    further = further .. pack(FURTHER_LIMIT, limits[i].used, #limits[i].held, limits[i].held)
  end
  local packed_terms, pending, notes, held = ledger.terms, ledger.pending, ledger.notes, limits[1].held
  local packed = pack(STATE_AND_LAW, VERSION, ledger.now, ledger.skew, ledger.version, ledger.born, ledger.number,
    ledger.turn, ledger.turn_cost, ledger.freed_to, ledger.throttled_until, ledger.expires_at, ledger.orders,
    ledger.paused, skipped[2], skipped[3], ledger.out, #packed_terms, packed_terms, #pending, pending, #notes, notes,
    limits[1].used, #held, held, #further, further, state.law(ledger))

  local reach = (ledger.durable or ledger.longest > FLEETING) and redis.REPL_ALL or redis.REPL_REPLICA
  if reach ~= call.reach then
    call.reach = reach
    redis.set_repl(reach)
  end
  if lifetime then redis.call('SET', key, packed, 'PX', lifetime) else redis.call('SET', key, packed, 'KEEPTTL') end
end

return state
