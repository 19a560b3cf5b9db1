// Plays an episode, with all cameras and joint traces in sync.

import { getImage } from "./api.js";
import { paint } from "./cameras.js";
import { button, fill, h, isTyping, warning } from "./dom.js";
import { traces } from "./traces.js";

const STEP_S = 0.1;

const rowAt = (times, time) => Math.max(0, times.findLastIndex((each) => each <= time + 1e-6));

/** `path` is the route that `video` came from. `onEnd` is called whenever its last frame has been drawn. */
export function player(path, video, signal, onEnd) {
  const views = video.frames.filter((each) => each.timesS.length).map((each) => ({ ...each, canvas: h("canvas", { width: 4, height: 3 }) }));
  const curves = video.states && traces(video, seek);
  const slider = h("input", { type: "range", max: video.durationS, step: "any", value: 0, "aria-label": "Time", oninput: () => seek(slider.valueAsNumber) });
  const [clock, problem, toggle] = [h("output"), h("div"), button("", null, () => play(!isPlaying))];
  let [time, isPlaying, isLoading, shownTime, lastMs] = [0, false, false, null, null];

  function play(wanted) {
    if (wanted && time >= video.durationS) time = 0;
    isPlaying = wanted;
    fill(toggle, isPlaying ? "❚❚ Pause" : "▶ Play", h("kbd", "k"));
  }

  function seek(wanted) {
    time = Math.max(0, Math.min(video.durationS, wanted));
    play(false);
  }

  // Draws only when every camera's image has loaded, so a slow server causes skipped frames.
  async function show(instant) {
    const rows = views.map((view) => rowAt(view.timesS, instant));
    const images = await Promise.all(views.map((view, number) =>
      rows[number] !== view.row && getImage(`${path}/frame`, { camera: view.camera, row: rows[number] })));
    images.forEach((image, number) => {
      if (!image) return;
      paint(views[number].canvas, image);
      image.close();
      views[number].row = views[number].canvas.dataset.row = rows[number];
    });
    curves?.moveTo(instant);
    slider.value = instant;
    clock.textContent = `${instant.toFixed(1)} / ${video.durationS.toFixed(1)} s`;
    if (instant >= video.durationS) onEnd?.();
  }

  function tick(nowMs) {
    if (signal.aborted) return;
    if (isPlaying) time = Math.min(video.durationS, time + (nowMs - (lastMs ?? nowMs)) / 1000);
    if (isPlaying && time >= video.durationS) play(false);
    lastMs = nowMs;
    if (!isLoading && time !== shownTime) {
      [isLoading, shownTime] = [true, time];
      show(time).catch((error) => { fill(problem, warning(error.message)); play(false); }).finally(() => (isLoading = false));
    }
    requestAnimationFrame(tick);
  }

  addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -STEP_S, ArrowRight: STEP_S }[event.key];
    if (isTyping(event) || !(step || event.key === "k")) return;
    event.preventDefault();
    step ? seek(time + step) : play(!isPlaying);
  }, { signal });
  play(true);
  requestAnimationFrame(tick);

  const figure = ({ camera, canvas }) =>
    h(camera === video.camera ? "figure.camera.policy-view" : "figure.camera",
      h("figcaption", camera, camera === video.camera && h("strong", "◉ The policy's view")), h(".image", canvas));
  return h(".player", h(".views", views.map(figure)), problem, h(".transport", toggle, slider, clock), curves?.element);
}
