
const runTones = { waiting: "warn", training: "good", evaluating: "good", paused: "calm", saving: "calm", following: "calm", finished: "good", stopped: "off", failed: "bad" };
const remedies = {
  workers: "More workers", compute: "More machines", network: "A faster network", straggler: "Evener shares",
  heat: "Cooling", batch: "Longer rounds", coordinator: "A faster coordinator",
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
    recipe: joined(run.parameters && `${compact(run.parameters)} parameters`, run.workers.length && plural(run.workers.length, "worker"), run.optimizer && `${run.optimizer} optimizer`),
    percent,
    steps: `step ${count(run.step)}${run.steps ? ` of ${count(run.steps)}` : ""}`,
    left: run.train_seconds ? `trained for ${duration(run.train_seconds)}` : "",
    fleet: run.answers.fleet ?? "",
    loss: run.curve.length ? lossText(run.loss) : "–",
    "loss-note": run.learning_rate ? `learning rate ${run.learning_rate.toExponential(1)}` : "no steps yet",
    "held-out": held ? lossText(held.loss) : "–",
    "held-out-note": held ? joined(held.accuracy !== undefined && `accuracy ${(100 * held.accuracy).toFixed(1)}%`, `at step ${count(held.step)}`) : "not measured yet",
    speed: run.samples_per_second ? rate(run.samples_per_second) : "–",
    "speed-note": joined(run.global_batch && `${count(run.global_batch)} a step`, `${compact(run.samples)} so far`),
    "bytes-saved": coded ? bytes(Math.max(plain - coded, 0)) : "–",
    "bytes-saved-note": joined(coded && plain > 1.05 * coded && `${threeDigits(plain / coded)}× fewer`, `${bytes(up + down)} sent`),
    counts: joined(...Object.entries(run.counts ?? {}).map(([name, n]) => n && `${name.replaceAll("_", " ")} ${count(n)}`)),
    footer: joined("swarm", run.out, `${run.schedule} schedule`, run.downlink && `codec ${run.compress} up and ${run.downlink} down`,
      run.checkpoint_step && `last checkpoint at step ${count(run.checkpoint_step)}`, followerText(run.follower)),
  };
  for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
  document.title = joined(run.state === "training" ? percent : run.state, leaf(run.model), "swarm");
  byId("bar").value = done;
  showAnswer("learning", run.answers.learning);
  showAnswer("end", run.answers.end);
  showAnswer("limit", { short: remedies[run.limit.kind] ?? "Nothing now", text: run.limit.text, tone: remedies[run.limit.kind] && run.limit.kind !== "compute" ? "warn" : "" });
  if (run.state === "saving" && run.reason) showState("cannot save", "bad");
  else if (run.state === "finished" && run.warnings) showState("finished, with a warning", "warn");
  else showState(run.state, runTones[run.state]);
}

function followerText(follower) {
  if (!follower) return "";
  if (!follower.connected) return `the second coordinator at ${follower.address} is not answering`;
  return `a second coordinator at ${follower.address} ${follower.step < 0 ? "is copying the run" : `holds step ${count(follower.step)}`}`;
}

function showAnswer(id, { short, text, tone = "" }) {
  setText(byId(id).querySelector("strong"), short);
  setText(byId(id).querySelector("p"), text);
  setTone(byId(id), tone);
}

function showResult({ result, best_evaluation: best, model_step: last }) {
  byId("result").hidden = !result;
  const rows = !result ? [] : [
    result.best && [`The best, of step ${count(best.step)}`, result.best], [`The last, of step ${count(last)}`, result.model], ["This report", result.report],
    ...(result.next ?? []).map((command, i) => [i ? "or" : "To use it", command]),
  ];
  showIfChanged(byId("paths"), rows.filter(Boolean), ([name, text]) => [element("dt", name), element("dd", text)]);
}

function showEvents(run) {
  showIfChanged(byId("events"), [...run.events].reverse(), (event) => {
    const item = element("li");
    if (event.time) item.title = new Date(event.time).toLocaleString();
    item.append(element("span", `step ${count(event.step)}`), element("p", event.text));
    setTone(item, event.warning ? "warn" : "");
    return item;
  });
}
