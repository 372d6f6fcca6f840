// Light or dark: the system's choice, until the user makes one.

const KEY = "fanq-theme";
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(KEY) ?? "";

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem(KEY, root.dataset.theme);
}
