// Shows, hides and sorts what the page already holds. It draws no chart and writes no HTML.
"use strict";
document.documentElement.classList.add("js");
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const [horizon, price, search, sort, list, tip] = ["horizon", "price", "search", "sort", "list", "tip"].map(byId);
const views = JSON.parse(document.querySelector("[data-views]").dataset.views); // each is [horizon, price rule]
const boxes = all("#cast input");
const fields = Object.entries({ horizon, price, search, sort }).filter(([, field]) => field);
const defaults = new Map(fields.map(([name, field]) => [name, field.tagName === "SELECT" ? (field.querySelector("[selected]") ?? field.options[0]).value : ""]));
const PAGE = 8, MOST_NAMED = 4;
let view = 0, shown = PAGE, section = "";

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const questions = all("#list > details").map((item) => {
  const name = item.querySelector("span").textContent;
  return { item, name, text: plain([name, ...all("p", item).map((line) => line.textContent)].join(" ")) };
});
const ORDERS = {
  miss: (a, b) => b.miss - a.miss,
  gap: (a, b) => b.gap - a.gap,
  date: (a, b) => (b.item.dataset.date ?? "").localeCompare(a.item.dataset.date ?? ""),
  name: (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }),
};

// A question's line has the prices that count in this view. They are read from its table.
function summarise(question) {
  const priced = all("tbody tr:not(.off)", question.item)
    .map((row) => ({ head: row.cells[0], cell: row.cells[view + 1] }))
    .filter(({ cell }) => !cell.querySelector("small") && cell.textContent.includes("%"))
    .map(({ head, cell }) => ({ head, text: cell.firstChild.data.trim(), p: parseFloat(cell.textContent.replace(/[<>]/, "")) }));
  const prices = priced.map(({ p }) => p), low = Math.min(...prices), high = Math.max(...prices), { y } = question.item.dataset;
  question.miss = prices.length && y ? prices.reduce((sum, p) => sum + Math.abs(p - 100 * y), 0) / prices.length : -1;
  question.gap = prices.length ? high - low : -1;
  const chips = priced.map(({ head, text }) =>
    Object.assign(document.createElement("span"), { className: head.className, textContent: `${head.textContent} ${text}` }));
  const told = prices.length > MOST_NAMED ? [`${prices.length} forecasts, from ${low}% to ${high}%`] : chips;
  question.item.querySelector("output").replaceChildren(...(prices.length ? told : ["Not scored"]));
}

function showQuestions() {
  if (!list) return;
  const wanted = plain(search.value).split(/\s+/);
  const found = questions.filter(({ text }) => wanted.every((word) => text.includes(word))).sort(ORDERS[sort.value]);
  const visible = found.slice(0, shown).map(({ item }) => item);
  for (const { item } of questions) item.hidden = !visible.includes(item);
  list.prepend(...visible);
  byId("more").hidden = found.length <= shown;
  byId("found").textContent = found.length ? `Showing ${visible.length} of ${found.length}` : "No question on this page matches";
  return visible;
}

// Not every horizon has every price rule, so the one just chosen wins.
function show(changed = horizon) {
  const fits = ([label, rule]) => [label === horizon.value, rule === price.value];
  view = views.findIndex((one) => fits(one).every(Boolean));
  if (view < 0) view = views.findIndex((one) => fits(one)[changed === price ? 1 : 0]);
  [horizon.value, price.value] = views[view];
  for (const part of all("[data-view]")) part.hidden = Number(part.dataset.view) !== view;
  for (const part of all("[data-rule]")) part.hidden = part.dataset.rule !== price.value;
  for (const part of all("[data-who]")) {
    part.classList.toggle("off", part.dataset.who.split(" ").some((place) => boxes[place]?.checked === false));
  }
  const isLead = horizon.value === defaults.get("horizon") && price.value === defaults.get("price");
  byId("elsewhere")?.toggleAttribute("hidden", isLead);
  byId("priced")?.replaceChildren(`Chance given, ${horizon.selectedOptions[0].textContent}`.replace(", as given", ""));
  questions.forEach(summarise);
  showQuestions();
}

// The address holds the choice, such as #lean&horizon=7d&hide=Manifold.
function writeAddress() {
  const choice = new URLSearchParams(fields.filter(([name, { value }]) => value !== defaults.get(name)).map(([name, { value }]) => [name, value]));
  for (const box of boxes) if (!box.checked) choice.append("hide", box.value);
  const address = (name) => "#" + [name, choice.toString()].filter(Boolean).join("&");
  for (const link of all("nav a")) link.href = address((link.dataset.section ??= link.hash.slice(1)));
  if (address(section) !== (location.hash || "#")) history.replaceState(null, "", address(section));
}

function readAddress() {
  const choice = new URLSearchParams(location.hash.slice(1));
  for (const [name, field] of fields) {
    field.value = choice.get(name) ?? defaults.get(name);
    if (field.selectedIndex < 0) field.value = defaults.get(name);
  }
  for (const box of boxes) box.checked = !choice.getAll("hide").includes(box.value);
  section = all("section").find(({ id }) => choice.get(id) === "")?.id ?? "";
  show();
  writeAddress();
  if (section) goTo(byId(section));
}

function goTo(part) {
  part.tabIndex = -1;
  part.focus({ preventScroll: true });
  (part.id === "findings" ? document.body : part).scrollIntoView();
}

document.querySelector(".controls").addEventListener("change", ({ target }) => {
  const reading = byId(document.querySelector("nav [aria-current]")?.dataset.section), top = reading?.getBoundingClientRect().top;
  show(target);
  writeAddress();
  if (reading && scrollY) scrollBy(0, reading.getBoundingClientRect().top - top);
});
byId("everyone")?.addEventListener("click", () => {
  const checked = !boxes.every((box) => box.checked);
  for (const box of boxes) box.checked = checked;
  show();
  writeAddress();
});
for (const field of [search, sort]) {
  field?.addEventListener("input", () => {
    [shown, section] = [PAGE, "questions"];
    showQuestions();
    writeAddress();
  });
}
byId("more")?.addEventListener("click", () => {
  const first = shown;
  shown += 5 * PAGE;
  showQuestions()[first].firstChild.focus();
});
for (const link of all("nav a")) link.addEventListener("click", () => link.hash === location.hash && goTo(byId(link.dataset.section)));
addEventListener("hashchange", readAddress);

// Values on hover or tap, and with the arrow keys in a chart that has the focus.
let told = null;
function tell(mark, x) {
  told?.classList.remove("told");
  tip.hidden = !(told = mark);
  if (!mark) return;
  mark.classList.add("told");
  tip.textContent = mark.dataset.tip;
  const box = placeOf(mark), left = (x ?? box.left + box.width / 2) - tip.offsetWidth / 2;
  tip.style.left = `${Math.max(4, Math.min(left, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(4, box.top - tip.offsetHeight - 6)}px`;
}
const placeOf = (mark) => (mark instanceof SVGElement ? mark.firstChild : mark).getBoundingClientRect();
const marksIn = (chart) => all("[data-tip]", chart).filter((mark) => !mark.closest(".off, details:not([open])"));
function point({ target, clientX, clientY }) {
  const chart = target.closest?.(".panel > svg");
  if (!chart) return tell(target.closest?.("[data-tip]"), clientX);
  const distance = (mark) => Math.hypot(placeOf(mark).x + 3 - clientX, placeOf(mark).y + 3 - clientY);
  tell(marksIn(chart).sort((a, b) => distance(a) - distance(b))[0]);
}
addEventListener("pointermove", point);
addEventListener("click", point);
addEventListener("focusout", () => tell(null));
addEventListener("keydown", (event) => {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (event.key === "Escape") tell(null);
  if (!step || !event.target.matches(".plot, .panel > svg")) return;
  const marks = marksIn(event.target), place = marks.indexOf(told);
  tell(marks.at(place < 0 ? Math.min(step, 0) : (place + step) % marks.length));
  event.preventDefault();
});

function markSection() {
  const current = all("section").findLast((part) => part.getBoundingClientRect().top < innerHeight / 3)?.id ?? "findings";
  for (const link of all("nav a")) link.ariaCurrent = link.dataset.section === current ? "location" : null;
}
addEventListener("scroll", () => { tell(null); markSection(); }, { passive: true });
byId("cast").open = matchMedia("(min-width: 70rem)").matches;
readAddress();
markSection();
