# The five evaluation sets of the MTFT paper. `max_summary_tokens` is the limit in its authors' code.
collections:
  mtft_evaluation: [mediqa_ans, duc2004, duc2007, tac2009, tac2010]

datasets:
  mediqa_ans: # the paper's test set: sections, single-document, extractive
    <<: &mediqa
      origin: Savery et al. 2020; https://osf.io/fyg46/
      licence: an MIT repository; the text quotes health websites
      role: evaluate
      max_summary_tokens: 142
      stand_ins: [mediqa2021]
    title: MEDIQA-AnS
    prompt: {name: chiqa s2a extract}
    instruction: &extractive >-
      Quote the sentences of the text that answer the health question. Text: {documents} Question: {condition} Summary:
    sources:
      - <<: &collection {reader: nlm_collection, columns: {condition: question, documents: articles}}
        files: {test: mediqa_ans/section2answer_single_extractive_summ.json}
        tried: true
  mediqa_ans_abstractive:
    <<: *mediqa
    title: MEDIQA-AnS (sections, single-document, abstractive)
    prompt: {name: chiqa s2a abstract}
    instruction: &abstractive >-
      Summarize in your own words how the text answers the health question. Text: {documents} Question: {condition}
      Summary:
    sources:
      - <<: *collection
        files: {test: mediqa_ans/section2answer_single_abstractive_summ.json}
        tried: true
  mediqa_ans_multi:
    <<: *mediqa
    title: MEDIQA-AnS (sections, multi-document, extractive)
    prompt: {name: chiqa s2a extract}
    instruction: *extractive
    sources:
      - <<: *collection
        files: {test: mediqa_ans/section2answer_multi_extractive_summ.json}
        tried: true
  mediqa_ans_multi_abstractive:
    <<: *mediqa
    title: MEDIQA-AnS (sections, multi-document, abstractive)
    prompt: {name: chiqa s2a abstract}
    instruction: *abstractive
    sources:
      - <<: *collection
        files: {test: mediqa_ans/section2answer_multi_abstractive_summ.json}
        tried: true
  mediqa_ans_page:
    <<: *mediqa
    title: MEDIQA-AnS (pages, single-document, extractive)
    prompt: {name: chiqa p2a extract}
    instruction: *extractive
    sources:
      - <<: *collection
        files: {test: mediqa_ans/page2answer_single_extractive_summ.json}
  mediqa_ans_page_abstractive:
    <<: *mediqa
    title: MEDIQA-AnS (pages, single-document, abstractive)
    prompt: {name: chiqa p2a abstract}
    instruction: *abstractive
    sources:
      - <<: *collection
        files: {test: mediqa_ans/page2answer_single_abstractive_summ.json}
  mediqa_ans_page_multi:
    <<: *mediqa
    title: MEDIQA-AnS (pages, multi-document, extractive)
    prompt: {name: chiqa p2a extract}
    instruction: *extractive
    sources:
      - <<: *collection
        files: {test: mediqa_ans/page2answer_multi_extractive_summ.json}
  mediqa_ans_page_multi_abstractive:
    <<: *mediqa
    title: MEDIQA-AnS (pages, multi-document, abstractive)
    prompt: {name: chiqa p2a abstract}
    instruction: *abstractive
    sources:
      - <<: *collection
        files: {test: mediqa_ans/page2answer_multi_abstractive_summ.json}

  duc2004:
    <<: &duc
      origin: NIST; https://duc.nist.gov/
      licence: by agreement with NIST; no redistribution
      obtain: Apply to NIST at https://duc.nist.gov/, and unpack the documents and the ROUGE models there.
      role: evaluate
    title: DUC 2004
    prompt: {name: duc 2004}
    max_summary_tokens: 42
    stand_ins: [debatepedia]
    instruction: "Write a headline of about ten words for this news article. Article: {documents} Headline:"
    sources:
      - reader: duc2004
        files:
          test:
            - duc/DUC2004_Summarization_Documents/duc2004_testdata/tasks1and2/duc2004_tasks1and2_docs/docs
            - duc/duc2004_results/ROUGE/eval/models/1
  duc2007:
    <<: *duc
    title: DUC 2007
    prompt: {name: duc 2007}
    max_summary_tokens: 302
    stand_ins: [squality]
    instruction: >-
      Answer the question in about 250 words, from these news articles. Articles: {documents} Question: {condition}
      Summary:
    sources:
      - reader: duc2007
        files:
          test:
            - duc/duc2007_topics.sgml
            - duc/DUC2007_Summarization_Documents/duc2007_testdocs/main
            - duc/mainEval/ROUGE/models

  tac2009:
    <<: &tac
      origin: NIST; https://tac.nist.gov/
      licence: by agreement with NIST; no redistribution
      obtain: Apply to NIST at https://tac.nist.gov/, and put the topics, documents and ROUGE models there.
      role: evaluate
      prompt: {name: tac update}
      instruction: >-
        Summarize these news articles in about 100 words, keeping to the topic. Articles: {documents} Topic: {condition}
        Summary:
      max_summary_tokens: 142
    title: TAC 2009
    stand_ins: [newts]
    sources:
      - reader: tac
        files: {test: [tac/update_2009/test_topics.xml, tac/update_2009/test_docs, tac/update_2009/models]}
  tac2010:
    <<: *tac
    title: TAC 2010
    stand_ins: [qmsum]
    sources:
      - reader: tac
        files: {test: [tac/guided_2010/test_topics.xml, tac/guided_2010/test_docs, tac/guided_2010/models]}
