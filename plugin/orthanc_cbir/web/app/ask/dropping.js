// Files and folders that the reader picks, pastes or drops.

import { byId } from "../dom.js";
import { MOST_FILES } from "./uploads.js";

/**
 * @param {(files: File[] | Promise<File[]>, how: { adds: boolean, fromFolder: boolean }) => void} take
 * @param {() => boolean} hasExamples
 */
export function watchForFiles(take, hasExamples) {
  const zones = byId("drop");
  let adds = false;
  for (const [id, picker] of [["open-file", "file"], ["welcome-file", "file"], ["add-file", "file"], ["welcome-folder", "folder"]]) {
    byId(id).onclick = () => {
      adds = id === "add-file";
      byId(picker).click();
    };
  }
  for (const id of ["file", "folder"]) {
    const picker = /** @type {HTMLInputElement} */ (byId(id));
    picker.onchange = () => {
      const fromFolder = id === "folder";
      take([...(picker.files ?? [])].filter((file) => !fromFolder || !isHidden(file)), { adds, fromFolder });
      picker.value = "";
    };
  }
  addEventListener("paste", (event) => {
    if (!event.clipboardData?.files.length) return;
    const { files, types } = event.clipboardData;
    // A word processor puts a picture of copied text beside the text.
    if (types.includes("text/plain") && event.target instanceof Element && event.target.closest("input, textarea")) return;
    event.preventDefault();
    take([...files], { adds: false, fromFolder: false });
  });
  addEventListener("dragenter", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    zones.hidden = false;
    zones.lastElementChild?.toggleAttribute("hidden", !hasExamples());
    for (const zone of zones.children) zone.classList.toggle("aimed", zone === event.target);
  });
  addEventListener("dragleave", (event) => {
    if (!zones.contains(/** @type {Node | null} */ (event.relatedTarget))) zones.hidden = true;
  });
  addEventListener("drop", (event) => {
    zones.hidden = true;
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    const entries = [...event.dataTransfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
    const fromFolder = entries.some((entry) => entry.isDirectory);
    take(fromFolder ? filesIn(entries) : [...event.dataTransfer.files], { adds: event.target instanceof HTMLElement && Boolean(event.target.dataset.adds), fromFolder });
  });
}

/** @param {{ name: string }} entry */
const isHidden = ({ name }) => name.startsWith(".");

/**
 * The files at any depth. It stops soon after there are more than a search takes.
 * @param {FileSystemEntry[]} entries
 * @param {File[]} found
 */
async function filesIn(entries, found = []) {
  for (const entry of entries.filter((each) => !isHidden(each))) {
    if (found.length > MOST_FILES) break;
    if (entry.isFile) {
      found.push(await new Promise((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject)));
      continue;
    }
    // A folder is listed some entries at a time.
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    for (let some; found.length <= MOST_FILES && (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) await filesIn(some, found);
  }
  return found;
}
