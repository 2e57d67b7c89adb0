"""The table of functions, by family."""

from suites.functions.table import (
    aggregates,
    clocks,
    formats,
    general,
    intervals,
    json,
    json_paths,
    lambdas,
    list_statistics,
    lists,
    numbers,
    statistics,
    strings,
    text,
    times,
    windows,
)

_OF_SCALARS = [general, numbers, text, strings, formats, times, clocks, intervals]
_OF_SCALARS += [lists, list_statistics, lambdas, json, json_paths]

SCALARS = [call for family in _OF_SCALARS for call in family.CALLS]
AGGREGATES = [*aggregates.CALLS, *statistics.CALLS]
WINDOWS = windows.CALLS
