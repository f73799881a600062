"""Naming a language."""

import re

from condsum_lib.errors import CondsumError


def language_code(given: str) -> str:
    """The ISO 639 code, from that code with or without a region, or from the language's English name.

    >>> [language_code(given) for given in ("de", "zh-Hans", "pt_BR", "German")]
    ['de', 'zh', 'pt', 'de']
    """
    from babel import Locale

    names = {code: name for code, name in Locale("en").languages.items() if code.isalpha()}
    codes = {name.casefold(): code for code, name in names.items()} | {code: code for code in names}
    language, *_ = re.split("[-_]", str(given).casefold())
    if language not in codes:
        raise CondsumError(
            f"There is no language {given!r}. Give its shortest ISO 639 code, such as en, de or zh."
        )
    return codes[language]
