-- A job's attempts, and what the end of one does to the job.

local constants = require('constants')
local blame = require('outbox.blame')
local halts = require('outbox.halts')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local queue = require('outbox.queue')
local writes = require('outbox.writes')

local attempts = {}

local outcome, state = constants.outcome, constants.state
local ENDS_AS = {
  [outcome.SENT] = state.SENT, [outcome.BAD_RECIPIENT] = state.FAILED, [outcome.REJECTED] = state.FAILED,
  [outcome.UNKNOWN] = state.UNKNOWN,
}

local KEPT = 20
local LONGEST_BACKOFF = 60000
-- For how many seconds a worker whose lease ran out may still say that it never got the job.
local LAPSED_KEPT = '86400'

local LAYOUT = '<Bc0Bc0Bc0ddBBBHBc0Bc0'

function attempts.pack(it)
  return struct.pack(LAYOUT, #it.id, it.id, #it.worker, it.worker, #it.retried_by, it.retried_by, it.started, it.ended,
    it.trial and 1 or 0, it.lapsed and 1 or 0, it.outcome, it.status, #it.code, it.code, #it.message_id, it.message_id)
end

-- A job's attempts, oldest first.
function attempts.of(job)
  local list, at = {}, 1
  while at <= #job.attempts do
    local id, worker, retried_by, started, ended, trial, lapsed, its_outcome, status, code, message_id
    id, worker, retried_by, started, ended, trial, lapsed, its_outcome, status, code, message_id, at =
      struct.unpack(LAYOUT, job.attempts, at)
    list[#list + 1] = {
      id = id, worker = worker, retried_by = retried_by, started = started, ended = ended, trial = trial == 1,
      lapsed = lapsed == 1, outcome = its_outcome, status = status, code = code, message_id = message_id,
    }
  end
  return list
end

local function store(job, list)
  local packed
  for i = math.max(1, #list - KEPT + 1), #list do
    packed = packed and packed .. attempts.pack(list[i]) or attempts.pack(list[i])
  end
  job.attempts = packed or ''
end

-- A blank attempt, which the caller may use for many jobs.
function attempts.new(outbox, worker, trial)
  return { worker = worker, started = outbox.now, ended = 0, trial = trial, outcome = 0, status = 0, code = '',
    message_id = '' }
end

function attempts.add(job, attempt)
  attempt.retried_by = job.notes and job.notes.retried_by or ''
  if job.notes then job.notes.retried_by = nil end
  if job.attempts == '' then
    job.attempts = attempts.pack(attempt)
  else
    local list = attempts.of(job)
    list[#list + 1] = attempt
    store(job, list)
  end
end

local function backoff(outbox, job, attempt, result)
  if result.deferred then return result.deferred end
  if result.outcome == outcome.UNREACHABLE then return math.min(LONGEST_BACKOFF, 500 * 2 ^ job.spent) end
  local halt = result.outcome == outcome.BAD_ACCOUNT and attempt.trial and halts.of_token(outbox, result.token)
  local ready = outbox.record.ready
  -- Sitting out the next wait, which is at most twice this one, and its probe lets another job have the trial.
  return halt and ready[1] + ready[2] + ready[3] > 0 and 2 * halt.wait + 3000 or 0
end

local function move_job(outbox, job, attempt, result, from)
  if ENDS_AS[result.outcome] then return queue.finish(outbox, job, ENDS_AS[result.outcome]) end
  -- Nothing reached the phone, so `bulk_gap` has not begun.
  local record = outbox.record
  if job.rank == constants.rank.BULK and attempt.started == record.bulk_from then
    record.bulk_at = record.bulk_before
  end
  queue.add(outbox, job, from + backoff(outbox, job, attempt, result))
end

-- Stores a result. It changes only the attempt that it names, except that any 2xx settles the job.
-- A result that is `lapsed` gives way to a real one, and one that is `recalled` leaves no attempt behind.
-- Returns the attempt, unless the result is a repeat.
function attempts.settle(outbox, job, result)
  local list, place = attempts.of(job), nil
  for i = 1, #list do
    if list[i].id == result.attempt then place = i end
  end
  local attempt = list[place]
  if not attempt then return end
  local was_lapsed, is_sent = attempt.lapsed, result.outcome == outcome.SENT
  if attempt.outcome > 0 and not was_lapsed and (not is_sent or attempt.outcome == outcome.SENT) then return end

  local is_current = place == #list and job.state == (was_lapsed and state.UNKNOWN or state.SENDING)
  local from = is_current and blame.judge(outbox, job, attempt, result)
  if result.lapsed then
    writes.call(outbox, 'EXPIRE', keys.out(outbox, attempt.worker), LAPSED_KEPT)
  else
    writes.gather(outbox, 'HDEL', keys.out(outbox, attempt.worker), attempt.id)
  end
  attempt.ended, attempt.outcome, attempt.lapsed = outbox.now, result.outcome, result.lapsed
  attempt.status, attempt.code, attempt.message_id = result.status, result.code, result.message_id
  local spends = ENDS_AS[result.outcome] or result.outcome == outcome.UNREACHABLE
  job.spent = job.spent + (spends and 1 or 0) - (was_lapsed and 1 or 0)

  if is_current or is_sent and job.state ~= state.SENT then move_job(outbox, job, attempt, result, from) end
  if result.recalled and is_current then
    list[place] = nil
    if attempt.retried_by ~= '' then jobs.notes(job).retried_by = attempt.retried_by end
  end
  store(job, list)
  jobs.save(outbox, job)
  return attempt
end

return attempts
