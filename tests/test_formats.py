import pytest

from condsum_lib import CondsumError
from condsum_lib.support.stamp import FORMAT_VERSION, read_json, write_versioned


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "is missing. Mend it."),
        ('{"format_version": 1, "si', "is damaged. Mend it."),
        ("[]", "is damaged"),
        ('{"format_version": "1", "size": 3}', "is damaged"),
        ('{"format_version": 1}', "is damaged"),
        (f'{{"format_version": {FORMAT_VERSION + 1}, "length": 3}}', "newer condsum"),
    ],
)
def test_a_stored_file_is_read_back_or_refused_with_the_reason(tmp_path, text, message):
    write_versioned(file := tmp_path / "stored.json", {"size": 3})
    assert read_json(file, "Mend it.", lambda content: content["size"]) == 3

    file.unlink()
    if text:
        file.write_text(text)
    with pytest.raises(CondsumError, match=message):
        read_json(file, "Mend it.", lambda content: content["size"])
