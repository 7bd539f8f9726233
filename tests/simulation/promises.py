"""Holds what the watchdog has stored and sent against the fleet's truth. It reads nothing of the engine's state."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.simulation.deliveries import Deliveries
from tests.simulation.fleet import DAY, HOUR, MINUTE
from watchdog.engine.forecast import NextAlert, forecast
from watchdog.model import Condition, Kind, Outcome
from watchdog.model.facts import CrashLoop, Idle, Resolved
from watchdog.reports.recorded import history
from watchdog.reports.replay import Replay
from watchdog.store import queries
from watchdog.store.forms.alerts import ALERT
from watchdog.wording.alerts import word

IDLENESS = {Condition.IDLE, Condition.CRASH_LOOP}
BLINDNESS = {Condition.UNOBSERVABLE, Condition.CRASH_LOOP, Condition.FAULT, Condition.BLIND_SPOT}
BLIND_AFTER, UNOBSERVABLE_AFTER = 10 * MINUTE, 20 * MINUTE


class Broken(AssertionError):
    """A promise was broken."""


@dataclass
class Watched:
    """What the watchdog has been shown of one run."""

    streaks: Counter = field(default_factory=Counter)
    """For how long each of a few things has been true of it, with nothing in the way of an alert."""
    worked: list = field(default_factory=list)
    """The times of the samples that showed it at work."""
    missing_since: float | None = None
    answered: bool = False
    misled: bool = False
    """Listings have denied it for so long that the watchdog had to believe them."""
    listed: bool = False
    start_denied: bool = False
    """It is a restart that a listing wrongly left out."""
    saw_crash: bool = False
    clock: tuple = ()
    """Its idle seconds when it was wrongly taken to have ended, and how things stood then."""


@dataclass
class Foretold:
    run: object
    coming: object
    made: float
    behaviour: tuple


class Promises:
    def __init__(self, simulation):
        self.simulation, self.fleet, self.step = simulation, simulation.fleet, simulation.step
        self.connection = simulation.database.connection
        self.counts, self.timeline = Counter(), []
        self.alerts, self.raised_at, self.open = {}, {}, {}
        self.ended = set()
        self.watched = defaultdict(Watched)
        self.last_sweep = self.last_boot = self.last_listings = None
        self.disturbed = 0.0
        self.totals = {}
        self.flapping = defaultdict(list)
        self.foretold, self.rng = None, random.Random(f"{simulation.seed} forecasts")

    def note(self, what, disturbs=True):
        self.timeline.append((self.simulation.loop.time(), "", what))
        self.counts[what.split(",")[0].split(" by ")[0].split(" is ")[-1]] += 1
        if disturbs:
            self.disturbed, self.foretold = self.simulation.loop.time(), None

    def note_crash(self, seconds):
        self.note(f"crash, down for {seconds} s")
        for run in self.fleet.running:
            self.watched[run].saw_crash = True
            if run.sight.kind == "unsampled":  # A new daemon waits anew before it calls a sample overdue.
                self.watched[run].streaks["unseen"] -= 5 * self.step

    def require(self, holds, what, name="", around=None):
        """Fails with the timeline of a name up to now, or to a little after the time `around`."""
        if holds:
            return
        mark = (self.simulation.loop.time(), "", "<< now") if around is None else (around, "", "<< this one")
        entries = sorted([*self.timeline, mark], key=lambda entry: entry[0])
        entries = [e for e in entries if not e[1] or name.startswith(e[1]) or e[1].startswith(name)]
        end = entries.index(mark) + 8
        lines = [
            f"  day {int(time // DAY)} {int(time % DAY // HOUR):02}:{int(time % HOUR // MINUTE):02} {text}"
            for time, _, text in entries[:end][-25:]
        ]
        raise Broken("\n".join([f"seed {self.simulation.seed}: {name} {what}", *lines]))

    def check_sweep(self, time, listings, samples):
        """Takes a sweep that has been committed."""
        self.counts["sweeps"] += 1
        self._note_truth(time, listings, samples)
        new = self._read_alerts(time)
        for alert in new:
            self._check_truthful(alert, time, listings, samples)
        self._check_gap(time, new)
        self._check_silence(time, listings, samples)
        self._check_flapping(time, new)
        self._check_forecast(time, new, listings)
        if time % (2 * HOUR) == 0 or self.last_sweep != time - self.step:
            self._check_totals(time)
        self.last_sweep, self.last_listings = time, listings

    def _note_truth(self, time, listings, samples):
        for site, listing in listings.items():
            if site.listing.start == time and site.lane != "host":
                self.timeline.append((time, site.lane, f"{site.lane}'s listing: {site.listing.kind}"))
            shown = {each.provider_id for each in listing.workloads}
            answering = any(self.watched[run].answered for run in site.running)
            for run in site.running:
                watched = self.watched[run]
                if time in (run.activity.start, run.sight.start):
                    what = f"{run.name} ({run.workload().provider_id}): {run.activity.kind}, {run.sight.kind}"
                    self.timeline.append((time, run.name, what))
                if run.workload().provider_id in shown and not watched.listed:
                    watched.listed, watched.streaks = True, Counter()
                if watched.missing_since is not None and time - watched.missing_since > 20 * MINUTE:
                    watched.clock = ()  # Too old to build on.
                if run.workload().provider_id in shown or listing.errors:
                    watched.missing_since = None
                elif watched.missing_since is None:
                    watched.missing_since = time
                    watched.start_denied |= bool(run.restarts) and not watched.listed
                elif (
                    shown
                    or not answering
                    or time - watched.missing_since >= BLIND_AFTER
                    or self.disturbed >= watched.missing_since - self.step
                ):
                    watched.misled = True
            for run in site.running:
                sample, watched = samples.get(run), self.watched[run]
                watched.answered = bool(sample and sample.gpus)
                if watched.answered and run.activity.kind != "idle" and watched.missing_since is None:
                    watched.worked = (
                        [*watched.worked[-1:], time]
                        if run.gpus > 1 or not run.has_fault(time)
                        else watched.worked
                    )

    def _read_alerts(self, time):
        query = "SELECT id, alert FROM alerts WHERE id > ? ORDER BY id"
        new = {key: ALERT.load(text) for key, text in self.connection.execute(query, (len(self.alerts),))}
        for key, alert in new.items():
            self.counts[str(alert.kind)] += 1
            self.timeline.append((time, alert.subject.name, f"[{alert.kind}] {word(alert).headline}"))
            self.alerts[key], self.raised_at[key] = alert, time
            earlier = self.open.get(alert.episode, [])
            self.require(
                alert.episode not in self.ended, "has an alert after its episode's end", alert.subject.name
            )
            self.ended.update([alert.episode] * alert.final)
            if alert.kind is Kind.RESOLVED:
                self.require(earlier, "was resolved, and was not open", alert.subject.name)
                del self.open[alert.episode]
            elif not alert.final:
                self.open[alert.episode] = [*earlier, alert]
            # While a crash loop cannot be seen, its alerts name no waste.
            usd = [each.wasted_usd for each in (*earlier, alert) if each.wasted_usd is not None]
            fell = (earlier and alert.seconds < earlier[-1].seconds) or usd != sorted(usd)
            self.require(not fell, "has totals that fell within an episode", alert.subject.name)
        return list(new.values())

    def _check_truthful(self, alert, time, listings, samples):
        """Promise 2: no alert says what is not so."""
        facts, name = alert.facts, alert.subject.name
        if (
            alert.condition is Condition.BLIND_SPOT
            and isinstance(facts, Resolved)
            and facts.outcome is Outcome.CLEARED
        ):
            site = next(site for site in listings if site.lane == alert.subject.lane)
            # One source's listing can have the others reviewed, before this sweep has shown anything of them.
            is_listed = not listings[site].errors or not self.last_listings[site].errors
            is_reached = site.gateway.kind != "down" or site.gateway.start == time
            self.require(is_listed and is_reached, "is still blind", name)
        if not (run := self.fleet.runs.get(alert.subject.provider_id)):
            return
        watched, kind = self.watched[run], run.activity.kind if run.end is None else "over"
        if isinstance(facts, Idle) or (isinstance(facts, CrashLoop) and not facts.unobservable):
            self.require(kind == "idle", f"got an idle alert while its truth is {kind}", name)
            steady = len(watched.worked) == 2 and watched.worked[1] - watched.worked[0] == self.step
            self.require(
                not steady or alert.seconds <= time - watched.worked[1], "worked in its idle time", name
            )
        self._check_comeback(alert, run)
        if isinstance(facts, CrashLoop):
            self.require(facts.restarts <= run.restarts, "has a crash loop that was invented", name)
        if isinstance(facts, Resolved):
            later = self.fleet.runs.get(f"{run.number}:{run.restarts + 1}")
            is_true = {
                Outcome.WORKING: kind in ("work", "partial", "low"),
                Outcome.IDLE: kind == "idle",
                Outcome.SPINNING: kind == "hang",
                Outcome.CLEARED: watched.answered
                and kind != "over"
                and not (facts.condition is Condition.FAULT and run.has_fault(time)),
                Outcome.ENDED: kind == "over" or watched.misled,
                Outcome.RESTARTED: later is not None,
                Outcome.REMOVED: name == self.simulation.ignored,
                Outcome.TURNED_OFF: kind == "over" or run.site.listing.kind != "good",
            }
            self.require(is_true.get(facts.outcome, True), f"is not {facts.outcome}, but {kind}", name)

    def _check_comeback(self, alert, run):
        """A run that was taken to have ended, and comes back as idle as before, still has its clock."""
        watched, stands = self.watched[run], (run.activity, run.sight, self.disturbed)
        if alert.facts == Resolved(Condition.IDLE, Outcome.ENDED) and watched.missing_since is not None:
            changed = max(run.activity.start, run.sight.start, self.disturbed)
            if run.end is None and run.sight.kind == "clear" and changed < watched.missing_since - self.step:
                watched.clock = alert.seconds, stands
        elif isinstance(alert.facts, Idle) and watched.clock[1:] == (stands,):
            self.counts["comebacks"] += 1
            self.require(alert.seconds >= watched.clock[0], "came back without its idle clock", run.name)
            watched.clock = ()

    def _check_gap(self, time, new):
        if (
            self.last_sweep is not None
            and time - self.last_sweep > HOUR
            and self.last_boot == self.simulation.boot
        ):
            self.require(any(alert.kind is Kind.WATCHDOG_GAP for alert in new), "a gap was not reported")
        self.last_boot = self.simulation.boot

    def _check_silence(self, time, listings, samples):
        """Promise 1: what is idle or unseen for long enough has an open alert, and alerts that can go out do."""
        epoch, slack = self.simulation.now().epoch, 2 * self.step
        snoozed = {
            row[0].split(":")[-1]
            for row in self.connection.execute("SELECT lineage FROM snoozes WHERE until > ?", (epoch,))
        }
        for run in self.fleet.running:
            watched, idle = self.watched[run], run.activity.kind == "idle" and not run.has_fault(time)
            excused = str(run.number) in snoozed or run.name == self.simulation.ignored
            if (
                excused
                or watched.missing_since is not None
                or self.last_sweep != time - self.step
                or self.disturbed == time
            ):
                watched.streaks.clear()
                continue
            truths = {
                "idle": idle and watched.answered,
                "unseen": not watched.answered,
                "either": idle or not watched.answered,
                "mostly blind": run.sight.kind == "mostly blind"
                and run.site.gateway.kind != "down"
                and not listings[run.site].errors,
            }
            watched.streaks = streaks = Counter(
                {key: watched.streaks[key] + self.step for key in truths if truths[key]}
            )
            if max(streaks.values(), default=0) < UNOBSERVABLE_AFTER:
                continue
            told = [alert for alerts in self.open.values() for alert in alerts if self._is_about(alert, run)]
            conditions = {alert.condition for alert in told}
            # A crash loop's alerts stand in for those of its runs, for up to an hour.
            wait = HOUR if run.restarts else 0
            # An episode with a stray in it may count as sparse work, and start again once.
            if streaks["idle"] > HOUR + slack + wait:
                held = Condition("low-use") in conditions if "low-use" in list(Condition) else False
                self.require(
                    conditions & IDLENESS or (held and streaks["idle"] <= 2 * HOUR + slack),
                    "is idle, with no alert",
                    run.name,
                )
            if streaks["unseen"] > UNOBSERVABLE_AFTER + BLIND_AFTER + 3 * slack + wait:
                self.require(conditions & BLINDNESS, "is unseen, with no alert", run.name)
            if streaks["mostly blind"] > 2 * HOUR:
                self.require(conditions & BLINDNESS, "is mostly blind, with no alert", run.name)
            if streaks["mostly blind"] > 6 * HOUR:
                self.require(any(alert.loud for alert in told), "is mostly blind, and never rang", run.name)
            if streaks["either"] > 3 * HOUR and not told:
                lately = (self.alerts[key] for key, at in self.raised_at.items() if time - at < 3 * HOUR)
                self.require(
                    any(self._is_about(alert, run) for alert in lately),
                    "is idle or unseen, with no alert",
                    run.name,
                )
        for destination in self.simulation.destinations:
            if time > max(destination.down_until, self.disturbed) + 10 * MINUTE and time % HOUR == 0:
                query = "SELECT min(alert_id) FROM deliveries WHERE status = 'pending' AND destination = ?"
                [(oldest,)] = self.connection.execute(query, (destination.name,))
                self.require(
                    not oldest or time - self.raised_at[oldest] < 10 * MINUTE, f"alert {oldest} is stuck"
                )

    def _is_about(self, alert, run):
        subject = alert.subject
        if alert.condition is Condition.BLIND_SPOT:
            return subject.lane == run.site.lane
        return (subject.provider_id or "").split(":")[0] == str(run.number)

    def _check_flapping(self, time, new):
        """Promise 4: twelve flaps give at most four alerts, with their end; a day of them a dozen; and one says so."""
        causes = [(site.listing, Condition.BLIND_SPOT, site.name, None) for site in self.fleet.sites]
        for run in self.fleet.running:
            condition = Condition.FAULT if run.sight.kind == "flapping card" else Condition.UNOBSERVABLE
            causes.append((run.sight, condition, run.name, run))
        for stretch, condition, name, run in causes:
            if not stretch.kind.startswith("flapping"):
                continue
            alerts = self.flapping[name, stretch.start]
            alerts += (
                alert
                for alert in new
                if alert.condition is condition
                and (
                    alert.subject.provider_id == run.workload().provider_id
                    if run
                    else alert.subject.name == name
                )
            )
            site, flaps = run and run.site, (time - stretch.start) / stretch.period
            hidden = run and (
                self.watched[run].misled
                or site.gateway.kind == "down"
                or (not self.watched[run].streaks and not self.watched[run].answered)
            )
            if self.disturbed >= stretch.start - 7 * HOUR or hidden or name == self.simulation.ignored:
                alerts.append(None)
            if None in alerts:
                self.require(len([each for each in alerts if each]) <= 24, "flaps, and raises a storm", name)
                continue
            fresh = not alerts or not (alerts[0].repeat or alerts[0].kind is Kind.RESOLVED)
            self.require(
                len(alerts) <= (3 if fresh and flaps <= 12 else 11), "flaps, and raises a storm", name
            )
            if flaps == 11:
                self.counts["flapping causes"] += 1
                earlier = (each for told in self.open.values() for each in told if each.subject.name == name)
                self.require(any(each.flapping for each in earlier), "flaps, and nothing says so", name)

    def _check_totals(self, time):
        """Promise 4: committed totals never fall, and never exceed what was held."""
        query = """
            SELECT json_extract(workload, '$.provider_id'), sum(held), sum(idle), sum(unobserved), sum(wasted_usd)
            FROM totals JOIN runs ON run = key GROUP BY 1 ORDER BY min(key)
        """
        totals = {key: figures for key, *figures in self.connection.execute(query)}
        for key, before in self.totals.items():
            kept = all(new >= old - 1e-6 for new, old in zip(totals.get(key, [0] * 4), before, strict=True))
            self.require(kept, "has totals that fell", self.fleet.runs[key].name)
        held_by_number = Counter()
        for key, (held, idle, unobserved, usd) in totals.items():
            run = self.fleet.runs[key]
            # A run is booked from the last sample of the one before it. What is unobserved may have ended.
            held_by_number[run.number] += held - unobserved
            life = (time if run.end is None else run.end) - self.fleet.runs[f"{run.number}:0"].start
            # A hang is booked back to its start, also over the few sweeps whose totals a crash has lost.
            seen = life * run.gpus if self.watched[run].saw_crash else held - unobserved
            fits = idle <= seen + 1e-6 and usd <= idle * 3 / HOUR + 1e-6
            fits &= held_by_number[run.number] <= life * run.gpus + 1e-6
            self.require(fits, f"has totals beyond what it held: {totals[key]}", run.name)
        self.totals = totals

    def _check_forecast(self, time, new, listings):
        """Promise 5: what `explain` foretells is what happens, if nothing changes."""

        def behaviour(run):
            site = run.site
            steady = run.sight.kind in ("clear", "dark") and run.end is None and site.listing.kind == "good"
            return steady and (run.activity.kind, run.sight.kind, site.gateway.kind)

        if (told := self.foretold) and behaviour(told.run) == told.behaviour:
            own = [alert for alert in new if alert.subject.provider_id == told.run.workload().provider_id]
            due = isinstance(told.coming, NextAlert) and time >= told.made + told.coming.seconds
            if own or due:
                same = (
                    due
                    and own
                    and (own[0].kind, own[0].loud) == (told.coming.alert.kind, told.coming.alert.loud)
                )
                self.require(
                    same, f"did not get what was foretold at {told.made}: {told.coming}", told.run.name
                )
                self.counts["forecasts"] += 1
                self.foretold = None
            return
        self.foretold = None
        rng = self.rng
        if rng.random() < 6 * self.step / DAY and self.disturbed < time and (runs := self.fleet.running):
            run = rng.choice(runs)
            query = "SELECT id FROM workloads WHERE json_extract(workload, '$.provider_id') = ?"
            row = self.connection.execute(query, (run.workload().provider_id,)).fetchone()
            if row and behaviour(run) and run.site.gateway.kind != "down":
                case = queries.case(self.simulation.database.reader(), row[0], self.simulation.now().epoch)
                self.foretold = Foretold(run, forecast(case), time, behaviour(run))

    def check_replay(self):
        """Promise 5: in a calm run, `replay` of the history gives the alerts that samples raised."""
        if not self.simulation.is_calm:
            return
        replay = Replay(self.simulation.rules())
        for event in history(self.simulation.database.reader(), 0):
            replay.take(*event)
        # The history has one row for each run, so it cannot show that one was taken to have ended and came back,
        # nor that a restart was first listed late.
        misled = {run.number for run, each in self.watched.items() if each.misled or each.start_denied}

        def comparable(alerts):
            found = defaultdict(list)
            for alert in alerts:
                run = self.fleet.runs.get(alert.subject.provider_id)
                lapsed = alert.condition is Condition.CRASH_LOOP and alert.kind is Kind.RESOLVED
                if run and run.number not in misled and not lapsed:
                    found[run].append(
                        (round(alert.time), alert.condition, alert.kind, alert.loud, round(alert.seconds))
                    )
            return found

        sent, replayed = comparable(self.alerts.values()), comparable(replay.alerts)
        for run in sent.keys() | replayed.keys():
            differences = sorted(set(sent[run]) ^ set(replayed[run]))[:4]
            self.require(not differences, f"replays differently: {differences}", run.name)
            self.counts["replayed"] += len(sent[run])

    def check_outbox(self):
        """Promise 3: every episode was resolved once, and every alert delivered or superseded."""
        self._read_alerts(self.simulation.loop.time())
        for alerts in self.open.values():
            self.require(
                False, f"has a {alerts[0].condition} that was never resolved", alerts[0].subject.name
            )
        for destination in self.simulation.destinations:
            Deliveries(self, destination).check()
