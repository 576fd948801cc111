// Removes e-mail addresses from everything that the bot sends.
//
// It needs no Python and no library, because it speaks the protocol in docs/protocol.md itself:
// JSON-RPC on stdin and stdout, with one message on each line.

import { createInterface } from "node:readline";

const ADDRESS = /[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+/g;

// Our requests that the gateway has not answered yet, by id.
const pending = new Map();
let lastId = 0;

// The methods that the gateway calls.
const methods = {
  initialize() {
    return {
      protocol: 1,
      hooks: ["pre_gateway_send"],
      commands: [{ name: "redactions", description: "How many sends had an address taken out" }],
    };
  },

  async hook({ payload }) {
    const text = payload.text.replace(ADDRESS, "(address removed)");
    if (text === payload.text) {
      return null;
    }
    await request("state_increment", { key: "count" });
    return { action: "rewrite", text };
  },

  async command() {
    const count = await request("state_get", { key: "count", default: 0 });
    return `Redacted so far: ${count}`;
  },

  ping() {
    return null;
  },
};

function write(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
}

// Calls a method of the gateway, and returns a promise of its result.
function request(method, params) {
  lastId += 1;
  const id = lastId;
  write({ id, method, params });
  return new Promise((resolve, reject) => pending.set(id, { resolve, reject }));
}

function handleResponse({ id, result, error }) {
  const { resolve, reject } = pending.get(id);
  pending.delete(id);
  if (error) {
    reject(new Error(error.message));
  } else {
    resolve(result);
  }
}

async function handleRequest({ id, method, params }) {
  try {
    const result = await methods[method](params);
    write({ id, result });
  } catch (error) {
    write({ id, error: { code: -32000, message: String(error) } });
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (!message.method) {
    handleResponse(message);
  } else if (message.id !== undefined) {
    // This is not awaited, because a request may need a response that this loop has yet to read.
    handleRequest(message);
  }
}
