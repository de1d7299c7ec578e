-- A ledger, and the one packed string that stores it. Times are in milliseconds.
local terms = require('ledger.terms')

local pack, unpack = struct.pack, struct.unpack

local VERSION = 1
-- Each field costs time to pack, so those that are usually idle are stored only while one of them is not.
-- The limits after the first follow them. The law comes last, so that it need not be unpacked.
local STATE = '<BddddI4ddI4dddBc0I4c0dI4c0I4c0'
local UNUSUAL, FURTHER_LIMIT = '<dddBffHc0Hc0', '<dI4c0'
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
    primary = 0, -- the run of Redis that stepped it last, and its `number` when that one took it over
    inherited = 0,
    turn = 0, -- the turn of the last permit, and its cost; spacing counts from these
    turn_cost = 0,
    freed_to = 0, -- slots have been freed up to this time, so no permit may start before it
    throttled_until = 0,
    paused = 0, -- an operator's pause (0 or 1), and the version of the orders that say so
    orders = 0,
    skipped = { 0, 0, 0 }, -- by priority: permits that went to others while it waited
    notes = '', -- the waiters of other coordinators; see `ledger.contenders`
    flights = '', -- see `ledger.flights`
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

local function clear_unusual(ledger)
  ledger.skew, ledger.freed_to, ledger.throttled_until, ledger.paused, ledger.notes = 0, 0, 0, 0, ''
  ledger.skipped[2], ledger.skipped[3], ledger.flights = 0, 0, ''
end

-- Starts a ledger anew, on the given terms.
function state.create(ledger, packed_terms, time)
  -- Numbers start from the clock, so that nothing from an earlier life matches one of this.
  local first = math.floor(time * 1000)
  ledger.now, ledger.born, ledger.number, ledger.version, ledger.law = time, first, first, first, ''
  ledger.turn, ledger.turn_cost, ledger.orders, ledger.pending, ledger.out = 0, 0, 0, '', 0
  ledger.primary, ledger.expires_at, ledger.keep_until, ledger.durable = 0, 0, time, false
  clear_unusual(ledger)
  terms.read(ledger, packed_terms)
  for i = 1, ledger.count do
    ledger.limits[i].used, ledger.limits[i].held = 0, ''
  end
end

local function load_unusual(ledger, packed)
  local skipped, limits = ledger.skipped, ledger.limits
  local at
  ledger.skew, ledger.freed_to, ledger.throttled_until, ledger.paused, skipped[2], skipped[3], ledger.notes,
    ledger.flights, at = unpack(UNUSUAL, packed)
  for i = 2, ledger.count do
    limits[i].used, limits[i].held, at = unpack(FURTHER_LIMIT, packed, at)
  end
end

local function pack_unusual(ledger)
  local skipped, limits, notes, flights = ledger.skipped, ledger.limits, ledger.notes, ledger.flights
  if ledger.count == 1 and notes == '' and flights == '' and ledger.skew + ledger.paused + skipped[2] + skipped[3] == 0
    and ledger.freed_to <= ledger.now and ledger.throttled_until <= ledger.turn then
    return ''
  end
  local packed = pack(UNUSUAL, ledger.skew, ledger.freed_to, ledger.throttled_until, ledger.paused, skipped[2],
    skipped[3], #notes, notes, #flights, flights)
  for i = 2, ledger.count do
    packed = packed .. pack(FURTHER_LIMIT, limits[i].used, #limits[i].held, limits[i].held)
  end
  return packed
end

function state.load(ledger, packed, time)
  local version, last, packed_terms, used, held, unusual
  version, last, ledger.version, ledger.born, ledger.number, ledger.primary, ledger.inherited, ledger.turn,
    ledger.turn_cost, ledger.expires_at, ledger.orders, ledger.out, packed_terms, ledger.pending, used, held, unusual,
    ledger.law_at = unpack(STATE, packed)
  if version ~= VERSION then error('a ledger is stored in version ' .. version .. ', which is not known here', 0) end
  if packed_terms ~= ledger.terms then terms.read(ledger, packed_terms) end
  ledger.limits[1].used, ledger.limits[1].held = used, held
  if unusual == '' then clear_unusual(ledger) else load_unusual(ledger, unusual) end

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
  local packed_terms, pending, limit, unusual = ledger.terms, ledger.pending, ledger.limits[1], pack_unusual(ledger)
  local packed = pack(STATE_AND_LAW, VERSION, ledger.now, ledger.version, ledger.born, ledger.number, ledger.primary,
    ledger.inherited, ledger.turn, ledger.turn_cost, ledger.expires_at, ledger.orders, ledger.out, #packed_terms,
    packed_terms, #pending, pending, limit.used, #limit.held, limit.held, #unusual, unusual, state.law(ledger))

  local reach = (ledger.durable or ledger.longest > FLEETING) and redis.REPL_ALL or redis.REPL_REPLICA
  if reach ~= call.reach then
    call.reach = reach
    redis.set_repl(reach)
  end
  if lifetime then redis.call('SET', key, packed, 'PX', lifetime) else redis.call('SET', key, packed, 'KEEPTTL') end
end

return state
