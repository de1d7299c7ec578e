-- Notes that a worker's stream is alive, or has ended, and forgets streams that went silent.
--
-- KEYS  streams (by when they lapse), what each serves
-- ARGV  stream, for how long (0 ends it), what it serves or '' if that was given before
-- Returns 0 if what it serves is not known, as after a wipe.

redis.set_repl(redis.REPL_REPLICA) -- renewed every few seconds, so not worth an fsync
redis.call('ZADD', KEYS[1], string.format('%d', clock + ARGV[2]), ARGV[1])
if ARGV[3] ~= '' then redis.call('HSET', KEYS[2], ARGV[1], ARGV[3]) end
for _, stream in ipairs(redis.call('ZRANGE', KEYS[1], '-inf', string.format('%d', clock), 'BYSCORE', 'LIMIT', 0, 50)) do
  redis.call('ZREM', KEYS[1], stream)
  redis.call('HDEL', KEYS[2], stream)
end
return redis.call('HEXISTS', KEYS[2], ARGV[1])
