// Orthanc hides a trailing slash from plugins, so the browser has to add one that is missing.
if (location.pathname.endsWith("/app")) {
  location.replace(`app/${location.search}${location.hash}`);
}
