// Keeps the page up to date, without losing what is open, focused or selected.

const pause = 1000 * Number(document.currentScript?.dataset.seconds);
const notice = /** @type {HTMLElement} */ (document.getElementById("live"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let shown = main.innerHTML;

/** @param {Element} element @returns {string | null | undefined} what it is known by in the next version */
const keyOf = (element) => element.getAttribute("href") ?? element.closest("[id]")?.id;

/** @param {HTMLElement} next */
function show(next) {
  const open = [...main.querySelectorAll("details[open]")].map((details) => details.id);
  const focused = main.contains(document.activeElement) && keyOf(/** @type {Element} */ (document.activeElement));
  const offsets = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  shown = next.innerHTML;
  main.replaceChildren(...next.childNodes);
  open.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  main.querySelectorAll(".scroll").forEach((box, place) => (box.scrollLeft = offsets[place] ?? 0));
  const stops = /** @type {NodeListOf<HTMLElement>} */ (main.querySelectorAll("a, summary, [tabindex]"));
  [...stops].find((stop) => keyOf(stop) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  if (!document.hidden && !String(getSelection())) {
    const text = await fetch(location.href).then((response) => response.text()).catch(() => "");
    const next = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    notice.textContent = next ? "" : "Not live: piecework ui has ended";
    if (next && next.innerHTML !== shown) show(next);
  }
  setTimeout(refresh, pause);
}

setTimeout(refresh, pause);
