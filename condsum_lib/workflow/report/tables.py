"""Typesetting pandas' tables as a paper would."""

import re

from bs4 import BeautifulSoup, Tag

# A number, perhaps with a unit, a mark or an interval after it; or a dash for a missing one.
_NUMERIC = re.compile(r"[-+−<]?[\d–][-+−–±\d\s.,:%*†‡()\[\]e/×]*|")


def typeset_tables(fragment: BeautifulSoup) -> BeautifulSoup:
    for table in fragment.select("table.dataframe"):
        _lift_index_names(table)
        _align_numbers(table)
    return fragment


def _lift_index_names(table: Tag) -> None:
    """Pandas gives the index's names a header row of their own. Move them up beside the columns' names."""
    rows = table.select("thead tr")
    if len(rows) != 2:
        return
    columns, index = (row.select("th") for row in rows)
    if len(columns) != len(index) or any(a.text and b.text for a, b in zip(columns, index, strict=True)):
        return
    for above, below in zip(columns, index, strict=True):
        above.append(below.text)
    rows[1].extract()


def _align_numbers(table: Tag) -> None:
    """Right-align each column of numbers. Columns count from the right, since index cells span rows."""
    body = [row.select("td")[::-1] for row in table.select("tbody tr")]
    headers = table.select("thead tr:last-child th")[::-1]
    for header, *cells in zip(headers, *body, strict=False):
        if any(cell.text for cell in cells) and all(_NUMERIC.fullmatch(cell.text) for cell in cells):
            for cell in (header, *cells):
                cell["class"] = " ".join([*cell.get_attribute_list("class"), "number"])
