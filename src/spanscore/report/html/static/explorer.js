// The list of cases: filter, search and sort, and open one.

const PAGE = 25;
const SHOWN_SCORES = 2;
const filters = byId("filters");
const sheet = byId("case");
const fields = [...filters.querySelectorAll("[name]")];
const collator = new Intl.Collator("en", { numeric: true });

let runs = [];
let listed = [];
let listedFor = null;
let shown = 0;

index.rows.forEach((row, position) => (row.position = position));

const value = (name) => filters.elements[name]?.value ?? "";
const fold = (text) => text.normalize("NFKC").toLowerCase();

/** What stands out in a row: its changes between two runs, or its shortfalls in one. */
function assess(row, chosen) {
  const [before, after] = [row.sides[runs[0]], row.sides[runs.at(-1)]];
  const notes = [];
  index.metrics.forEach((metric, at) => {
    if (chosen ? metric.name !== chosen : !metric.weight) return;
    if (!comparable(metric, runs, before, after)) return;
    const [was, is] = [before?.scores[at], after?.scores[at]];
    const weight = metric.weight || 1;
    if (runs.length === 1) {
      const best = metric.bounded && metric.direction > 0 ? 1 : 0;
      const gained = gain(metric, best, is) * weight;
      if (is != null && (chosen || gained < 0)) notes.push({ metric, is, gained });
    } else if (was != null && is == null && (!after || after.failed?.includes(metric.name))) {
      notes.push({ metric, was, is, gained: -weight / 2 }); // a score that was lost may hide any fall
    } else if (was != null && is != null && (chosen || was !== is)) {
      notes.push({ metric, was, is, gained: gain(metric, was, is) * weight });
    }
  });
  notes.sort((a, b) => a.gained - b.gained);
  const total = (sign) => notes.reduce((sum, note) => sum + Math.max(0, sign * note.gained), 0);
  const failing = Boolean(after?.cause);
  const wasSound = before?.diagnosed && !before.cause && !differ(before.gold, after?.gold);
  // A case that stopped working comes before any whose scores only slipped.
  const broke = !chosen && failing && (runs.length === 1 || Boolean(wasSound));
  return { row, before, after, notes, failing, broke, lost: total(-1), won: total(1) };
}

const SHOW = {
  "": () => true,
  worse: (item) => item.lost > 0 || (item.broke && runs.length > 1),
  better: (item) => item.won > 0,
  failing: (item) => item.failing,
  flips: (item) => item.before?.flips || item.after?.flips,
  unscored: (item) => !item.after || item.after.failed,
};

const SORT = {
  "": (a, b) => b.broke - a.broke || b.lost - a.lost || b.failing - a.failing || a.won - b.won,
  best: (a, b) => b.won - a.won || a.lost - b.lost,
  id: (a, b) => collator.compare(a.row.id, b.row.id),
};

function haystack(row) {
  const sides = row.sides.map(
    (side) => side && [side.answer, side.trace, index.causes[side.cause]?.label],
  );
  return (row.haystack ??= fold([row.id, row.query, row.tags, sides].flat(2).join("\n")));
}

function list() {
  const last = index.runs.length - 1;
  runs = [...new Set([Number(value("baseline") || 0), Number(value("candidate") || last)])];
  const [tag, cause, metric] = ["tag", "cause", "metric"].map(value);
  const terms = fold(value("q")).split(/\s+/).filter(Boolean);
  listed = index.rows
    .filter((row) => runs.some((run) => row.sides[run]))
    .filter((row) => !tag || row.tags?.includes(tag))
    .filter((row) => !cause || row.sides[runs.at(-1)]?.cause === cause)
    .filter((row) => terms.every((term) => haystack(row).includes(term)))
    .map((row) => assess(row, metric))
    .filter(SHOW[value("show")])
    .sort(SORT[value("sort")]);
  byId("count").textContent = listed.length
    ? `${listed.length.toLocaleString("en")} of ${plural(index.rows.length, "case")}`
    : "No case matches.";
  byId("clear").hidden = fields.every((field) => !field.value);
  byId("rows").replaceChildren();
  shown = 0;
  showMore(PAGE);
}

function showMore(amount) {
  const items = listed.slice(shown, (shown += amount)).map(listItem);
  byId("rows").append(...items);
  byId("more").hidden = shown >= listed.length;
  return items;
}

function listItem({ row, before, after, notes }) {
  const ordered = value("sort") === "best" ? notes.toReversed() : notes;
  const room = notes.length > SHOWN_SCORES + 1 ? SHOWN_SCORES : notes.length;
  const mended =
    runs.length > 1 && before?.cause && after?.diagnosed && !after.cause && !after.failed;
  return h(
    "li",
    h(
      "a",
      { href: address({ case: row.id }) },
      h("bdi.id", row.id),
      h(
        "span.about",
        row.query && words("span.query", row.query),
        h(
          "span.chips",
          after?.cause && badge("bad", index.causes[after.cause].label),
          runs.length > 1 && after?.cause && before?.cause && badge("plain", "failed before too"),
          mended && badge("good", "No longer failing"),
          differ(before?.gold, after?.gold) && badge("plain", "Gold row edited: not compared"),
          !before && badge("plain", "New since the baseline"),
          !after && badge("warn", "Missing from the candidate"),
          after?.failed && badge("warn", `${plural(after.failed.length, "metric")} not measured`),
          (before?.flips || after?.flips) && badge("warn", "Flips between trials"),
        ),
      ),
      h(
        "span.changes",
        ordered.slice(0, room).map(change),
        notes.length > room && h("span.note", `and ${notes.length - room} more`),
      ),
    ),
  );
}

function change({ metric, was, is, gained }) {
  const paired = runs.length > 1;
  const [tone, sign] =
    !paired || !gained ? ["plain", ""] : gained < 0 ? ["bad", "worse"] : ["good", "better"];
  return h(
    "span.change",
    h("bdi", metric.name),
    h("span.value", paired && `${number(was)} → `, number(is)),
    paired && h(`span.way.${tone}`, sign),
  );
}

function showCase(id) {
  const row = index.rows.find((candidate) => candidate.id === id);
  if (!row) {
    if (id != null) byId("count").textContent = `This report has no case "${id}".`;
    return sheet.close();
  }
  const at = listed.findIndex((item) => item.row === row);
  byId("case-id").textContent = row.id;
  byId("case-place").textContent =
    at < 0 ? "" : `${at + 1} of ${listed.length.toLocaleString("en")}`;
  for (const [button, step] of [
    ["previous", -1],
    ["next", 1],
  ]) {
    const neighbour = at >= 0 && listed[at + step];
    byId(button).disabled = !neighbour;
    byId(button).onclick = () => go({ case: neighbour.row.id });
  }
  byId("case-link").href = address({});
  byId("case-body").replaceChildren(...caseView(row, runs));
  if (!sheet.open) sheet.showModal();
  byId("case-body").scrollTop = 0;
  byId("case-body").focus();
}

/** Makes the page show what the address says. */
function render() {
  const wanted = state();
  for (const field of fields) {
    const text = wanted.get(field.name) ?? "";
    if (field.value !== text) field.value = text;
    if (field.selectedIndex < 0) field.value = "";
  }
  const key = JSON.stringify(fields.map((field) => field.value));
  if (key !== listedFor) list();
  listedFor = key;
  showCase(wanted.get("case"));
}

function go(changes) {
  history.replaceState(null, "", address(changes));
  render();
}

function followLink() {
  render();
  if (state().size && !sheet.open) byId("cases").scrollIntoView();
}

filters.addEventListener("input", (event) => go({ [event.target.name]: event.target.value }));
filters.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () =>
  go(Object.fromEntries(fields.map((f) => [f.name, ""]))),
);
byId("more").addEventListener("click", () => showMore(4 * PAGE)[0].firstChild.focus());
byId("close").addEventListener("click", () => sheet.close());
sheet.addEventListener("click", (event) => event.target === sheet && sheet.close());
sheet.addEventListener("close", () => !sheet.open && state().has("case") && go({ case: "" }));
addEventListener("hashchange", followLink);
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key !== "/"))
    return;
  if (sheet.open) {
    byId({ ArrowLeft: "previous", ArrowRight: "next" }[event.key])?.click();
  } else if (event.key === "/" && event.target !== filters.elements.q) {
    event.preventDefault();
    filters.elements.q.focus();
  }
});
followLink();
