"""The order of the modes."""

from terret.v1.common_pb2 import MODE_ACCEPT_ALL, MODE_ACCEPT_EDITS, MODE_ASK, MODE_PLAN, Mode

_BY_RIGHTS = (MODE_PLAN, MODE_ASK, MODE_ACCEPT_EDITS, MODE_ACCEPT_ALL)


def is_above(mode: Mode, other: Mode) -> bool:
    return _BY_RIGHTS.index(mode or MODE_ASK) > _BY_RIGHTS.index(other or MODE_ASK)


def above(highest: Mode) -> list[Mode]:
    return [mode for mode in _BY_RIGHTS if is_above(mode, highest)]


def at_most(mode: Mode, highest: Mode) -> Mode:
    return highest if is_above(mode, highest) else mode or MODE_ASK
