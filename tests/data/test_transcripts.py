"""Meetings, as the programs that record them save their captions."""

import json

import pytest

from condsum_lib import CondsumError
from condsum_lib.data.records import MAX_RECORD_CHARACTERS, each
from condsum_lib.data.retrieval import bm25_scores, nearest_extract
from condsum_lib.data.sentences import split_sentences
from condsum_lib.data.transcripts import as_documents, as_turns
from condsum_lib.study.summarize import SummaryRequest, summarize_rows, summary_lines

TURNS = "Ann Lee: R&D needs 3 < x and y > 2 in 2027\nBo: Agreed."
TEAMS = """WEBVTT - weekly

NOTE
Recorded in room 4.

STYLE
::cue { color: white }

3f2a/12-0
0:0:1.5 --> 0:0:3.0 align:start
<v Ann Lee>R&amp;D needs <i>3 &lt; x</i> and
y &gt; 2 in</v>

3f2a/12-1
00:00:03.000 --> 00:00:04.000
<v.loud Ann Lee>2027</v> <v Bo>Agreed.</v>
"""
ZOOM = """WEBVTT

1
00:00:01.000 --> 00:00:03.000
Ann Lee: R&D needs 3 < x and y > 2 in

2
00:00:03.000 --> 00:00:04.000
Ann Lee: 2027

3
00:00:04.000 --> 00:00:05.000
Bo: Agreed.
"""
SRT = """1
00:00:01,000 --> 00:00:03,000
{\\an8}[Ann Lee]: <font color="red">R&D needs</font> 3 < x and y > 2 in
2027

2
00:00:03,000 --> 00:00:04,000

3
00:00:04,000 --> 00:00:05,000
Bo: Agreed.
"""
YOUTUBE = "WEBVTT\nKind: captions\nLanguage: en\n" + "".join(
    f"\n00:00:0{n}.000 --> 00:00:0{n + 1}.000 align:start position:0%\n{cue}\n"
    for n, cue in enumerate(
        [
            " \nso<00:00:00.500><c> we</c><00:00:00.800><c> begin</c>",
            "so we begin\n ",
            "so we begin\nwith<00:00:02.500><c> costs</c>",
            "with costs\n ",
            "with costs\n&gt;&gt; no<00:00:04.500><c> no</c>",
        ]
    )
)
AS_SAVED = [
    str,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\n\n" + text.replace("\n", " \n"),
    lambda text: text.replace("\n\n", "\n\n\n").strip(),
]


@pytest.mark.parametrize("saved", AS_SAVED)
@pytest.mark.parametrize("captions", [TEAMS, ZOOM, SRT], ids=["teams", "zoom", "srt"])
def test_captions_become_a_line_for_each_turn(captions, saved):
    assert as_turns(saved(captions), "") == TURNS


def test_rolling_captions_say_each_line_once_and_others_keep_their_repeats():
    cues = ["Ready?", "Yes.", "Yes.", "- Go.\n- Wait."]
    srt = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{cue}\n\n" for n, cue in enumerate(cues))

    for rolling in (YOUTUBE, YOUTUBE.replace("so we begin", "so\u00a0we  begin", 1)):
        assert as_turns(rolling, "") == "so we begin with costs\nno no"
    assert as_turns(srt, "") == "Ready? Yes. Yes.\nGo.\nWait."


@pytest.mark.parametrize("text", ["12\nAngry men --> a film", "WebVTT is a format.", "At 00:01:02 --> noon"])
def test_other_text_is_left_alone(text):
    assert as_documents([text]) == [text]


@pytest.mark.parametrize("captions", [ZOOM.replace("04.000 -->", "04 -->"), SRT.replace("\n3\n", "\n")])
def test_a_cue_that_cannot_be_read_is_not_lost_unnoticed(captions):
    with pytest.raises(CondsumError, match=r"a\.vtt holds captions, of which 1 cannot be read"):
        as_turns(captions, "a.vtt")


def test_captions_are_read_in_a_folder_and_in_a_cell(build, write, tmp_path):
    for name, captions in {"a.vtt": TEAMS, "b.SRT": SRT, "c.txt": ZOOM}.items():
        write(f"set/documents/{name}", captions)
        write(f"set/references/{name[0]}.txt", "Agreed.")
    paths = [tmp_path / "set", write("rows.jsonl", [{"documents": ZOOM, "references": "Agreed."}])]
    columns = {"documents": "documents", "references": "references"}
    own = {f"set{n}": {"path": path, "role": "evaluate", "columns": columns} for n, path in enumerate(paths)}

    found = [r["documents"] for task in build(own=own).values() for r in each(task.split("test"))]

    assert found == [[TURNS]] * 4


def test_the_command_answers_from_captions_alone_or_as_rows(write, tmp_path):
    write("a.vtt", TEAMS), write("b.srt", SRT)
    files, opening = [tmp_path / "a.vtt", tmp_path / "b.srt"], TURNS.splitlines()[0]
    summarize_rows(SummaryRequest(), files, output := tmp_path / "summaries.jsonl")

    assert list(summary_lines(SummaryRequest(), files[:1])) == [opening]
    assert list(map(json.loads, output.read_text().splitlines())) == [
        {"id": name, "summary": opening} for name in "ab"
    ]


def test_a_text_past_the_limit_is_refused_before_it_is_read(tmp_path):
    file = tmp_path / "huge.txt"
    file.write_bytes(b"word " * (MAX_RECORD_CHARACTERS // 4) + b"\xff")  # reading its end would fail
    with pytest.raises(CondsumError, match=r"huge\.txt holds more than 2,000,000 characters"):
        list(summary_lines(SummaryRequest(), [file]))
    with pytest.raises(CondsumError, match="The input holds more than"):
        as_documents(["a" * (MAX_RECORD_CHARACTERS // 2 + 1)] * 2)


def test_a_transcript_without_punctuation_is_searched_by_passage():
    text = "and then we went on " * 200 + "the ferry leaves at noon " + "and so it was " * 200
    passages = split_sentences(text)
    (found,) = nearest_extract([passages], "when does the ferry leave", 5, bm25_scores)

    assert " ".join(passages) == text.strip()
    assert "ferry leaves" in found
    assert len(found.split()) < 70


@pytest.mark.parametrize(
    ("cues", "turns"),
    [
        (["One part.\n\nAnother.", "Next."], "One part. Another. Next."),
        (["Ann: Hi.", "Maria de la Cruz (she/her): No."], "Ann: Hi.\nMaria de la Cruz (she/her): No."),
        (["<v Ann>We need\ntwo things: a</v>", "<v Ann>and b.</v>"], "Ann: We need two things: a and b."),
        (["a", "a\nb", "a\nb\nc", "b\nc\nd", "c\nd\ne"], "a b c d e"),
        (["No.", "No.", "No.", "Stop."], "No. No. No. Stop."),
        (["-<I>Go.</I>\n-It is\n-5 outside."], "Go.\nIt is -5 outside."),
    ],
)
def test_no_speech_is_lost_doubled_or_given_to_another_speaker(cues, turns):
    timed = (f"00:0{n}.000 --> 00:0{n}.900\n{cue}" for n, cue in enumerate(cues))
    assert as_turns("\n\n".join(["WEBVTT", *timed, "NOTE the end"]), "") == turns
