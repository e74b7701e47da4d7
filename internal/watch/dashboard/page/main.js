
const retryMillis = 1500;
const silenceMillis = 10000; // the coordinator sends something every second

let shown = null; // the run on the page

function show(run = shown) {
  if (!run) return;
  for (const list of ["workers", "curve", "evaluations", "rounds", "events", "asking"]) run[list] ??= [];
  shown = run;
  document.querySelector("main").hidden = false;
  // Drawing reads sizes, so it goes before the text that would force a new layout.
  for (const part of [drawLoss, drawSpeed, drawHeat, drawRounds, showSummary, showAsking, showWorkers, showEvents]) part(run);
  if (!byId("lost").hidden) showState("no contact", "bad");
}

// follow keeps the page live through the coordinator's restarts. A hidden tab costs the run nothing.
function follow() {
  let stream, timer;
  const later = (action, millis) => {
    clearTimeout(timer);
    timer = setTimeout(action, millis);
  };
  const lose = () => {
    stream.close();
    later(connect, retryMillis);
    if (shown && isOver(shown)) return;
    byId("lost").hidden = false;
    showState("no contact", "bad");
  };
  const connect = () => {
    stream?.close();
    clearTimeout(timer);
    if (document.hidden && shown) return;
    stream = new EventSource(`api/stream${location.search}`);
    stream.onerror = lose;
    stream.addEventListener("same", () => later(lose, silenceMillis));
    stream.onmessage = (event) => {
      later(lose, silenceMillis);
      byId("lost").hidden = true;
      show(JSON.parse(event.data));
    };
    later(lose, 3 * silenceMillis);
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  show();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);

addEventListener("DOMContentLoaded", () => {
  byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
  addWorkerControls(show);
  addEventListener("resize", () => show());
  addEventListener("pointermove", showTip);
  addEventListener("pointerdown", showTip);
  addEventListener("scroll", () => (byId("tip").hidden = true));

  const report = JSON.parse(byId("saved").textContent);
  if (report) show(report);
  else follow();
});
