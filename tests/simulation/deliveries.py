"""Promise 3, that no alert is lost: holds what each destination received against what the store has."""

from tests.simulation.destinations import Chat, Hook
from tests.simulation.fleet import MINUTE
from watchdog.model import Kind
from watchdog.wording.message import plain_text

# A sweep's messages, at a second each, and a few tries more for lost replies.
PROMPTLY = 2 * MINUTE
# The longest wait that a destination asks for, and then its backlog.
RECOVERY = 15 * MINUTE


class Deliveries:
    """The checks of one destination, for when all is over."""

    def __init__(self, promises, destination):
        self.promises, self.destination, self.counts = promises, destination, promises.counts
        self.numbers = {alert.id: number for number, alert in promises.alerts.items()}
        self.due = {
            number: alert
            for number, alert in promises.alerts.items()
            if alert.kind is not Kind.DIGEST or isinstance(destination, Chat)
        }
        self.first = {}
        """By an alert's number, the first message that had it, in the order of their arrival."""

    def check(self):
        self._check_arrivals()
        if isinstance(self.destination, Hook):
            self._check_all_in_order()
        else:
            self._check_none_lost()
        if isinstance(self.destination, Chat):
            self._check_quiet_hours()

    def _require(self, holds, what, number):
        alert, raised = self.promises.alerts[number], self.promises.raised_at[number]
        what = f"has a {alert.kind} that {what} at {self.destination.name}"
        self.promises.require(holds, what, alert.subject.name, around=raised)

    def _check_arrivals(self):
        """Only a destination's own outage or a crash delays an alert, and only a reply that was lost repeats it."""
        destination, confirmed = self.destination, set()
        excuses = [*destination.outages, *self.promises.simulation.downtimes]
        for place, each in enumerate(destination.received):
            for alert in each.outgoing.alerts:
                self.promises.require(alert.id in self.numbers, "was sent and not stored", alert.subject.name)
                number = self.numbers[alert.id]
                self._require(number not in confirmed, "was repeated", number)
                confirmed.update([number] if place in destination.confirmed else [])
                if number in self.first:
                    self.counts["duplicates"] += 1
                    continue
                self.first[number], raised = each, self.promises.raised_at[number]
                self.counts["delivered"] += 1
                if each.time - raised > PROMPTLY:
                    excused = any(start <= each.time and raised <= end + RECOVERY for start, end in excuses)
                    self._require(excused, "was delayed", number)

    def _check_all_in_order(self):
        got = iter(self.first)
        for number in self.due:
            self._require(next(got, None) == number, "was lost or out of order", number)
            self._require(len(self.first[number].outgoing.alerts) == 1, "was grouped", number)

    def _check_none_lost(self):
        heard = {self.due[number].episode for number in self.first}
        heard_or_loud = heard | {alert.episode for alert in self.due.values() if alert.loud}
        later, later_loud_or_end, later_conditions = set(), set(), set()
        for number, alert in reversed(self.due.items()):
            if each := self.first.get(number):
                if (alert.loud or alert.final) and len(each.outgoing.alerts) > 1:
                    self._require(
                        alert.subject.name in plain_text(each.outgoing.message), "was not named", number
                    )
                later.add(alert.episode)
                later_loud_or_end.update([alert.episode] if alert.loud or alert.final else [])
                later_conditions.add(alert.episode[:2])
                continue
            superseded = alert.episode in (later_loud_or_end if alert.loud else later)
            # A quiet episode that began and ended within an outage gives way to the next of its kind.
            overtaken = alert.episode not in heard_or_loud and alert.episode[:2] in later_conditions
            self._require(superseded or overtaken, "was lost", number)
            self.counts["superseded"] += 1

    def _check_quiet_hours(self):
        """What quiet hours kept from ringing is in a later summary, and there is none without that."""
        untold, muted, summaries = {}, 0, 0
        for _, outgoing, silenced in self.destination.confirmed.values():
            for alert in outgoing.alerts:
                if alert.kind is Kind.DIGEST:
                    summaries += 1
                    self._require(summaries <= muted, "sums up nothing", self.numbers[alert.id])
                    text, is_cut = plain_text(outgoing.message), alert.facts.count > len(alert.facts.listed)
                    untold = {name: key for name, key in untold.items() if name not in text and not is_cut}
                elif alert.loud and not outgoing.sound and alert not in silenced:
                    muted += 1
                    untold[alert.subject.name] = self.numbers[alert.id]
        for number in untold.values():
            self._require(False, "was muted and never summed up", number)
