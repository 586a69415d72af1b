// Adds up the fragments that mpirun and its daemons wrote. Times are in nanoseconds.

const KINDS = [
    { name: "Messages and waits", colour: "#2f6fbd", calls: /send|recv|probe|^MPI_(Wait|Test|Start|Request|Pready|Parrived)|^shmem.*_(wait|test)/i },
    { name: "Collectives", colour: "#e08a1e", calls: /barrier|bcast|gather|scatter|alltoall|reduce(?!_local)|scan|broadcast|collect|_to_all|^shmem.*_sync/i },
    { name: "One-sided", colour: "#8b5cc4", calls: /^MPI_(Win_|R?(put|get|accumulate|get_accumulate)(_c)?$|Fetch|Compare)|^shmem.*_(i?put|i?get(?!_(config|team))|[pg]$|atomic|signal|fence|quiet|lock)/i },
    { name: "Files", colour: "#1d9a7c", calls: /^MPI_File_/ },
    { name: "Other MPI", colour: "#c2455e", calls: /./ },
];
const COMPUTING = { name: "Computing", colour: "#cfd8df" };

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of) => items.reduce((best, item) => (of(item) > of(best) ? item : best));
const byMost = (items, of) => [...items].sort((a, b) => of(b) - of(a));

function entryOf(map, key, make) {
    if (!map.has(key)) map.set(key, make());
    return map.get(key);
}

// The last fragment may be cut short, if the disk was full.
function readFragments() {
    return [...document.querySelectorAll('script[type="application/json"]')].flatMap((script) => {
        try {
            return [JSON.parse(script.textContent)];
        } catch {
            return [];
        }
    });
}

// The ranks of spawned jobs follow those of the first job.
function makeRanks(launches) {
    const ranks = [];
    launches.forEach((launch, order) => {
        launch.first = ranks.length;
        for (let number = 0; number < launch.size; number++)
            ranks.push({
                index: ranks.length, number, launch,
                label: order ? `s${order}:${number}` : `${number}`,
                name: order ? `rank ${number} of spawn ${order}` : `rank ${number}`,
                fragments: [], // one for each MPI program that it ran
                elapsed: 0, busy: 0, kinds: KINDS.map(() => 0), awaited: 0,
                links: [], // {first, width, messages, bytes, waited}: to a run of ranks, in all
            });
    });
    return ranks;
}

const newTally = (facts) => ({ ...facts, calls: 0, time: 0, longest: 0, bytes: 0, byRank: new Map() });

function addToTally(tally, rank, calls, time, longest, bytes) {
    tally.calls += calls;
    tally.time += time;
    tally.bytes += bytes;
    tally.longest = Math.max(tally.longest, longest);
    tally.byRank.set(rank, (tally.byRank.get(rank) ?? 0) + time);
}

function addSites(model, rank, fragment) {
    for (const [key, ...figures] of fragment.sites) {
        const [call, place, inside] = model.names.get(key) ?? ["MPI", "", ""];
        const kind = () => KINDS.findIndex((each) => each.calls.test(call));
        const tally = entryOf(model.calls, call, () => newTally({ call, kind: kind() }));
        addToTally(tally, rank, ...figures);
        addToTally(entryOf(model.sites, key, () => newTally({ call, kind: tally.kind, place, inside })), rank, ...figures);
        rank.kinds[tally.kind] += figures[1];
    }
    for (const [site, key, time] of fragment.stacks) {
        const frames = model.frames.get(key) ?? [];
        if (frames.length > 1 && model.sites.has(site))
            entryOf(model.stacks, `${site} ${key}`, () => ({ site: model.sites.get(site), frames, time: 0 })).time += time;
    }
    for (const key of fragment.unfinished) entryOf(model.unfinished, key, () => new Set()).add(rank);
}

function addTeams(model, rank, fragment) {
    for (const [size, calls, time, bytes, waited, members, name] of fragment.teams) {
        addToTally(entryOf(model.teams, `${members} ${name}`, () => newTally({ name, size })), rank, calls, time, 0, bytes);
        const waits = entryOf(model.teamWaits, members, () => new Map());
        waits.set(rank, (waits.get(rank) ?? 0) + waited);
    }
}

// A job that this mpirun did not start has no place on the map.
function addLinks(model, rank, fragment) {
    for (const [number, messages, bytes, waited, job = fragment.job] of fragment.partners) {
        const launch = model.launchOfJob.get(job);
        const width = Math.min(fragment.width, launch?.size - number);
        if (width > 0) rank.links.push({ first: launch.first + number, width, messages, bytes, waited });
    }
}

function addFragment(model, rank, fragment) {
    rank.fragments.push(fragment);
    rank.host = fragment.host;
    rank.elapsed += fragment.ended - fragment.began - fragment.paused;
    rank.busy += fragment.busy;
    model.began = Math.min(model.began, fragment.began);
    model.ended = Math.max(model.ended, fragment.ended);
    addSites(model, rank, fragment);
    addTeams(model, rank, fragment);
    addLinks(model, rank, fragment);
    for (const [kind, bits, count, bytes] of fragment.sizes) {
        const row = entryOf(entryOf(model.sizes, kind, () => new Map()), bits, () => ({ bits, count: 0, bytes: 0 }));
        row.count += count;
        row.bytes += bytes;
    }
}

// In a call that needs every member, whoever comes last spends the least time. What the others spend beyond that is
// waiting, and is put down to the members whose time is below the average.
function addCollectiveWaits(waits) {
    const LINKS_MAX = 200000;
    const members = byMost(waits, ([, time]) => -time);
    const least = members[0][1], average = sum(members, ([, time]) => time) / members.length;
    const late = members.filter(([, time]) => time < average).slice(0, Math.max(8, LINKS_MAX / members.length));
    const lateness = (time) => (average - time) ** 2;
    for (const [rank, time] of members) {
        const later = late.filter(([, theirs]) => theirs < time);
        const whole = sum(later, ([, theirs]) => lateness(theirs));
        for (const [other, theirs] of later)
            if (lateness(theirs) > whole / 1e4)
                rank.links.push({ first: other.index, width: 1, messages: 0, bytes: 0,
                                  waited: ((time - least) * lateness(theirs)) / whole });
    }
}

function finishRank(model, rank) {
    rank.computing = rank.elapsed - rank.busy;
    // Threads may have been in several calls at once.
    const inCalls = sum(rank.kinds, (time) => time);
    model.threadsOverlap ||= inCalls > 1.05 * rank.busy;
    rank.kinds = rank.kinds.map((time) => (inCalls ? (time * rank.busy) / inCalls : 0));
    for (const link of rank.links)
        for (let other = link.first; link.waited && other < link.first + link.width; other++)
            if (other !== rank.index) model.ranks[other].awaited += link.waited / link.width;
}

function makeModel(fragments) {
    const ofKind = (kind) => fragments.filter((fragment) => fragment.kind === kind);
    const launches = ofKind("launch"), byId = new Map(launches.map((launch) => [launch.id, launch]));
    const records = ofKind("rank").filter((fragment) => byId.has(fragment.launch));
    const model = {
        launches, ranks: makeRanks(launches), failures: ofKind("failure"), end: ofKind("end")[0],
        names: new Map(records.flatMap((fragment) => fragment.names)),
        frames: new Map(records.flatMap((fragment) => fragment.frames)), stacks: new Map(),
        launchOfJob: new Map(records.map((fragment) => [fragment.job, byId.get(fragment.launch)])),
        calls: new Map(), sites: new Map(), unfinished: new Map(), teams: new Map(), teamWaits: new Map(), sizes: new Map(),
        began: Infinity, ended: 0,
    };
    for (const fragment of records) addFragment(model, model.ranks[byId.get(fragment.launch).first + fragment.rank], fragment);
    model.teamWaits.forEach(addCollectiveWaits);
    model.recorded = model.ranks.filter((rank) => rank.fragments.length);
    for (const rank of model.recorded) finishRank(model, rank);
    model.elapsed = sum(model.recorded, (rank) => rank.elapsed);
    model.busy = sum(model.recorded, (rank) => rank.busy);
    return model;
}

// The part of the time from `from` to `to` that the rank was in MPI, or NaN if it was not running.
function busyShare(rank, from, to) {
    let busy = 0, running = 0;
    for (const { began, ended, period, periods } of rank.fragments) {
        const start = Math.max(from, began), end = Math.min(to, ended);
        for (let i = Math.floor(start / period); start < end && i * period < end; i++) {
            const within = (low, high) => Math.min(high, (i + 1) * period) - Math.max(low, i * period);
            busy += (within(start, end) * (periods[i] / 100) * period) / within(began, ended);
            running += within(start, end);
        }
    }
    return Math.min(busy / running, 1);
}
