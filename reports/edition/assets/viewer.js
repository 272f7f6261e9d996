// <ip-viewer>: two cubes on one spot, either side of a divider, and the spectrum of one pixel.
if (!customElements.get("ip-viewer")) {
  const element = (tag, properties = {}, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };
  const drawn = (tag, attributes, text = "") => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return made;
  };
  const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

  customElements.define("ip-viewer", class extends HTMLElement {
    async connectedCallback() {
      if (this.names) return;
      Object.assign(this, JSON.parse(this.dataset.settings));
      const [, bands, height, width] = this.shape;
      this.levels = new Uint8Array(await illposedUnpack(this).arrayBuffer());
      const area = height * width;
      for (let n = 0; n < this.levels.length; n++) {
        if (n % (bands * area) >= area) this.levels[n] += this.levels[n - area];
      }
      this.pixel = this.centre = [height >> 1, width >> 1];
      this.build();
      this.draw();
    }

    build() {
      const menu = (label, names, selectedIndex) => {
        const options = names.map((name) => element("option", {}, name));
        const select = element("select", { ariaLabel: label, onchange: () => this.draw() }, ...options);
        select.selectedIndex = selectedIndex;
        return [select, element("label", {}, label, " ", select)];
      };
      const menus = [
        menu("Left", this.names, 0),
        menu("Right", this.names, this.names.length - 1),
        menu("Show", ["colour", ...this.labels], 0),
        menu("Zoom", ["1×", "2×", "4×"], 0),
      ];
      [this.left, this.right, this.band, this.zoom] = menus.map(([select]) => select);
      this.zoom.onchange = () => { this.centre = this.pixel; this.draw(); };
      this.divider = element("input", { type: "range", ariaLabel: "Divider", oninput: () => this.draw() });
      const flip = element("button", { type: "button" }, "Flip");
      flip.onclick = () => { this.divider.value = this.divider.value == 100 ? 0 : 100; this.draw(); };
      this.canvas = element("canvas", { role: "img", ariaLabel: "The two chosen cubes" });
      this.line = element("div", { className: "line" });
      this.mark = element("div", { className: "mark" });
      this.tags = ["left", "right"].map((side) => element("span", { className: side }));
      const stage = element("div", { className: "stage" }, this.canvas, this.line, this.mark, ...this.tags);
      this.chart = element("div", { className: "spectrum" });
      this.replaceChildren(
        element("div", { className: "controls" }, ...menus.map(([, label]) => label), flip),
        element("div", { className: "picture" }, stage, this.divider),
        this.chart,
      );

      const shares = (event) => {
        const box = this.canvas.getBoundingClientRect();
        return [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
      };
      let pressedAt = null, isDragged = false;
      stage.onpointerdown = (event) => { pressedAt = event.clientX; isDragged = false; };
      stage.onpointercancel = stage.onpointerleave = () => (pressedAt = null);
      stage.onpointermove = (event) => {
        if (pressedAt === null || !(isDragged ||= Math.abs(event.clientX - pressedAt) > 4)) return;
        this.divider.value = 100 * shares(event)[1];
        this.draw();
      };
      stage.onpointerup = (event) => {
        if (pressedAt !== null && !isDragged) {
          const { start, size } = this.window();
          this.pixel = shares(event).map((share, n) => start[n] + clamp(Math.floor(share * size[n]), 0, size[n] - 1));
          this.draw();
        }
        pressedAt = null;
      };
    }

    window() {
      const whole = this.shape.slice(2);
      const size = whole.map((length) => Math.max(1, length >> this.zoom.selectedIndex));
      return { size, start: size.map((length, n) => clamp(this.centre[n] - (length >> 1), 0, whole[n] - length)) };
    }

    level(cube, band, row, column) {
      const [, bands, height, width] = this.shape;
      return this.levels[((cube * bands + band) * height + row) * width + column];
    }

    draw() {
      const { start, size: [height, width] } = this.window();
      const cubes = [this.left.selectedIndex, this.right.selectedIndex];
      const bands = this.band.selectedIndex ? Array(3).fill(this.band.selectedIndex - 1) : this.natural;
      const border = Math.round((width * this.divider.value) / 100);
      const image = new ImageData(width, height);
      for (let n = 0; n < width * height; n++) {
        const row = start[0] + Math.floor(n / width), column = n % width;
        bands.forEach((band, colour) => {
          const level = this.level(cubes[+(column >= border)], band, row, start[1] + column);
          const share = (level - this.dark[band]) / (this.bright[band] - this.dark[band] || 1);
          image.data[4 * n + colour] = 15 + 225 * share;
          image.data[4 * n + 3] = level ? 255 : 0;
        });
      }
      Object.assign(this.canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
      this.canvas.closest(".picture").style.maxWidth = `${Math.min(580, (580 * width) / height)}px`;
      this.line.style.left = `${(100 * border) / width}%`;
      this.mark.style.top = `${(100 * (this.pixel[0] - start[0] + 0.5)) / height}%`;
      this.mark.style.left = `${(100 * (this.pixel[1] - start[1] + 0.5)) / width}%`;
      this.tags.forEach((tag, side) => {
        tag.textContent = this.names[cubes[side]];
        tag.hidden = border === (side ? width : 0);
      });
      this.plot([...new Set(this.hasTruth === false ? cubes : [...cubes, this.hasTruth])]);
    }

    plot(cubes) {
      const value = (cube, band) => {
        const level = this.level(cube, band, ...this.pixel);
        return level ? this.low[band] + this.step[band] * (level - 1) : NaN;
      };
      const spectra = cubes.map((cube) => this.places.map((_, band) => value(cube, band)));
      const known = spectra.flat().filter(Number.isFinite);
      const [row, column] = this.pixel.map((place, n) => place + this.corner[n]);
      const title = element("b", {}, `Row ${row}, column ${column}${known.length ? "" : ": no data"}`);
      if (!known.length) return this.chart.replaceChildren(title);
      const scale = (values, from, to) => {
        const [low, high] = [Math.min(...values), Math.max(...values)];
        const place = (v) => from + (to - from) * (high > low ? (v - low) / (high - low) : 0.5);
        return [place, [low, (low + high) / 2, high]];
      };
      const [x, across] = scale(this.places, 52, 282), [y, up] = scale(known, 196, 10);
      const svg = drawn("svg", { viewBox: "0 0 300 240", role: "img", "aria-label": "Spectra of that pixel" });
      svg.append(
        ...up.map((v) => drawn("line", { x1: 48, x2: 286, y1: y(v), y2: y(v), stroke: "#8884" })),
        ...up.map((v) => drawn("text", { x: 44, y: y(v) + 4, "text-anchor": "end" }, +v.toPrecision(3))),
        ...across.map((v) => drawn("text", { x: x(v), y: 216, "text-anchor": "middle" }, Math.round(v))),
        drawn("text", { x: 167, y: 234, "text-anchor": "middle" }, this.axis),
      );
      spectra.forEach((spectrum, n) => {
        const points = spectrum.flatMap((v, band) => (Number.isFinite(v) ? [[x(this.places[band]), y(v)]] : []));
        const pen = { stroke: this.colours[cubes[n]], fill: "none", "stroke-width": 1.6 };
        const isTwin = n > 0 && this.colours[cubes[0]] === pen.stroke;
        const dashes = cubes[n] === this.hasTruth || isTwin ? { "stroke-dasharray": "3 3" } : {};
        svg.append(drawn("polyline", { points: points.join(" "), ...pen, ...dashes, "data-values": spectrum }));
        if (points.length < 9) svg.append(...points.map(([cx, cy]) => drawn("circle", { cx, cy, r: 2, ...pen })));
      });
      const keys = cubes.map((cube) => {
        const key = element("span", {}, this.names[cube]);
        key.style.borderColor = this.colours[cube];
        return key;
      });
      this.chart.replaceChildren(title, svg, element("div", { className: "keys" }, ...keys));
    }
  });
}
