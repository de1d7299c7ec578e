-- What the outcome of an attempt does to its job and to the account.

-- `ritmo.v1.Outcome`
local ACCEPTED, THROTTLED, UNREACHABLE, RETURNED, BAD_TOKEN, BAD_ACCOUNT, BAD_RECIPIENT, REJECTED, UNANSWERED =
  1, 2, 3, 4, 5, 6, 7, 8, 9
local ENDS_AS = { [ACCEPTED] = SENT, [BAD_RECIPIENT] = FAILED, [REJECTED] = FAILED, [UNANSWERED] = UNKNOWN }

local FAILURES_TO_HALT = 5
-- The longest wait before the next probe. A trial that costs a job is repeated far more slowly.
local HARMLESS_WAIT, COSTLY_WAIT = 30000, 600000

-- The attempts that a worker has been given and has not answered for: attempt id to job id.
local function out_key(worker)
  return prefix .. 'out:' .. worker
end

-- The worker's newest session. Claims for an older one are refused.
local function fence_key(worker)
  return prefix .. 'fence:' .. worker
end

-- No worker has probed with this token for an hour, so it was replaced.
local function is_forgotten(scope, halt)
  return scope ~= '*' and halt.at < now - 3600000
end

local function halt_for(token)
  local own = outbox.halts[token]
  return own and not is_forgotten(token, own) and own or outbox.halts['*']
end

local function probe_later(halt, longest)
  halt.wait = math.min(2 * halt.wait, math.max(longest, halt.wait))
  halt.trial, halt.at, news = false, now + halt.wait, true
end

local function halt_account(scope, why)
  for other, halt in pairs(outbox.halts) do
    if is_forgotten(other, halt) then outbox.halts[other] = nil end
  end
  local halt = outbox.halts[scope] or { since = now, wait = 1000, at = now + 1000, trial = false }
  halt.reason, outbox.halts[scope], news = why, halt, true
end

local function reason(words, result)
  local detail = result.status > 0 and 'HTTP ' .. result.status or 'no answer'
  return words .. ' (' .. detail .. (result.code ~= '' and ', ' .. result.code or '') .. ')'
end

local function judge_account(attempt, result)
  local outcome, halt = result.outcome, halt_for(result.token)
  if outcome == ACCEPTED then
    outbox.failures, outbox.sent_at = 0, now
    for _, scope in ipairs({ result.token, '*' }) do
      if outbox.halts[scope] and attempt.started >= outbox.halts[scope].since then
        outbox.halts[scope], news = nil, true
      end
    end
    return
  end
  local says_nothing = outcome == THROTTLED or outcome == RETURNED or outcome == BAD_RECIPIENT
  if halt and attempt.trial then
    if says_nothing then
      halt.at, news = now, true
    else
      probe_later(halt, ENDS_AS[outcome] and COSTLY_WAIT or HARMLESS_WAIT)
    end
  end
  if outcome == BAD_TOKEN then
    halt_account(result.token, reason('the provider refused the token', result))
  elseif outcome == BAD_ACCOUNT then
    halt_account('*', reason('the provider refused the account or its instance', result))
  elseif not says_nothing then
    outbox.failures = outbox.failures + 1
    if outbox.failures >= FAILURES_TO_HALT then halt_account('*', reason('several sends in a row failed', result)) end
  end
end

local function judge_probe(result)
  local outcome, halt = result.outcome, halt_for(result.token)
  if not halt then return end
  if outcome == THROTTLED or outcome == RETURNED then
    halt.at, news = now, true
  elseif outcome == ACCEPTED or ENDS_AS[outcome] == FAILED then
    -- A probe that is refused as a request says nothing against the account: a send must decide.
    halt.trial, halt.at, news = true, now, true
  elseif outcome == BAD_TOKEN and not outbox.halts[result.token] then
    -- Another worker's token may be good, and must get the next probe.
    halt.at = now
    halt_account(result.token, reason('the provider refused the token', result))
  else
    probe_later(halt, HARMLESS_WAIT)
  end
end

-- A 403 or a 404 can be about one message rather than the account. That shows when the job is refused
-- again and again while others get through in between.
local function is_own_fault(job)
  if job.refused_at and outbox.sent_at > job.refused_at then job.refusals = (job.refusals or 0) + 1 end
  job.refused_at = now
  return (job.refusals or 0) >= 2
end

local function backoff(job, attempt, result)
  if result.outcome == UNREACHABLE then return math.min(60000, 500 * 2 ^ job.spent) end
  local halt, ready = result.outcome == BAD_ACCOUNT and attempt.trial and halt_for(result.token), outbox.ready
  -- Let another job have the next trial.
  return halt and ready[URGENT] + ready[NORMAL] + ready[BULK] > 0 and 2 * halt.wait + 3000 or 0
end

-- Stores a result. It changes only the attempt that it names, except that any 2xx settles the job.
-- Returns the attempt, unless the result is a repeat.
local function end_attempt(job, result)
  local attempt
  for _, candidate in ipairs(job.attempts or {}) do
    if candidate.id == result.attempt then attempt = candidate end
  end
  if not attempt then return end
  local outcome, lapsed = result.outcome, attempt.lapsed
  if attempt.outcome and not lapsed and (outcome ~= ACCEPTED or attempt.outcome == ACCEPTED) then return end

  if outcome == BAD_ACCOUNT and is_own_fault(job) then outcome, result.outcome = REJECTED, REJECTED end
  if result.lapsed then
    -- Its worker may yet come back and say that it never got the job.
    call('EXPIRE', out_key(attempt.worker), '86400')
  else
    gather('HDEL', out_key(attempt.worker), attempt.id)
  end
  attempt.ended, attempt.outcome, attempt.lapsed = now, outcome, result.lapsed
  attempt.status, attempt.code, attempt.message_id = result.status, result.code, result.message_id
  local spends = ENDS_AS[outcome] or outcome == UNREACHABLE
  job.spent = (job.spent or 0) + (spends and 1 or 0) - (lapsed and 1 or 0)

  local current = attempt == job.attempts[#job.attempts] and job.state == (lapsed and UNKNOWN or SENDING)
  if outcome == ACCEPTED and job.state ~= SENT or current and ENDS_AS[outcome] then
    finish(job, ENDS_AS[outcome])
  elseif current then
    -- Nothing reached the phone, so `bulk_gap` has not begun.
    if job.rank == BULK and attempt.started == outbox.bulk_from then outbox.bulk_at = 0 end
    queue(job, now + backoff(job, attempt, result))
  end
  save_job(job)
  return attempt
end
