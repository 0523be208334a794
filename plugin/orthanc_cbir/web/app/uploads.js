// Files from outside the archive. They live in this tab's memory, and the address only names them.

import { byId } from "./dom.js";

// In base64 this stays under what a request may hold.
const MOST_BYTES = 90 << 20;
const held = new Map();

/** { name, base64 }, or nothing once the page has been reloaded. */
export const upload = (id) => held.get(id);

export async function hold(file) {
  if (!file.size) throw new Error(`${file.name} is empty, or is a folder.`);
  if (file.size > MOST_BYTES) throw new Error(`${file.name} is over ${MOST_BYTES >> 20} MB. Send it to Orthanc, and search from there.`);
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  const id = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  held.set(id, { name: file.name, base64: url.slice(url.lastIndexOf(",") + 1) });
  return id;
}

/** Calls `take(files, adds)` for files that are picked, pasted or dropped. */
export function watchForFiles(take, hasExamples) {
  const [picker, zones] = [byId("file"), byId("drop")];
  for (const id of ["open-file", "welcome-file", "add-file"]) {
    byId(id).onclick = () => {
      picker.dataset.adds = id === "add-file" ? "yes" : "";
      picker.click();
    };
  }
  picker.onchange = () => {
    take([...picker.files], Boolean(picker.dataset.adds));
    picker.value = "";
  };
  addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // A word processor puts a picture of copied text beside the text.
    if (!files.length || (types.includes("text/plain") && event.target.closest?.("input, textarea"))) return;
    event.preventDefault();
    take([...files], false);
  });
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zones.hidden = false;
    zones.lastElementChild.hidden = !hasExamples();
    for (const zone of zones.children) zone.classList.toggle("aimed", zone === event.target);
  });
  addEventListener("dragleave", (event) => {
    if (!zones.contains(event.relatedTarget)) zones.hidden = true;
  });
  addEventListener("drop", (event) => {
    zones.hidden = true;
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    take([...event.dataTransfer.files], Boolean(event.target.dataset?.adds));
  });
}
