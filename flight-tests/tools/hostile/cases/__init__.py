"""Every case. Those that share a server's settings stand together."""

from tools.hostile.case import Case
from tools.hostile.cases import crowds, lineitem, messages, statements, storage, values


def all_cases(large: bool) -> list[Case]:
    areas = (messages, statements, values, storage, crowds, lineitem)
    return [case for area in areas for case in area.cases()] + (lineitem.large_cases() if large else [])


def light_cases() -> list[Case]:
    return [case for area in (messages, statements, values) for case in area.cases() if case.light]
