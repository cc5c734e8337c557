"""How files are to be read."""

from dataclasses import dataclass
from typing import Literal

Format = Literal["events", "csv", "tsv", "parquet", "metarank", "open-bandit", "xing", "dsjson", "outcomes"]
RowKind = Literal["item", "user", "interaction", "impression", "value"]

MISSING = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N")


@dataclass(frozen=True)
class Spelling:
    """
    Parameters
    ----------
    encoding
        Of the files, such as cp1252 or utf-16, if it is not UTF-8.
    separator
        Between a table's columns, if it is not a comma, a semicolon, a tab or a bar.
    list_separator
        Between the values of a list in one cell. Without it, a|b and [45, 58] are lists.
    decimal
        The decimal mark, for a table whose numbers do not show it.
    date_order
        For a table whose dates do not show which is the day and which the month.
    missing
        A cell that means no value; repeat it for each. Without it, NA, N/A, NULL, NaN and the like do.
    """

    encoding: str | None = None
    separator: str | None = None
    list_separator: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Reading(Spelling):
    """
    Parameters
    ----------
    format
        Without it, a file that ends in .csv, .tsv or .parquet is a table, as is any with --as; others hold events.
    template
        The one that another system's lists go to, if there are several.
    as_
        What each row of a table is. Without it, its columns tell.
    map
        NAME=COLUMN, such as item=Job.ID. NAME is a field, or one of item, user, title, kind, hidden, action, time,
        count, reward, decision, position, template, id, field, value, parent and aliases.
    set
        NAME=VALUE for every row, such as action=click, field=genre or time=now.
    prefix
        Text to put before each item's id, such as film: . For others, user=TEXT or decision=TEXT.
    collect
        A column whose cells, over all the rows of one item or user, are one list.
    where
        Keep only the rows for which this holds, such as 'rating>=4' or 'event=purchase'.
    skip
        A column to leave out. Any other that is not declared is stored with its item or user.
    """

    format: Format | None = None
    template: str | None = None
    as_: RowKind | None = None
    map: tuple[str, ...] = ()
    set: tuple[str, ...] = ()
    prefix: tuple[str, ...] = ()
    collect: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
