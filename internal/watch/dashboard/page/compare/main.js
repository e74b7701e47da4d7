
const runColors = ["held", "accent", "upload", "bad", "optimizer", "good", "muted", "text"];

// fillTable gives each run a column. A row is its name, and a function that gives a run's cell.
function fillTable(table, runs, rows) {
  table.insertRow().append(element("td"), ...runs.map((run) => heading(run.name, "col")));
  for (const [name, cell] of rows) table.insertRow().append(heading(name, "row"), ...runs.map((run) => element("td", cell(run) || "–")));
}

const lowest = (run) => run.evaluations.reduce((a, b) => (a && a.loss <= b.loss ? a : b), null);
const allMeasures = (runs) => [...new Map(runs.flatMap(measures).map((m) => [m.name, m])).values()];

function showResults(runs) {
  const goal = Math.max(...runs.map((run) => lowest(run)?.loss ?? -Infinity));
  const reached = (run) => run.evaluations.find((e) => e.loss <= goal);
  const last = (run, value, format) => valued(run.evaluations, value).slice(-1).map((p) => format(p.value))[0];
  fillTable(byId("results"), runs, [
    ["State", (run) => run.state],
    ["Best held-out loss", (run) => lowest(run) && `${lossText(lowest(run).loss)} at step ${count(lowest(run).step)}`],
    ["Last held-out loss", (run) => last(run, (e) => e.loss, lossText)],
    ...allMeasures(runs).map(({ name, value, format }) => [`Last ${name}`, (run) => last(run, value, format)]),
    ...(Number.isFinite(goal) ? [[`First measured at ${lossText(goal)} or below, after`, (run) => reached(run) && duration(reached(run).seconds)]] : []),
    ["Training time", (run) => duration(run.seconds)],
    ["Steps", (run) => count(run.step)],
    ["Samples", (run) => count(run.samples)],
    ["Sent", (run) => run.bytes && bytes(run.bytes)],
  ]);
  byId("caution").hidden = new Set(runs.map((run) => run.yardstick)).size === 1;
}

function showSettings(runs) {
  const value = (name) => (run) => run.settings.find((setting) => setting.name === name)?.value;
  const names = [...new Set(runs.flatMap((run) => run.settings.map(({ name }) => name)))];
  const differing = names.filter((name) => new Set(runs.map(value(name))).size > 1);
  fillTable(byId("settings"), runs, differing.map((name) => [name, value(name)]));
  byId("settings").parentNode.hidden = !differing.length;
  setText(byId("same"), differing.length ? "" : "None does.");
  setText(byId("recipe"), joined(...names.filter((name) => !differing.includes(name)).map((name) => `${name} ${value(name)(runs[0])}`)));
}

// addCharts returns the function that draws them.
function addCharts(runs) {
  const color = (i) => runColors[i % runColors.length], loss = (p) => p.loss;
  runs.forEach((run, i) => byId("legend").appendChild(element("li", run.name)).style.setProperty("--tone", `var(--${color(i)})`));
  const charts = [
    { title: "Held-out loss", format: lossText, line: (run) => ({ dots: true, points: valued(heldOut(run), loss), mark: lowest(run) && valued([lowest(run)], loss)[0] }) },
    { title: "Training loss", format: lossText, line: (run) => ({ points: valued(run.curve, loss) }) },
    ...allMeasures(runs).map(({ name, value, format }) => ({ title: `Held-out ${name}`, format, line: (run) => ({ dots: true, points: valued(heldOut(run), value) }) })),
  ];
  for (const chart of charts) {
    const card = byId("charts").appendChild(byId("chart").content.firstElementChild.cloneNode(true));
    card.querySelector("h2").textContent = chart.title;
    chart.canvas = Object.assign(card.querySelector("canvas"), { ariaLabel: `${chart.title} of each run. The arrow keys read its points.` });
  }
  return () => {
    for (const { canvas, format, line } of charts) drawCurves(canvas, { format, empty: "Not measured" }, runs.map((run, i) => ({ name: run.name, color: color(i), ...line(run) })));
  };
}

addEventListener("DOMContentLoaded", () => {
  const runs = JSON.parse(byId("saved").textContent);
  for (const run of runs) for (const list of ["curve", "evaluations", "settings"]) run[list] ??= [];
  setText(byId("job"), runs.length === 1 ? runs[0].name : `${runs.length} runs compared`);
  showResults(runs);
  showSettings(runs);
  const redraw = addCharts(runs);
  addTheme(redraw);
  addTips();
  addAxisControls(redraw);
});
