-- Tells just enough of an outbox to rank it among thousands. The reply is a `Glance` of
-- `src/outbox/glance.rs`.

local constants = require('constants')
local halts = require('outbox.halts')
local keys = require('outbox.keys')
local script = require('outbox.script')

local state = constants.state

local function is_halted(outbox, tokens)
  for _, token in ipairs(tokens) do
    local halt = halts.of_token(outbox, token)
    if not halt or halt.trial then return false end
  end
  return true
end

local function count(outbox, its_state)
  return redis.call('ZCARD', keys.state(outbox, its_state))
end

return script.of(function(outbox, request)
  local record = outbox.record
  local has_jobs = not outbox.is_new and redis.call('EXISTS', keys.recipients(outbox)) == 1
  return {
    record.held or is_halted(outbox, request.tokens),
    has_jobs,
    record.webhook ~= nil and record.webhook.problem ~= nil,
    has_jobs and count(outbox, state.QUEUED) or 0,
    has_jobs and count(outbox, state.FAILED) or 0,
    has_jobs and count(outbox, state.UNKNOWN) or 0,
    record.sent_at > outbox.now - request.lately,
  }
end)
