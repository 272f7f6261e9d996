// Search across the book. Each page's words are a script, which is loaded at the first use.
window.illposedIndex = [];
const form = document.querySelector("form[role=search]");
if (form) {
  const [input, found] = form.children;
  const pages = [...document.querySelectorAll(".menu > a")].map((link) => link.getAttribute("href"));
  // "Fig. 6" and "figure 6" are one spelling, and so are D_rho_PAN and D_ρ^PAN.
  const plain = (text) =>
    text.toLowerCase().normalize("NFKC").replace(/[_^{}]/g, "").replace(/ρ/g, "rho").replace(/λ/g, "lambda")
      .replace(/\b(?:(fig)(?:ure)?|(eq)(?:uation|n)?|(table))s?\.? *\(?((?:a\.?)?\d+)\)?/g, (_, a, b, c, number) => `${a ?? b ?? c}#${number.replace(".", "")}#`);
  let loaded;
  const load = () => (loaded ??= Promise.allSettled(pages.map((page) => loadScript({ src: `search/${page}.js` }))));

  // A heading counts most, and most of all in the glossary and the map of the papers.
  const hits = (words) =>
    illposedIndex.flatMap(([page, title, sections]) =>
      sections.flatMap(([anchor, heading, text]) => {
        const [head, all] = [plain(heading || title), plain(`${heading || title} ${text}`)];
        if (!words.every((word) => all.includes(word))) return [];
        const weight = (word) => 10 * head.includes(word) + Math.min(5, all.split(word).length - 1);
        const bonus = 20 * (head === words.join(" ")) + 10 * page.endsWith(".md.html") * words.every((word) => head.includes(word));
        const score = words.reduce((sum, word) => sum + weight(word), bonus);
        return [{ address: encodeURIComponent(page) + (anchor && `#${anchor}`), title, heading, text, score }];
      }),
    );

  const shown = ({ address, title, heading, text }, word) => {
    const parts = text.split(" ");
    const start = Math.max(0, parts.findIndex((part) => plain(part).includes(word)) - 6);
    const [link, name, excerpt] = ["a", "b", "small"].map((tag) => document.createElement(tag));
    name.textContent = heading ? `${heading} · ${title}` : title;
    excerpt.textContent = `${start ? "… " : ""}${parts.slice(start, start + 18).join(" ")} …`;
    link.href = address;
    link.append(name, excerpt);
    return link;
  };

  const search = async () => {
    await load();
    const words = plain(input.value).split(/\s+/).filter(Boolean);
    const best = words.length ? hits(words).sort((a, b) => b.score - a.score).slice(0, 20) : [];
    found.replaceChildren(...best.map((hit) => shown(hit, words[0])), words.length && !best.length ? "Nothing found." : "");
  };
  input.addEventListener("focus", load);
  input.addEventListener("input", search);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await search();
    found.querySelector("a")?.click();
  });
}
