// Tables, bars and canvases. None of them knows what its figures mean.

const CHART_WIDTH = 1078, LEFT = 64, BOTTOM = 38, TOP = 8, RIGHT = 14;
const BLUES = [[214, 229, 246], [84, 148, 214], [10, 42, 104]];
const REDS = [[253, 226, 200], [236, 116, 58], [116, 14, 22]];

function shade(ramp, share) {
    const at = Math.min(Math.max(share, 0), 0.9999) * (ramp.length - 1), low = Math.floor(at);
    return `rgb(${ramp[low].map((value, i) => Math.round(value + (ramp[low + 1][i] - value) * (at - low)))})`;
}

function swatch(background) {
    const made = element("i");
    made.style.background = background;
    return made;
}

const legend = (parts) =>
    element("div", { className: "legend" }, parts.map((part) => element("span", {}, swatch(part.colour), part.name)));

const scale = (ramp, low, high) =>
    element("div", { className: "legend scale" }, low,
        swatch(`linear-gradient(to right, ${ramp.map((colour) => `rgb(${colour})`)})`), high);

// `parts` are {value, colour}, and a full bar is `whole`.
function bar(parts, whole, className = "bar") {
    return element("div", { className }, parts.map(({ value, colour, name }) => {
        const fragment = element("div", { title: name ?? "" });
        Object.assign(fragment.style, { width: `${(100 * value) / (whole || 1)}%`, background: colour });
        return fragment;
    }));
}

// `columns` are [heading, what a row shows, class].
function table(columns, rows, shownAtFirst = Infinity) {
    const line = (row) => element("tr", {}, columns.map(([, show, className = ""]) => element("td", { className }, show(row))));
    const body = element("tbody", {}, rows.slice(0, shownAtFirst).map(line));
    const head = element("tr", {}, columns.map(([text, , kind]) => element("th", { className: kind ? "words" : "" }, text)));
    const more = element("button", {}, `Show all ${amount(rows.length)}`);
    more.onclick = () => {
        for (const row of rows.slice(shownAtFirst)) body.append(line(row));
        more.remove();
    };
    return element("div", { className: "scrolls" }, element("table", {}, element("thead", {}, head), body),
        rows.length > shownAtFirst && more);
}

// Axis ticks at round numbers, for `count` items from `first`, as [fraction of the axis, label].
function ticks(first, count, wanted, label) {
    const power = 10 ** Math.floor(Math.log10(Math.max(count / wanted, 1)));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => count / each <= wanted);
    const found = [];
    for (let at = Math.ceil(first / step) * step; at < first + count; at += step)
        found.push([(at - first + 0.5) / count, label(at)]);
    return found;
}

// A canvas with a plot inside its axes. `describe` gives the tip for a place, in shares of the width and height.
class Plot {
    constructor(width, height, label) {
        const density = Math.max(2, Math.ceil(devicePixelRatio));
        Object.assign(this, { width, height, describe: () => "" });
        this.canvas = element("canvas", { width: (LEFT + width + RIGHT) * density, height: (TOP + height + BOTTOM) * density,
                                          role: "img", ariaLabel: label });
        this.canvas.style.width = `${LEFT + width + RIGHT}px`;
        this.pen = this.canvas.getContext("2d");
        this.pen.setTransform(density, 0, 0, density, LEFT * density, TOP * density);
        this.pen.font = "12px system-ui, sans-serif";
        this.canvas.onmousemove = (event) => this.showTip(event);
        this.canvas.onmouseleave = () => (document.getElementById("tip").hidden = true);
    }

    placeOf(event) {
        const zoom = (LEFT + this.width + RIGHT) / this.canvas.clientWidth;
        const place = [(event.offsetX * zoom - LEFT) / this.width, (event.offsetY * zoom - TOP) / this.height];
        return place.every((share) => share >= 0 && share < 1) ? place : null;
    }

    showTip(event) {
        const tip = document.getElementById("tip"), place = this.placeOf(event);
        tip.textContent = place ? this.describe(...place) : "";
        tip.hidden = !tip.textContent;
        tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
        tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
    }

    // Coordinates are fractions of the plot. Edges fall on whole pixels, so that neighbours leave no seam.
    box(colour, x, y, width, height) {
        const snap = (share, length) => Math.round(2 * share * length) / 2;
        const left = snap(x, this.width), top = snap(y, this.height);
        this.pen.fillStyle = colour;
        this.pen.fillRect(left, top, snap(x + width, this.width) - left, snap(y + height, this.height) - top);
    }

    write(text, x, y, align = "center", colour = "#5b6672") {
        Object.assign(this.pen, { fillStyle: colour, textAlign: align, textBaseline: "middle" });
        this.pen.fillText(text, x, y);
    }

    // Also clears the canvas.
    axes(across, acrossTitle, down, downTitle) {
        this.pen.clearRect(-LEFT, -TOP, LEFT + this.width + RIGHT, TOP + this.height + BOTTOM);
        this.pen.strokeStyle = "#c5ccd3";
        this.pen.strokeRect(-0.5, -0.5, this.width + 1, this.height + 1);
        for (const [share, label] of across) this.write(label, share * this.width, this.height + 11, share < 1 ? "center" : "right");
        for (const [share, label] of down) this.write(label, -6, share * this.height, "right");
        this.write(acrossTitle, this.width / 2, this.height + 29);
        this.pen.save();
        this.pen.rotate(-Math.PI / 2);
        this.write(downTitle, -this.height / 2, 8 - LEFT);
        this.pen.restore();
    }
}

// A square of ranks against ranks. Where a cell stands for many pairs it has the colour of its heaviest, so that
// a thin pattern does not fade as the job grows. A click zooms in.
class RankMap {
    static CELLS_MAX = 256;

    // `measures` are {name, of(link), show(value)}.
    constructor(ranks, measures, ramp, downTitle, acrossTitle) {
        Object.assign(this, { ranks, ramp, downTitle, acrossTitle, measure: measures[0] });
        const side = Math.min(512, Math.max(260, 80 * ranks.length));
        this.plot = new Plot(side, side, `${downTitle} against ${acrossTitle}`);
        this.plot.describe = (x, y) => this.describe(x, y);
        this.plot.canvas.onclick = (event) => this.zoom(this.plot.placeOf(event));
        this.key = element("div");
        this.back = element("button", { onclick: () => this.view(0, 0, ranks.length) }, "Whole job");
        this.choices = measures.map((measure) => element("button", { measure, onclick: () => this.choose(measure) }, measure.name));
        this.element = element("div", { className: "map" }, this.plot.canvas, this.key,
            measures.length > 1 && this.choices, this.back);
        this.view(0, 0, ranks.length);
    }

    choose(measure) {
        this.measure = measure;
        this.view(this.top, this.left, this.span);
    }

    zoom(place) {
        if (!place || this.span <= 16) return;
        const span = Math.max(16, Math.ceil(this.span / 4));
        const start = (from, share) =>
            Math.min(Math.max(Math.round(from + share * this.span - span / 2), 0), this.ranks.length - span);
        this.view(start(this.top, place[1]), start(this.left, place[0]), span);
    }

    // Calls `visit(rank, other, value)` for the pairs in a row's part of the view.
    eachPair(row, left, right, visit) {
        const values = new Map();
        for (const link of this.ranks[row].links) {
            const value = this.measure.of(link) / link.width;
            for (let other = Math.max(link.first, left); value && other < Math.min(link.first + link.width, right); other++)
                values.set(other, (values.get(other) ?? 0) + value);
        }
        values.forEach((value, other) => visit(row, other, value));
    }

    view(top, left, span) {
        const each = Math.ceil(span / RankMap.CELLS_MAX), count = Math.ceil(span / each);
        Object.assign(this, { top, left, span, each, count, cells: new Map() });
        for (let row = top; row < top + span; row++)
            this.eachPair(row, left, left + span, (from, to, value) => {
                const at = Math.floor((from - top) / each) * count + Math.floor((to - left) / each);
                const cell = entryOf(this.cells, at, () => ({ total: 0, value: 0 }));
                cell.total += value;
                if (value > cell.value) Object.assign(cell, { value, from, to });
            });
        this.back.hidden = span === this.ranks.length;
        this.plot.canvas.style.cursor = span > 16 ? "zoom-in" : "";
        for (const choice of this.choices) choice.ariaPressed = choice.measure === this.measure;
        this.draw();
    }

    draw() {
        const { plot, count, cells, ramp } = this, label = (index) => this.ranks[index].label;
        plot.axes(ticks(this.left, this.span, this.span <= 16 ? 16 : 10, label), this.acrossTitle,
            ticks(this.top, this.span, 16, label), this.downTitle);
        const all = [...cells.values()], high = all.length ? most(all, (cell) => cell.value).value : 0;
        const low = Math.max(all.length ? most(all, (cell) => -cell.value).value : 0, high / 1000);
        const isLogarithmic = high > 20 * low;
        cells.forEach(({ value }, at) => {
            const share = isLogarithmic ? Math.log(value / low) / Math.log(high / low) : value / high;
            const x = (at % count) / count, y = Math.floor(at / count) / count;
            plot.box(shade(ramp, share), x, y, 1 / count, 1 / count);
            if (count <= 8)
                plot.write(this.measure.show(value), (x + 0.5 / count) * plot.width, (y + 0.5 / count) * plot.height,
                    "center", share > 0.55 ? "#fff" : "#1b232b");
        });
        this.key.replaceChildren(scale(ramp, this.measure.show(isLogarithmic ? low : 0),
            `${this.measure.show(high)} a pair${isLogarithmic ? ", logarithmic" : ""}`));
    }

    describe(x, y) {
        const cell = this.cells.get(Math.floor(y * this.count) * this.count + Math.floor(x * this.count));
        if (!cell) return "";
        const pair = `${this.ranks[cell.from].name} → ${this.ranks[cell.to].name}: ${this.measure.show(cell.value)}`;
        return this.each > 1 ? `${pair}\nall ${this.each} × ${this.each} pairs here: ${this.measure.show(cell.total)}` : pair;
    }
}
