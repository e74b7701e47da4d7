
function drawLoss(run) {
  const loss = (p) => p.loss;
  drawCurves(byId("loss-chart"), { format: lossText }, [
    { name: "training", color: "accent", area: true, points: valued(run.curve, loss) },
    { name: "held-out", color: "held", dots: true, points: valued(heldOut(run), loss), mark: run.best_evaluation && valued([run.best_evaluation], loss)[0] },
  ]);
}

function drawSpeed(run) {
  const points = valued(run.curve, (p) => p.samples_per_second || NaN);
  drawCurves(byId("speed-chart"), { fromZero: true, format: rate }, [{ name: "samples per second", color: "upload", area: true, points }]);
}

// drawMeasures gives accuracy, RMSE and each of a script's own metrics a chart.
function drawMeasures(run) {
  const all = measures(run), cards = byId("measures");
  cards.hidden = !all.length;
  showIfChanged(cards, all.map(({ name }) => name), (name) => {
    const card = byId("measure").content.firstElementChild.cloneNode(true);
    card.querySelector("h2").textContent = `Held-out ${name}`;
    card.querySelector("canvas").ariaLabel = `Held-out ${name}. The arrow keys read its points.`;
    return card;
  });
  all.forEach(({ name, value, format }, i) => {
    const points = valued(heldOut(run), value);
    setText(cards.children[i].querySelector("strong"), format(points.at(-1).value));
    drawCurves(cards.children[i].querySelector("canvas"), { format }, [{ name, color: "held", dots: true, points }]);
  });
}

function showWritings(run) {
  byId("writing").hidden = !run.writings.length;
  showIfChanged(byId("writings"), [...run.writings].reverse(), ({ step, prompt, text }) => {
    const item = element("li"), written = element("pre");
    written.append(element("b", prompt), text);
    item.append(element("span", step ? `step ${count(step)}` : "before training"), written);
    return item;
  });
}

function showConfusion({ confusion }) {
  byId("mistakes").hidden = !confusion;
  if (!confusion) return;
  const { step, classes, counts } = confusion, sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
  setText(byId("confusion-note"), `${plural(sum(counts.map(sum)), "held-out sample")}, at step ${count(step)}`);
  showIfChanged(byId("confusion"), [confusion], () => {
    const top = element("tr");
    top.append(element("td"), ...[...classes, "Recall"].map((name) => heading(name, "col")));
    return [top, ...counts.map((answers, right) => {
      const row = element("tr"), total = sum(answers);
      row.append(heading(classes[right], "row"), ...answers.map((n, answer) => {
        const cell = element("td", n ? count(n) : "·");
        cell.style.setProperty("--fill", `${total ? 55 * Math.sqrt(n / total) : 0}%`);
        setTone(cell, answer === right ? "good" : "bad");
        return cell;
      }), element("td", total ? shareText(answers[right] / total) : "–"));
      return row;
    })];
  });
}
