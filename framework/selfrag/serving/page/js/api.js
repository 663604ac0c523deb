// Calls to the server. Paths are relative, so the page works under a proxy's prefix.
import { askForKey, givenKey } from "./gate.js";

async function send(path, body, signal) {
  const key = givenKey();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  try {
    const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
    return [reply, await reply.text()];
  } catch (error) {
    throw signal?.aborted ? error : new Error("The server cannot be reached. Check your connection.");
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null; // a proxy's own page
  }
}

/** The reply's JSON. An error's message is fit to show. If the key is refused, it waits for another and tries again. */
export async function call(path, body, signal) {
  const [reply, text] = await send(path, body, signal);
  if (reply.status === 401) return askForKey().then(() => call(path, body, signal));
  const payload = parsed(text);
  if (reply.ok && payload) return payload;
  throw new Error(payload?.error?.message ?? `The server gave no usable reply (status ${reply.status}).`);
}
