// The token, and the requests that carry it. Paths are relative, so that a proxy can serve the page
// under any prefix.

const KEY = "lanegate-token";
const READ_DEADLINE_MS = 8000;
/** An action may have to wait for send hooks. */
const ACTION_DEADLINE_MS = 70000;

/** A request has not worked. The message is a sentence for the operator. */
export class Failure extends Error {
  constructor(message, status = null) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function signIn(value, remember) {
  const storage = remember ? localStorage : sessionStorage;
  storage.setItem(KEY, value);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

/** Reads a route under /dashboard. Parameters that are empty are left out. */
export function get(path, parameters = {}) {
  const filled = Object.entries(parameters).filter(([, value]) => value);
  const query = filled.length ? `?${new URLSearchParams(filled)}` : "";
  return call(path + query, {}, READ_DEADLINE_MS);
}

export async function post(path, body = {}) {
  try {
    return await call(path, { method: "POST", body: JSON.stringify(body) }, ACTION_DEADLINE_MS);
  } catch (failure) {
    if (failure.status === null) failure.message += " Check whether that was done.";
    throw failure;
  }
}

async function call(path, options, deadline) {
  // A real token has only printable ASCII characters, and `fetch` would throw on others.
  if (!/^[!-~]+$/.test(token() ?? "")) throw new Failure("That is not a token.", 401);
  const headers = { Authorization: `Bearer ${token()}` };
  const signal = AbortSignal.timeout(deadline);
  let response, text;
  try {
    response = await fetch(`dashboard/${path}`, { ...options, headers, signal });
    text = await response.text();
  } catch {
    const cause = signal.aborted
      ? `The gateway has not answered in ${deadline / 1000} seconds.`
      : "The gateway cannot be reached. It may have stopped, or the network may be down.";
    throw new Failure(cause);
  }
  const body = parse(text);
  if (response.ok && body) return body;
  throw new Failure(explain(response.status, body?.error), response.status);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function explain(status, reason) {
  if (status === 429) return "The gateway is getting too many requests. Try again in a moment.";
  if (typeof reason === "string") return `${reason.charAt(0).toUpperCase()}${reason.slice(1)}.`;
  if (status === 400) return "The gateway cannot read this address. Check it for a mistake.";
  return "Something other than the gateway has answered, such as a proxy that cannot reach it.";
}
