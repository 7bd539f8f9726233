from fnmatch import fnmatchcase

from hypothesis import given
from hypothesis import strategies as st

from watchdog.policy.glob_index import GlobIndex

KEYS = st.sampled_from("xy")


@given(
    st.lists(st.dictionaries(KEYS, st.text("ab*?[]!", max_size=5)), max_size=20),
    st.dictionaries(KEYS, st.text("ab[]*", max_size=4)),
)
def test_no_match_is_missed(sets, values):
    def matches(globs):
        return all(key in values and fnmatchcase(values[key], glob) for key, glob in globs.items())

    found = GlobIndex(sets).candidates(values)
    assert [n for n in found if matches(sets[n])] == [n for n, globs in enumerate(sets) if matches(globs)]


def test_text_that_all_rules_share_does_not_make_them_all_candidates():
    index = GlobIndex([{"lane": "slurm", "name": f"experiment-*-[ab]-v{n}."} for n in range(1000)] + [{}])
    assert index.candidates({"lane": "slurm", "name": "experiment-x-a-v17."}) == [17, 1000]
