"""The daemon under what its operator and its surroundings do to it."""

import fcntl
import json
import signal
import subprocess
import termios

from tests.support.daemon import QUICK
from tests.support.waiting import until
from watchdog.demo.world import COMMAND


def test_a_standard_error_that_nobody_reads_stops_no_alert_and_no_exit(world):
    lab = world.network.add("lab", 90).machine
    world.configure(sample_every="20ms", policy={"advisory_after": "500ms"}, host=[{"name": "lab"}])
    with subprocess.Popen([*COMMAND, "run"], env=world.environment, stderr=subprocess.PIPE) as daemon:
        try:
            fcntl.fcntl(daemon.stderr, fcntl.F_SETPIPE_SZ, 4096)
            until(lambda: unread(daemon.stderr) > 3800)
            lab.set(0)
            until(lambda: world.telegram.messages)
            daemon.terminate()
            assert daemon.wait(timeout=20) == 0
        finally:
            daemon.kill()


def unread(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), "little")


def test_a_stream_of_reloads_starves_no_listing_and_no_exit(world, daemons):
    world.network.add("lab", 0)
    world.configure(**QUICK, policy={"advisory_after": "1s"}, host=[{"name": "lab"}])
    daemons.start()
    daemons.until(lambda: daemons.process.send_signal(signal.SIGHUP) or world.telegram.messages)
    for _ in range(300):
        daemons.process.send_signal(signal.SIGHUP)
    daemons.stop()
    assert len(daemons.events("reloaded")) < 100


def test_a_refused_reload_is_sent_once_and_shown_until_one_succeeds(world, daemons):
    def status():
        return json.loads(daemons.command("status", "--json").stdout)["reload_refused"]

    def reload(event, times):
        daemons.process.send_signal(signal.SIGHUP)
        daemons.until(lambda: len(daemons.events(event)) == times)

    world.network.add("lab", 90)
    world.configure(**QUICK, host=[{"name": "lab"}])
    daemons.start()
    world.configure(**QUICK, host=[{"name": "lab"}], policy={"advisory_after": "soon"})
    for times in (1, 2):
        reload("reload refused; the old config runs on", times)
    message = daemons.told("reload-refused")
    assert ("advisory_after" in message.text, message.loud) == (True, False)
    assert "advisory_after" in status()["error"]
    assert "A reload was refused" in daemons.command("status").stdout
    world.configure(**QUICK, host=[{"name": "lab"}])
    reload("reloaded", 1)
    daemons.until(lambda: status() is None)
    assert daemons.alerts() == [("gpu-watchdog", "reload-refused")]


def test_the_time_in_which_no_daemon_ran_is_told_quietly(world, daemons):
    world.network.add("lab", 90)
    world.configure(**QUICK, policy={"blind_after": "100ms"}, host=[{"name": "lab"}])
    daemons.start()
    daemons.sweeps(2)
    daemons.stop()
    daemons.start()
    assert not daemons.told("watchdog-gap").loud
