
const retryMillis = 1500;
const silenceMillis = 10000; // the coordinator sends something every second

let shown = null; // the run on the page
let live = false; // It comes from a coordinator, and not from a saved report.

function show(run = shown) {
  if (!run) return;
  for (const list of ["workers", "curve", "evaluations", "rounds", "events", "asking", "writings"]) run[list] ??= [];
  shown = run;
  document.querySelector("main").hidden = false;
  // Drawing reads sizes, so it goes before the text that would force a new layout.
  const parts = [drawLoss, drawSpeed, drawMeasures, drawHeat, drawRounds, showSummary, showResult, showControls, showAsking,
    showConfusion, showWritings, showWorkers, showEvents];
  for (const part of parts) part(run, live);
  showContact();
}

function showContact() {
  if (!byId("outdated").hidden) showState("out of date", "bad");
  else if (!byId("lost").hidden) showState("no contact", "bad");
}

// follow keeps the page live through the coordinator's restarts. A hidden tab is sent only the run's end.
function follow() {
  let stream, timer;
  const later = (action, millis) => {
    clearTimeout(timer);
    timer = setTimeout(action, millis);
  };
  const lose = async () => {
    const lost = stream;
    lost.close();
    later(connect, retryMillis);
    if (shown && isOver(shown)) return;
    // A stream does not say why it has failed.
    const reply = await fetch(`api/status${location.search}`, { method: "HEAD", signal: AbortSignal.timeout(retryMillis / 2) }).catch(() => null);
    if (stream !== lost) return;
    byId("outdated").hidden = reply?.status !== 401;
    byId("lost").hidden = !byId("outdated").hidden;
    showContact();
  };
  const connect = () => {
    stream?.close();
    const query = new URLSearchParams(location.search);
    if (document.hidden && shown) query.set("only", "end");
    stream = new EventSource(`api/stream?${query}`);
    stream.onerror = lose;
    stream.addEventListener("same", () => later(lose, silenceMillis));
    stream.onmessage = (event) => {
      later(lose, silenceMillis);
      byId("lost").hidden = byId("outdated").hidden = true;
      show(JSON.parse(event.data));
    };
    later(lose, 3 * silenceMillis);
  };
  document.addEventListener("visibilitychange", () => {
    show();
    connect();
  });
  live = true;
  connect();
}

addEventListener("DOMContentLoaded", () => {
  addTheme(show);
  addTips();
  addAxisControls(show);
  addWorkerControls(show);
  addControls();

  const report = JSON.parse(byId("saved").textContent);
  if (report) show(report);
  else follow();
});
