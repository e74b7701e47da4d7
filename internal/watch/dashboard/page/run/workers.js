
const workerTones = { working: "good", idle: "off", done: "off", joining: "calm", standby: "calm", silent: "bad", "set aside": "bad", gone: "off" };

const shareText = (share) => `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;

// Each column gives a cell's two lines, and the value that it sorts by.
const workerColumns = [
  { id: "name", label: "Worker", key: (w) => w.name, lines: (w) => [w.name, w.address] },
  { id: "hardware", label: "Hardware", key: (w) => w.hardware.memory_bytes, lines: ({ hardware: h }) => [
    h.name || "unknown", joined(h.gpu_name, h.cores && plural(h.cores, "core"), h.memory_bytes && memory(h.memory_bytes), h.arch)] },
  { id: "profile", label: "Profile", key: (w) => w.profile, lines: (w) => [w.profile, joined(w.playing && "played", w.protocol === 1 && "version 1", w.device)] },
  { id: "batch", label: "Batch × accum.", key: (w) => w.batch_in_use * w.accumulation_steps, lines: (w) => [
    w.batch_in_use ? `${w.batch_in_use} × ${w.accumulation_steps}` : "–", w.codec && `codec ${w.codec}`] },
  { id: "total", label: "Share of run", key: (w) => w.samples, lines: (w, run) => [shareText(w.samples / (run.samples || 1)), ""] },
  { id: "share", label: "Last round", key: (w) => w.share, lines: (w) => [shareText(w.share), ""] },
  { id: "speed", label: "Samples/s", key: (w) => w.samples_per_second, lines: (w) => [
    w.samples_per_second ? rate(w.samples_per_second) : "–", `${compact(w.samples)} in all`] },
  { id: "link", label: "Link", key: (w) => w.up_bytes_per_second, lines: (w) => [
    w.up_bytes_per_second ? `↑ ${bitRate(w.up_bytes_per_second)}` : "–", w.down_bytes_per_second ? `↓ ${bitRate(w.down_bytes_per_second)}` : ""] },
  { id: "heat", label: "Temp.", key: (w) => w.celsius, lines: (w) => [w.celsius ? `${Math.round(w.celsius)} °C` : "–", w.throttled ? "throttled" : ""] },
  { id: "state", label: "State", key: (w) => w.state, lines: (w) => [w.state, w.reason ?? ""] },
];

const workerRows = new Map(); // by name
let workerOrder = null; // { column, sign } once a heading was clicked
let maxWorkerRows = 100; // until all are asked for

function addWorkerControls(redraw) {
  byId("all-workers").onclick = () => {
    maxWorkerRows = Infinity;
    redraw();
  };
  for (const column of workerColumns) {
    const cell = byId("columns").appendChild(heading("", "col"));
    cell.appendChild(element("button", column.label)).onclick = () => {
      workerOrder = { column, sign: workerOrder?.column === column ? -workerOrder.sign : column.id === "total" ? -1 : 1 };
      for (const other of byId("columns").children) other.ariaSort = null;
      cell.ariaSort = workerOrder.sign > 0 ? "ascending" : "descending";
      redraw();
    };
  }
}

// Workers stay in the order they joined, unless there are too many to see at once: then trouble comes first.
function sortWorkers(run) {
  if (workerOrder) {
    const { column: { key }, sign } = workerOrder;
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    return [...run.workers].sort((a, b) => sign * compare(key(a), key(b)));
  }
  const rank = (w) => (w.name === run.limit.worker ? 0 : w.state === "gone" ? 3 : w.throttled || workerTones[w.state] === "bad" ? 1 : 2);
  return run.workers.length > 10 ? [...run.workers].sort((a, b) => rank(a) - rank(b)) : run.workers;
}

function newWorkerRow(name) {
  const row = element("tr");
  row.dataset.worker = name;
  for (const { id, label } of workerColumns) {
    const cell = row.insertCell();
    cell.className = id;
    cell.dataset.label = label;
    cell.append(element("b"), element("small"));
  }
  row.lastChild.append(actionButton("Remove", `Remove ${name}`, () => remove(name)));
  return row;
}

function showWorkers(run) {
  const body = byId("workers"), workers = sortWorkers(run).slice(0, maxWorkerRows);
  const mostSamples = Math.max(...workers.map((w) => w.samples)) || 1;
  const names = new Set(workers.map((w) => w.name));
  for (const [name, row] of workerRows) {
    if (names.has(name)) continue;
    row.remove();
    workerRows.delete(name);
  }
  let next = body.firstChild;
  for (const w of workers) {
    if (!workerRows.has(w.name)) workerRows.set(w.name, newWorkerRow(w.name));
    const row = workerRows.get(w.name), cells = {};
    if (row === next) next = row.nextSibling;
    else body.insertBefore(row, next);
    workerColumns.forEach(({ id, lines }, i) => {
      cells[id] = row.cells[i];
      lines(w, run).forEach((line, j) => setText(cells[id].children[j], line));
    });
    row.classList.toggle("gone", w.state === "gone" && !isOver(run));
    cells.hardware.title = joined(w.hardware.name, w.memory_used_bytes && `swarm uses ${memory(w.memory_used_bytes)}`, w.gpu_load && `GPU ${count(100 * w.gpu_load)}% busy`);
    cells.total.lastChild.style.setProperty("--fill", `${Math.round((100 * w.samples) / mostSamples)}%`);
    cells.state.lastChild.hidden = !w.approved || w.state === "gone";
    setTone(cells.name, w.name === run.limit.worker ? "warn" : "");
    setTone(cells.heat, w.throttled || w.celsius >= 80 ? "warn" : "");
    setTone(cells.state, workerTones[w.state]);
  }

  const census = Object.keys(workerTones).map((state) => [run.workers.filter((w) => w.state === state).length, state]);
  setText(byId("census"), joined(...census.map(([n, state]) => n && `${n} ${state}`)) || "none has joined yet");
  byId("all-workers").hidden = workers.length === run.workers.length;
  setText(byId("all-workers"), `Show all ${count(run.workers.length)}`);
  body.closest(".scroll").hidden = !workers.length;
}
