"use strict";

const byId = (id) => document.getElementById(id);
const { report, summary, labels, rate, unitNoun, unspaced, speakers, confusions, utterances, listNotes } =
  JSON.parse(byId("data").textContent);
// With no references there is no report, and each row's best transcript stands where its reference would.
const systems = report ? Object.keys(report.systems) : ["first_pass"];
const mainSystems = ["first_pass", "corrected"].filter((system) => systems.includes(system));
const finalSystem = mainSystems.at(-1);
const compared = mainSystems.length === 2;
const PAGE_SIZE = 50;
const SIGNIFICANCE = 0.05;
const NARROW_PLOT = 440; // pixels

// Every node is made here. `append` turns strings into text nodes, so a transcript is never read as mark-up.
const maker = (namespace) => (tag, attributes = {}, ...children) => {
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null) node.append(child);
  return node;
};
const html = maker("http://www.w3.org/1999/xhtml");
const svg = maker("http://www.w3.org/2000/svg");

const whole = (number) => number.toLocaleString("en");
const counted = (number, one, many = `${one}s`) => `${whole(number)} ${number === 1 ? one : many}`;
const bullets = (lines) => lines.map((line) => html("li", {}, line));
const hideSection = (id) => (byId(id).closest("section").hidden = true);
const byName = new Intl.Collator("en", { numeric: true }).compare;

// The data has a space between every two units. A script without spaces is shown, and searched, without them.
const needlessSpace = new RegExp(` (?=[${unspaced}])|(?<=[${unspaced}]\\p{M}*) `, "gu");
const running = (text) => text.replace(needlessSpace, "");

function table(header, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, header.map((title) => html("th", { scope: "col" }, title)))),
    html("tbody", {}, rows.map((cells) =>
      html("tr", cells[0] === labels.corrected ? { class: "final" } : {}, cells.map((cell) => html("td", {}, cell))))));
}

// The figures

const headline = (value, caption, attributes = {}) => html("div", {}, html("b", attributes, value), caption);

/** Colour is for a change that the paired test tells from chance. */
function verdictHeadline({ change, p_value: p }) {
  const werr = report.werr.vs_best_untrained;
  const size = werr == null ? `${Math.abs(change).toFixed(2)} points` : `${Math.abs(werr).toFixed(1)} %`;
  const direction = change > 0 ? "more errors" : "fewer errors";
  if (p != null && p < SIGNIFICANCE) {
    return headline(size, `${direction} than the best untrained system`, { class: change > 0 ? "bad" : "good" });
  }
  const evidence = p == null ? "too few utterances to test" : `p = ${p.toFixed(2)}`;
  return headline("no clear change", `${change ? `${size} ${direction}` : "as many errors"}; ${evidence}`);
}

function drawSummary() {
  for (const system of [report.best_untrained, "corrected"].filter((name) => systems.includes(name))) {
    byId("headlines").append(headline(`${report.systems[system].wer.toFixed(2)} %`, `${rate}, ${labels[system]}`));
  }
  const comparison = report.systems.corrected?.vs_best_untrained;
  if (comparison) byId("headlines").append(verdictHeadline(comparison));
  byId("systems").append(...summary.tables.map(([header, rows]) => table(header, rows)));
  byId("notes").append(...bullets([...summary.results, ...summary.notes]));
}

/** Round ticks from zero that reach `most`. */
function ticks(most) {
  const reach = most || 1;
  const power = 10 ** Math.floor(Math.log10(reach / 5));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((size) => size * 6 >= reach);
  return Array.from({ length: Math.ceil(reach / step) + 1 }, (_, index) => +(index * step).toPrecision(6));
}

// Plots are drawn for the width that they have, never scaled, so their text keeps its size on a phone.
const plot = (id, name, height, ...marks) =>
  byId(id).replaceChildren(svg("svg", { height, role: "img", "aria-label": name }, marks));
const label = (x, y, anchor, text, kind = "") => svg("text", { x, y, "text-anchor": anchor, class: kind }, text);

function drawSystemPlot() {
  const width = byId("system-plot").clientWidth;
  const narrow = width < NARROW_PLOT; // then each name stands above its bar
  const bottom = narrow ? 44 * systems.length : 208;
  const reach = (system) => report.systems[system].interval?.[1] ?? report.systems[system].wer;
  const scale = ticks(Math.max(...systems.map(reach)));
  const left = narrow ? 4 : 16 + 7 * Math.max(...systems.map((system) => labels[system].length));
  const x = (wer) => left + ((width - 52 - left) * wer) / scale.at(-1);
  const bars = systems.map((system, index) => {
    const { wer, interval } = report.systems[system];
    const y = ((index + 0.5) * bottom) / systems.length + (narrow ? 8 : 0);
    const whisker = interval?.map((end) => `M${x(end)} ${y - 4}v8`).join("") + `m0 -4H${x(interval?.[0])}`;
    return [
      narrow ? label(left + 4, y - 15, "start", labels[system]) : label(left - 10, y + 4, "end", labels[system]),
      svg("rect", { class: `bar ${system}`, x: left, y: y - 10, width: x(wer) - left, height: 20, rx: 3 }),
      interval && svg("path", { class: "whisker", d: whisker }),
      label(x(reach(system)) + 8, y + 4, "start", wer.toFixed(2), "value"),
    ];
  });
  const grid = scale.map((wer) =>
    [svg("path", { class: "grid", d: `M${x(wer)} 0V${bottom}` }), label(x(wer), bottom + 17, "middle", wer)]);
  plot("system-plot", `${rate} by system`, bottom + 22, grid, bars);
}

function drawOraclePlot() {
  const wers = report.oracle_by_length;
  const right = byId("oracle-plot").clientWidth - 72;
  const corrected = report.systems.corrected?.wer;
  const scale = ticks(Math.max(wers[0], corrected ?? 0));
  const x = (index) => 44 + ((right - 48) * index) / (wers.length - 1);
  const y = (wer) => 208 - (196 * wer) / scale.at(-1);
  const every = Math.ceil((26 * wers.length) / right);
  const last = y(wers.at(-1));
  // The two labels at the right edge keep out of each other's way.
  const level = y(corrected) >= last ? Math.max(y(corrected), last + 14) : Math.min(y(corrected), last - 14);
  plot("oracle-plot", `Oracle ${rate} by list length`, 230,
    scale.map((wer) => [svg("path", { class: "grid", d: `M34 ${y(wer)}H${right}` }), label(26, y(wer) + 4, "end", wer)]),
    corrected == null ? null : [
      svg("path", { class: "level", d: `M34 ${y(corrected)}H${right}` }),
      label(right + 7, level + 4, "start", labels.corrected, "level-label"),
    ],
    svg("polyline", { class: "curve", points: wers.map((wer, index) => `${x(index)},${y(wer)}`).join(" ") }),
    wers.map((wer, index) => index % every ? null : [
      svg("circle", { class: "point", cx: x(index), cy: y(wer), r: 3.5 }, svg("title", {}, wer.toFixed(2))),
      label(x(index), 225, "middle", index + 1),
    ]),
    label(right + 7, last + 4, "start", wers.at(-1).toFixed(2), "value"));
}

function drawPlots() {
  if (report.oracle_by_length.length < 2) hideSection("oracle-plot");
  else drawOraclePlot();
  drawSystemPlot();
}

const CONFUSION_TITLES = { fixed: "Errors fixed", introduced: "Errors introduced", remaining: compared ? "Errors left" : "Errors" };
const confusionKey = (kind, [said, written]) => JSON.stringify([kind, said, written]);
const confusionByKey = new Map(Object.entries(confusions).flatMap(([kind, commonest]) =>
  commonest.map((confusion) => [confusionKey(kind, confusion), [kind, ...confusion]])));

function drawConfusions() {
  for (const [kind, commonest] of Object.entries(confusions)) {
    const rows = commonest.map(([said, written, times]) => [
      html("button", { click: () => showOnly({ confusion: confusionKey(kind, [said, written]) }) }, mistake(said, written)),
      whole(times),
    ]);
    const body = rows.length ? table(["said and written", "times"], rows) : html("p", { class: "quiet" }, "None.");
    const scope = kind === "remaining" ? "commonest" : "against the first pass";
    byId("confusions").append(html("section", { id: kind }, html("h2", {}, CONFUSION_TITLES[kind], html("small", {}, scope)), body));
  }
}

/** Column 0 is the name; a click on any column's title sorts by it, and a second click reverses that. */
function drawSpeakers(column = 3, direction = -1) {
  if (!speakers.length) return hideSection("speakers");
  byId("speaker-count").textContent = `${rate} % of ${counted(speakers.length, "speaker")}`;
  const rows = speakers.map((speaker) => [
    speaker.name, speaker.utterances, speaker.words,
    ...systems.map((system) => (speaker.words ? (100 * speaker[system]) / speaker.words : null)),
  ]);
  rows.sort((a, b) => direction * (column ? a[column] - b[column] : byName(a[0], b[0])));
  const sortBy = (index) => {
    drawSpeakers(index, index === column ? -direction : index ? -1 : 1);
    byId("speakers").querySelectorAll("th button")[index].focus(); // the one that was pressed is gone
  };
  const header = ["speaker", "utterances", `${unitNoun}s`, ...systems.map((system) => labels[system])].map((title, index) =>
    html("button", { click: () => sortBy(index) }, title));
  byId("speakers").replaceChildren(table(header, rows.map(([name, size, words, ...wers]) => [
    html("button", { title: name, click: () => showOnly({ speaker: name }) }, name),
    whole(size), whole(words), ...wers.map((wer) => wer?.toFixed(1) ?? "-"),
  ])));
  byId("speakers").querySelectorAll("th")[column].ariaSort = direction > 0 ? "ascending" : "descending";
  const onPhones = [true, false, false, ...systems.map((system) => [...mainSystems, report.best_untrained].includes(system))];
  for (const cell of byId("speakers").querySelectorAll("th, td")) cell.classList.toggle("minor", !onPhones[cell.cellIndex]);
}

// The list of utterances. Only the part being read is in the document, which keeps a long list quick.

const errorsIn = (steps) => steps.replaceAll("C", "").length;
const ORDERS = {
  ...(report ? {
    "Most errors first": (a, b) => b.errors - a.errors,
    [`Highest ${rate} first`]: (a, b) => b.errors / (b.words || 1) - a.errors / (a.words || 1),
  } : { "Most worth transcribing first": () => 0 }),
  ...(compared && { "Most helped first": (a, b) => b.gain - a.gain, "Most harmed first": (a, b) => a.gain - b.gain }),
  ...(utterances.some((utterance) => utterance.confidence != null) && {
    "Least confident first": (a, b) => (a.confidence ?? 1) - (b.confidence ?? 1),
  }),
  "By id": (a, b) => byName(a.id, b.id),
  ...(report && { "As in the file": () => 0 }),
};
const FILTERS = {
  "All utterances": () => true,
  [report ? "With errors" : "Changed from the first pass"]: ({ errors }) => errors > 0,
  ...(compared && { Helped: ({ gain }) => gain > 0, Harmed: ({ gain }) => gain < 0 }),
};
let found = [];

function mistake(said, written) {
  if (!said) return html("span", { class: "inserted" }, written);
  if (!written) return html("del", { class: "deleted" }, said);
  return [html("del", {}, said), " ", html("span", { class: "substituted" }, written)];
}

/** `steps` has one letter a unit: Correct, Substituted, Deleted or Inserted. */
function differences(reference, text, steps) {
  const said = reference.split(" ");
  const written = text.split(" ");
  let before = "";
  return (steps.match(/C+|[^C]+/g) ?? []).map((run) => {
    const saidHere = running(said.splice(0, run.replaceAll("I", "").length).join(" "));
    const writtenHere = running(written.splice(0, run.replaceAll("D", "").length).join(" "));
    const seam = `${before} ${saidHere || writtenHere}`;
    const gap = before && running(seam) === seam ? " " : null;
    before = writtenHere || saidHere;
    return [gap, run[0] === "C" ? writtenHere : mistake(saidHere, writtenHere)];
  });
}

/** Put `next` in the place of `node`, and hand it the keyboard's focus if `node` had it. */
function succeed(node, next) {
  const focused = node === document.activeElement;
  node.replaceWith(next);
  if (focused) next.focus();
}

function playButton(src) {
  const error = ({ target }) =>
    succeed(target, html("span", { class: "bad", tabindex: -1, role: "alert" }, "The audio is not where this page expects it."));
  const play = ({ target }) => succeed(target, html("audio", { error, src, controls: "", autoplay: "" }));
  return html("button", { class: "play", click: play }, "▶\ufe0e listen");
}

function drawUtterance({ id, speaker, source, confidence, audio, reference, outputs, hypotheses, gain }) {
  const line = (name, words, errors) =>
    html("div", { class: "line" }, html("span", {}, name), html("span", { dir: "auto" }, words), html("span", {}, errors));
  const scored = (name, text, steps) => line(name, differences(reference, text, steps), errorsIn(steps));
  const system = (name) => scored(labels[name], ...outputs[name]);
  const others = systems.filter((name) => !mainSystems.includes(name));
  const unfold = ({ target }) => target.children.length === 1 && target.append(html("div", {},
    others.map(system),
    hypotheses.map(([text, steps, score], index) => scored(`hypothesis ${index + 1}${score && ` (${score})`}`, text, steps))));
  const facts = [speaker, source && `from ${source}`, confidence != null && `confidence ${confidence.toFixed(2)}`];
  const verdict = gain > 0 ? counted(gain, "fewer error") : counted(-gain, "more error");
  return html("article", { tabindex: -1 },
    html("div", { class: "about" },
      html("b", {}, id), html("span", { class: "quiet" }, facts.filter(Boolean).join(" · ")), audio && playButton(audio),
      gain ? html("span", { class: `verdict ${gain > 0 ? "good" : "bad"}` }, verdict) : null),
    line(report ? "reference" : "transcript", running(reference)), mainSystems.map(system),
    others.length || (!report && hypotheses.length > 1)
      ? html("details", { toggle: unfold }, html("summary", {}, counted(hypotheses.length, "hypothesis", "hypotheses")))
      : null);
}

/** Returns the first of the utterances that it adds. */
function showMore() {
  const shown = byId("list").children.length;
  byId("list").append(...found.slice(shown, shown + PAGE_SIZE).map(drawUtterance));
  byId("more").hidden = shown + PAGE_SIZE >= found.length;
  return byId("list").children[shown];
}

/** Search sees past case and punctuation, as the normalisers do. Some make a mark a space, and some delete it. */
const folded = (text, mark = " ") =>
  running(text.normalize("NFKC").toUpperCase().replace(/[\p{P}ʼ]/gu, mark).replace(/[^\S\n]+/g, " ").trim());

function holds(utterance, phrases) {
  const { id, speaker, reference, outputs, hypotheses } = utterance;
  utterance.searchable ??= folded(
    [...new Set([id, speaker, reference, ...[...Object.values(outputs), ...hypotheses].map(([text]) => text)])].join("\n"));
  return phrases.some((phrase) => utterance.searchable.includes(phrase));
}

// What the list shows. The controls and the list are both drawn from it, and the browser's history keeps it.
const CHOICES = { speaker: ["", ...speakers.map(({ name }) => name).sort(byName)], filter: Object.keys(FILTERS), order: Object.keys(ORDERS) };
const WHOLE_LIST = { search: "", speaker: "", filter: CHOICES.filter[0], confusion: "" };
const view = { ...WHOLE_LIST, order: CHOICES.order[0] };

function show(changes) {
  Object.assign(view, changes);
  for (const [id, names] of Object.entries(CHOICES)) {
    if (!names.includes(view[id])) view[id] = names[0]; // history can outlive the page that it was made on
    byId(id).value = view[id];
  }
  if (byId("search").value !== view.search) byId("search").value = view.search;
  const [kind, said, written, , numbers] = confusionByKey.get(view.confusion) ?? [];
  byId("chosen").hidden = !kind;
  if (kind) byId("chosen").replaceChildren(html("span", {}, `${CONFUSION_TITLES[kind]}: `, mistake(said, written)), html("b", {}, "✕ clear"));

  const phrases = [folded(view.search), folded(view.search, "")];
  found = (numbers?.map((number) => utterances[number]) ?? utterances)
    .filter((utterance) => (!view.speaker || utterance.speaker === view.speaker) && (!phrases[0] || holds(utterance, phrases)))
    .filter(FILTERS[view.filter])
    .sort(ORDERS[view.order]);
  byId("found").textContent = `${whole(found.length)} of ${whole(utterances.length)}`;
  byId("list").replaceChildren();
  showMore();
  history.replaceState(view, "");
}

function showOnly(choice) {
  show({ ...WHOLE_LIST, ...choice });
  byId("utterances").focus({ preventScroll: true });
  byId("utterances").scrollIntoView();
}

function drawList() {
  for (const utterance of utterances) {
    utterance.errors = errorsIn(utterance.outputs[finalSystem][1]);
    utterance.gain = errorsIn(utterance.outputs[mainSystems[0]][1]) - utterance.errors;
  }
  for (const [id, names] of Object.entries(CHOICES)) names.forEach((name) => byId(id).add(new Option(name || "All speakers", name)));
  byId("speaker").hidden = !speakers.length;
  byId("list-notes").append(...bullets(listNotes));
  const controls = document.querySelector(".controls");
  controls.addEventListener("input", ({ target }) => show({ [target.id]: target.value }));
  controls.addEventListener("submit", (event) => event.preventDefault());
  byId("chosen").addEventListener("click", () => {
    show({ confusion: "" });
    byId("search").focus();
  });
  byId("more").addEventListener("click", () => showMore().focus());
  const pauseOthers = ({ target }) => document.querySelectorAll("audio").forEach((audio) => audio !== target && audio.pause());
  byId("list").addEventListener("play", pauseOthers, { capture: true });
  show(history.state);
}

byId("heading").append(summary.heading);
if (report) {
  drawSummary();
  drawConfusions();
  drawSpeakers();
  drawPlots();
  addEventListener("resize", drawPlots);
} else {
  for (const node of document.querySelectorAll("body > section:not(#utterances), .columns, .legend > :not(#found)")) node.remove();
}
drawList();
