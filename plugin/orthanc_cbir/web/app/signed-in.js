// Shows who is signed in. While they are not, the page is hidden, and if another user signs in it starts afresh.

import { signedOut } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { retryFailed } from "./loading.js";
import { checkLogin, forgetGiven, givenToken, hasToken, logins, ROOT, site } from "./login.js";
import { forgetPermissions, permissions } from "./permissions.js";

const CHECK_EVERY_MS = 20_000;

export function watchLogin() {
  const name = element("span.muted", { id: "user", title: "Signed in", hidden: true });
  const cover = element("dialog", { id: "signed-out", ariaLabel: "Not signed in" });
  byId("show-status").before(name);
  document.body.append(cover);
  const isCovered = () => document.body.classList.contains("signed-out");
  cover.onclose = () => isCovered() && cover.showModal();

  const showName = async () => {
    const { User } = await permissions();
    Object.assign(name, { textContent: User ?? "", hidden: !User });
  };
  logins.addEventListener("ended", async () => {
    const { Explorer2 } = (await site()).Viewers;
    if (isCovered()) return;
    document.body.classList.add("signed-out");
    const told = givenToken() ? signedOut(givenToken()).message : "You are not signed in.";
    fill(cover,
      element("p", {}, told),
      Explorer2 && element("p", {}, "Sign in to Explorer 2 in another tab, and leave that open. If you are the same user, this page then carries on, and keeps what you typed."),
      Explorer2 && element("a", { href: new URL(Explorer2, ROOT), target: "_blank", rel: "noopener" }, "Sign in")).showModal();
  });
  logins.addEventListener("held", () => {
    if (!isCovered()) return;
    document.body.classList.remove("signed-out");
    cover.close();
    forgetPermissions();
    showName();
    retryFailed();
  });
  logins.addEventListener("replaced", startAfresh, { once: true });

  // A failed check is told by the next request. Explorer 2 writes to the storage as it signs in or out.
  const check = () => checkLogin().catch(() => null);
  addEventListener("storage", check);
  document.addEventListener("visibilitychange", () => document.hidden || check());
  setInterval(() => document.hidden || check(), CHECK_EVERY_MS);
  if (hasToken()) showName();
}

/** Drops the last user's question, results and unsaved words. */
function startAfresh() {
  document.body.hidden = true;
  forgetGiven();
  addEventListener("beforeunload", (event) => event.stopImmediatePropagation(), { capture: true });
  // The back button could bring this very page back.
  addEventListener("pageshow", () => location.replace(location.pathname));
  location.replace(location.pathname);
}
