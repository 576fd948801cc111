// The token, and requests that bear it. Paths are relative, so that a proxy can serve the page under any prefix.

const KEY = "lanegate-token";
const DEADLINE_MS = 8000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function signIn(value, remember) {
  (remember ? localStorage : sessionStorage).setItem(KEY, value);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

export async function call(path, method = "GET") {
  // No token has other characters, and a header cannot hold them.
  if (!/^[!-~]+$/.test(token() ?? "")) throw new Refusal(401, "");
  const headers = { Authorization: `Bearer ${token()}` };
  const response = await fetch(path, { method, headers, signal: AbortSignal.timeout(DEADLINE_MS) });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(response.status, body.error ?? `HTTP ${response.status}`);
  return body;
}
