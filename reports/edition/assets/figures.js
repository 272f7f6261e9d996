// <ip-live>: a figure's slider and zoom. Its still charts become Bokeh's, once those scripts are there.
if (!customElements.get("ip-live")) {
  // The edition keeps the data in a file beside its page.
  window.illposedUnpack = ({ dataset }) => {
    const bytes = Uint8Array.from(atob(dataset.packed ?? illposedHeld[dataset.held]), (c) => c.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
  };
  // Editions of version 2 hold Bokeh's images apart too, as the steps from pixel to pixel.
  const restorePixels = async (data) => {
    const content = await illposedUnpack({ dataset: { held: data.heldPixels } }).arrayBuffer();
    const levels = new Uint32Array(content, 0, data.levels), steps = new Uint8Array(content, 4 * data.levels);
    const count = steps.length / 4, pixels = new Uint32Array(count);
    for (let n = 0; n < count; n++) {
      pixels[n] = (pixels[n - 1] ?? 0) - 0x80808080;
      for (let byte = 0; byte < 4; byte++) pixels[n] += steps[byte * count + n] << (8 * byte);
    }
    data.buffer = (data.levels ? pixels.map((rank) => levels[rank]) : pixels).buffer;
  };
  const documentsOf = async (figure) => {
    const images = [];
    const documents = JSON.parse(await illposedUnpack(figure).text(), (_, part) => {
      if (part?.heldPixels !== undefined) images.push(restorePixels(part));
      return part;
    });
    await Promise.all(images);
    return documents;
  };
  const bokeh = new Promise(function look(found) {
    if (window.Bokeh?.Widgets) found();
    else setTimeout(look, 100, found);
  });

  // Bokeh lets a legend run out of a narrow chart, so it gets fewer columns and the chart more height.
  const fitLegend = ({ el, model }) => {
    const legend = model.below.find((part) => part.type === "Legend");
    if (!legend || !el.clientWidth) return;
    const letters = Math.max(...legend.items.map((item) => item.label.value.length));
    const columns = Math.max(1, Math.min(legend.ncols, Math.floor((el.clientWidth - 110) / (6 * letters + 30))));
    const rows = (ncols) => Math.ceil(legend.items.length / ncols);
    model.height += 26 * (rows(columns) - rows(legend.ncols));
    legend.ncols = columns;
  };

  customElements.define("ip-live", class extends HTMLElement {
    connectedCallback() {
      if (this.isStarted) return;
      this.isStarted = true;
      this.querySelector(".ip-steps input")?.addEventListener("input", ({ target }) => this.step(target));
      this.addEventListener("click", (event) => this.aim(event) && this.classList.toggle("is-zoomed"));
      this.addEventListener("mousemove", (event) => this.aim(event));
      if (this.querySelector("[data-root]")) this.embedCharts();
    }

    step(slider) {
      for (const frames of this.querySelectorAll(".ip-frames")) {
        [...frames.children].forEach((frame, n) => (frame.hidden = n !== slider.valueAsNumber));
      }
      slider.ariaValueText = this.querySelector(".ip-steps output").value = JSON.parse(slider.dataset.names)[slider.value];
    }

    // All of a figure's pictures zoom in on the spot that the pointer is at.
    aim({ target, clientX, clientY }) {
      const box = target.closest(".ip-picture span")?.getBoundingClientRect();
      if (box) this.style.setProperty("--spot", `${(100 * (clientX - box.x)) / box.width}% ${(100 * (clientY - box.y)) / box.height}%`);
      return box;
    }

    async embedCharts() {
      const [documents] = await Promise.all([documentsOf(this), bokeh]);
      const roots = {};
      for (const holder of this.querySelectorAll("[data-root]")) {
        const root = (roots[holder.dataset.root] = holder.appendChild(document.createElement("div")));
        root.className = "ip-root";
        const words = holder.querySelector("img")?.alt;
        if (words) Object.assign(root, { role: "figure", ariaLabel: words });
      }
      this.classList.add("is-live");
      const item = { docid: Object.keys(documents)[0], roots, root_ids: Object.keys(roots) };
      try {
        const [views] = await Bokeh.embed.embed_items(documents, [item]);
        for (const view of views) if (view.el.closest(".ip-chart")) fitLegend(view);
      } catch (error) {
        this.classList.remove("is-live");
        throw error;
      }
    }
  });
}
