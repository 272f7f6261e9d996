// <ip-viewer>: two cubes on one spot, either side of a divider or as their difference, and the spectrum of one pixel.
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
  const rounded = (value) => (+value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });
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
        menu("View", ["side by side", "difference"], 0),
        menu("Zoom", ["1×", "2×", "4×"], 0),
      ];
      [this.left, this.right, this.band, this.view, this.zoom] = menus.map(([select]) => select);
      this.zoom.onchange = () => { this.centre = this.pixel; this.draw(); };
      this.divider = element("input", { type: "range", ariaLabel: "Divider", oninput: () => this.draw() });
      const flip = this.flip = element("button", { type: "button" }, "Flip");
      flip.onclick = () => { this.divider.value = this.divider.value == 100 ? 0 : 100; this.draw(); };
      this.canvas = element("canvas", { role: "img", ariaLabel: "The two chosen cubes" });
      this.line = element("div", { className: "line" });
      this.mark = element("div", { className: "mark" });
      this.tags = ["left", "right"].map((side) => element("span", { className: side }));
      this.hint = element("small");
      const stage = this.stage = element("div", { className: "stage" }, this.canvas, this.line, this.mark, ...this.tags);
      this.chart = element("div", { className: "spectrum" });
      this.replaceChildren(
        element("div", { className: "controls" }, ...menus.map(([, label]) => label), flip),
        element("div", { className: "picture" }, stage, this.divider, this.hint),
        this.chart,
      );

      const shares = (event) => {
        const box = this.canvas.getBoundingClientRect();
        return [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
      };
      let pressedAt = null, isDragged = false, grabbed;
      stage.onpointerdown = (event) => { [pressedAt, grabbed, isDragged] = [shares(event), this.window(), false]; };
      stage.onpointercancel = stage.onpointerleave = () => (pressedAt = null);
      stage.onpointermove = (event) => {
        const moved = pressedAt && shares(event).map((share, n) => share - pressedAt[n]);
        if (!moved || !(isDragged ||= Math.hypot(...moved) > 0.01)) return;
        const { start, size } = grabbed;
        if (this.zoom.selectedIndex) this.centre = moved.map((share, n) => start[n] + (size[n] >> 1) - Math.round(share * size[n]));
        else this.divider.value = 100 * shares(event)[1];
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

    value(cube, band, row, column) {
      const level = this.level(cube, band, row, column);
      return level ? this.low[band] + this.step[band] * (level - 1) : NaN;
    }

    // Left less right in one band, or else the root of its mean square over all bands.
    differences([left, right]) {
      const [, , height, width] = this.shape, band = this.band.selectedIndex - 1, key = `${[left, right, band]}`;
      if (this.kept?.key !== key) {
        const values = Float32Array.from({ length: height * width }, (_, n) => {
          const gap = (b) => this.value(left, b, Math.floor(n / width), n % width) - this.value(right, b, Math.floor(n / width), n % width);
          return band >= 0 ? gap(band) : Math.hypot(...this.places.map((_, b) => gap(b))) / Math.sqrt(this.places.length);
        });
        const sizes = values.filter(Number.isFinite).map(Math.abs).sort();
        this.kept = { key, values, most: sizes[Math.floor(0.99 * (sizes.length - 1))] || sizes.at(-1) || 0 };
      }
      return this.kept;
    }

    draw() {
      const { start, size: [height, width] } = this.window();
      const cubes = [this.left.selectedIndex, this.right.selectedIndex];
      const bands = this.band.selectedIndex ? Array(3).fill(this.band.selectedIndex - 1) : this.natural;
      const gaps = this.view.selectedIndex ? this.differences(cubes) : null;
      const border = Math.round((width * this.divider.value) / 100);
      const image = new ImageData(width, height);
      for (let n = 0; n < width * height; n++) {
        const row = start[0] + Math.floor(n / width), column = start[1] + (n % width);
        if (gaps) {
          const share = gaps.values[row * this.shape[3] + column] / (gaps.most || 1), pale = 255 * (1 - Math.abs(share));
          image.data.set(Number.isNaN(share) ? [0, 0, 0, 0] : [share < 0 ? pale : 255, pale, share > 0 ? pale : 255, 255], 4 * n);
          continue;
        }
        bands.forEach((band, colour) => {
          const level = this.level(cubes[+(n % width >= border)], band, row, column);
          const share = (level - this.dark[band]) / (this.bright[band] - this.dark[band] || 1);
          image.data[4 * n + colour] = 15 + 225 * share;
          image.data[4 * n + 3] = level ? 255 : 0;
        });
      }
      const scale = gaps && (this.band.selectedIndex
        ? `Left less right: red is +${rounded(gaps.most)}, white 0 and blue −${rounded(gaps.most)}. `
        : `The root mean square difference over all bands: white is 0 and red ${rounded(gaps.most)}. `);
      this.hint.textContent = `${scale ?? ""}${this.zoom.selectedIndex ? "Drag to pan. " : gaps ? "" : "Drag to swipe. "}Click a pixel for its spectrum.`;
      this.stage.classList.toggle("is-zoomed", this.zoom.selectedIndex > 0);
      this.line.hidden = this.divider.disabled = this.flip.disabled = Boolean(gaps);
      Object.assign(this.canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
      this.canvas.closest(".picture").style.maxWidth = `${Math.min(400, (400 * width) / height)}px`;
      this.line.style.left = `${(100 * border) / width}%`;
      this.mark.style.top = `${(100 * (this.pixel[0] - start[0] + 0.5)) / height}%`;
      this.mark.style.left = `${(100 * (this.pixel[1] - start[1] + 0.5)) / width}%`;
      this.tags.forEach((tag, side) => {
        tag.textContent = this.names[cubes[side]];
        tag.hidden = !gaps && border === (side ? width : 0);
      });
      this.plot([...new Set(this.hasTruth === false ? cubes : [...cubes, this.hasTruth])]);
    }

    // The values of one band are written out: the one that is shown, or the one under the pointer.
    plot(cubes) {
      const spectra = cubes.map((cube) => this.places.map((_, band) => this.value(cube, band, ...this.pixel)));
      const known = spectra.flat().filter(Number.isFinite);
      const [row, column] = this.pixel.map((place, n) => place + this.corner[n]);
      const title = element("b", {}, `Row ${row}, column ${column}${known.length ? "" : ": no data"}`);
      if (!known.length) return this.chart.replaceChildren(title);
      const scale = (values, from, to) => {
        const [low, high] = [Math.min(...values), Math.max(...values)];
        const place = (v) => from + (to - from) * (high > low ? (v - low) / (high - low) : 0.5);
        return [place, [low, (low + high) / 2, high]];
      };
      const [x, across] = scale(this.places, 64, 282), [y, up] = scale(known, 196, 10);
      const svg = drawn("svg", { viewBox: "0 0 300 240", role: "img", "aria-label": "Spectra of that pixel" });
      svg.append(
        ...up.map((v) => drawn("line", { x1: 60, x2: 286, y1: y(v), y2: y(v), stroke: "#8884" })),
        ...up.map((v) => drawn("text", { x: 56, y: y(v) + 4, "text-anchor": "end" }, rounded(v))),
        ...across.map((v) => drawn("text", { x: x(v), y: 216, "text-anchor": "middle" }, Math.round(v))),
        drawn("text", { x: 167, y: 234, "text-anchor": "middle" }, this.axis),
        drawn("text", { transform: "translate(10 103) rotate(-90)", "text-anchor": "middle" }, `value, in ${this.units ?? "the cube's units"}`),
      );
      spectra.forEach((spectrum, n) => {
        const points = spectrum.flatMap((v, band) => (Number.isFinite(v) ? [[x(this.places[band]), y(v)]] : []));
        const pen = { stroke: this.colours[cubes[n]], fill: "none", "stroke-width": 1.6 };
        const isTwin = n > 0 && this.colours[cubes[0]] === pen.stroke;
        const dashes = cubes[n] === this.hasTruth || isTwin ? { "stroke-dasharray": "3 3" } : {};
        svg.append(drawn("polyline", { points: points.join(" "), ...pen, ...dashes, "data-values": spectrum }));
        if (points.length < 9) svg.append(...points.map(([cx, cy]) => drawn("circle", { cx, cy, r: 2, ...pen })));
      });
      const cursor = svg.appendChild(drawn("line", { y1: 10, y2: 196, stroke: "#888" }));
      const keys = element("div", { className: "keys" });
      const read = (band) => {
        for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(this.places[band]));
        keys.replaceChildren(`At ${this.labels[band]}:`, ...cubes.map((cube, n) => {
          const key = element("span", {}, `${this.names[cube]}: ${Number.isNaN(spectra[n][band]) ? "no data" : rounded(spectra[n][band])}`);
          key.style.borderColor = this.colours[cube];
          return key;
        }));
      };
      svg.onpointermove = svg.onpointerdown = ({ clientX }) => {
        const box = svg.getBoundingClientRect();
        const distances = this.places.map((place) => Math.abs(x(place) - (300 * (clientX - box.left)) / box.width));
        read(distances.indexOf(Math.min(...distances)));
      };
      read(this.band.selectedIndex ? this.band.selectedIndex - 1 : this.natural[0]);
      this.chart.replaceChildren(title, svg, keys);
    }
  });
}
