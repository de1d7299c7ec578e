// What each provider looks like on the wire. docs/providers.md says how sure each fact is.

export const providers = {
  zapster: {
    limit: 3,
    window: 1,
    headers: { standardHeaders: 'draft-6', legacyHeaders: false },
    sendsRetryAfter: true,
    sendPath: '/v1/wa/messages',
    listPath: '/v1/wa/instances',
    token: (req) => req.get('authorization')?.match(/^Bearer (.+)$/)?.[1],
    message: (req) => ({
      instance: req.get('x-instance-id') ?? req.body?.instance_id,
      to: req.body?.recipient,
      text: req.body?.text ?? req.body?.media?.caption ?? req.body?.media?.url,
    }),
    accepted: (n) => ({ message_id: `3EB0${n.toString(16).padStart(18, '0').toUpperCase()}` }),
    wrap: (data) => data,
    error: (code, message) => ({ errors: [{ code: code.toLowerCase(), message }] }),
    throttled: (limit, window) => ({
      errors: [{ code: 'rate_limited', messages: `You can only make ${limit} requests every ${window} seconds.` }],
    }),
  },
  wappfy: {
    limit: 100,
    window: 60,
    headers: { standardHeaders: false, legacyHeaders: true },
    sendsRetryAfter: false,
    sendPath: '/api/instances/:instance/messages/send',
    listPath: '/api/instances',
    token: (req) => req.get('x-api-key'),
    message: (req) => ({
      instance: req.params.instance,
      to: req.body?.type && (req.body.to ?? req.body.chat_id),
      text: req.body?.body ?? req.body?.text ?? req.body?.caption ?? req.body?.media_url,
    }),
    accepted: (n) => ({ message: 'Message queued for delivery', jobId: String(n) }),
    wrap: (data) => ({ success: true, data }),
    error: (code, message) => ({ success: false, error: { code, message } }),
    throttled: () => ({
      success: false,
      error: { code: 'RATE_LIMIT_EXCEEDED', message: 'Too many requests, please try again later' },
    }),
  },
}
