-- The record of one request through the proxy: the sends of it that are under way, or whose callers may try again.
--
-- KEY             the sends, packed. There are several only when callers make identical requests at once
-- KEY:ID          the sealed answer of one of them
--
-- A send has these fields, with times in milliseconds:
--   id            its first holder
--   holder        the request that works on it now
--   began         when it was claimed
--   lease         until when its holder counts as alive; 0 once it has ended
--   expires       when it is forgotten
--   for_one       whether it has an answer that one retry takes away
--   content       under an Idempotency-Key, what stands for the request

local record = {}

function record.read(key, now)
  local packed, sends = redis.call('GET', key), {}
  for _, send in ipairs(packed and cmsgpack.unpack(packed) or {}) do
    if send.expires > now then sends[#sends + 1] = send end
  end
  return sends
end

function record.write(key, sends, now)
  if #sends == 0 then return redis.call('DEL', key) end
  local expires = 0
  for _, send in ipairs(sends) do expires = math.max(expires, send.expires) end
  redis.call('SET', key, cmsgpack.pack(sends), 'PX', math.ceil(expires - now))
end

function record.held_by(sends, holder)
  for index, send in ipairs(sends) do
    if send.holder == holder then return send, index end
  end
end

function record.answer_key(key, send)
  return key .. ':' .. send.id
end

return record
