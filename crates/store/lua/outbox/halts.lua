-- Halts: when an account, or one of its tokens, stops sending, and how it finds its way back.

local constants = require('constants')
local describe_answer = require('outbox.describe_answer')
local events = require('outbox.events')
local suspects = require('outbox.suspects')

local halts = {}

local outcome, DOUBT_TO_HALT = constants.outcome, constants.DOUBT_TO_HALT
local WHOLE_ACCOUNT = '*'

local FAILURES_TO_HALT = 5
-- Each `unknown` job adds 1 to the account's doubt, and each sent one takes this off. So doubt
-- grows while over a fifth of the answers are doubtful.
local DOUBT_PER_SUCCESS = 0.25
-- After a halt for doubt, one more `unknown` among the next eight sends halts the account again.
local DOUBT_AFTER_HALT = DOUBT_TO_HALT + 1

local FIRST_WAIT = 1000
-- The longest that a provider which is well again is left unused, after an outage of minutes.
local USUAL_WAIT = 30000
local LONGEST_WAIT = 600000
-- No worker has probed with a token for this long, so it was replaced.
local FORGOTTEN_AFTER = 3600000

local function is_forgotten(outbox, scope, halt)
  return scope ~= WHOLE_ACCOUNT and halt.at < outbox.now - FORGOTTEN_AFTER
end

-- The halt that binds a worker with this token. `at` is its next probe, or its trial if `trial` is set.
function halts.of_token(outbox, token)
  local all = outbox.record.halts
  local own = all[token]
  return own and not is_forgotten(outbox, token, own) and own or all[WHOLE_ACCOUNT]
end

local function probe_in(outbox, halt, wait)
  halt.wait, halt.at, halt.trial, outbox.news = wait, outbox.now + wait, false, true
end

local function step_now(outbox, halt)
  halt.at, outbox.news = outbox.now, true
end

local function back_off(outbox, halt)
  probe_in(outbox, halt, math.min(2 * halt.wait, USUAL_WAIT))
end

-- The wait after a try that cost a job: one early try in case it was a blip, then the usual wait, and
-- in a long outage a quarter of its age.
local function costly_wait(outbox, since)
  local age = outbox.now - since
  return math.floor(math.min(math.max(FIRST_WAIT, math.min(8 * age, USUAL_WAIT), age / 4), LONGEST_WAIT))
end

local function begin(outbox, scope, words, result, since)
  local all = outbox.record.halts
  for other, halt in pairs(all) do
    if is_forgotten(outbox, other, halt) then all[other] = nil end
  end
  local is_new = not all[scope]
  if is_new then
    all[scope] = { since = since or outbox.now }
    probe_in(outbox, all[scope], costly_wait(outbox, all[scope].since))
  end
  if result then words = words .. ' (' .. describe_answer(result) .. ')' end
  all[scope].reason = words
  if is_new then events.halted(outbox, words) end
end

local function refuse_token(outbox, result)
  begin(outbox, result.token, 'the provider refused the token', result)
end

local function note_success(outbox, attempt, result)
  local record = outbox.record
  record.failures, record.sent_at = 0, outbox.now
  if attempt.trial then record.halts[result.token], record.halts[WHOLE_ACCOUNT], outbox.news = nil, nil, true end
  if record.told_halted and not halts.of_token(outbox, result.token) then events.resumed(outbox) end
  if record.doubt > 0 and not record.halts[WHOLE_ACCOUNT] then
    record.doubt = math.max(0, record.doubt - DOUBT_PER_SUCCESS)
    if record.doubt == 0 then record.doubtful_since = nil end
  end
end

local function note_failure(outbox, result)
  local record = outbox.record
  record.failures = record.failures + 1
  if result.outcome == outcome.UNKNOWN then record.doubt = record.doubt + 1 end
  if result.outcome == outcome.UNKNOWN and record.doubt >= DOUBT_TO_HALT then
    record.doubt, record.doubtful_since = DOUBT_AFTER_HALT, record.doubtful_since or outbox.now
    begin(outbox, WHOLE_ACCOUNT, 'too many sends may or may not have arrived', result, record.doubtful_since)
  elseif record.failures >= FAILURES_TO_HALT then
    begin(outbox, WHOLE_ACCOUNT, 'several sends in a row failed', result)
  end
end

-- A run of refusals is for `outbox.blame` to weigh, and halts nothing.
local SAYS_NOTHING = {
  [outcome.THROTTLED] = true, [outcome.RETURNED] = true, [outcome.BAD_RECIPIENT] = true, [outcome.REJECTED] = true,
  [outcome.REFUSED] = true,
}

-- Takes in how an attempt ended.
function halts.judge_send(outbox, attempt, result)
  if result.outcome == outcome.SENT then return note_success(outbox, attempt, result) end
  local halt = attempt.trial and halts.of_token(outbox, result.token)
  if SAYS_NOTHING[result.outcome] then return halt and step_now(outbox, halt) end
  if halt and result.outcome == outcome.UNKNOWN then
    probe_in(outbox, halt, costly_wait(outbox, halt.since))
  elseif halt then
    back_off(outbox, halt)
  end
  if result.outcome == outcome.BAD_TOKEN then
    refuse_token(outbox, result)
  elseif result.outcome == outcome.BAD_ACCOUNT then
    begin(outbox, WHOLE_ACCOUNT, 'the provider refused the account or its instance', result)
  else
    note_failure(outbox, result)
  end
end

-- A probe that is refused as a request says nothing against the account: a send must decide.
local EARNS_A_TRIAL = {
  [outcome.SENT] = true, [outcome.BAD_RECIPIENT] = true, [outcome.REJECTED] = true, [outcome.REFUSED] = true,
}

function halts.judge_probe(outbox, result)
  local halt = halts.of_token(outbox, result.token)
  -- A probe that hung may end after a later one has gone well.
  if not halt or halt.trial then return end
  outbox.changed = true
  if EARNS_A_TRIAL[result.outcome] then
    halt.trial = true
    step_now(outbox, halt)
  elseif SAYS_NOTHING[result.outcome] then
    step_now(outbox, halt)
  elseif result.outcome == outcome.BAD_TOKEN and not outbox.record.halts[result.token] then
    -- Another worker's token may be good, and must get the next probe.
    step_now(outbox, halt)
    refuse_token(outbox, result)
  else
    back_off(outbox, halt)
  end
end

function halts.end_all(outbox)
  local record = outbox.record
  suspects.end_spell(outbox)
  record.halts, record.failures, record.doubt, record.doubtful_since = {}, 0, 0, nil
  outbox.changed, outbox.news = true, true
  events.resumed(outbox)
end

-- A spell of refusals that leaves nothing to send is a halt too, though it needs no probe.
function halts.announce_spell(outbox)
  local record = outbox.record
  if not record.has_suspects or record.told_halted or math.max(unpack(record.ready)) > 0 then return end
  local reason = suspects.halt_reason(outbox)
  if reason then events.halted(outbox, reason) end
end

local DISCONNECTED = 'the provider says that the instance is disconnected'

function halts.disconnect(outbox)
  begin(outbox, WHOLE_ACCOUNT, DISCONNECTED)
end

-- Ends a halt that only a disconnect stands behind. Any other gets its next probe now.
function halts.reconnect(outbox)
  local all = outbox.record.halts
  local halt = all[WHOLE_ACCOUNT]
  if not halt then return end
  if halt.reason ~= DISCONNECTED then return not halt.trial and step_now(outbox, halt) end
  all[WHOLE_ACCOUNT], outbox.news = nil, true
  if not next(all) then events.resumed(outbox) end
end

return halts
