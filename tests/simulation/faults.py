"""Faults that can be put back into the watchdog, to show that the simulation finds them.

Each is a function of pytest's `monkeypatch`.
"""

from watchdog.engine.fleet import Fleet
from watchdog.engine.freshness import Freshness
from watchdog.notify import dispatcher
from watchdog.notify.destination import Grouping
from watchdog.policy import timer
from watchdog.policy.hysteresis import Hysteresis
from watchdog.policy.state import WorkloadState
from watchdog.store.outbox import Outbox


def no_freshness(patch):
    patch.setattr(Freshness, "overdue", lambda *_: {})


def a_gap_is_not_reported(patch):
    patch.setattr(Freshness, "gap", lambda *_: None)


def an_absence_is_believed_at_once(patch):
    set_state = Fleet._set_state

    def believe(fleet, each, **changes):
        if absence := changes.get("absence"):
            fleet.take_departure(each.listed.id, absence.since, restarted=False)
        else:
            set_state(fleet, each, **changes)

    patch.setattr(Fleet, "_set_state", believe)


def a_comeback_loses_its_state(patch):
    patch.setattr("watchdog.policy.lifetime._come_back", lambda *_: WorkloadState())


def a_rename_loses_clocks(patch):
    patch.setattr("watchdog.engine.fleet.under_old_ids", lambda _, listing, *__: (listing, {}))


def no_hysteresis(patch):
    patch.setattr(Hysteresis, "wait", lambda *_, **__: 0)
    patch.setattr(Hysteresis, "remembers", lambda *_: False)


def one_good_sample_resets_a_failure(patch):
    clear = timer._clear

    def reset(condition, state, answer, now):
        return clear(condition, state if state and state.announced else None, answer, now)

    patch.setattr(timer, "_clear", reset)


def a_restart_drops_the_outbox(patch):
    init = Outbox.__init__
    patch.setattr(Outbox, "__init__", lambda outbox, writes, _, *rest: init(outbox, writes, (), *rest))


def a_webhook_is_treated_as_a_chat(patch):
    patch.setattr(dispatcher, "grouping_of", lambda _: Grouping.STORMS)


def one_outage_holds_up_every_destination(patch):
    due = dispatcher.Dispatcher._due

    def shared(self, channel=None):
        others = (each for each in self._outbox.pending() if each.destination != self.name)
        return (
            [] if self.name == "chat" and any(each.progress.error for each in others) else due(self, channel)
        )

    patch.setattr(dispatcher.Dispatcher, "_due", shared)
