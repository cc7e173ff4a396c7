// Asks the admin API for a view. The types are those of its JSON, as far as the page reads it.

/** @import { View } from "./view.js" */

/**
 * @template Item
 * @typedef {{ total: number, matched: number, offset: number, limit: number, items: Item[] }} Listing
 */

/**
 * @typedef {object} Status
 * @property {Totals} proxy
 * @property {Listing<Route> & { lookup?: Lookup }} routes
 * @property {Listing<Problem>} problems
 * @property {Listing<Refusal>} refusals
 * @property {Detail} [detail]
 */

/**
 * @typedef {object} Totals
 * @property {string} version
 * @property {string} host
 * @property {string} time
 * @property {number} uptime_seconds
 * @property {string | null} unready
 * @property {{ seconds: number, reason: string } | null} stale
 * @property {boolean} leader
 * @property {number} access_log_dropped
 * @property {Record<State, number>} routes
 * @property {number} connections
 * @property {number} max_connections
 * @property {number} bytes
 * @property {number} refused
 */

/**
 * @typedef {object} Route
 * @property {string} name
 * @property {State} state
 * @property {string | null} message
 * @property {string[]} sni
 * @property {string[]} tunnel
 * @property {number | null} port
 * @property {boolean} is_default
 * @property {Backend[]} backends
 * @property {string[] | null} allow_from
 * @property {number | null} max_connections
 * @property {string | null} send_proxy_protocol
 * @property {string | null} health_check
 * @property {number} open
 * @property {number} refused
 * @property {number} bytes_up
 * @property {number} bytes_down
 * @property {Record<string, number>} ends
 * @property {Problem[]} problems
 */

/**
 * @typedef {object} Backend
 * @property {string} address
 * @property {boolean} healthy
 * @property {string | null} last_error
 * @property {string | null} last_error_time
 * @property {string | null} message
 * @property {boolean} preferred
 * @property {number} open
 */

/**
 * @typedef {object} Connection
 * @property {string} time
 * @property {string} source
 * @property {Way} way
 * @property {string | null} name
 * @property {string | null} route
 * @property {string | null} backend
 * @property {number} bytes_up
 * @property {number} bytes_down
 * @property {number} duration_ms
 */

/** @typedef {Connection & { id: number, count: number, first_time: string, reason: string, message: string }} Refusal */
/** @typedef {{ route: Route | null, connections: Listing<Connection>, refusals: Listing<Refusal> }} Detail */
/** @typedef {{ subject: string, reason: string, message: string }} Problem */
/** @typedef {{ routes: string[], message: string }} Lookup */
/** @typedef {"down" | "impaired" | "ok"} State */
/** @typedef {"sni" | "port" | "connect" | "connect_h2"} Way */

/**
 * A request that failed. With `isAnswered`, the proxy was reached and refused it.
 * @typedef {{ isAnswered: boolean, cause: string }} Failure
 */

const PAGE_SIZE = "50";
const TIMEOUT_MS = 10000;

/**
 * @param {View} view
 * @returns {Promise<Status | Failure>}
 */
export async function fetchStatus({ q, state, sort, offset, open }) {
  const parameters = new URLSearchParams({ q, state, sort, offset, detail: open, limit: PAGE_SIZE });
  try {
    const reply = await fetch(`status?${parameters}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (reply.ok) return await reply.json();
    const reason = await reply.text();
    return { isAnswered: true, cause: `${reply.status} ${reason.trim()}` };
  } catch (error) {
    return { isAnswered: false, cause: error instanceof Error ? error.message : String(error) };
  }
}
