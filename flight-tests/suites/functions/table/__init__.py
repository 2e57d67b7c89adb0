"""The table of functions, by family."""

from suites.functions.table import aggregates, general, json, lists, numbers, text, times, windows

SCALARS = [*general.CALLS, *numbers.CALLS, *text.CALLS, *times.CALLS, *lists.CALLS, *json.CALLS]
AGGREGATES = aggregates.CALLS
WINDOWS = windows.CALLS
