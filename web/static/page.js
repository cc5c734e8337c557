// A user's page as carousels, with the reasons for each shelf and card.

import { bars } from "./charts.js";
import { choice, field, html, moment, note, panel, percent, signed, table, tag } from "./parts.js";
import { call } from "./service.js";

const DEMO_ACTION = "play";

const hue = (text) => [...text].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 360, 7) * 47;
const nameOf = (item) => item.title ?? item.item;
const reasonBars = (reasons) =>
  bars(reasons.map((one) => [one.feature, one.contribution]), signed, { ifEmpty: "No weight set it apart." });

function explanation({ title, receipt }, item) {
  const seed = Object.entries(receipt.seed).map((pair) => pair.join(": ")).join(", ");
  const rules = Object.entries({ ...receipt.rules, ...receipt.arms }).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  return [
    panel("Why this item", html("h3", {}, nameOf(item)),
      html("p", {}, item.sources.map((one) => tag(one)), item.pinned && tag("pinned", "warn"),
        item.explored && tag("placed by exploration", "warn"), item.actions.map((one) => tag(one, "good"))),
      reasonBars(item.reasons), note("Expected reward, against the average candidate.")),
    seed && panel("Why this seed", html("h3", {}, seed),
      note(receipt.propensity == null ? "The request named it." : `It had a chance of ${percent(receipt.propensity)}.`),
      reasonBars(receipt.seed_reasons)),
    panel("Rules applied", html("h3", {}, title), table(["rule", "value"], rules, "None.")),
  ];
}

function card(item, onclick) {
  const name = nameOf(item);
  const cover = html("span", { class: "cover", "aria-hidden": "true", style: { "--hue": hue(item.item) } }, [...name][0]);
  return html("button", { class: "card", title: name, onclick }, cover, html("span", { class: "name" }, name),
    html("small", {}, item.explored ? "exploring" : item.sources.join(", ")));
}

function contextOf(form, types) {
  const typed = Object.entries(types).map(([name, type]) => [name, form.get(`context.${name}`).trim(), type]);
  return Object.fromEntries(typed.filter(([, text]) => text).map(([name, text, type]) =>
    [name, type === "category" ? text.split("|") : text]));
}

export async function pageView(root, status) {
  const types = { ...(await call("v1/declared")).context_fields, hour: "number" };
  const shelves = html("div", { class: "shelves" });
  const why = html("aside");
  const hint = note();
  let [latest, isEmpty] = [0, false];

  const explain = (...subject) => why.replaceChildren(...explanation(...subject).filter(Boolean));
  const attempt = (work) => async (event) => {
    event?.preventDefault();
    await work().catch((error) => shelves.replaceChildren(html("p", { class: "notice bad", role: "alert" }, error.message)));
  };

  function draw(shown, onPlay) {
    isEmpty = !shown.length;
    shelves.replaceChildren(...shown.map((shelf) => html("section", { class: "shelf" },
      html("h2", {}, shelf.title, tag(shelf.receipt.template)),
      shelf.why_not && html("p", { class: "notice" }, shelf.why_not),
      html("div", { class: "carousel" }, shelf.receipt.items.map((item) => card(item, attempt(async () => {
        await onPlay?.(shelf.receipt, item);
        explain(shelf, item);
      })))))));
    if (isEmpty) shelves.append(panel("No shelf can be filled yet", note("Import a catalogue, or try another user.")));
    if (isEmpty) why.replaceChildren();
    else explain(shown[0], shown[0].receipt.items[0]);
  }

  async function play({ decision, user }, { item }) {
    const events = [{ type: "impression" }, { type: "interaction", action: DEMO_ACTION, item }];
    await call("v1/events?wait=true", events.map((event) => ({ ...event, decision, user })));
    await preview();
  }

  async function preview() {
    const [values, turn] = [new FormData(form), ++latest];
    const texts = ["user", "page", "why_not"].map((name) => [name, values.get(name)?.trim() || null]);
    const answer = await call("v1/preview", { ...Object.fromEntries(texts), context: contextOf(values, types) });
    if (turn !== latest) return;
    hint.textContent = answer.logged
      ? "Click a card to play it, and the page changes. The other listeners are simulated."
      : "Click a card to see why it is there. A preview teaches the model nothing.";
    draw(answer.shelves, answer.logged ? play : null);
  }

  async function showReceipt() {
    const { decision, user } = Object.fromEntries([...new FormData(lookUp)].map(([name, text]) => [name, text.trim()]));
    const receipt = await call(`v1/decisions/${encodeURIComponent(decision)}?${new URLSearchParams(user ? { user } : {})}`);
    hint.textContent = `Served to ${receipt.user ?? "a visitor"} at ${moment(receipt.time)}. Its window is ${receipt.status}.`;
    latest++;
    draw([{ title: receipt.decision, receipt }]);
  }

  const input = (name, more) => html("input", { name, autocomplete: "off", ...more });
  const form = html("form", { class: "controls", onsubmit: attempt(preview) },
    field("User", input("user", { value: "visitor" })),
    status.pages.length > 1 && field("Page", choice("page", status.pages)),
    Object.keys(types).map((name) => field(name, input(`context.${name}`, { placeholder: "any" }))),
    field("Why not", input("why_not", { placeholder: "an id or a title" })),
    html("button", {}, "Show"));
  const lookUp = html("form", { class: "controls", onsubmit: attempt(showReceipt) },
    field("Decision", input("decision", { required: "" })),
    field("Whose", input("user", { placeholder: "optional" })),
    html("button", {}, "Look up"));

  root.append(form, hint, html("div", { class: "page" }, shelves, why), panel("The receipt of a served shelf", lookUp));
  await attempt(preview)();
  return async () => isEmpty && attempt(preview)();
}
