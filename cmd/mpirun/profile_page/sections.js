// The page, from top to bottom.

const FEW_RANKS = 16;

const section = (id, title, ...children) => element("section", { id }, element("h2", {}, title), children);
const columns = (...children) => element("div", { className: "columns" }, children);
const titled = (title, ...children) => element("div", {}, element("h3", {}, title), children);
const timeOf = (tally) => tally.time;
const whereOf = (site) => (site.place ? [" at ", code(site.place)] : []);

// How some ranks together spent their time.
const partsOf = (ranks) => [
    { ...COMPUTING, value: sum(ranks, (rank) => rank.computing ?? 0) },
    ...KINDS.map((kind, i) => ({ ...kind, value: sum(ranks, (rank) => rank.kinds[i]) })),
];
const usedParts = (model) => partsOf(model.recorded).filter((part) => part.value > 0);

// Such as "ranks 0-3: ocean". Each program's ranks follow those of the one before.
function programsOf(model, launch) {
    let next = launch.first;
    return launch.programs.map(([name, count]) => `${rankList(model.ranks.slice(next, (next += count)))}: ${name}`);
}

function heading(model) {
    const [first, ...spawned] = model.launches;
    if (!first) return element("h1", {}, "The job did not start");
    document.title = `MPI profile of ${first.command}`;
    const hosts = new Set(model.recorded.map((rank) => rank.host)).size;
    const facts = [
        plural(first.size, "rank") + (spawned.length ? ` and ${amount(model.ranks.length - first.size)} spawned` : ""),
        hosts && plural(hosts, "host"),
        hosts && duration(model.ended - model.began),
        new Date(first.epoch).toLocaleString(),
        `Dunlin ${first.version}`,
    ];
    return element("header", {}, element("h1", {}, "MPI profile of ", code(first.command)), note(facts.filter(Boolean).join(" · ")),
        first.programs.length > 1 && note(programsOf(model, first).join(" · ")));
}

function troubles(model) {
    const missing = model.ranks.filter((rank) => !rank.fragments.length);
    if (model.end?.status === 0 && !missing.length && !model.failures.length) return null;
    const title = !model.end ? "This profile is incomplete"
        : model.end.status ? `The job failed, with exit status ${model.end.status}` : "The job finished, but take note";
    const stuck = byMost(model.unfinished, ([, ranks]) => ranks.size).slice(0, 10).map(([key, ranks]) => {
        const site = model.sites.get(key);
        return element("li", {}, `${capitalised(rankList([...ranks]))} ended inside `, code(site.call), whereOf(site));
    });
    const made = section("failure", title,
        !model.end && element("p", {}, "The job is still running, or mpirun was killed before it could finish the page."),
        model.failures.map((failure) => element("pre", {}, failure.report)),
        stuck.length > 0 && element("ul", {}, stuck),
        missing.length > 0 && model.end && element("p", {},
            `There is no record of ${rankList(missing)}: MPI_Init was not called there or did not return, or the host was lost.`));
    made.className = "failure";
    return made;
}

// ---- The summary

function oversubscriptionFinding(ranks) {
    return ranks.some((rank) => rank.fragments[0].oversubscribed) && [strong("There were more ranks than cores"),
        ", so much of the time below is waiting for a core. Run with one rank for each core before you act on the rest."];
}

function pauseFinding(ranks) {
    const paused = sum(ranks, (rank) => sum(rank.fragments, (fragment) => fragment.paused)) / ranks.length;
    return paused > 0 && [strong("MPI_Pcontrol paused the profile"), ` for ${duration(paused)} of each rank, which is left out.`];
}

function shareFinding(model) {
    const share = model.busy / model.elapsed;
    const verdict = share < 0.1 ? "Faster communication would gain little."
        : share < 0.5 ? "" : "Communication and waiting set the pace.";
    return [strong(`The ranks spent ${percent(model.busy, model.elapsed)} of their time in MPI`),
        `, and ${percent(model.elapsed - model.busy, model.elapsed)} computing. ${verdict}`];
}

function costFinding(model) {
    if (!model.calls.size) return null;
    const call = most([...model.calls.values()], timeOf), all = sum([...model.calls.values()], timeOf);
    const site = most([...model.sites.values()].filter((each) => each.call === call.call), timeOf);
    return [strong(`The costliest call is ${call.call}`), `, with ${percent(call.time, all)} of the time in MPI`,
        site.place && [`; ${site.time === call.time ? "all" : percent(site.time, call.time)} of that is`, ...whereOf(site)], "."];
}

function stackFinding(model) {
    const SHOWN = 8;
    if (!model.stacks.size) return null;
    const { site, frames, time } = most([...model.stacks.values()], timeOf), all = sum([...model.calls.values()], timeOf);
    const names = frames.map(([name, place]) => name || place).reverse();
    if (names.length > SHOWN) names.splice(SHOWN - 2, names.length - SHOWN + 1, "…");
    return time > all / 10 && [strong("Look first at this path"), `, with ${percent(time, all)} of the time in MPI: `,
        code([...names, site.call].join(" → ")), "."];
}

function balanceFinding(ranks) {
    if (ranks.length < 2) return null;
    const slowest = most(ranks, (rank) => rank.computing), average = sum(ranks, (rank) => rank.computing) / ranks.length;
    const excess = slowest.computing - average;
    if (excess < 0.05 * slowest.elapsed)
        return [strong("The work is spread evenly"), `: no rank computed more than ${duration(excess)} longer than the average.`];
    return [strong("The work is uneven"), `: ${slowest.name} computed for ${duration(slowest.computing)}, and the average rank for ` +
        `${duration(average)}. Spreading it evenly could save up to ${percent(excess, slowest.elapsed)} of the run.`];
}

function waitFinding(model) {
    const all = sum(model.ranks, (rank) => rank.awaited);
    if (all < 0.02 * model.elapsed) return null;
    const awaited = most(model.ranks, (rank) => rank.awaited).awaited;
    const culprits = model.ranks.filter((rank) => rank.awaited > awaited / 2), theirs = sum(culprits, (rank) => rank.awaited);
    // A rank with more neighbours is waited for more. It is a cause only if it also computes longer than the rest,
    // and is waited for well beyond its share.
    const average = sum(model.recorded, (rank) => rank.computing) / model.recorded.length;
    const causes = culprits.filter((rank) => rank.computing - average > 0.05 * rank.elapsed &&
        rank.awaited > 1.25 * all / model.ranks.length);
    if (!causes.length || causes.length > model.ranks.length / 2 || theirs < all / 4)
        return [strong("No one rank holds the others up"), ": the waiting is shared. Send fewer messages, or compute while they travel."];
    return [strong(`The others wait most for ${rankList(causes)}`),
        `: ${percent(sum(causes, (rank) => rank.awaited), all)} of all waiting. Move work from there to the other ranks.`];
}

function sizeFinding(model) {
    const rows = byMost(model.sizes.get(0)?.values() ?? [], (row) => -row.bits), count = sum(rows, (row) => row.count);
    let seen = 0;
    const middle = rows.find((row) => (seen += row.count) >= count / 2);
    return middle && [strong(`The ranks sent ${plural(count, "message")}`),
        `, ${volume(sum(rows, (row) => row.bytes))} in all. A typical one has ${volume(Math.round(middle.bytes / middle.count))}.`];
}

function summary(model) {
    const own = model.recorded.filter((rank) => rank.launch === model.launches[0]), parts = usedParts(model);
    const findings = [oversubscriptionFinding(own), pauseFinding(own), shareFinding(model), costFinding(model),
        stackFinding(model), balanceFinding(own), waitFinding(model), sizeFinding(model)];
    return section("summary", "Summary", bar(parts, model.elapsed, "bar whole"),
        legend(parts.map((part) => ({ ...part, name: `${part.name} ${percent(part.value, model.elapsed)}` }))),
        element("ul", { className: "findings" }, findings.map((finding) => finding && element("li", {}, finding))));
}

// ---- Ranks

const rankColumns = (longest) => [
    ["Rank", (rank) => rank.label],
    ["Host", (rank) => rank.host, "words"],
    ["Computing", (rank) => duration(rank.computing)],
    ["In MPI", (rank) => duration(rank.busy)],
    ["Share in MPI", (rank) => percent(rank.busy, rank.elapsed)],
    ["", (rank) => bar(partsOf([rank]), longest), "long wide"],
];

// Divides the ranks among at most `count` stripes.
function stripes(ranks, count) {
    const each = Math.ceil(ranks.length / count);
    return Array.from({ length: Math.ceil(ranks.length / each) }, (_, i) => ranks.slice(i * each, (i + 1) * each));
}

// A stripe shows its rank that computed longest, since that is the one that the rest wait for.
function rankChart(model, longest) {
    const plot = new Plot(CHART_WIDTH - LEFT - RIGHT, 220, "Time by rank");
    const shown = stripes(model.ranks, plot.width).map((ranks) => most(ranks, (rank) => rank.computing ?? 0));
    plot.axes(ticks(0, model.ranks.length, 16, (index) => model.ranks[index].label), "rank",
        [0, 0.5, 1].map((share) => [share, duration((1 - share) * longest)]), "");
    shown.forEach((rank, i) => {
        let top = 1;
        for (const { value, colour } of partsOf([rank]))
            plot.box(colour, i / shown.length, (top -= value / longest), (shown.length > 128 ? 1 : 0.85) / shown.length, value / longest);
    });
    plot.describe = (x) => {
        const rank = shown[Math.floor(x * shown.length)], parts = partsOf([rank]).filter((part) => part.value);
        return [`${rank.name} on ${rank.host ?? "no host"}`, ...parts.map((part) => `${part.name}: ${duration(part.value)}`)].join("\n");
    };
    return plot.canvas;
}

function timeByRank(model) {
    const longest = most(model.recorded, (rank) => rank.elapsed).elapsed, isMany = model.ranks.length > FEW_RANKS;
    return section("ranks", "Time in MPI against computing",
        note("From MPI_Init to the end of MPI_Finalize. Computing is all the time in which no thread of the rank was in MPI."),
        legend(usedParts(model)),
        isMany ? [rankChart(model, longest), titled("The ranks that computed longest",
                     table(rankColumns(longest), byMost(model.recorded, (rank) => rank.computing), 5))]
               : table(rankColumns(longest), model.recorded));
}

function overTime(model) {
    const STEPS = 100, ROWS_MAX = 150, ramp = [[232, 237, 241], ...BLUES.slice(1)];
    const rows = stripes(model.ranks, ROWS_MAX), span = model.ended - model.began;
    const plot = new Plot(CHART_WIDTH - LEFT - RIGHT, Math.min(2 * ROWS_MAX, Math.max(48, 24 * rows.length)), "Time in MPI over the run");
    const at = (step) => model.began + (span * step) / STEPS;
    const shares = rows.map((ranks) => Array.from({ length: STEPS }, (_, step) => {
        const running = ranks.map((rank) => busyShare(rank, at(step), at(step + 1))).filter((share) => share >= 0);
        return sum(running, (share) => share) / running.length;
    }));
    plot.axes([0, 0.2, 0.4, 0.6, 0.8, 1].map((share) => [share, duration(share * span)]), "time",
        ticks(0, model.ranks.length, 12, (index) => model.ranks[index].label), "rank");
    shares.forEach((row, y) => row.forEach((share, x) =>
        share >= 0 && plot.box(shade(ramp, share), x / STEPS, y / rows.length, 1 / STEPS, 1 / rows.length)));
    plot.describe = (x, y) => {
        const row = Math.floor(y * rows.length), share = shares[row][Math.floor(x * STEPS)];
        return share >= 0 ? `${rankList(rows[row])}, at ${duration(x * span)}: ${percent(share, 1)} in MPI` : "";
    };
    return section("phases", "Over the run", plot.canvas, scale(ramp, "computing", "in MPI"));
}

// ---- Calls

function tallyColumns(model, tallies) {
    const all = sum([...model.calls.values()], timeOf), highest = tallies[0]?.time;
    return [
        ["", (tally) => bar([{ value: tally.time, colour: (KINDS[tally.kind] ?? COMPUTING).colour }], highest), "words"],
        ["Of MPI time", (tally) => percent(tally.time, all)],
        ["Total", (tally) => duration(tally.time)],
        ["A rank", (tally) => duration(tally.time / model.recorded.length)],
        ["Calls", (tally) => amount(tally.calls)],
        ["Mean", (tally) => duration(tally.time / (tally.calls || 1))],
        ["Data", (tally) => (tally.bytes ? volume(tally.bytes) : "")],
    ];
}

function extreme(tally, sign) {
    const [rank, time] = most([...tally.byRank], ([, each]) => sign * each);
    return [duration(time), element("span", { className: "note" }, rank.name)];
}

function costs(model) {
    const calls = byMost(model.calls.values(), timeOf), sites = byMost(model.sites.values(), timeOf);
    const call = ["Call", (tally) => code(tally.call), "words"], longest = ["Longest", (tally) => duration(tally.longest)];
    const place = (site) => [site.place || "unknown",
        !site.place.startsWith(site.inside.slice(0, 40)) && element("span", { className: "note" }, site.inside)];
    return [
        section("calls", "The costliest calls",
            note("Added up over all ranks", model.threadsOverlap && " and threads", "; “a rank” is the average. Data is what was sent, or read or written in files and windows."),
            table([call, ...tallyColumns(model, calls), longest], calls, 8)),
        section("sites", "The costliest call sites",
            note("Code that was compiled with -g shows its source lines. A wide gap between least and most means that some ranks wait there."),
            table([call, ["Where", place, "long"], ...tallyColumns(model, sites),
                ["Least", (site) => extreme(site, -1)], ["Most", (site) => extreme(site, 1)]], sites, 10)),
    ];
}

function callStacks(model) {
    const stacks = byMost(model.stacks.values(), timeOf), all = sum([...model.calls.values()], timeOf);
    const frame = ([name, place]) => element("div", {}, name && code(name), element("span", { className: "place" }, ` ${place}`));
    return stacks.length > 0 && section("stacks", "The costliest call stacks",
        note("How the calls were reached, innermost first. A site's stack is sampled once for each millisecond spent there."),
        table([["Call", (stack) => code(stack.site.call), "words"], ["Called from", (stack) => stack.frames.map(frame), "long wide"],
            ["", (stack) => bar([{ value: stack.time, colour: KINDS[stack.site.kind].colour }], stacks[0].time), "words"],
            ["Of MPI time", (stack) => percent(stack.time, all)], ["Total", (stack) => duration(stack.time)]], stacks, 5));
}

function communicators(model) {
    const teams = byMost(model.teams.values(), timeOf);
    return teams.length > 0 && section("communicators", "Communicators",
        note("Those with the same members and name count as one. MPI_Comm_set_name tells them apart."),
        table([["Name", (team) => team.name || "(no name)", "long"], ["Used by", (team) => rankList([...team.byRank.keys()]), "long"],
            ["Size", (team) => amount(team.size)], ...tallyColumns(model, teams)], teams, 6));
}

// ---- Between ranks

const mapNote = (model) => [
    model.ranks.length > FEW_RANKS && " Click to zoom in.",
    model.recorded.some((rank) => rank.fragments.some((fragment) => fragment.width > 1)) &&
        " Ranks with very many partners give averages over runs of them.",
    model.launches.length > 1 && " s1:0 is rank 0 of the first spawned job.",
];

function waiting(model) {
    const all = sum(model.ranks, (rank) => rank.awaited);
    if (!all) return null;
    const awaited = byMost(model.ranks.filter((rank) => rank.awaited), (rank) => rank.awaited);
    const map = new RankMap(model.ranks, [{ of: (link) => link.waited, show: duration }], REDS, "the rank that waits", "waits for");
    return section("waits", "Who waits for whom",
        note("The time in calls that could not end without the other rank, with the transfer itself. A dark column is a rank " +
            "that holds the others up. In collectives it is an estimate: the rank that spends least time in them comes last.", mapNote(model)),
        columns(map.element, titled("Most waited for", table([
            ["Rank", (rank) => rank.label], ["Host", (rank) => rank.host, "words"],
            ["Others waited", (rank) => duration(rank.awaited)], ["Share", (rank) => percent(rank.awaited, all)],
            ["", (rank) => bar([{ value: rank.awaited, colour: shade(REDS, 0.5) }], awaited[0].awaited), "words"]], awaited, 12))));
}

function traffic(model) {
    const pairs = model.recorded.flatMap((rank) => rank.links.filter((link) => link.messages).map((link) => ({ rank, ...link })));
    const scope = "Messages, one-sided calls, and the blocks of all-to-all, gather, scatter and neighbourhood collectives.";
    if (!pairs.length) return section("traffic", "Traffic between ranks", note(`There was none. This would show: ${scope.toLowerCase()}`));
    const receivers = (pair) => model.ranks.slice(pair.first, pair.first + pair.width);
    const all = sum(pairs, (pair) => pair.bytes);
    const remote = sum(pairs, (pair) => (pair.bytes / pair.width) * sum(receivers(pair), (to) => Number(to.host !== pair.rank.host)));
    const map = new RankMap(model.ranks, [{ name: "Bytes", of: (link) => link.bytes, show: volume },
        { name: "Messages", of: (link) => link.messages, show: amount }], BLUES, "from rank", "to rank");
    if (!all) map.choose(map.choices[1].measure);
    return section("traffic", "Traffic between ranks",
        note(`${scope} ${volume(all)} in all${remote ? `, of which ${percent(remote, all)} between hosts` : ""}.`, mapNote(model)),
        columns(map.element, titled("The heaviest pairs", table([
            ["From", (pair) => pair.rank.label], ["To", (pair) => rankList(receivers(pair)).replace(/^ranks? /, "")],
            ["Data", (pair) => volume(pair.bytes / pair.width)], ["Messages", (pair) => amount(pair.messages / pair.width)]],
            byMost(pairs, (pair) => pair.bytes / pair.width).slice(0, 500), 12))));
}

function sizes(model) {
    const titles = ["Messages", "Collectives: what one rank gives", "One-sided calls", "File reads and writes"];
    const range = ({ bits }) => (bits < 2 ? `${bits} B` : `${volume(2 ** (bits - 1))} to <${volume(2 ** bits)}`);
    const tables = byMost(model.sizes, ([kind]) => -kind).map(([kind, classes]) => {
        const rows = byMost(classes.values(), (row) => -row.bits);
        const barOf = (field) => (row) => bar([{ value: row[field], colour: KINDS[kind].colour }], most(rows, (each) => each[field])[field]);
        return titled(titles[kind], table([["Size", range, "words"], ["Count", (row) => amount(row.count)], ["", barOf("count"), "words"],
            ["Data", (row) => volume(row.bytes)], ["", barOf("bytes"), "words"]], rows));
    });
    return tables.length > 0 && section("sizes", "Message sizes", element("div", { className: "halves" }, tables));
}

addEventListener("DOMContentLoaded", () => {
    const model = makeModel(readFragments());
    const figures = model.recorded.length ? [summary, timeByRank, overTime, costs, callStacks, waiting, traffic, sizes, communicators] : [];
    document.querySelector("main").replaceChildren(...[heading, troubles, ...figures].flatMap((make) => make(model) || []));
});
