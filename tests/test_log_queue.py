import io
import threading

from watchdog.log_queue import LogQueue


class Stuck(io.BytesIO):
    def __init__(self):
        super().__init__()
        self.entered, self.released = threading.Event(), threading.Event()

    def write(self, data):
        self.entered.set()
        self.released.wait()
        return super().write(data)


def test_lines_that_a_stuck_reader_leaves_no_room_for_are_dropped_and_counted():
    stream, reported = Stuck(), []
    queue = LogQueue(stream, reported.append)
    queue.add("first\n")
    stream.entered.wait()
    for number in range(6000):
        queue.add(f"{number}\n")
    stream.released.set()
    queue.drain(30)
    assert (queue.dropped, reported) == (1000, [1000])
    assert stream.getvalue().split() == [b"first", *(b"%d" % number for number in range(5000))]
