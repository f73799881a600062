"""The readers whose real files are gated or too large, on invented files in the documented layouts."""

import pandas as pd
import pytest

from condsum_lib import CondsumError
from condsum_lib.data.catalog import catalog
from condsum_lib.data.readers import read_source
from condsum_lib.data.records import SkipLog, tidy


@pytest.fixture
def read(tmp_path, write):
    """A source's records. `content` fills each file of its first split; others come from `write`."""

    def records(name, source=0, content=None):
        entry = catalog()[name]
        split, paths = next(iter(entry.sources[source].files.items()))
        if content is not None and paths[0].endswith(".parquet"):
            write(paths[0], pd.DataFrame(content).to_parquet())
        elif content is not None:
            write(paths[0], content)
        first_split = entry.sources[source].model_copy(update={"files": {split: paths}})
        kind = "conditional" if entry.disorder == "merge" else entry.kind
        return [tidy(record, kind) for record in read_source(first_split, tmp_path, SkipLog())]

    return records


@pytest.fixture
def examples(read):
    """Those records as (prompt, references)."""
    return lambda name, *more: [
        (catalog()[name].prompt.render(r), r["references"]) for r in read(name, *more)
    ]


QA4MRE_XML = """<test-set><topic t_id="1" t_name="Tides">
<reading-test r_id="1"><doc d_id="1">The moon pulls.</doc>
<q q_id="1"><q_str>What pulls?</q_str>
<answer a_id="1">Wind</answer><answer a_id="2" correct="Yes">Moon</answer></q>
</reading-test></topic></test-set>"""
QA4MRE_HUB = {
    "topic_name": "Tides",
    "document_str": "The moon pulls.",
    "question_str": "What pulls?",
    "answer_options": {"answer_id": ["1", "2"], "answer_str": ["Wind", "Moon"]},
    "correct_answer_str": "Moon",
}
QA4MRE = [("qa4mre Tides question: What pulls? choice: Wind choice: Moon context: The moon pulls.", ["Moon"])]
SNIPPETS = [
    {"snippet": "S1.", "article": "A1.", "pmid": "1"},
    {"snippet": "S2.", "article": "A1.", "pmid": "1"},
    {"snippet": "S3.", "article": "A2.", "pmid": "2"},
]
BIOASQ = {"q": {"question": "Why?", "ideal_answer": ["Ideal."], "snippets": SNIPPETS}}
FINDINGS = [["J1.", {"1": "A1."}], ["J2.", {"2": "A2."}]]
EBM = {"q": {"question": "Why?", "answers": [{"answer_text": "Rest.", "justifications": FINDINGS}]}}
EBM_ANSWERS = [("ebm answer question: Why? summarize: A1. A2.", ["Rest."])]
EBM_JUSTIFICATIONS = [
    ("ebm justify question: Why? answer: Rest. summarize: A1.", ["J1."]),
    ("ebm justify question: Why? answer: Rest. summarize: A2.", ["J2."]),
]
PAPER = [{"article": "Body.", "abstract": "Gist."}]
ONE_PAGE = {"1_Answer1": {"question": "Why?", "articles": "Page.", "summary": "Gist."}}
PAGES = {
    "1": {"question": "Why?", "articles": {"a": ["P1.", "4-Excellent"], "b": ["P2.", "3"]}, "summary": "G."}
}

# (dataset, source): what its first file holds, and the examples that it must give.
ONE_FILE = {
    **{(f"qa4mre_{year}", 0): (QA4MRE_XML, QA4MRE) for year in ("2011", "2013", "2013_alzheimers")},
    **{
        (f"qa4mre_{year}", 1): ([QA4MRE_HUB], QA4MRE)
        for year in ("2011", "2012", "2013", "2012_alzheimers", "2013_alzheimers")
    },
    ("cosmos_qa", 0): (
        "id,context,question,answer0,answer1,answer2,answer3,label\n1,Rain.,Wet?,a,b,c,d,2\n",
        [("cosmos question: Wet? context: Rain. choice0: a choice1: b choice2: c choice3: d", ["c"])],
    ),
    ("squad", 1): (
        [
            {
                "id": "1",
                "context": "In May.",
                "question": "When?",
                "answers": {"text": ["May"], "answer_start": [3]},
            }
        ],
        [("squad question: When? context: In May.", ["May"])],
    ),
    ("movie_rationales", 1): (
        [{"review": "A dull, long film.", "label": 0, "evidences": ["dull", "long"]}],
        [("movies summarize: dull long", ["A dull, long film."])],
    ),
    ("cnn_dailymail", 0): (
        [{"id": "1", "article": "Story.", "highlights": "One .\nTwo"}],
        [("cnn summarize: Story.", ["One. Two."])],
    ),
    ("pubmed", 0): (PAPER, [("pubmed summarize: Body.", ["Gist."])]),
    ("arxiv", 0): (PAPER, [("arxiv summarize: Body.", ["Gist."])]),
    ("cochrane", 0): (
        {"1": {"summary": "Gist.", "article": {"Aims": "Aim.", "Results": "Result."}}},
        [("cochrane summary summarize: Aim. Result.", ["Gist."])],
    ),
    ("medlineplus", 0): (
        {"topic": {"summary": "Gist.", "articles": {"page1": "P1.", "page2": "P2."}}},
        [("mpref summarize: P1. P2.", ["Gist."])],
    ),
    ("pubsum", 0): (
        {"1": {"title": "Sleep", "abstract": "Body.", "summary": "Gist.", "pubdate": "2019"}},
        [("pubmed title: Sleep summarize: Body.", ["Gist."])],
    ),
    ("cqad_s", 0): (ONE_PAGE, [("medinfo question: Why? summarize: Page.", ["Gist."])]),
    ("bioasq_multi", 0): (BIOASQ, [("bioasq multi question: Why? summarize: A1. A2.", ["Ideal."])]),
    ("bioasq_single", 0): (
        BIOASQ,
        [(f"bioasq single question: Why? summarize: {s['article']}", [s["snippet"]]) for s in SNIPPETS],
    ),
    ("bioasq_snippets", 0): (
        {
            "questions": [
                {"id": "1", "body": "Why?", "ideal_answer": ["Ideal."], "snippets": [{"text": "S1."}]}
            ]
        },
        [("bioasq multi question: Why? summarize: S1.", ["Ideal."])],
    ),
    ("ebm_answers", 1): (EBM, EBM_ANSWERS),
    ("ebm_justifications", 1): (EBM, EBM_JUSTIFICATIONS),
    ("mediqa_ans_page", 0): (ONE_PAGE, [("chiqa p2a extract question: Why? summarize: Page.", ["Gist."])]),
    ("mediqa_ans_page_abstractive", 0): (
        ONE_PAGE,
        [("chiqa p2a abstract question: Why? summarize: Page.", ["Gist."])],
    ),
    ("mediqa_ans_page_multi", 0): (PAGES, [("chiqa p2a extract question: Why? summarize: P1. P2.", ["G."])]),
    ("mediqa_ans_page_multi_abstractive", 0): (
        PAGES,
        [("chiqa p2a abstract question: Why? summarize: P1. P2.", ["G."])],
    ),
}


@pytest.mark.parametrize(("name", "source"), ONE_FILE)
def test_a_file_in_the_documented_layout_gives_the_papers_prompt(examples, name, source):
    content, expected = ONE_FILE[name, source]
    assert examples(name, source, content) == expected


def test_a_file_in_another_layout_is_named(read):
    with pytest.raises(CondsumError, match=r"bioasq_train_collection\.json cannot be read at record 1"):
        read("bioasq_single", 0, {"q": {"question": "Why?", "snippets": [{"text": "S1."}]}})


def test_each_ebm_justification_reads_only_the_abstracts_that_it_cites(examples, write):
    findings = "".join(
        f'<long><longtext>J{n}.</longtext><ref id="{n}" abstract="Abstracts/{n}.xml"/></long>' for n in (1, 2)
    )
    answer = f"<answer><snip><sniptext>Rest.</sniptext>{findings}</snip></answer>"
    write(
        "ebm/ClinicalInquiries.xml", f"<dataset><record><question>Why?</question>{answer}</record></dataset>"
    )
    for n in (1, 2):
        write(
            f"ebm/Abstracts/{n}.xml",
            f"<Article><Abstract><AbstractText>A{n}.</AbstractText></Abstract></Article>",
        )

    assert examples("ebm_answers") == EBM_ANSWERS
    assert examples("ebm_justifications") == EBM_JUSTIFICATIONS


def test_movie_rationales_are_the_input_and_the_review_is_the_target(examples, write):
    write("movies/docs/negR_000.txt", "a dull film .\nand long .\n")
    rows = [{"annotation_id": "negR_000.txt", "evidences": [[{"text": "dull"}], [{"text": "long"}]]}]
    assert examples("movie_rationales", 0, rows) == [
        ("movies summarize: dull long", ["a dull film . and long ."])
    ]


def story(text):
    return (
        f"<DOC><DOCNO>X</DOCNO><HEADLINE>Unread</HEADLINE><BODY><TEXT>\n<P>{text}</P>\n</TEXT></BODY></DOC>"
    )


def test_duc2004_gives_a_document_all_its_references(examples, write):
    documents, models = catalog()["duc2004"].sources[0].paths
    write(f"{documents}/d30001t/APW19981016.0240", story("Dam opens."))
    write(f"{models}/D30001.P.10.T.A.APW19981016.0240", "New dam\n")
    write(f"{models}/D30001.P.10.T.B.APW19981016.0240", "Dam ready\n")
    write(f"{models}/D30001.P.10.T.A.APW19981017.0001", "Of another document\n")
    assert examples("duc2004") == [("duc 2004 summarize: Dam opens.", ["New dam", "Dam ready"])]


def test_duc2007_keeps_the_listed_order_of_documents(examples, write):
    topics, documents, models = catalog()["duc2007"].sources[0].paths
    write(
        topics, "<topic>\n<num> D0701A </num>\n<narr>\nWhy a dam?\n</narr>\n<docs>\nZ1\nA2\n</docs>\n</topic>"
    )
    write(f"{documents}/D0701A/Z1", story("First."))
    write(f"{documents}/D0701A/A2", story("Second."))
    write(f"{models}/D0701.M.250.A.A", "Second.")
    write(f"{models}/D0701.M.250.A.B", b"Not UTF-8: \x92")
    assert examples("duc2007") == [
        ("duc 2007 question: Why a dam? summarize: First. Second.", ["Second.", "Not UTF-8: \ufffd"])
    ]


@pytest.mark.parametrize(
    ("name", "narrative", "question"),
    [("tac2009", "<narrative>Why a dam?</narrative>", "Why a dam?"), ("tac2010", "", "Dams")],
)
def test_tac_reads_set_a_alone(examples, write, name, narrative, question):
    topics, documents, models = catalog()[name].sources[0].paths
    sets = '<docsetA id="D0901A-A"><doc id="N1"/></docsetA><docsetB id="D0901A-B"><doc id="N2"/></docsetB>'
    write(
        topics, f'<TACtaskdata><topic id="D0901A"><title>Dams</title>{narrative}{sets}</topic></TACtaskdata>'
    )
    write(f"{documents}/D0901A/D0901A-A/N1", story("Rock &AMP; clay.&QL;"))
    write(f"{models}/D0901-A.M.100.A.C", "Of set A.")
    write(f"{models}/D0901-B.M.100.A.C", "Of set B.")
    assert examples(name) == [(f"tac update question: {question} summarize: Rock & clay.", ["Of set A."])]


@pytest.mark.parametrize("source", [0, 1])
def test_oasum_keeps_a_pages_narrowest_aspects(read, source):
    def line(title, aspect, sentences):
        page = {"title": title, "document": ["S0.", "S1.", "S2.", "S3."]}
        return page | {"aspect": aspect, "aspect_sents": sentences, "summary": [f"On {aspect}."]}

    lines = [
        line("A", "Past", [0, 1]),
        line("B", "Art", [0]),
        line("A", "Past: War", [1]),
        line("A", "Art", [3]),
    ]
    other, page = read("oasum", source, lines)

    assert other["references"] == ["On Art."]
    assert page["references"] == ["On Past: War.", "On Art."]
    assert page["sentence_aspects"] == [-1, 0, -1, 1]


@pytest.mark.parametrize("name", ["d_cnndm_released", "d_wikihow_released"])
def test_the_released_csvs_are_read_in_the_authors_order(read, name):
    header = "id,article,highlights,original article,sentence id\n"
    (sample,) = read(
        name, 0, header + '7,B1. [SENSEP] A1.[SENSEP]A2.,Sa. [SENSEP] Sb. [SEP] Sc.,x,"[1, 0, 0]"\n'
    )
    assert sample["sentences"] == ["B1.", "A1.", "A2."]
    assert sample["references"] == ["Sa. Sb.", "Sc."]
