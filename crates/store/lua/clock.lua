-- Redis's clock in milliseconds. It advances inside a script, so it is read once.
local clock = redis.call('TIME')
clock = clock[1] * 1000 + clock[2] / 1000
