"""An entry of the table of scalar functions: a call, its arguments, and what decides its right value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from suites.functions.arguments import Pool, sql_type

Rule = Callable[..., Any]


@dataclass(frozen=True)
class Difference:
    """For the arguments that fit `when`, we give `gives(*arguments)` on purpose.

    Without `gives`, the value stays as it is and a clear refusal may stand for it.
    """

    why: str
    when: Rule
    gives: Rule | None = None


class Call:
    """`sql` and `duck` are a function's name, or an expression with `{0}`, `{1}`… for the arguments.

    The right value is that of `right(*arguments)` if it is given, and else DuckDB's. The function under test
    is the first that `sql` calls, unless `name` says otherwise. An operator goes by its expression.
    """

    def __init__(
        self,
        sql: str,
        *pools: Pool,
        duck: str | None = None,
        right: Rule | None = None,
        but: Sequence[Difference] = (),
        aliases: str = "",
        name: str | None = None,
    ) -> None:
        self.pools = pools
        self.sql = self._expression(sql)
        self.duck = self._expression(duck or sql)
        self.right = right
        self.differences = but
        self.aliases = aliases
        self.name = name or [*re.findall(r"(\w+)\(", self.sql), self.sql][0]

    def _expression(self, text: str) -> str:
        places = ", ".join(f"{{{n}}}" for n in range(len(self.pools)))
        return f"{text}({places})" if text.isidentifier() else text

    def __str__(self) -> str:
        return self.sql.format(*(sql_type(pool.kind) for pool in self.pools))


def _is_beyond_32_bits(*arguments: Any) -> bool:
    return any(isinstance(argument, int) and abs(argument) >= 2**31 for argument in arguments)


def _is_beyond_nanoseconds(*arguments: Any) -> bool:
    years = [str(at.year) if isinstance(at, date) else at for at in arguments]
    return any(year == "1" or "9999" in year for year in years if isinstance(year, str))


FAR = Difference("A position, count or field beyond 32 bits may be refused", _is_beyond_32_bits)
FAR_YEAR = Difference(
    "The years 1 and 9999 may be refused: nanoseconds do not reach them", _is_beyond_nanoseconds
)


def strict(rule: Rule) -> Rule:
    """NULL if any argument is."""
    return lambda *arguments: None if None in arguments else rule(*arguments)


def where(test: Rule) -> Rule:
    """A condition on arguments of which none is NULL."""
    return lambda *arguments: None not in arguments and test(*arguments)
