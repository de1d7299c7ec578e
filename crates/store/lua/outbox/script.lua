-- What every script of the outbox shares: it opens each account's outbox, acts on it, and commits it.
--
-- KEYS  the records of the outboxes
-- ARGV  for each, one request in MessagePack, with `account`, `caller` and `mark` around its `body`;
--       then any bytes that the script takes
-- Returns for each a reply in MessagePack: its `body` and `mark`, or an `error` that is this account's
-- alone, or that it `needs_upgrade`.

local constants = require('constants')
local due = require('outbox.due')
local events = require('outbox.events')
local format_1 = require('outbox.format_1')
local jobs = require('outbox.jobs')
local marks = require('outbox.marks')
local webhook = require('outbox.webhook')
local writes = require('outbox.writes')

local script = {}

local function new_record(now)
  return {
    format = constants.OUTBOX_FORMAT,
    mark = { sends = 0, changes = 0 },
    last_id = now, -- ids start from the clock, so that one from before a wipe names no later job
    turn = 0, -- orders the batches
    ready = { 0, 0, 0 }, -- claimable jobs, by rank
    due = { 0, 0, 0 }, -- jobs that stand in a line, by rank
    sending = {}, -- how many jobs are being sent, by batch
    skipped = 0, -- normal jobs claimed while a bulk one waited
    bulk_from = 0, bulk_gap = 0, bulk_at = 0, -- the claim that began `bulk_gap`, its length, and its end
    bulk_before = 0, -- the end of the gap before, which holds again if that claim comes back
    sent_at = 0, -- the last 2xx
    failures = 0, doubt = 0,
    halts = {}, -- by token fingerprint, or '*' for the whole account
    unanswered = {}, -- by coordinator: see `outbox.obstacles`
    event_time = 0, event_count = 0, events_gone = 0, -- see `outbox.events`
    followed_until = 0, -- until then, coordinators are told of new events
    retention = 0, upkeep_at = constants.NEVER,
  }
end

local function open(key, now)
  local stored = redis.call('GET', key)
  local record = stored and cmsgpack.unpack(stored) or new_record(now)
  if record.format ~= constants.OUTBOX_FORMAT then error('the outbox is in an unknown format', 0) end
  return {
    key = key, now = now, now_digits = writes.digits(now), record = record, is_new = not stored,
    was_ready = { unpack(record.ready) },
    loaded = {}, saved = {}, lasts = {}, names = {}, gathered = {}, lost = {},
    due_changes = { {}, {}, {} }, -- see `outbox.due`
    lead = 0, -- how long before the end of `bulk_gap` a bulk job is offered
    changed = false, -- whether anything is to be written
    news = false, -- whether other coordinators should look again
    recall = false, -- whether they should give back the claims that they hold
  }
end

local function commit(outbox, request)
  local ready = outbox.record.ready
  jobs.write_saved(outbox)
  due.write(outbox)
  writes.send_all(outbox)
  -- Those who follow an outbox before it exists have had nowhere to say so.
  local is_followed = events.write(outbox) or outbox.is_new
  local webhook_due = webhook.is_due(outbox)
  redis.call('SET', outbox.key, cmsgpack.pack(outbox.record))
  local news = outbox.news or outbox.recall or #outbox.lost > 0
  for rank = 1, #ready do news = news or (ready[rank] > 0 and outbox.was_ready[rank] == 0) end
  if news or is_followed or webhook_due then
    local hint = {
      account = request.account, caller = request.caller, recall = outbox.recall, lost = outbox.lost,
      jobs = news, events = is_followed, webhook = webhook_due,
    }
    redis.call('PUBLISH', constants.OUTBOX_CHANNEL, cmsgpack.pack(hint))
  end
end

local function serve(act, is_upgrade, call, index)
  local outbox, request = open(call.keys[index], call.now), cmsgpack.unpack(call.args[index])
  if not is_upgrade then
    if format_1.remains(outbox) then return { needs_upgrade = true } end
    marks.check(outbox, request.mark)
    -- A look at an account that has been purged must not bring its outbox back.
    outbox.changed = outbox.changed and not outbox.is_new
  end
  outbox.caller = request.caller
  local body = act(outbox, request.body, call)
  if outbox.changed then commit(outbox, request) end
  return { body = body, mark = outbox.record.mark }
end

-- Makes a script of `act(outbox, body, call)`, where `call` holds the `keys` and `args` of the whole call.
function script.of(act, is_upgrade)
  return function(keys, args, now)
    local call, replies = { keys = keys, args = args, now = math.floor(now) }, {}
    for index = 1, #keys do
      local ok, reply = pcall(serve, act, is_upgrade, call, index)
      if not ok then reply = { error = type(reply) == 'table' and reply.err or reply } end
      replies[index] = cmsgpack.pack(reply)
    end
    return replies
  end
end

return script
