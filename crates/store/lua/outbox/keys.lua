-- The keys of an outbox. Each extends the key of its record, and so lies in the same Cluster slot.

local keys = {}

local DIGIT = { '1', '2', '3', '4', '5', '6', '7' }

-- Lua hashes every string that it builds, so a name that many jobs share is built once a call.
local function one(word)
  return function(outbox)
    local name = outbox.names[word]
    if name then return name end
    name = outbox.key .. ':' .. word
    outbox.names[word] = name
    return name
  end
end

-- A key for each state or rank, and within that for each batch.
local function by_number(word)
  local families = {}
  for number, digit in ipairs(DIGIT) do families[number] = ':' .. word .. ':' .. digit end
  return function(outbox, number, batch)
    local family = families[number]
    local names = outbox.names[family]
    local name = names and names[batch or '']
    if name then return name end
    names = names or { [''] = outbox.key .. family }
    name = names[batch or ''] or names[''] .. ':' .. batch
    outbox.names[family], names[batch or ''] = names, name
    return name
  end
end

local function by_name(word)
  local suffix = ':' .. word .. ':'
  return function(outbox, name) return outbox.key .. suffix .. name end
end

-- A hash for each thousand ids. A key for each job would cost more, and one hash for all would be too big to move.
local function by_thousand(word)
  local family = ':' .. word .. ':'
  return function(outbox, id)
    local names, thousand = outbox.names[family], string.sub(id, 1, -4)
    local name = names and names[thousand]
    if name then return name end
    names, name = names or {}, outbox.key .. family .. thousand
    outbox.names[family], names[thousand] = names, name
    return name
  end
end

keys.jobs = by_thousand('jobs') -- an id to its packed job
keys.bodies = by_thousand('bodies') -- an id to its job's message, which Lua never reads
keys.given = one('keys') -- hash: a caller's key to its job's id and the digest of its content
keys.recipients = one('recipients') -- every job, as its recipient and its id, in the order of those
keys.state = by_number('state') -- jobs by id; those being sent stay among the queued
keys.ended = by_number('ended') -- jobs that go after the retention, by when they ended

keys.lines = one('lines') -- hash: a rank and a recipient to the last job of that line
keys.due = by_number('due') -- the moments at which the jobs that stand in a line joined it
keys.due_counts = by_number('due_counts') -- hash: each of those moments to how many did
keys.ready = by_number('ready') -- the claimable heads of lines, by id
keys.turns = by_number('turns') -- batches with ready jobs, by whose turn it is
keys.delayed = by_number('delayed') -- jobs that wait for `not_before` or a backoff, by its end; then suspects
keys.expiry = one('expiry') -- queued jobs, by `expires_at`

keys.paused = one('paused') -- hash: the batches that a person has paused
keys.hours = one('hours') -- hash: a batch to its sending hours, and '' to those of the account's bulk jobs
keys.parked = by_number('parked') -- batches that are out of the turns, by when they open
keys.crossings = one('crossings') -- jobs that stand right behind one of another batch, by when that came about
keys.opt_outs = one('opt_outs') -- hash: a recipient to when they opted out, and their plain form
keys.history = one('history') -- groups of fingerprints, by their last job
keys.watched = one('watched') -- batches that have hours or sheets, by when to see whether they still have jobs
keys.sheets = by_name('sheets') -- the names of a batch's sheets, by when they were saved

-- A hash of one sheet's parts. No batch's name holds a control character.
function keys.sheet(outbox, batch, sheet)
  return outbox.key .. ':sheet:' .. batch .. '\t' .. sheet
end

keys.leases = one('leases') -- jobs being sent, by the end of their lease
keys.out = by_name('out') -- hash: a worker's open attempts to their job, session and start
keys.session = by_name('session') -- a worker's newest session; claims for an older one are refused
keys.dropped = by_name('dropped') -- a claim whose reply was lost, and which must not run late

keys.events = one('events') -- stream: see `outbox.events`
keys.webhook = one('webhook') -- the address and secret of the account's webhook
keys.message_ids = one('message_ids') -- hash: the digest of a provider's message id to its job's id
keys.early = one('early') -- hash: such a digest to the receipts that no job has yet
keys.early_times = one('early_times') -- those digests, by when their last receipt came

return keys
