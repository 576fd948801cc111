// A plugin with no Python and no library: it speaks the protocol in docs/protocol.md itself.

import { createInterface } from "node:readline";

const ADDRESS = /[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+/g;
const waiting = new Map();
let lastId = 0;

function write(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
}

function request(method, params) {
  write({ id: ++lastId, method, params });
  return new Promise((resolve, reject) => waiting.set(lastId, { resolve, reject }));
}

const methods = {
  initialize: () => ({
    protocol: 1,
    hooks: ["pre_gateway_send"],
    commands: [{ name: "redactions", description: "How many sends had an address taken out" }],
  }),

  async hook({ payload }) {
    const text = payload.text.replace(ADDRESS, "(address removed)");
    if (text === payload.text) return null;
    await request("state_increment", { key: "count" });
    return { action: "rewrite", text };
  },

  command: async () => `Redacted so far: ${await request("state_get", { key: "count", default: 0 })}`,

  ping: () => null,
};

async function serve({ id, method, params }) {
  try {
    write({ id, result: await methods[method](params) });
  } catch (error) {
    write({ id, error: { code: -32000, message: String(error) } });
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (!message.method) {
    const { resolve, reject } = waiting.get(message.id);
    waiting.delete(message.id);
    message.error ? reject(new Error(message.error.message)) : resolve(message.result);
  } else if (message.id !== undefined) {
    // Not awaited, so that calls run side by side.
    serve(message);
  }
}
