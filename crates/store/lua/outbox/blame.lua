-- Whose fault a refusal is: the message's, or that of the account or the hour. A refused message was not
-- delivered, so trying it again is safe, and giving up too soon is not.
--
-- A job that is refused for no known reason becomes a suspect. It gets a strike each time that it is
-- refused although another job got through since its last try. Its `notes.refusals` hold:
--   answer          its last refusal
--   at              the start of the attempt that gave its first refusal, or its last strike
--   since, tries    when it was first refused, and how often since then or since its first strike
--   witnessed       another job had got through since `at` when it was last made ready
--   strikes
--   spell, counted  the `since` of the spell that it is counted in, and for how many jobs of its line
--   behind          its place among the ready jobs, in place of its id
--   halted          when its answer last halted the account, and its strikes for that
--   throttled       see `outbox.throttles`

local constants = require('constants')
local describe_answer = require('outbox.describe_answer')
local jobs = require('outbox.jobs')
local suspects = require('outbox.suspects')
local throttles = require('outbox.throttles')

local blame = {}

local outcome = constants.outcome

local STRIKES = 2
-- For how long an answer is remembered as one that passes, or as one that was a message's own fault.
local REMEMBERED = 600000
-- An answer that has been seen to pass may be a rate limit, which refuses some jobs while others get through.
local STRIKES_IF_PASSING, LEAST_IF_PASSING = 30, 120000
-- After this many in a row a rule is no longer believed, since every message may have the same fault.
local REJECTIONS_BELIEVED = 20
local FIRST_WAIT, LONGEST_WAIT = 2000, 30000

local function refusals_of(job)
  local notes = jobs.notes(job)
  notes.refusals = notes.refusals or { strikes = 0, tries = 0 }
  return notes.refusals
end

local function remember(outbox, kind, answer)
  outbox.record[kind] = { answer = answer, ends = outbox.now + REMEMBERED }
end

local function is_remembered(outbox, kind, answer)
  local known = outbox.record[kind]
  return known ~= nil and known.answer == answer and known.ends > outbox.now
end

local function note_success(outbox, job, attempt)
  local own = job.notes and job.notes.refusals
  outbox.record.rejections = nil
  throttles.note_success(outbox, own)
  if own and own.since then remember(outbox, 'passing', own.answer) end
  if own then job.notes.refusals = nil end
  suspects.note_success(outbox, job, attempt)
end

-- Returns the wait before the job's next try, or nothing if the fault is its own.
local function weigh_refusal(outbox, job, attempt, result)
  local own, answer = refusals_of(job), describe_answer(result)
  local is_passing = is_remembered(outbox, 'passing', answer)
  local is_strike = own.at and suspects.is_witnessed(outbox, job, attempt)
  if is_strike then own.strikes = own.strikes + 1 end
  own.tries = is_strike and own.strikes == 1 and 2 or own.tries + 1
  if is_strike or not own.at then own.at = attempt.started end
  own.answer, own.since, own.witnessed = answer, own.since or outbox.now, nil
  -- These are as a rule about the account, so time alone does not blame a message for them.
  local is_lasting = (result.status == 403 or result.status == 404) and not result.guessed
    and not is_remembered(outbox, 'proven', answer)
  if own.strikes == 0 or is_passing then suspects.count(outbox, job, is_lasting, result.guessed) end

  -- With one strike and no more traffic to give it a second, one more refusal will do.
  local is_left_over = own.strikes > 0 and not is_strike and not is_passing and not suspects.are_held(outbox)
  if is_left_over or own.strikes >= (is_passing and STRIKES_IF_PASSING or STRIKES) then
    return remember(outbox, 'proven', answer)
  end
  if not is_lasting and suspects.has_outlasted(outbox, own, is_passing and LEAST_IF_PASSING or 0) then return end
  return math.min(LONGEST_WAIT, FIRST_WAIT * 2 ^ (own.tries - 1))
end

-- The account is halted, but the fault is the job's if that happens again and again while others get through.
local function weigh_halt(outbox, job)
  local refusals = refusals_of(job)
  local own = refusals.halted or { strikes = 0, at = outbox.now }
  if outbox.record.sent_at > own.at then own.strikes = own.strikes + 1 end
  refusals.halted, own.at = own, outbox.now
  return own.strikes < STRIKES and 0 or nil
end

local function is_disbelieved(outbox, result)
  -- The job would be sent again, and only a 4xx rules out a delivery whatever the rule.
  if result.status < 400 or result.status >= 500 then return false end
  outbox.record.rejections = (outbox.record.rejections or 0) + 1
  return outbox.record.rejections > REJECTIONS_BELIEVED
end

-- Takes in how a job's current attempt ended, and may change `result.outcome`. For a job that goes back
-- into the queue, it returns the time from which that is claimable.
function blame.judge(outbox, job, attempt, result)
  if result.outcome == outcome.SENT then return note_success(outbox, job, attempt) end
  local may_hit_all = result.outcome == outcome.REJECTED or result.guessed and result.outcome == outcome.BAD_RECIPIENT
  if may_hit_all and is_disbelieved(outbox, result) then result.outcome = outcome.REFUSED end
  local wait = 0
  if result.outcome == outcome.REFUSED then
    wait = weigh_refusal(outbox, job, attempt, result)
    if wait then return suspects.hold(outbox, wait) end
  elseif result.outcome == outcome.THROTTLED then
    wait = throttles.weigh(outbox, refusals_of(job), describe_answer(result))
  elseif result.outcome == outcome.BAD_ACCOUNT then
    wait = weigh_halt(outbox, job)
  elseif result.outcome == outcome.BAD_TOKEN and attempt.trial then
    suspects.step_aside(outbox, refusals_of(job))
  end
  if wait then return outbox.now + wait end
  result.outcome, job.notes.refusals = outcome.REJECTED, nil
end

return blame
