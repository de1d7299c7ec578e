-- Keeps a job that is throttled at every try from pausing its budget for good.
--
-- Such a job first lets the others go. If they get through and it still does not, it is throttled alone: its
-- answers no longer reach the budget, and it waits by itself. Its `notes.refusals.throttled` holds:
--   answer, weight   its last throttle, and how many it has had, with a repeat of an answer counting twice
--   aside_at         when it last let the others go
--   strikes          how often it was throttled again although they had got through
--   tries            its throttles from the first strike on
--
-- `record.stepped_aside` counts the jobs that have let others go since the last success, and
-- `record.relented_at` is when such a job last got through.

local suspects = require('outbox.suspects')

local throttles = {}

-- A job keeps its place until it has had the same answer three times, or any five.
local WEIGHT_IN_PLACE = 5
-- With waits that double from 2 s, that is half an hour of throttles while others get through.
local STRIKES = 11
local FIRST_WAIT = 2000
-- With no traffic to give it more strikes, its wait doubles up to 32 s.
local QUIET_TRIES = 5
-- When this many jobs are throttled with no success between, it is the budget after all.
local CROWD = 5

-- A throttle that has let another job through in the end is a real limit, and no fault of this one.
local function has_relented(outbox, own)
  return (outbox.record.relented_at or 0) > own.aside_at
end

local function is_passed_over(outbox, own)
  return own.aside_at and outbox.record.sent_at > own.aside_at and not has_relented(outbox, own)
end

function throttles.note_success(outbox, refusals)
  outbox.record.stepped_aside = nil
  if refusals and refusals.throttled and refusals.throttled.aside_at then outbox.record.relented_at = outbox.now end
end

-- Whether a throttle of this job's next attempt would be about the job, and not about its budget.
function throttles.is_alone(outbox, job)
  local own = job.notes.refusals and job.notes.refusals.throttled
  if not own or (outbox.record.stepped_aside or 0) >= CROWD then return false end
  return is_passed_over(outbox, own) or own.strikes > 0 and not has_relented(outbox, own)
end

-- Returns the wait before the job's next try, or nothing if the fault is its own.
function throttles.weigh(outbox, refusals, answer)
  local record, own = outbox.record, refusals.throttled or { weight = 0, strikes = 0, tries = 0 }
  refusals.throttled, own.weight, own.answer = own, own.weight + (own.answer == answer and 2 or 1), answer
  if own.weight < WEIGHT_IN_PLACE and not record.stepped_aside then return 0 end
  if is_passed_over(outbox, own) then own.strikes = own.strikes + 1 end
  if own.strikes >= STRIKES then return end
  local is_counted = record.stepped_aside and own.aside_at and own.aside_at >= record.sent_at
  record.stepped_aside, own.aside_at = (record.stepped_aside or 0) + (is_counted and 0 or 1), outbox.now
  suspects.step_aside(outbox, refusals)
  if own.strikes == 0 then return 0 end
  own.tries = own.tries + 1
  return FIRST_WAIT * 2 ^ (math.max(own.strikes, math.min(own.tries, QUIET_TRIES)) - 1)
end

return throttles
