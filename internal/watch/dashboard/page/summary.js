
const runTones = { waiting: "warn", training: "good", evaluating: "good", paused: "calm", saving: "calm", following: "calm", finished: "good", stopped: "off", failed: "bad" };
const limitLabels = {
  workers: "Limited by workers", compute: "Limited by compute", network: "Limited by the network", straggler: "Limited by one machine",
  heat: "Limited by heat", batch: "Limited by the batch", coordinator: "Limited by the coordinator",
};

const isOver = (run) => ["finished", "stopped", "failed"].includes(run.state);

function showState(text, tone) {
  setText(byId("state"), text);
  setTone(byId("state"), tone);
}

function showSummary(run) {
  const done = run.steps ? Math.min(run.step / run.steps, 1) : 0;
  const percent = `${run.steps ? Math.min(Math.floor((100 * run.step) / run.steps), 100) : 0}%`;
  const held = run.evaluations.at(-1);
  const { plain_bytes: plain, coded_bytes: coded, bytes_up: up, bytes_down: down } = run.traffic;
  const leaf = (path) => path.split(/[\\/]/).findLast(Boolean) ?? "";
  const texts = {
    job: run.data ? `${leaf(run.model)} on ${leaf(run.data)}` : leaf(run.model),
    recipe: joined(run.parameters && `${compact(run.parameters)} parameters`, `${run.schedule} schedule`, run.downlink ? `${run.compress} up, ${run.downlink} down` : `compression ${run.compress}`),
    percent,
    steps: `step ${count(run.step)}${run.steps ? ` of ${count(run.steps)}` : ""}`,
    left: isOver(run) ? `trained for ${duration(run.train_seconds)}` : run.seconds_left ? `${duration(Math.ceil(run.seconds_left))} left` : "",
    "limit-kind": limitLabels[run.limit.kind] ?? "",
    "limit-text": run.limit.text,
    loss: run.curve.length ? lossText(run.loss) : "–",
    "loss-note": run.learning_rate ? `learning rate ${run.learning_rate.toExponential(1)}` : "no steps yet",
    "held-out": held ? lossText(held.loss) : "–",
    "held-out-note": held ? joined(held.accuracy !== undefined && `accuracy ${(100 * held.accuracy).toFixed(1)}%`, `at step ${count(held.step)}`) : "not measured yet",
    speed: run.samples_per_second ? rate(run.samples_per_second) : "–",
    "speed-note": joined(run.global_batch && `${count(run.global_batch)} a step`, `${compact(run.samples)} so far`),
    "bytes-saved": coded ? bytes(Math.max(plain - coded, 0)) : "–",
    "bytes-saved-note": joined(coded && plain > 1.05 * coded && `${threeDigits(plain / coded)}× fewer`, `${bytes(up + down)} sent`),
    counts: joined(...Object.entries(run.counts ?? {}).map(([name, n]) => n && `${name.replaceAll("_", " ")} ${count(n)}`)),
    footer: joined("swarm", run.out, run.checkpoint_step && `last checkpoint at step ${count(run.checkpoint_step)}`, followerText(run.follower)),
  };
  for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
  document.title = joined(run.state === "training" ? percent : run.state, leaf(run.model), "swarm");
  byId("bar").value = done;
  setTone(byId("limit"), run.limit.kind === "compute" ? "good" : "warn");
  if (run.state === "saving" && run.reason) showState("cannot save", "bad");
  else if (run.state === "finished" && run.warnings) showState("finished, with a warning", "warn");
  else showState(run.state, runTones[run.state]);
}

function followerText(follower) {
  if (!follower) return "";
  if (!follower.connected) return `the second coordinator at ${follower.address} is not answering`;
  return `a second coordinator at ${follower.address} ${follower.step < 0 ? "is copying the run" : `holds step ${count(follower.step)}`}`;
}

let shownAsking = "";

function showAsking(run) {
  const asking = JSON.stringify(run.asking);
  if (asking === shownAsking) return;
  shownAsking = asking;
  byId("door").hidden = run.asking.length === 0;
  byId("asking").replaceChildren(...run.asking.map((request) => {
    const item = element("li");
    item.append(element("code", request.more_digits ? `${request.code}-??????` : request.code), element("span", `${request.name} at ${request.address}`));
    if (request.more_digits) item.title = "Only the machine itself shows the last six digits.";
    return item;
  }));
}

let shownEvents = "";

function showEvents(run) {
  const events = JSON.stringify(run.events);
  if (events === shownEvents) return;
  shownEvents = events;
  byId("events").replaceChildren(...[...run.events].reverse().map((event) => {
    const item = element("li");
    item.title = `${duration(event.seconds)} after the coordinator started`;
    item.append(element("span", `step ${count(event.step)}`), element("p", event.text));
    setTone(item, event.warning ? "warn" : "");
    return item;
  }));
}
