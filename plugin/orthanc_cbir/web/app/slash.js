// Orthanc hides a trailing slash from plugins, so the browser has to add one that is missing.
// Until it has, relative addresses lead nowhere, which is why the page's files are named here.
if (location.pathname.endsWith("/app")) {
  location.replace(`app/${location.search}${location.hash}`);
} else {
  /** @param {string} tag @param {object} properties */
  const add = (tag, properties) => document.head.append(Object.assign(document.createElement(tag), properties));
  add("link", { rel: "icon", href: "icon.svg" });
  for (const name of ["base", "search", "viewer", "findings", "differential", "status", "takeaway", "cohort"]) add("link", { rel: "stylesheet", href: `styles/${name}.css`, blocking: "render" });
  add("link", { rel: "modulepreload", href: "main.js" });
  addEventListener("load", () => import("./main.js"));
}
