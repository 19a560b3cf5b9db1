// Requests to the console's server. Each names its study and has a timeout, and a failure carries the server's message.

import { STUDY } from "./_api/study.js";
import { changeButton, toast } from "./dom.js";

const TIMEOUT_MS = 60000;

export function address(path, query = {}) {
  const given = Object.entries({ ...query, study: STUDY }).filter(([, value]) => value != null);
  return `_api/${path}?${new URLSearchParams(given)}`;
}

async function request(url, options = {}) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    throw new Error("The console does not answer. Is its command still running?");
  });
  if (response.ok) return response;
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

export const get = async (path, query) => (await request(address(path, query))).json();
export const getImage = async (path, query) => createImageBitmap(await (await request(address(path, query))).blob());

/** Returns the JSON reply. If the request fails, it shows the error and returns null. */
export async function post(path, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    return await (await request(address(path), options)).json();
  } catch (error) {
    toast(error.message, true);
    return null;
  }
}

/** A button that undoes the change with this id, which `what` names, as in "the rejection of 2 episodes". It then calls `reload`. */
export function undoButton(change, what, reload) {
  async function undo() {
    if (await post("undo", { change })) toast(`Undid ${what}.`);
    reload();
  }
  return changeButton(`↶ Undo ${what}`, undo, "undo");
}
