// Says the next set-up aloud, and whatever needs the operator's attention.

import { h, humanize } from "./dom.js";
import { connection } from "./connection.js";

// A voice that is not local would send the text to its vendor.
const localVoice = () => {
  const voices = (window.speechSynthesis?.getVoices() ?? []).filter((voice) => voice.localService);
  return voices.find((voice) => voice.lang.startsWith("en")) ?? voices[0];
};

function announcement({ session, prompt, fault, ending }) {
  if (fault) return `The arm stopped because ${fault}`;
  if (prompt.problem) return prompt.problem.split(/\.\s/)[0];
  if (ending) return ending.kind === "complete" ? "All done." : "Stopped.";
  if (session.script && prompt.stage === "running") return session.script;
  if (prompt.stage === "deciding") return session.activity === "collect" ? `Flawed: ${session.result.text}. Keep or redo?` : `Did it succeed? ${session.success}`.trim();
  if (session.activity === "correct" && prompt.stage === "running") return "You drive.";
  if (prompt.stage === "policy_driving") return "The policy drives.";
  if (prompt.stage !== "ready") return "";
  if (session.is_repeat) return `The same scene again, for ${session.code}. ${session.set_up}`.trim();
  const changes = session.changes.map((name) => `Change the ${name} to ${session.tags[name]}. `).join("");
  return `${changes}${session.set_up} Number ${session.done + 1}: ${session.instruction}.`.trim();
}

export function speechSwitch(signal) {
  const box = h("input", { type: "checkbox", checked: localStorage.speaks !== "no" });
  const [note, label] = [h("span.note"), h("label")];
  let said = "";
  box.addEventListener("change", () => {
    [localStorage.speaks, said] = [box.checked ? "yes" : "no", ""];
    window.speechSynthesis?.cancel();
  });
  connection.addEventListener("state", () => {
    const voice = localVoice();
    note.textContent = voice ? "" : " (no voice installed)";
    if (!(voice && box.checked && connection.mayCommand) || connection.state.setup.is_automatic) return;
    const text = humanize(announcement(connection.state.status));
    if (text && text !== said) {
      speechSynthesis.cancel();
      speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(text), { voice }));
    }
    said = text;
  }, { signal });
  label.append(box, " Speak", note);
  return label;
}
