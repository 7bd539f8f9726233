"""Gives Slurm's parsers a command's whole output, at once or in small pieces."""

from watchdog.lanes.slurm.json_listing import JsonListing
from watchdog.lanes.slurm.nodes import NodeTable
from watchdog.lanes.slurm.queue import Pending
from watchdog.lanes.slurm.text_listing import Details, JobTable


def fed(parser, text, piece=None):
    rest = ""
    for start in range(0, len(text), piece) if piece else ():
        rest += text[start : start + piece]
        rest = rest[parser.take(rest, False) :]
    parser.take(rest if piece else text, True)
    return parser


def json_jobs(text, piece=None):
    return fed(JsonListing(), text, piece).result()


def text_jobs(text, separator, piece=None):
    return fed(JobTable(separator), text, piece).jobs


def detailed(jobs, text, piece=None):
    return fed(Details(jobs), text, piece).result()


def queue_of(pending="", nodes="", separator="|", piece=None):
    """The cells of `pending` end in semicolons, and those of `nodes` in `separator`."""
    return fed(Pending(";"), pending, piece).cluster(fed(NodeTable(separator), nodes, piece).rows)
