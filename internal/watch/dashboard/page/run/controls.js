
// The key that controls the run stays in this tab's memory, and goes only in a header. So
// another site's page can neither read it nor make the browser send it.
let secret = null;

// ask shows a question, with a field if there is a label for one. It returns what was typed, or null if it was declined.
function ask(question, verb, label = "", type = "text") {
  const dialog = byId("dialog"), field = byId("answer");
  setText(byId("question"), question);
  setText(byId("agree"), verb);
  setText(byId("answer-label"), label);
  Object.assign(field, { type, value: "", required: Boolean(label) });
  field.parentNode.hidden = !label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => (dialog.onclose = () => done(dialog.returnValue === "agree" ? field.value.trim() : null)));
}

// command posts to a route, and says how that went. It asks for the token first if need be.
async function command(route, success) {
  const say = (text, tone) => {
    setText(byId("outcome"), text);
    setTone(byId("outcome"), tone);
  };
  if (!secret) {
    const token = await ask("This link only watches. To control the run, give its join token, which is in the file join-token of its folder.", "Go on", "Join token", "password");
    if (token === null) return;
    secret = controlKey(token);
  }
  say("Working…", "off");
  try {
    const reply = await fetch(`api/${route}`, { method: "POST", headers: { Authorization: `Bearer ${secret}` } });
    if (reply.status === 401) secret = null;
    if (reply.ok) say(success(await reply.json()), "good");
    else say(secret ? `That failed: ${await reply.text()}` : "That is not this run's join token.", "bad");
  } catch {
    say("The coordinator did not answer.", "bad");
  }
}

function addControls() {
  byId("decline").onclick = () => byId("dialog").close();
  byId("pause").onclick = () => command("pause", (run) => `Paused at step ${count(run.step)}.`);
  byId("resume").onclick = () => command("resume", () => "Resumed.");
  byId("save").onclick = () => command("checkpoint", (run) => `Saved step ${count(run.checkpoint_step)}.`);
  byId("stop").onclick = async () => {
    if ((await ask("End the run now? It saves its model, and can be resumed later. The workers are sent home.", "Stop")) !== null) command("stop", () => "Stopping.");
  };
}

function showControls(run, live) {
  const paused = run.state === "paused", saving = run.state === "saving";
  document.body.classList.toggle("controllable", live && !isOver(run) && run.state !== "following");
  byId("pause").hidden = paused || saving;
  byId("resume").hidden = !paused;
  byId("save").hidden = saving;
}

function actionButton(text, label, action) {
  return Object.assign(element("button", text), { className: "action control", ariaLabel: label, onclick: action });
}

async function approve({ code, name, more_digits: moreDigits }) {
  const digits = moreDigits ? await ask(`${name} sees or remembers another coordinator, so only it shows the end of its code, after ${code}.`, "Approve", "The last six digits") : "";
  if (digits !== null) command(`approve?code=${encodeURIComponent(code + digits)}`, () => `Approved ${name}.`);
}

async function remove(name) {
  if ((await ask(`Remove ${name}? It will need a new approval to join again.`, "Remove")) !== null) {
    command(`remove?worker=${encodeURIComponent(name)}`, () => `Removed ${name}.`);
  }
}

function showAsking(run) {
  byId("door").hidden = !run.asking.length;
  showIfChanged(byId("asking"), run.asking, (request) => {
    const item = element("li");
    item.append(element("code", request.more_digits ? `${request.code}-??????` : request.code), element("span", `${request.name} at ${request.address}`),
      actionButton("Approve", `Approve ${request.name}, with the code ${request.code}`, () => approve(request)));
    return item;
  });
}
