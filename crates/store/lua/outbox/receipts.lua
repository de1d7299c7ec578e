-- What providers' receipts do to jobs.
--
-- A message's receipts add up to its facts: the earliest time of `sent`, `delivered`, `read` and
-- `undeliverable`, the provider's `code`, and whether a receipt named the attempt `exact`ly. What they prove
-- depends on those alone, so their order and their repeats change nothing.

local constants = require('constants')
local attempts = require('outbox.attempts')
local early = require('outbox.early')
local events = require('outbox.events')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local message_ids = require('outbox.message_ids')
local queue = require('outbox.queue')
local writes = require('outbox.writes')

local receipts = {}

local event, outcome, state = constants.event, constants.outcome, constants.state

local TIMES = { 'sent', 'delivered', 'read', 'undeliverable' }
local ANNOUNCED = { delivered = event.JOB_DELIVERED, read = event.JOB_READ, undeliverable = event.JOB_UNDELIVERABLE }

local function sum(one, other)
  local facts = { code = one.code or other.code, exact = one.exact or other.exact, settled = one.settled }
  for _, name in ipairs(TIMES) do
    facts[name] = one[name] and math.min(one[name], other[name] or one[name]) or other[name]
  end
  if facts.read then facts.delivered = math.min(facts.delivered or facts.read, facts.read) end
  return facts
end

-- The outcome that facts prove for an attempt that is in doubt, and its code.
local function proof(facts)
  if facts.exact and facts.undeliverable and not facts.delivered then
    return outcome.BAD_RECIPIENT, facts.code or 'receipt'
  end
  if facts.sent or facts.delivered then return outcome.SENT, 'receipt' end
end

local function find(list, id)
  for _, attempt in ipairs(list) do
    if attempt.id == id then return attempt end
  end
end

-- Gives an attempt that has ended another outcome, and its job the state that follows.
local function overrule(outbox, job, list, attempt)
  if attempt.lapsed then writes.gather(outbox, 'HDEL', keys.out(outbox, attempt.worker), attempt.id) end
  attempt.lapsed, job.attempts = false, ''
  local new = state.FAILED
  for _, each in ipairs(list) do
    job.attempts = job.attempts .. attempts.pack(each)
    if each.outcome == outcome.SENT then new = state.SENT end
  end
  if job.state ~= new and (new == state.SENT or job.state ~= state.CANCELLED) then
    jobs.notes(job).resolved_by = nil
    queue.finish(outbox, job, new)
  end
end

-- Adds the facts of an attempt that has ended to its job.
local function attach(outbox, job, attempt_id, message_id, facts)
  local list, notes = attempts.of(job), jobs.notes(job)
  local attempt, before = find(list, attempt_id), notes.receipts or {}
  local in_doubt = attempt.outcome == outcome.UNKNOWN or before.settled == attempt.id
  local is_latest = attempt == list[#list] and job.state ~= state.QUEUED
  if not (is_latest and (in_doubt or attempt.outcome == outcome.SENT)) then
    -- The job has moved on, and only word from the phone still matters.
    if not facts.delivered then return end
    facts, in_doubt = { delivered = facts.delivered, read = facts.read }, attempt.outcome ~= outcome.SENT
  end
  local known = sum(before, facts)
  local proven, code = proof(known)
  if in_doubt and proven and proven ~= attempt.outcome then
    if attempt.message_id == '' then
      attempt.message_id = message_id
      message_ids.add(outbox, job, message_id)
    end
    attempt.outcome, attempt.code, known.settled = proven, code, attempt.id
    overrule(outbox, job, list, attempt)
  end
  for _, name in ipairs(TIMES) do
    if ANNOUNCED[name] and known[name] and not before[name] then events.of_job(outbox, job, ANNOUNCED[name]) end
  end
  notes.receipts = known
  jobs.save(outbox, job)
end

-- The attempt that a receipt names. A guess holds only while the attempt has no message id of its own.
local function named(outbox, receipt)
  local job = receipt.job and jobs.load(outbox, receipt.job)
  local attempt = job and find(attempts.of(job), receipt.attempt)
  local in_doubt = attempt and (attempt.outcome == 0 or attempt.outcome == outcome.UNKNOWN)
  if attempt and (receipt.facts.exact or in_doubt) then return job, attempt end
end

-- Takes in a receipt. Returns whether its job is known.
function receipts.add(outbox, receipt)
  local message_id = receipt.message_id
  local facts = sum(early.take(outbox, message_id) or {}, receipt.facts)
  local job, attempt = message_ids.find(outbox, message_id)
  local is_known = job ~= nil
  if not is_known then job, attempt = named(outbox, receipt) end
  if is_known or job and attempt.outcome > 0 and proof(facts) then
    attach(outbox, job, attempt.id, message_id, facts)
    return true
  end
  early.keep(outbox, message_id, facts)
  if job and attempt.outcome == 0 then
    -- The send's own result has the first word.
    jobs.notes(job).early = { attempt = attempt.id, message_id = message_id }
    jobs.save(outbox, job)
  end
  return job ~= nil
end

-- A result that leaves the send in doubt gives way to what earlier receipts prove. Returns their facts.
local function mend(outbox, job, result)
  local named_by = job.notes.early
  if not named_by or named_by.attempt ~= result.attempt then return end
  job.notes.early = nil
  local is_silent = result.outcome == outcome.SENT and result.message_id == ''
  local facts = (result.outcome == outcome.UNKNOWN or is_silent) and early.take(outbox, named_by.message_id)
  if not facts then return end
  local proven, code = proof(facts)
  if not proven then return early.keep(outbox, named_by.message_id, facts) end
  result.message_id = named_by.message_id
  if not is_silent then
    result.outcome, result.code, result.lapsed = proven, code, nil
    job.notes.receipts = { settled = result.attempt }
  end
  return facts
end

-- As `attempts.settle`, with the receipts that came before the result.
function receipts.settle(outbox, job, result)
  local facts = job.notes and mend(outbox, job, result)
  local attempt = attempts.settle(outbox, job, result)
  if attempt and result.message_id ~= '' then
    message_ids.add(outbox, job, result.message_id)
    facts = facts or early.take(outbox, result.message_id)
    if facts then attach(outbox, job, attempt.id, result.message_id, facts) end
  end
  return attempt
end

return receipts
