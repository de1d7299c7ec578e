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

local function has_doubtful_jobs(outbox)
  return redis.call('EXISTS', keys.state(outbox, state.FAILED), keys.state(outbox, state.UNKNOWN)) > 0
end

return script.of(function(outbox, request)
  local record = outbox.record
  local has_jobs = not outbox.is_new and redis.call('EXISTS', keys.recipients(outbox)) == 1
  return {
    record.held or is_halted(outbox, request.tokens),
    has_jobs,
    has_jobs and has_doubtful_jobs(outbox) or record.webhook ~= nil and record.webhook.problem ~= nil,
    has_jobs and redis.call('ZCARD', keys.state(outbox, state.QUEUED)) or 0,
    record.sent_at > outbox.now - request.lately,
  }
end)
