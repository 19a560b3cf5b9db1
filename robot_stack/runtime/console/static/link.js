// The page's line to the running session. It raises "state" and "image", and reconnects by itself.

const RETRY_MS = 700;
const SILENT_MS = 2500;

class Link extends EventTarget {
  /** The server's latest word: run, setup, status, spots and inControl. */
  state = {};
  /** "starting", "live", "silent" or "closed". */
  health = "starting";
  images = new Map();
  isWatching = false;
  #socket;
  #decoding = [];
  #heardAt = performance.now();

  constructor() {
    super();
    sessionStorage.tab ??= String(Math.random());
    this.#connect();
    setInterval(() => {
      if (this.health === "live" && this.state.status && performance.now() - this.#heardAt > SILENT_MS) this.#announce("silent");
    }, 250);
  }

  get mayCommand() {
    return this.health === "live" && Boolean(this.state.inControl && this.state.status);
  }

  command(content) {
    const { stamp_ns, turn } = this.state.status ?? {};
    this.#send({ command: { ...content, stamp_ns, turn } });
  }

  claim() {
    this.#send({ claim: true });
  }

  #send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #connect() {
    this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/_api/live`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => this.#send({ tab: sessionStorage.tab, ready: true, watching: this.isWatching });
    this.#socket.onmessage = ({ data }) => {
      if (typeof data === "string") this.#take(JSON.parse(data));
      else this.#decoding.push(this.#decode(data));
    };
    this.#socket.onclose = () => {
      this.#announce("closed");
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

  async #take(state) {
    const isNews = !state.status || state.status.stamp_ns !== this.state.status?.stamp_ns;
    if (isNews) this.#heardAt = performance.now();
    this.state = state;
    this.#announce(isNews || this.health !== "silent" ? "live" : "silent");
    await Promise.all(this.#decoding.splice(0));
    this.#send({ ready: true, watching: this.isWatching && !document.hidden });
  }

  #announce(health) {
    this.health = health;
    this.dispatchEvent(new Event("state"));
  }
}

export const link = new Link();
