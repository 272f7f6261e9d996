// The reader's choices, which follow from page to page. It runs first, so that no theme flashes.
const choices = {
  get(name) {
    try { return localStorage.getItem(`illposed-${name}`); } catch { return null; } // storage may be blocked
  },
  set(name, value) {
    try { localStorage.setItem(`illposed-${name}`, value); } catch {}
  },
};
document.documentElement.dataset.theme =
  choices.get("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
