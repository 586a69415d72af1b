// Numbers in words, and elements. Names from the program reach the page only as text nodes, through `element`.

function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    for (const child of children.flat(2))
        if (child) made.append(child);
    return made;
}

const note = (...children) => element("p", { className: "note" }, children);
const code = (text) => element("code", {}, text);
const strong = (text) => element("strong", {}, text);

function inUnits(value, step, units) {
    let unit = 0;
    for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
    return `${Number(value.toPrecision(3))} ${units[unit]}`.trim();
}

function duration(nanoseconds) {
    const seconds = nanoseconds / 1e9;
    if (seconds >= 600) return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
    return nanoseconds ? inUnits(Math.round(nanoseconds), 1000, ["ns", "µs", "ms", "s"]) : "0";
}

const volume = (bytes) => inUnits(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const amount = (count) => count.toLocaleString("en-US", { maximumFractionDigits: count < 10 ? 1 : 0 });
const plural = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

function percent(part, whole) {
    const share = whole ? (100 * part) / whole : 0;
    if (share >= 99.5 && part < whole) return share < 99.95 ? `${share.toFixed(1)}%` : ">99.9%";
    return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(share < 9.95 ? 1 : 0)}%`;
}

// Such as "ranks 0-3, 7 and 12 more".
function rankList(ranks) {
    const RUNS_SHOWN = 6;
    if (ranks.length === 1) return ranks[0].name;
    const runs = [];
    for (const rank of [...ranks].sort((a, b) => a.index - b.index)) {
        const run = runs.at(-1);
        if (run && run.at(-1).index === rank.index - 1 && run[0].launch === rank.launch) run.push(rank);
        else runs.push([rank]);
    }
    const shown = runs.slice(0, RUNS_SHOWN).map((run) => run[0].label + (run.length > 1 ? `-${run.at(-1).number}` : ""));
    const more = sum(runs.slice(RUNS_SHOWN), (run) => run.length);
    return `ranks ${shown.join(", ")}${more ? ` and ${more} more` : ""}`;
}
