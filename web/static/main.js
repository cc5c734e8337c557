// Keeps the alarms and the chosen view up to date. A view fills its root, and returns what refreshes it.

import { experimentsView } from "./experiments.js";
import { learningView } from "./learning.js";
import { pageView } from "./page.js";
import { html, moment, whole } from "./parts.js";
import { call, NeedsToken, rememberToken } from "./service.js";
import { streamsView } from "./streams.js";

const VIEWS = new Map([["#page", pageView], ["#learning", learningView], ["#streams", streamsView], ["#experiments", experimentsView]]);
const REFRESH_MS = 1500;
const [health, notices, signIn, view] = ["health", "notices", "sign-in", "view"].map((id) => document.getElementById(id));
let shown = {};
let queue = Promise.resolve();

function announce(state, tone, messages) {
  Object.assign(health, { textContent: state, className: `tag ${tone}` });
  if (notices.textContent === messages.map(([text]) => text).join("")) return;
  notices.replaceChildren(...messages.map(([text, kind]) => html("p", { class: `notice ${kind}` }, text)));
}

function announceStatus({ status, alarms, controls, stats }) {
  const messages = [
    ...alarms.map((one) => [`${[one.alarm, one.template].filter(Boolean).join(" of ")}, since ${moment(one.since)}: ${one.message}`, "bad"]),
    ...(controls.paused_since ? [[`Learning has been paused since ${moment(controls.paused_since)}.`, "warn"]] : []),
    ...controls.undone.map((one) => [`Undone: from ${moment(one.start)} to ${moment(one.end)}.`, ""]),
  ];
  const state = alarms.length ? `${alarms.length} alarm${alarms.length > 1 ? "s" : ""}` : status;
  announce(`${state} · ${whole(stats.ledger.received)} events`, alarms.length ? "bad" : status === "ready" ? "good" : "warn", messages);
}

async function refresh() {
  const name = VIEWS.has(location.hash) ? location.hash : "#page";
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === name);
  try {
    const status = await call("v1/status");
    signIn.hidden = true;
    if (shown.name !== name) {
      const root = html("div");
      shown = { name, refresh: await VIEWS.get(name)(root, status) };
      view.replaceChildren(root);
    }
    await shown.refresh(status);
    announceStatus(status);
  } catch (error) {
    signIn.hidden = !(error instanceof NeedsToken);
    const text = error instanceof TypeError ? "The worker does not answer; what you see may be old." : error.message;
    announce(signIn.hidden ? "no answer" : "locked", "warn", text ? [[text, "bad"]] : []);
  }
}

const refreshInTurn = () => (queue = queue.then(refresh));

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  rememberToken(signIn.elements.token.value.trim());
  signIn.reset();
  refreshInTurn();
});
addEventListener("hashchange", refreshInTurn);

for (let isFirst = true; ; isFirst = false) {
  // A redraw would drop the text that someone is copying.
  if (isFirst || (!document.hidden && getSelection().type !== "Range")) await refreshInTurn();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
