// The page's WebSocket to the running session. It dispatches "state" and "image", and reconnects by itself.

import { address } from "./api.js";
import { toast } from "./dom.js";

const OTHER_STUDY = 1008;
const RETRY_MS = 700;
const SILENT_MS = 2500;
// Kept in memory, because a duplicated tab would inherit sessionStorage, and with it the control.
const TAB = String(Math.random());

class Connection extends EventTarget {
  /** The server's latest state: run, setup, status, spots, inControl and isOver. */
  state = {};
  /** "starting", "live", "silent" or "closed". */
  health = "starting";
  images = new Map();
  isWatching = false;
  #socket;
  #decoding = [];
  #receivedAt = performance.now();

  constructor() {
    super();
    this.#connect();
    setInterval(() => {
      if (this.health === "live" && this.state.status && performance.now() - this.#receivedAt > SILENT_MS) this.#setHealth("silent");
    }, 250);
  }

  /** Whether there is a run that has not ended. The console may outlive it. */
  get isRunning() {
    const { run, status, isOver } = this.state;
    return Boolean(run) && !isOver && !(this.health === "closed" && status?.ending);
  }

  get mayCommand() {
    return this.health === "live" && this.isRunning && Boolean(this.state.inControl && this.state.status);
  }

  command(content) {
    const { stamp_ns, prompt_id } = this.state.status ?? {};
    this.#send({ command: { ...content, stamp_ns, prompt_id } });
  }

  claim() {
    this.#send({ claim: true });
  }

  #send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #connect() {
    this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/${address("live")}`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => this.#send({ tab: TAB, ready: true, watching: this.isWatching });
    this.#socket.onmessage = ({ data }) => {
      if (typeof data === "string") this.#receive(JSON.parse(data));
      else this.#decoding.push(this.#decode(data));
    };
    this.#socket.onclose = ({ code, reason }) => {
      if (code === OTHER_STUDY) toast(reason, true);
      this.#setHealth("closed");
      setTimeout(() => this.#connect(), RETRY_MS);
    };
  }

  async #decode(data) {
    const number = new Uint8Array(data)[0];
    const image = await createImageBitmap(new Blob([data.slice(1)])).catch(() => null);
    if (!image) return;
    this.images.get(number)?.close();
    this.images.set(number, image);
    this.dispatchEvent(new CustomEvent("image", { detail: number }));
  }

  async #receive(state) {
    const isNew = !state.status || state.status.stamp_ns !== this.state.status?.stamp_ns;
    if (isNew) this.#receivedAt = performance.now();
    this.state = state;
    this.#setHealth(isNew || this.health !== "silent" ? "live" : "silent");
    await Promise.all(this.#decoding.splice(0));
    this.#send({ ready: true, watching: this.isWatching && !document.hidden });
  }

  #setHealth(health) {
    this.health = health;
    this.dispatchEvent(new Event("state"));
  }
}

export const connection = new Connection();

/** The stages in which someone commands the arm. */
export const MOVING = ["running", "policy_driving"];
