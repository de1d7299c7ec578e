-- Reads what the live streams serve.
--
-- KEYS  streams (by when they lapse), what each serves

local live = {}
for i, stream in ipairs(redis.call('ZRANGE', KEYS[1], string.format('(%d', clock), '+inf', 'BYSCORE')) do
  live[i] = redis.call('HGET', KEYS[2], stream) or ''
end
return live
