// One case, baseline beside candidate.

const PASSAGE_METRICS = ["context_precision", "context_relevancy"]; // the rest judge sentences
const usefulness = (verdict) => (verdict.holds ? "useful" : "not useful");

let details;

function caseView(row, runs) {
  details ??= readData("details-data");
  const { gold: latest, sides } = details.cases[row.position];
  const inRun = (run) => ({
    name: index.runs[run],
    run,
    absent: !row.sides[run],
    gold: latest,
    ...row.sides[run],
    ...sides[run],
  });
  // The anchor holds only scores, so the baseline's answer stands beside the candidate's.
  const { anchor, baseline } = index.references;
  const shown = [...new Set(runs.map((run) => (run === anchor ? baseline : run)))];
  const columns = shown.map((run, column) => ({
    ...inRun(run),
    role: shown.length > 1 ? index.roles[column] : "Run",
    hasOtherGold: column === 0 && pairingOf(shown)?.leftOut[row.position] === "edited",
  }));
  const { gold } = columns.at(-1);
  const parts = [sideHeading, earlierTurns, trajectory, answer, passages, judgeReasons, laterTurns];
  return present([
    words("h2", gold?.query || row.id),
    row.tags &&
      h(
        "p.chips",
        row.tags.map((tag) => h("bdi.chip", tag)),
      ),
    columns.some((side) => side.textless) &&
      h("p.note", "Text was left out of these results. Ids, marks and scores remain."),
    gold && expectations(gold),
    h(
      "div.sides",
      columns.map((side) =>
        h(
          "article.side",
          parts.map((part) => part(side, row) || h("div")),
        ),
      ),
    ),
    scoreTable(row, anchor == null ? columns : [inRun(anchor), ...columns], runs),
  ]);
}

const part = (title, ...content) => h("section.part", h("h4", title), content);

function expectations(gold) {
  const relevant = Object.entries(gold.relevant_docs ?? {}).filter(([, grade]) => grade > 0);
  const entries = [
    ["Expected", gold.answerable === false ? ["A refusal: the question is unanswerable."] : []],
    ["Reference", (gold.reference_answers ?? []).map((text) => words("p", text))],
    ["Gold facts", (gold.gold_facts ?? []).map((fact) => words("mark", fact))],
    ["Relevant", relevant.map(([id]) => h("bdi.chip", id))],
    ["Forbidden", (gold.forbidden_tools ?? []).map((name) => h("bdi.chip", name))],
  ].filter(([, values]) => values.length);
  return (
    entries.length > 0 &&
    h(
      "dl.gold",
      entries.map(([term, all]) => [h("dt", term), h("dd", all)]),
    )
  );
}

function sideHeading(side) {
  const cause = side.cause && index.causes[side.cause];
  return h(
    "header",
    h("h3", h("span.role", side.role), h("bdi", side.name)),
    side.absent && h("p.note", "This run does not have the case."),
    side.hasOtherGold &&
      h(
        "div.other-gold",
        badge("warn", "This run had another gold row"),
        side.gold?.query && h("p", "It was asked: ", words("b", side.gold.query)),
        side.gold && expectations(side.gold),
      ),
    side.trace && h("p.trace", "Trace ", h("code", side.trace)),
    side.trials && h("p.note", "One of several trials, a failing one if there is any."),
    cause && h("div.cause", h("strong", "✕ ", cause.label), h("p", prose(cause.cure))),
    side.diagnosed && !cause && h("p.sound.note", "No fault was found."),
    side.error && words("p.error", side.error),
  );
}

function answer(side) {
  if (side.answer == null) return null;
  if (!side.answer.trim()) return part("Answer", h("p.note", "The answer is empty."));
  const pieces = [];
  let at = 0;
  for (const verdict of side.findings?.faithfulness?.verdicts ?? []) {
    const start = verdict.sentence ? side.answer.indexOf(verdict.sentence, at) : -1;
    if (start < 0) continue;
    pieces.push(side.answer.slice(at, start), sentence(verdict, side));
    at = start + verdict.sentence.length;
  }
  return part("Answer", words("p.answer", pieces, side.answer.slice(at)));
}

function sentence(verdict, side) {
  if (verdict.holds == null) return verdict.sentence;
  return [
    h(
      `span.sentence.${verdict.holds ? "good" : "bad"}`,
      { title: verdict.reason },
      verdict.sentence,
    ),
    verdictBadge(verdict, side),
  ];
}

function verdictBadge(verdict, side) {
  if (verdict.holds == null) return badge("plain", "no claim");
  if (!verdict.holds) return badge("bad", verdict.contradicted ? "contradicted" : "unsupported");
  const links = supports(verdict, side).map(([id, name]) =>
    h("button.link", { type: "button", onclick: () => reveal(byId(id)) }, name),
  );
  if (!links.length) return badge("good", "supported");
  return badge("good", ["supported by ", links.map((link, at) => [at ? ", " : "", link])]);
}

/** The id and the name of each passage and tool call on the page that supports a sentence. */
function supports({ passage, documents, calls = [] }, side) {
  const passageLink = (rank) => [`passage-${side.role}-${rank}`, `passage ${rank}`];
  const callLink = (at) => [`call-${side.role}-${at}`, `call ${at}`];
  if (documents || calls.length)
    return [...(documents ?? []).map(passageLink), ...calls.map(callLink)];
  // A lone number may stand for an unsplit context or, in older results, for a tool's result.
  if (side.context) return passage === 1 ? [[`context-${side.role}`, "the context"]] : [];
  return side.documents?.[passage - 1]?.text == null ? [] : [passageLink(passage)];
}

function reveal(element) {
  element.querySelector("details")?.setAttribute("open", "");
  element.focus();
}

function passages(side) {
  if (!(side.documents || side.context || side.leftOut || side.empty || side.unknown)) return null;
  const judged = PASSAGE_METRICS.flatMap((name) => side.findings?.[name]?.verdicts ?? []);
  const ranked = (side.documents ?? []).map((document, at) =>
    passage(
      document,
      at + 1,
      `passage-${side.role}-${at + 1}`,
      judged.find((v) => v.passage === at + 1),
    ),
  );
  return part(
    "Passages",
    side.lacking &&
      h(
        "p.chips",
        side.lacking.map((fact) => badge("bad", `not found: ${fact}`)),
      ),
    side.empty && h("p.note", "No passage reached the model."),
    side.unknown && !side.context && h("p.note", `Unknown: ${side.unknown}`),
    h(
      "ol.passages",
      ranked,
      side.context &&
        passage({ ...side.context, id: "whole context" }, null, `context-${side.role}`),
    ),
    side.leftOut &&
      h(
        "details",
        {
          open:
            side.leftOut.some((document) => document.marks || document.relevant) && side.cause
              ? ""
              : null,
        },
        h("summary", `${plural(side.leftOut.length, "passage")} retrieved, then left out`),
        h(
          "ul.passages",
          side.leftOut.map((document) => passage(document)),
        ),
      ),
  );
}

function passage(document, rank, anchor, verdict) {
  return h(
    `li.passage.${document.relevant ? "relevant" : ""}`,
    { id: anchor || null, tabindex: "-1" },
    h(
      "p.source",
      rank && h("span.rank", String(rank)),
      document.id != null && h("bdi", document.id),
      document.relevant && badge("good", "relevant"),
      verdict && badge("plain", `judged ${usefulness(verdict)}`),
    ),
    document.text != null &&
      words("p.text", highlighted(details.texts[document.text], document.marks)),
  );
}

/** Marks count code points, as Python does. */
function highlighted(text, marks = []) {
  const letters = Array.from(text);
  const pieces = [];
  let at = 0;
  for (const [from, end] of marks) {
    const start = Math.max(from, at);
    if (end <= start) continue;
    pieces.push(letters.slice(at, start).join(""), h("mark", letters.slice(start, end).join("")));
    at = end;
  }
  return [pieces, letters.slice(at).join("")];
}

function judgeReasons(side) {
  const onPassage = (verdict) =>
    badge(verdict.holds ? "good" : "plain", `passage ${verdict.passage}: ${usefulness(verdict)}`);
  const onSentence = (verdict, at) => [
    verdictBadge(verdict, side),
    " ",
    verdict.sentence == null ? `Sentence ${at + 1}` : words("q", verdict.sentence),
  ];
  const entries = Object.entries(side.findings ?? {}).map(([name, { value, reason, verdicts }]) => {
    const subject = PASSAGE_METRICS.includes(name) ? onPassage : onSentence;
    const lines = (verdicts ?? []).map((verdict, at) =>
      h("li", subject(verdict, at), verdict.reason && words("p.note", verdict.reason)),
    );
    const term = h("dt", h("bdi", name), h("span.value", number(value)));
    return (reason || verdicts) && [term, h("dd", reason && words("p", reason), h("ul", lines))];
  });
  return entries.some(Boolean) && part("Reasons", h("dl.reasons", entries));
}

function scoreTable(row, columns, runs) {
  const pairing = pairingOf(runs);
  const cell = (side, metric, at) => {
    const score = side.scores?.[at];
    const own = (table) => table && Object.hasOwn(table, metric.name) && table[metric.name];
    if (score != null) {
      const trials = own(side.trials);
      return h(
        "td",
        number(score),
        trials && h("span.note", ` trials, in no order: ${trials.map(number).join(", ")}`),
      );
    }
    const reason = own(side.reasons);
    const failed = side.failed?.includes(metric.name);
    return h("td.note", failed ? badge("warn", "failed") : reason ? "skipped:" : "–", " ", reason);
  };
  const rows = index.metrics.map((metric, at) => {
    const [was, is] = runs.map((run) => row.sides[run]?.scores[at]);
    const why = pairing && was != null && is != null && obstacle(pairing, row, at);
    const gained = pairing && !why && metric.weight && gain(metric, was, is);
    return h(
      "tr",
      h("th", { scope: "row" }, h("bdi", metric.name)),
      columns.map((side) => cell(side, metric, at)),
      h("td.note", why ? `not compared: ${why}` : gained ? badge(...movement(gained)) : ""),
    );
  });
  const change = runs[0] === index.references.anchor ? "Since the anchor" : "Change";
  const head = ["Metric", ...columns.map((side) => side.name), pairing ? change : ""];
  return part(
    "Scores",
    h(
      `table.scores.${columns.length > 2 ? "anchored" : ""}`,
      h(
        "thead",
        h(
          "tr",
          head.map((text) => h("th", { scope: "col" }, text)),
        ),
      ),
      h("tbody", rows),
    ),
  );
}
