-- Ends every halt, at an operator's request.
--
-- ARGV  account

outbox.halts, outbox.failures, news = {}, 0, true
commit()
