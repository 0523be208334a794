// @ts-check
// Shows who is signed in, or that nobody is and where to sign in again.

import { logins } from "./api.js";
import { byId, element, fill, notice } from "./dom.js";
import { retryFailed } from "./loading.js";
import { hasToken, onNewToken, ROOT, site } from "./login.js";
import { forgetPermissions, permissions } from "./permissions.js";

export function watchLogin() {
  const name = element("span.muted", { id: "user", title: "Signed in", hidden: true });
  const told = element("div", { id: "signed-out", role: "status", hidden: true });
  byId("show-status").before(name);
  byId("bar").append(told);

  const showName = async () => {
    const { User } = await permissions();
    Object.assign(name, { textContent: User ?? "", hidden: !User });
  };
  logins.addEventListener("ended", async () => {
    const { Explorer2 } = (await site()).Viewers;
    if (!Explorer2 || !told.hidden) return;
    const link = element("a", { href: new URL(Explorer2, ROOT), target: "_blank", rel: "noopener" }, "Sign in");
    fill(told, notice("warning", "You are not signed in. Sign in to Explorer 2 in another tab, and leave that open. This page then carries on, and keeps what you typed.", link)).hidden = false;
    name.hidden = true;
  });
  onNewToken(() => {
    forgetPermissions();
    showName();
    if (!told.hidden) retryFailed();
    told.hidden = true;
  });
  if (hasToken()) showName();
}
