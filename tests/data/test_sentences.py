import pytest
from hypothesis import given
from hypothesis import strategies as st

from condsum_lib.data import split_sentences
from condsum_lib.data.sentences import document_sentences


@pytest.mark.parametrize(
    ("language", "text", "sentences"),
    [
        ("en", "the pool opens at nine. buses stop here.", ["the pool opens at nine.", "buses stop here."]),
        ("en", "It lies on a river.[1] It has a mill.[2]", ["It lies on a river.[1]", "It has a mill.[2]"]),
        ("en", "it ends . here it goes .", ["it ends .", "here it goes ."]),
        (
            "en",
            "It was built by\nJohn Smith in\n1850. It stands.",
            ["It was built by John Smith in 1850.", "It stands."],
        ),
        ("en", "Ann: well , I\nProject Manager: go on", ["Ann: well , I", "Project Manager: go on"]),
        ("en", "1. Boil it. 2. Pour it.", ["1. Boil it.", "2. Pour it."]),
        ("en", "Half \ud83d an emoji. Yes.", ["Half ? an emoji.", "Yes."]),
        ("de", "Es gibt z. B. Äpfel. Am 3. Mai kam er.", ["Es gibt z. B. Äpfel.", "Am 3. Mai kam er."]),
        ("zh", "今天下雨。“好。”他在家！", ["今天下雨。", "“好。”", "他在家！"]),
        ("hi", "यह एक है। वह दो है।", ["यह एक है।", "वह दो है।"]),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(language, text, sentences):
    assert split_sentences(text, language) == sentences


@given(st.text("aB1.?!。:[]()\"'“” \n\r\u00a0é"), st.sampled_from(["en", "de", "zh"]))
def test_only_white_space_is_lost(text, language):
    assert "".join("".join(split_sentences(text, language)).split()) == "".join(text.split())


def test_a_record_is_split_by_its_language_and_by_document():
    record = {"documents": ["Am 3. Mai kam er", "Dann ging er."], "language": "de"}
    assert document_sentences(record) == record["documents"]
