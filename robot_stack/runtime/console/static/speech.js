// Says the next set-up aloud, and whatever needs the operator's attention.

import { h, words } from "./dom.js";
import { link } from "./link.js";

// Other voices would send the text to their makers.
const localVoice = () => {
  const voices = (window.speechSynthesis?.getVoices() ?? []).filter((voice) => voice.localService);
  return voices.find((voice) => voice.lang.startsWith("en")) ?? voices[0];
};

function announcement({ session, prompt, fault }) {
  if (fault) return `The arm stopped because ${fault}`;
  if (prompt.problem) return prompt.problem.split(/\.\s/)[0];
  if (prompt.stage === "done") return "All done.";
  if (prompt.stage === "deciding") return session.activity === "collect" ? `Flawed: ${session.result.text}. Keep or redo?` : "Did it succeed?";
  if (prompt.stage !== "ready") return "";
  if (session.is_repeat) return `The same scene again, for ${session.code}.`;
  const changes = session.changes.map((name) => `Change the ${name} to ${session.tags[name]}. `).join("");
  return `${changes}Number ${session.done + 1}: ${session.instruction}. ${session.camera} camera.`;
}

export function speechSwitch(signal) {
  const box = h("input", { type: "checkbox", checked: localStorage.speaks !== "no" });
  const [note, label] = [h("span.note"), h("label")];
  let said = "";
  box.addEventListener("change", () => {
    [localStorage.speaks, said] = [box.checked ? "yes" : "no", ""];
    window.speechSynthesis?.cancel();
  });
  link.addEventListener("state", () => {
    const voice = localVoice();
    note.textContent = voice ? "" : " (no voice installed)";
    if (!(voice && box.checked && link.mayCommand) || link.state.setup.is_automatic) return;
    const text = words(announcement(link.state.status));
    if (text && text !== said) {
      speechSynthesis.cancel();
      speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(text), { voice }));
    }
    said = text;
  }, { signal });
  label.append(box, " Speak", note);
  return label;
}
