// The token, and the requests that carry it. Paths are relative, so that a proxy can serve the page
// under any prefix.

const KEY = "lanegate-token";
const DEADLINE_MS = 8000;

/** The gateway has answered with an error status. */
export class Refusal extends Error {
  constructor(status, message) {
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

export async function call(path, method = "GET") {
  // A real token has only printable ASCII characters, and `fetch` would throw on others.
  if (!/^[!-~]+$/.test(token() ?? "")) throw new Refusal(401, "");
  const headers = { Authorization: `Bearer ${token()}` };
  const signal = AbortSignal.timeout(DEADLINE_MS);
  const response = await fetch(path, { method, headers, signal });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(response.status, body.error ?? `HTTP ${response.status}`);
  return body;
}
