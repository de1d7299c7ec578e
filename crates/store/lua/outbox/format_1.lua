-- Tells an outbox that is still in format 1. `outbox.scripts.upgrade` moves it.

local format_1 = {}

-- The key of the old record, which the old outbox's other keys extend.
function format_1.key(outbox)
  return (string.gsub(outbox.key, '^ritmo:', 'ritmo:v1:'))
end

function format_1.remains(outbox)
  return outbox.record.upgrading or (outbox.is_new and redis.call('TYPE', format_1.key(outbox)).ok == 'string')
end

return format_1
