# The 22 training tasks of the MTFT paper, with the prompts of its authors' code.
# `tried: true` marks a source whose reader has run on the real files. The others are not tried on the real
# files: they are tested on fixtures written to the documented layout.
collections:
  mtft_training:
    [qa4mre_2013_alzheimers, qa4mre_2012_alzheimers, qa4mre_2013, qa4mre_2012, qa4mre_2011, mc_taco, cosmos_qa,
     ibm_evidence, movie_rationales, squad, ebm_justifications, ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv,
     copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]

datasets:
  qa4mre_2011:
    <<: &qa4mre
      origin: Peñas et al., CLEF; http://nlp.uned.es/clef-qa/repository/
      licence: none declared
      prompt: {name: qa4mre, template: "{topic} question: {condition} choice: {choices} context: {documents}"}
      instruction: >-
        Choose the answer that the text supports, and write it out. Text: {documents} Topic: {topic} Question:
        {condition} Choice #: {choices} Answer:
    title: QA4MRE 2011 Main
    sources:
      - {reader: qa4mre, files: {train: qa4mre/QA4MRE-2011-EN_GS.xml}}
      - {reader: qa4mre_hub, files: {train: qa4mre/2011.main.parquet}}
  qa4mre_2012:
    <<: *qa4mre
    title: QA4MRE 2012 Main
    sources:
      - {reader: qa4mre, files: {train: qa4mre/QA4MRE-2012-EN_GS.xml}, tried: true}
      - {reader: qa4mre_hub, files: {train: qa4mre/2012.main.parquet}}
  qa4mre_2013:
    <<: *qa4mre
    title: QA4MRE 2013 Main
    sources:
      - {reader: qa4mre, files: {train: qa4mre/QA4MRE-2013-EN_GS.xml}}
      - {reader: qa4mre_hub, files: {train: qa4mre/2013.main.parquet}}
  qa4mre_2012_alzheimers:
    <<: *qa4mre
    title: QA4MRE 2012 Alzheimer's
    sources:
      - {reader: qa4mre, files: {train: qa4mre/QA4MRE-2012_BIOMEDICAL_GS.xml}, tried: true}
      - {reader: qa4mre_hub, files: {train: qa4mre/2012.alzheimers.parquet}}
  qa4mre_2013_alzheimers:
    <<: *qa4mre
    title: QA4MRE 2013 Alzheimer's
    sources:
      - {reader: qa4mre, files: {train: qa4mre/QA4MRE-2013_BIO_GS-RUN.xml}}
      - {reader: qa4mre_hub, files: {train: qa4mre/2013.alzheimers.parquet}}

  mc_taco:
    title: MC-TACO
    origin: Zhou et al. 2019; https://github.com/CogComp/MCTACO
    licence: none declared
    prompt:
      name: binary mctaco
      template: "{topic} question: {condition} context: {documents} answer: {choices}"
    instruction: >-
      Is the proposed answer plausible? Write True or False. Text: {documents} Topic: {topic} Question: {condition}
      Proposed answer: {choices} Plausible:
    sources: # it has no training file; the dev file is the intended supervision
      - {reader: mc_taco, files: {train: mc_taco/dev_3783.tsv, validation: mc_taco/test_9442.tsv}, tried: true}

  cosmos_qa:
    title: Cosmos QA
    origin: Huang et al. 2019; https://github.com/wilburOne/cosmosqa
    licence: CC BY 4.0, by its Hub card
    prompt: {name: cosmos, template: "question: {condition} context: {documents} choice#: {choices}", first_choice: 0}
    instruction: >-
      Use common sense to choose the best answer, and write it out. Story: {documents} Question: {condition} Choice #:
      {choices} Answer:
    sources:
      - {reader: cosmos_qa, files: {train: cosmos_qa/train.csv, validation: cosmos_qa/valid.csv}}
      - {reader: cosmos_qa, files: {train: cosmos_qa/valid.csv}, tried: true, note: only its validation file}

  ibm_evidence:
    title: IBM Evidence
    origin: Gleize et al. 2019; https://www.research.ibm.com/haifa/dept/vst/debating_data.shtml
    licence: CC BY-SA 3.0 (unverified)
    prompt: {name: binary argue, template: "choice#: {choices}"}
    instruction: >-
      Evidence #: {choices} Is the first piece of evidence more convincing than the second? Write True or False. Answer:
    sources:
      - {reader: ibm_evidence, files: {train: ibm_eviconv/train.csv, validation: ibm_eviconv/test.csv}, tried: true}

  movie_rationales:
    title: Movie Rationales
    origin: DeYoung et al. 2020; http://www.eraserbenchmark.com
    licence: none declared
    prompt: {name: movies}
    instruction: "Write the film review that these excerpts come from. Excerpts: {documents} Review:"
    sources:
      - reader: movie_rationales
        files: {train: [movies/train.jsonl, movies/docs], validation: [movies/val.jsonl, movies/docs]}
      - files: {train: movies/train.parquet, validation: movies/validation.parquet}
        columns: {documents: evidences, references: review}

  squad:
    title: SQuAD 1.1
    origin: Rajpurkar et al. 2016; https://rajpurkar.github.io/SQuAD-explorer/
    licence: CC BY-SA 4.0
    prompt: {name: squad, template: "question: {condition} context: {documents}"}
    instruction: >-
      Answer the question with a short quotation from the passage. Passage: {documents} Question: {condition} Answer:
    sources:
      - files: {train: squad/train-v1.1.json, validation: squad/dev-v1.1.json}
        each: paragraphs.qas
        columns: &squad {id: id, condition: question, documents: context, references: answers.text}
        tried: true
      - files: {train: squad/train.parquet, validation: squad/validation.parquet}
        columns: *squad

  ebm_answers:
    <<: &ebm
      origin: Mollá and Santiago-Martínez 2011; https://sourceforge.net/projects/ebmsumcorpus/
      licence: none declared
      obtain: Unpack the corpus from SourceForge, or ask https://bionlp.nlm.nih.gov for ebm_*_collection.json.
    title: EBM Answers
    prompt: {name: ebm answer}
    stand_ins: [ebm_findings]
    instruction: >-
      Sum up what these abstracts advise on the clinical question. Abstracts: {documents} Question: {condition} Summary:
    sources:
      - {reader: ebm, variant: answers, files: &ebm_xml {train: [ebm/ClinicalInquiries.xml, ebm/Abstracts]}}
      - reader: nlm_ebm
        variant: answers
        files: &ebm_nlm {train: ebm/ebm_train_collection.json, validation: ebm/ebm_val_collection.json}
  ebm_justifications:
    <<: *ebm
    title: EBM Justifications
    prompt: {name: ebm justify, template: "question: {condition} answer: {topic} summarize: {documents}"}
    instruction: >-
      Summarize the evidence that supports the answer. Abstracts: {documents} Question: {condition} Answer: {topic}
      Evidence:
    sources:
      - {reader: ebm, variant: justifications, files: *ebm_xml}
      - {reader: nlm_ebm, variant: justifications, files: *ebm_nlm}

  cnn_dailymail:
    title: CNN/DailyMail
    origin: Hermann et al. 2015, See et al. 2017; https://huggingface.co/datasets/abisee/cnn_dailymail
    licence: Apache 2.0 on the Hub card; the text is the publishers'
    prompt: {name: cnn}
    instruction: "Summarize this news article in a few short sentences. Article: {documents} Summary:"
    sources:
      - {reader: cnn_dailymail, files: {train: cnn_dailymail/train.parquet, validation: cnn_dailymail/validation.parquet}}
      - reader: cnn_dailymail
        files: {train: cnn_dailymail/train.jsonl, validation: cnn_dailymail/validation.csv}
        tried: true

  cochrane:
    title: Cochrane
    origin: Goodwin et al. 2020, from https://www.cochranelibrary.com
    licence: the publisher's copyright
    prompt: {name: cochrane summary}
    obtain: It is not distributed. With the publisher's permission, crawl it with https://github.com/h4ste/mtft_zsl.
    stand_ins: [cochrane_simplification]
    instruction: "Summarize this medical review in plain language. Review: {documents} Summary:"
    sources:
      - reader: nlm_collection
        files:
          train: cochrane/cochrane_summary_train_collection.json
          validation: cochrane/cochrane_summary_val_collection.json
        columns: {documents: article}

  pubmed:
    <<: &papers
      origin: Cohan et al. 2018; https://github.com/armancohan/long-summarization
      licence: each article's own
      stand_ins: [scitldr]
    title: PubMed
    prompt: {name: pubmed}
    instruction: "Write the abstract of this biomedical paper. Paper: {documents} Abstract:"
    sources:
      - files: {train: scientific_papers/pubmed/train.parquet, validation: scientific_papers/pubmed/validation.parquet}
        columns: {documents: article, references: abstract}
      - reader: scientific_papers
        files: {train: scientific_papers/pubmed-dataset/train.txt, validation: scientific_papers/pubmed-dataset/val.txt}
        tried: true
  arxiv:
    <<: *papers
    title: arXiv
    prompt: {name: arxiv}
    instruction: "Write the abstract of this scientific paper. Paper: {documents} Abstract:"
    sources:
      - files: {train: scientific_papers/arxiv/train.parquet, validation: scientific_papers/arxiv/validation.parquet}
        columns: {documents: article, references: abstract}
      - reader: scientific_papers
        files: {train: scientific_papers/arxiv-dataset/train.txt, validation: scientific_papers/arxiv-dataset/val.txt}
        tried: true

  copa:
    title: CoPA
    origin: Roemmele et al. 2011; the copy at https://github.com/drwiner/COPA
    licence: BSD 2-Clause (second-hand)
    prompt: {name: binary copa, template: "choice#: {choices} premise: {documents} question: {condition}"}
    instruction: >-
      Premise: {documents} Choice #: {choices} Relation to the premise: {condition} Does the first choice fit that
      relation better than the second? Write True or False. Answer:
    sources: [{reader: copa, files: {train: copa/copa-dev.xml, validation: copa/copa-test.xml}, tried: true}]

  medlineplus:
    title: MedlinePlus
    origin: Goodwin et al. 2020, from https://medlineplus.gov
    licence: the linked pages are third parties'
    prompt: {name: mpref}
    obtain: &nlm Ask https://bionlp.nlm.nih.gov for the MTFT authors' files.
    instruction: "Write an overview of this health topic for patients. Pages: {documents} Summary:"
    sources:
      - reader: nlm_collection
        files:
          train: medlineplus/medlineplus_train_reference_collection.json
          validation: medlineplus/medlineplus_val_reference_collection.json
        columns: {documents: articles}

  pubsum:
    title: PubMed PubSum
    origin: Goodwin et al. 2020, from PubMed
    licence: NLM's terms; the text is the publishers'
    prompt: {name: pubmed, template: "title: {condition} summarize: {documents}"}
    obtain: *nlm
    stand_ins: [cochrane_simplification]
    instruction: >-
      Summarize this biomedical abstract for a general reader. Abstract: {documents} Title: {condition} Summary:
    sources:
      - reader: nlm_collection
        files:
          train: pubsum/pubmed_pubsumm_train_collection.json
          validation: pubsum/pubmed_pubsumm_test_collection.json
        columns: {condition: title, documents: abstract}

  bioasq_multi:
    <<: &bioasq
      origin: Tsatsaronis et al. 2015; http://participants-area.bioasq.org/datasets/
      licence: CC BY 2.5 (second-hand); needs registration
      obtain: Register with BioASQ, then ask https://bionlp.nlm.nih.gov for the MTFT authors' file, which adds the abstracts.
    title: BioASQ (multi-document)
    prompt: {name: bioasq multi}
    stand_ins: [bioasq_snippets, pubmedqa]
    instruction: >-
      Answer the biomedical question in a paragraph, from these abstracts. Abstracts: {documents} Question: {condition}
      Answer:
    sources: [{reader: nlm_bioasq, variant: multi, files: {train: bioasq/bioasq_train_collection.json}}]
  bioasq_single:
    <<: *bioasq
    title: BioASQ (single-document)
    prompt: {name: bioasq single}
    stand_ins: [pubmedqa]
    instruction: >-
      Quote the passage of the abstract that answers the question. Abstract: {documents} Question: {condition} Answer:
    sources: [{reader: nlm_bioasq, variant: single, files: {train: bioasq/bioasq_train_collection.json}}]

  cqad_s:
    title: CQaD-S
    origin: Ben Abacha et al. 2019, Savery et al. 2020; https://github.com/saverymax/EZ-BART
    licence: an MIT repository; the text quotes drug websites
    prompt: {name: medinfo}
    obtain: *nlm
    instruction: >-
      Quote the part of the text that answers the question about a medicine. Text: {documents} Question: {condition}
      Answer:
    sources:
      - reader: nlm_collection
        files: {train: cqad_s/medinfo_train_collection.json, validation: cqad_s/medinfo_validation_collection.json}
        columns: {condition: question, documents: articles}
      - reader: nlm_collection
        files: {train: cqad_s/medinfo_section2answer_validation_data.json}
        columns: {condition: query, documents: document}
        tried: true
        note: the 168 public records, not the paper's split
