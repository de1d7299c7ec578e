/** Where the coordinators are, and how to call them. */
export interface Settings {
  /** The default is `RITMO_COORDINATOR__URLS`, or else `http://127.0.0.1:7420`. A name may resolve to many coordinators. */
  urls?: string | string[]
  /** The default is `RITMO_CLIENT__API_KEY`. */
  apiKey?: string
  /** PEM texts for `https` URLs: the roots to trust instead of Node's, and a client certificate with its key. */
  tls?: { ca?: string | Uint8Array; cert?: string | Uint8Array; key?: string | Uint8Array }
}
