"""Packs a sample into few bytes: 21, and 11 for each GPU, and the name of its phase.

All is little-endian. The header is the steady time, a hash of its clock's name, the interval, flags, and
the numbers of cards in its two readings. A figure that is not known has all its bits set.
"""

import math
import struct
import zlib

from watchdog.model import Barrier, Gpu, Moment, Sample

_HEADER = struct.Struct("<dIfBHH")
# Utilisation and memory traffic in halves of a percent, rounded up so that what was above a threshold stays so;
# MiB; watts and their limit in tenths; flags.
_CARD = struct.Struct("<BBIHHB")
_PROBLEM, _BARRIER, _LOST, _NO_DEVICES, _PATCHY = 1, 2, 4, 8, 16
_ENCODING, _MIG, _FAULT, _NO_PROCESSES = 1, 2, 4, 8


def _pack(gpu: Gpu) -> bytes:
    util, traffic, mib, watts, limit = gpu.util, gpu.mem_util, gpu.mem_mib, gpu.power_w, gpu.power_limit_w
    return _CARD.pack(
        0xFF if util is None else math.ceil(util * 2) if util < 127 else 0xFE,
        0xFF if traffic is None else math.ceil(traffic * 2) if traffic < 127 else 0xFE,
        0xFFFFFFFF if mib is None else math.floor(mib + 0.5),
        0xFFFF if watts is None else math.floor(watts * 10 + 0.5) if watts < 6553 else 0xFFFE,
        0xFFFF if limit is None else math.floor(limit * 10 + 0.5) if limit < 6553 else 0xFFFE,
        (_ENCODING if gpu.encoders else 0)
        | (_MIG if gpu.mig else 0)
        | (_FAULT if gpu.fault else 0)
        | (_NO_PROCESSES if gpu.processes == 0 else 0),
    )


def _unpack(prefix: str, position: int, cells: tuple[int, ...]) -> Gpu:
    util, mem_util, mib, power, limit, flags = cells
    return Gpu(
        f"{prefix}{position}",
        position,
        None if util == 0xFF else util / 2,
        mem_util=None if mem_util == 0xFF else mem_util / 2,
        mem_mib=None if mib == 0xFFFFFFFF else mib,
        power_w=None if power == 0xFFFF else power / 10,
        power_limit_w=None if limit == 0xFFFF else limit / 10,
        encoders=flags & _ENCODING,
        mig=bool(flags & _MIG),
        fault="had a fault" if flags & _FAULT else None,
        processes=0 if flags & _NO_PROCESSES else None,
    )


def encode(sample: Sample, phase: str | None, now: Moment) -> bytes:
    others = sample.or_gpus or ()
    flags = _PROBLEM * bool(sample.problem) | _BARRIER * bool(sample.barrier)
    flags |= _LOST * bool(sample.lost) | _NO_DEVICES * sample.no_devices | _PATCHY * sample.patchy
    head = _HEADER.pack(
        now.steady, zlib.crc32(now.clock.encode()), sample.interval, flags, len(sample.gpus), len(others)
    )
    return b"".join([head, *map(_pack, sample.gpus), *map(_pack, others), (phase or "").encode()])


def decode(epoch: float, data: bytes, prefix: str = "") -> tuple[Sample, Moment]:
    """A card's UUID is `prefix` and its position. `logged_phase` is the phase that was in force, from any source."""
    steady, clock, interval, flags, first, second = _HEADER.unpack_from(data)
    end = _HEADER.size + (first + second) * _CARD.size
    rows = list(_CARD.iter_unpack(data[_HEADER.size : end]))
    sample = Sample(
        tuple(_unpack(prefix, *each) for each in enumerate(rows[:first])),
        problem="the sample failed" if flags & _PROBLEM else None,
        or_gpus=tuple(_unpack(prefix, *each) for each in enumerate(rows[first:])) or None,
        logged_phase=data[end:].decode() or None,
        interval=interval,
        barrier=Barrier("gateway") if flags & _BARRIER else None,
        no_devices=bool(flags & _NO_DEVICES),
        patchy=bool(flags & _PATCHY),
        lost="a card is lost" if flags & _LOST else None,
    )
    return sample, Moment(epoch, steady, str(clock))
