
// addTheme follows the system's colours until the button is used. Paper is always light.
function addTheme(redraw) {
  const root = document.documentElement.dataset, prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const set = (theme) => {
    root.theme = theme;
    redraw();
  };
  let onScreen;
  prefersDark.onchange = () => set(prefersDark.matches ? "dark" : "light");
  prefersDark.onchange();
  byId("theme").onclick = () => set(root.theme === "dark" ? "light" : "dark");
  addEventListener("resize", () => redraw());
  addEventListener("beforeprint", () => {
    onScreen = root.theme;
    set("light");
  });
  addEventListener("afterprint", () => set(onScreen));
}
