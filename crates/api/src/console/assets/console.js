// What the console's pages cannot do on the server: local times, live parts and uploads.

const REFRESH_MS = 5000;
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const $ = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Times

const pageLanguage = document.documentElement.lang;
const locale = navigator.languages.find((tag) => tag.startsWith(pageLanguage.slice(0, 2))) ?? pageLanguage;

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString(locale, { dateStyle: "full", timeStyle: "long" });
    time.textContent = date.toLocaleString(locale, {
      year: date.getFullYear() === new Date().getFullYear() ? undefined : "numeric",
      month: "short",
      day: "numeric",
      hour: "numeric",
      minute: "2-digit",
      second: "seconds" in time.dataset ? "2-digit" : undefined,
    });
  }
  for (const each of root.querySelectorAll("[data-zone]")) each[each.name ? "value" : "textContent"] = zone;
  return root;
}

// Live parts

// Changes only what differs, so that the focus, a selection and an open detail stay. A button or a
// link that has become another is replaced, or a key press meant for the old one would reach it.
function patch(old, fresh) {
  const differs = (name) => old.getAttribute?.(name) !== fresh.getAttribute?.(name);
  if (old.nodeName !== fresh.nodeName || ["href", "action", "value"].some(differs)) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || !differs(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  olds.forEach((child, at) => (freshes[at] ? patch(child, freshes[at]) : child.remove()));
  old.append(...freshes.slice(olds.length));
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "Ritmo-Live": "1" }, signal: AbortSignal.timeout(30000) });
  if (response.status >= 500) throw new Error(response.statusText);
  // The key has been revoked, the thing shown is gone, or an outage is over.
  if (response.redirected || !response.ok || document.querySelector("[data-retry]")) return location.reload();
  const page = localize(parse(await response.text()));
  for (const part of document.querySelectorAll("[data-live]")) patch(part, page.getElementById(part.id));
}

async function keepLive() {
  const [toggle, offline] = [$("live"), $("offline")];
  if (toggle) {
    toggle.hidden = false;
    toggle.onclick = () => (toggle.ariaPressed = String(toggle.ariaPressed !== "true"));
  }
  for (;;) {
    await new Promise((wake) => {
      setTimeout(wake, REFRESH_MS);
      document.onvisibilitychange = wake;
    });
    if (document.hidden || toggle?.ariaPressed === "false") continue;
    offline.hidden = await refresh().then(() => true, () => !toggle);
  }
}

// Uploads

const uploads = new Map();

function note(outlet, tone, text) {
  outlet.replaceChildren(Object.assign(document.createElement("p"), { className: `note ${tone}`, textContent: text }));
}

function clear(outlet) {
  uploads.get(outlet)?.abort();
  outlet?.replaceChildren();
}

// Posts the form's file, with its fields in the address, and shows the answer.
async function upload(form, address, outlet, submitter) {
  const [file] = form.querySelector("[type=file]").files;
  const fields = new URLSearchParams(new FormData(form, submitter));
  fields.set("file", file.name);
  clear(outlet);
  const { signal } = uploads.set(outlet, new AbortController()).get(outlet);
  // A request that changes something runs to its end on the server, so its answer must be heard.
  if (submitter?.hasAttribute("formaction")) uploads.delete(outlet);
  note(outlet, "busy working", outlet.dataset.busy);
  try {
    const headers = { "Content-Type": "application/octet-stream" };
    const response = await fetch(`${address}?${fields}`, { method: "POST", headers, body: file, signal });
    if (response.headers.has("Ritmo-Go")) return location.assign(response.headers.get("Ritmo-Go"));
    // An ingress that refuses a large file answers with a page of its own.
    const part = parse(await response.text()).body;
    if (!response.ok && !part.querySelector("[role=alert]")) throw new Error(response.statusText);
    outlet.replaceChildren(...localize(part).childNodes);
  } catch {
    if (!signal.aborted) note(outlet, "bad", outlet.dataset.failed);
  }
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const outlet = $(submitter?.dataset.upload ?? form.dataset.upload);
  if (!outlet) return;
  event.preventDefault();
  const file = form.querySelector("[type=file]");
  if (!file.files.length) return file.click();
  const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const done = upload(form, address, outlet, submitter);
  outlet.focus();
  await done;
  outlet.scrollIntoView({ block: "nearest" });
});

// A preview holds only for the form that it was made from.
document.addEventListener("input", ({ target }) => clear($(target.form?.dataset.upload)));

document.addEventListener("change", async ({ target }) => {
  const { form } = target;
  if ("all" in target.dataset) for (const box of form.querySelectorAll("[name=id]")) box.checked = target.checked;
  const step = target.closest("[data-reads]");
  if (!step || !form.querySelector("[type=file]").files.length || !form.elements.account.reportValidity()) return;
  if (target.name === "account" && $("title")) return;
  await upload(form, step.dataset.reads, $(step.dataset.into));
  if (!target.isConnected) $(target.id)?.focus();
});

document.addEventListener("click", async ({ target }) => {
  const { insert, copy, done } = target.dataset;
  if (insert) {
    const text = $("text");
    text.setRangeText(insert, text.selectionStart, text.selectionEnd, "end");
    text.dispatchEvent(new Event("input", { bubbles: true }));
    text.focus();
  } else if (copy) {
    getSelection().selectAllChildren($(copy));
    await navigator.clipboard.writeText($(copy).textContent).then(() => (target.textContent = done), () => {});
  }
});

// A refused form shows the reason at the field that it is about.
const refusal = document.querySelector("main > [data-field]");
const faulty = refusal && $(refusal.dataset.field);
if (faulty?.closest(".field")) {
  faulty.closest(".field").append(refusal);
  refusal.id = "refusal";
  faulty.ariaInvalid = "true";
  faulty.setAttribute("aria-describedby", refusal.id);
  faulty.focus();
}

localize(document);
for (const button of document.querySelectorAll("[data-copy]")) button.hidden = !navigator.clipboard;
// A reload must not post a form again, nor show a new key twice.
history.replaceState(null, "");
addEventListener("pagehide", () => $("secret")?.replaceChildren());
if (document.querySelector("[data-live], [data-retry]")) keepLive();
