const root = new URL("../../", import.meta.url);
const message = document.querySelector("#message");
const address = new URLSearchParams(location.search);
const KEYS = ["Instance", "Series", "Study", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "AccessionNumber"];

function card(result) {
  const { Modality, StudyDescription } = result.Tags;
  const link = Object.assign(document.createElement("a"), { href: new URL(result.Links.Explorer, root) });
  const picture = Object.assign(new Image(), { alt: "", loading: "lazy" });
  picture.src = new URL(result.Links.Thumbnail, root);
  link.append(picture, `${Modality} ${StudyDescription} · ${result.Similarity.toFixed(2)}`);
  const item = document.createElement("li");
  item.append(link);
  return item;
}

async function show() {
  const key = KEYS.find((name) => address.has(name));
  if (!key) throw new Error("Open this page with “Find similar cases” in Orthanc Explorer.");
  const body = JSON.stringify({ Like: [{ [key]: address.get(key) }] });
  const answer = await (await fetch(new URL("cbir/search", root), { method: "POST", body })).json();
  if (answer.Error) throw new Error(answer.Message);
  const images = answer.Query.Like[0].Images;
  const src = new URL(`${images[images.length >> 1].Thumbnail}&size=800`, root);
  Object.assign(document.querySelector("#query"), { src, hidden: false });
  document.querySelector("#results").append(...answer.Results.map(card));
  message.textContent = answer.Results.length ? "" : "There is no other case of this modality.";
}

show().catch((error) => (message.textContent = error.message));
