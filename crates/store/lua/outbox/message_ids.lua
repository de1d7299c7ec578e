-- Finds a job by the provider's id for its message.

local attempts = require('outbox.attempts')
local jobs = require('outbox.jobs')
local keys = require('outbox.keys')
local writes = require('outbox.writes')

local message_ids = {}

-- WhatsApp's own ids are no longer than this. Gateways that give longer ones put the recipient's number in them.
local PLAIN_ID = 32

-- Stands for an id in indexes.
function message_ids.digest(message_id)
  return #message_id <= PLAIN_ID and message_id or redis.sha1hex(message_id)
end

function message_ids.add(outbox, job, message_id)
  if message_id ~= '' then
    writes.gather(outbox, 'HSET', keys.message_ids(outbox), message_ids.digest(message_id), job.id)
  end
end

-- Returns the job and its attempt.
function message_ids.find(outbox, message_id)
  local id = writes.call(outbox, 'HGET', keys.message_ids(outbox), message_ids.digest(message_id))
  local job = id and jobs.load(outbox, id)
  for _, attempt in ipairs(job and attempts.of(job) or {}) do
    if attempt.message_id == message_id then return job, attempt end
  end
end

function message_ids.forget(outbox, job)
  for _, attempt in ipairs(attempts.of(job)) do
    if attempt.message_id ~= '' then
      writes.gather(outbox, 'HDEL', keys.message_ids(outbox), message_ids.digest(attempt.message_id))
    end
  end
end

return message_ids
