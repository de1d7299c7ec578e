-- Jobs that were refused for no known reason wait here, each at the head of its line, while the others go on.
--
-- The refusals since the last success are a spell. While a spell is large, its suspects are held and only
-- one at a time is tried again, so a provider that refuses everything is asked about each job once.
-- `record.spell` holds:
--   at, job         the attempt that began it
--   since, size     when it began, and how many jobs it has stopped
--   untried         how many of those only wait behind a suspect
--   counted_at      when it last grew
--   answer          its latest refusal
--   is_guessed      the words of every refusal have pointed at its own message or recipient
--   is_lasting      time alone does not end it
--   next_try        when a suspect may go, while they are held
--   outlasted       when a job last failed for having outlasted it

local constants = require('constants')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local queue = require('outbox.queue')
local writes = require('outbox.writes')

local suspects = {}

-- Suspects are among the delayed jobs, this far beyond any time, so that time alone does not wake them.
local BEYOND = constants.NEVER / 4
local LARGE_SPELL = 5
-- No more of one person's jobs are counted in a spell, which bounds the work.
local LONGEST_LINE = 10
-- Jobs that are yet to be queued and may go before a suspect. Past that, a backlog cannot starve it.
local LET_PASS = 100
-- The more jobs a spell has stopped, the less likely it is that each is at fault. It is outlasted after
-- this long times the square of its size, or times its size if the answers' words say that each is.
local PATIENCE, MOST_PATIENCE = 5000, 86400000
local SHORTEST_GAP, LONGEST_GAP = 1000, 30000
-- A refusal that comes this long after a spell was outlasted begins another.
local SPELL_ENDS_AFTER = 60000

-- Whether one attempt went out after another. The jobs of one claim go in the order of their ids.
local function is_after(at, id, other_at, other_id)
  return at > other_at or at == other_at and id > other_id
end

local function patience(spell)
  return math.min(PATIENCE * spell.size ^ (spell.is_guessed and 1 or 2), MOST_PATIENCE)
end

-- A refusal is answered faster than a success, so only a send that went out later speaks for the account.
function suspects.note_success(outbox, job, attempt)
  local record, spell = outbox.record, outbox.record.spell
  if is_after(attempt.started, job.id, record.passed_at or 0, record.passed_job) then
    record.passed_at, record.passed_job = attempt.started, job.id
  end
  if spell and is_after(attempt.started, job.id, spell.at, spell.job) then suspects.end_spell(outbox) end
end

function suspects.end_spell(outbox)
  outbox.record.spell = nil
  queue.remind(outbox, outbox.now)
end

local function is_passed(outbox, job, own)
  return is_after(outbox.record.passed_at or 0, outbox.record.passed_job, own.at, job.id)
end

-- Whether another job got through between a suspect's earlier refusal and this attempt.
function suspects.is_witnessed(outbox, job, attempt)
  local own, record = job.notes.refusals, outbox.record
  return own.witnessed
    or is_passed(outbox, job, own) and is_after(attempt.started, job.id, record.passed_at, record.passed_job)
end

local function length_of_line(outbox, job)
  local length = 1
  while job.after ~= '' and length < LONGEST_LINE do job, length = jobs.load(outbox, job.after), length + 1 end
  return length
end

-- A job that has sat the spell out behind a suspect is counted already, and does not sit it out again.
local function join(spell, job)
  local own = job.notes.refusals
  own.spell, own.counted = spell.since, 1
  if spell.outlasted and spell.untried > 0 and job.due <= spell.counted_at then
    spell.untried, own.since, own.counted = spell.untried - 1, spell.since, LONGEST_LINE
  else
    spell.size = spell.size + 1
  end
end

-- Counts a job that has just been refused in the spell, unless a later one has got through already.
function suspects.count(outbox, job, is_lasting, is_guessed)
  local own, spell = job.notes.refusals, outbox.record.spell
  if is_passed(outbox, job, own) then return end
  local is_over = spell and spell.outlasted and own.spell ~= spell.since
    and (spell.answer ~= own.answer or spell.outlasted + SPELL_ENDS_AFTER < outbox.now)
  if not spell or is_over then
    spell = { at = own.at, job = job.id, since = outbox.now, size = 0, untried = 0, next_try = 0, is_guessed = true }
  end
  if own.spell ~= spell.since then join(spell, job) end
  -- Those who wait behind it would most likely have been refused too.
  local more = length_of_line(outbox, job) - own.counted
  if more > 0 then
    own.counted, spell.counted_at = own.counted + more, outbox.now
    spell.size, spell.untried = spell.size + more, spell.untried + more
  end
  spell.answer, spell.is_lasting, spell.is_guessed = own.answer, is_lasting, spell.is_guessed and is_guessed
  outbox.record.spell = spell
end

function suspects.are_held(outbox)
  local spell = outbox.record.spell
  return spell ~= nil and spell.size >= LARGE_SPELL and (spell.is_lasting or outbox.now < spell.since + patience(spell))
end

-- Whether a job has been refused for so long, and for at least `least`, that waiting will not help.
function suspects.has_outlasted(outbox, own, least)
  local spell = outbox.record.spell
  if not spell or outbox.now - math.max(own.since, spell.since) < math.max(patience(spell), least) then return false end
  spell.outlasted = outbox.now
  return true
end

-- Why nothing is being sent, if that is for a spell which speaks against the account.
function suspects.halt_reason(outbox)
  local spell = outbox.record.spell
  if not spell or not (spell.is_lasting or suspects.are_held(outbox)) or next(outbox.record.sending) then return end
  return 'the provider has refused every send since its last success (' .. spell.answer .. ')'
end

-- Returns the time to queue a suspect for, so that it waits at least this long.
function suspects.hold(outbox, wait)
  outbox.record.has_suspects = true
  queue.remind(outbox, outbox.now + wait)
  return BEYOND + outbox.now + wait
end

-- Has a job go after all that have been queued so far, and some more.
function suspects.step_aside(outbox, own)
  own.behind = writes.digits(outbox.record.last_id + LET_PASS) .. '.5'
end

local function release_some(outbox, key, most)
  local from, to = writes.digits(BEYOND), writes.digits(BEYOND + outbox.now)
  local ids = writes.call(outbox, 'ZRANGE', key, from, to, 'BYSCORE', 'LIMIT', '0', writes.digits(most))
  jobs.fetch(outbox, ids)
  for _, id in ipairs(ids) do
    local job = jobs.load(outbox, id)
    local own = job.notes.refusals
    own.witnessed = is_passed(outbox, job, own) or nil
    suspects.step_aside(outbox, own)
    jobs.save(outbox, job)
    writes.gather(outbox, 'ZREM', key, id)
    queue.wake(outbox, job)
  end
  local first = writes.call(outbox, 'ZRANGE', key, from, '+inf', 'BYSCORE', 'LIMIT', '0', '1', 'WITHSCORES')[2]
  return #ids, first and first - BEYOND or constants.NEVER
end

-- Makes up to `room` suspects ready whose wait is over.
function suspects.release(outbox, room)
  local record, spell, soonest = outbox.record, outbox.record.spell, constants.NEVER
  if not record.has_suspects then return end
  local are_held = suspects.are_held(outbox)
  if are_held then room = spell.next_try <= outbox.now and 1 or 0 end
  for rank = constants.rank.URGENT, constants.rank.BULK do
    local released, first = release_some(outbox, keys.delayed(outbox, rank), room)
    room, soonest = room - released, math.min(soonest, first)
    if are_held and released > 0 then
      local gap = math.floor((outbox.now - spell.since) / 4)
      spell.next_try = outbox.now + math.max(SHORTEST_GAP, math.min(gap, LONGEST_GAP))
    end
  end
  record.has_suspects = soonest < constants.NEVER or nil
  queue.remind(outbox, math.max(soonest, are_held and spell.next_try or outbox.now))
end

return suspects
