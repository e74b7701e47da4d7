
const phases = ["download", "compute", "upload"];

// drawRounds lays the last rounds end to end, with a track for each worker that took part.
function drawRounds(run) {
  const canvas = byId("rounds");
  const rounds = run.rounds.filter((r) => r.seconds > 0).slice(-clamp(Math.floor(canvas.clientWidth / 150), 2, 8));
  const active = new Set(rounds.flatMap((r) => (r.lanes ?? []).map((lane) => lane.worker)));
  const names = [...new Set([...run.workers.map((w) => w.name), ...active])].filter((name) => active.has(name));
  const room = 340; // pixels; in a larger fleet, several workers share a line
  const pitch = Math.min(Math.floor(room / names.length) || room / names.length, 24);
  const track = new Map(names.map((name, i) => [name, Math.floor(i * pitch)]));
  const thickness = pitch > 3 ? Math.round(pitch * 0.68) : Math.ceil(pitch);
  const ownTop = Math.round(names.length * pitch) + (pitch < 14 ? 6 : 0); // the coordinator's track
  canvas.style.height = `${Math.max(ownTop + 40, 64)}px`;

  const s = surface(canvas);
  if (!rounds.length) return s.empty("No rounds yet");
  const labels = pitch >= 14 ? names.map((name) => s.shorten(name, s.width / 4)) : [];
  const crowd = plural(names.length, "worker");
  const left = 12 + Math.max(...["coordinator", crowd, ...labels].map((text) => s.pen.measureText(text).width));
  labels.forEach((text, i) => s.label(text, 0, i * pitch + thickness / 2, "left", "text"));
  if (!labels.length) s.label(crowd, 0, ownTop / 2, "left", "text");
  s.label("coordinator", 0, ownTop + 8, "left");

  const gap = 6;
  const scale = (s.width - left - gap * (rounds.length - 1)) / rounds.reduce((sum, r) => sum + r.seconds, 0);
  const starts = [];
  let x = left;
  for (const round of rounds) {
    const width = round.seconds * scale;
    const span = (name, from, seconds, top, height) => {
      const start = clamp(from * scale, 0, width);
      s.box(name, x + start, top, clamp(seconds * scale, 0, width - start), height);
    };
    for (const top of new Set(track.values())) span("line", 0, round.seconds, top, thickness);
    for (const lane of round.lanes ?? []) {
      let at = lane.start;
      for (const phase of phases) {
        span(phase, at, lane[phase], track.get(lane.worker), thickness);
        at += lane[phase];
      }
    }
    span("line", 0, round.seconds, ownTop, 16);
    span("optimizer", round.seconds - round.optimizer_seconds, round.optimizer_seconds, ownTop, 16);
    const caption = [joined(`step ${count(round.step)}`, duration(round.seconds)), duration(round.seconds)].find((text) => s.pen.measureText(text).width < width);
    s.label(caption ?? "", x, ownTop + 31, "left");
    starts.push(x);
    x += width + gap;
  }

  canvas.stops = { across: starts, down: [...names.map((_, i) => (i + 0.5) * pitch), ownTop + 8] };
  canvas.describe = (atX, atY) => {
    const round = rounds[starts.findLastIndex((start) => start <= atX)];
    if (!round) return null;
    const name = names[Math.floor(atY / pitch)];
    if (name === undefined) return [`step ${count(round.step)}`, `round ${duration(round.seconds)}`, `optimizer ${duration(round.optimizer_seconds)}`];
    const total = (key) => (round.lanes ?? []).reduce((sum, lane) => sum + (lane.worker === name ? lane[key] : 0), 0);
    const waiting = phases.reduce((rest, phase) => rest - total(phase), round.seconds);
    return [name, `step ${count(round.step)}, ${plural(total("samples"), "sample")}`,
      ...phases.map((phase) => `${phase} ${duration(total(phase))}`), `waiting ${duration(Math.max(waiting, 0))}`];
  };
}
