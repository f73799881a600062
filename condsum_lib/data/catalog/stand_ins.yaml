# Open datasets that can take the place of a gated one, or be named for their own sake.
datasets:
  newts:
    title: NEWTS
    origin: Bahrainian et al. 2022; https://github.com/ali-bahrainian/NEWTS
    licence: CC BY-NC-SA 4.0; the articles are the publishers'
    role: evaluate
    prompt: {name: newts}
    max_summary_tokens: 142
    instruction: >-
      Summarize what this news article says about the topic. Article: {documents} Topic: {condition} Summary:
    sources: [{reader: newts, files: {test: newts/NEWTS_test_600.csv}, tried: true}]

  qmsum:
    <<: &qmsum
      origin: Zhong et al. 2021; https://github.com/Yale-LILY/QMSum
      licence: MIT
      prompt: {name: qmsum}
      instruction: >-
        Answer the question with a summary of what was said in this meeting. Meeting: {documents} Question: {condition}
        Summary:
    title: QMSum
    role: evaluate
    sources:
      - <<: &meetings
          reader: qmsum
          each: [general_query_list, specific_query_list]
          columns:
            condition: query
            documents: "{meeting_transcripts.speaker}: {meeting_transcripts.content}"
            references: answer
          tried: true
        files: {validation: qmsum/data/ALL/jsonl/val.jsonl, test: qmsum/data/ALL/jsonl/test.jsonl}
  qmsum_train:
    <<: *qmsum
    title: QMSum (training split)
    training_split_of: qmsum
    sources:
      - <<: *meetings
        files: {train: qmsum/data/ALL/jsonl/train.jsonl, validation: qmsum/data/ALL/jsonl/val.jsonl}

  squality:
    <<: &squality
      origin: Wang et al. 2022; https://github.com/nyu-mll/SQuALITY
      licence: CC BY 4.0; the stories are Project Gutenberg's
      prompt: {name: squality}
      instruction: >-
        Answer the question about this story in a detailed paragraph. Story: {documents} Question: {condition} Summary:
    title: SQuALITY
    role: evaluate
    sources:
      - <<: &stories
          each: questions
          columns:
            id: "{metadata.passage_id}-{question_number}"
            condition: question_text
            documents: document
            references: responses.response_text
          tried: true
        files: {validation: squality/v1-3/txt/dev.jsonl, test: squality/v1-3/txt/test.jsonl}
  squality_train:
    <<: *squality
    title: SQuALITY (training split)
    training_split_of: squality
    sources:
      - <<: *stories
        files: {train: squality/v1-3/txt/train.jsonl, validation: squality/v1-3/txt/dev.jsonl}

  debatepedia:
    title: Debatepedia
    origin: Nema et al. 2017; https://github.com/PrekshaNema25/DiverstiyBasedAttentionMechanism
    licence: none declared
    role: evaluate
    prompt: {name: debate}
    max_summary_tokens: 42
    instruction: >-
      State in one sentence the point that this argument makes on the question. Argument: {documents} Question:
      {condition} Summary:
    sources:
      - reader: aligned_lines
        files:
          validation: [debatepedia/valid_content, debatepedia/valid_summary, debatepedia/valid_query]
          test: [debatepedia/test_content, debatepedia/test_summary, debatepedia/test_query]
        tried: true

  mediqa2021: # the misspelt file names are the organisers'
    <<: &mediqa2021
      origin: Ben Abacha et al. 2021; https://github.com/abachaa/MEDIQA2021
      licence: CC BY 4.0
      role: evaluate
    title: MEDIQA 2021
    prompt: {name: chiqa s2a extract}
    max_summary_tokens: 302
    instruction: >-
      Quote the sentences of the text that answer the health question. Text: {documents} Question: {condition} Summary:
    sources:
      - reader: mediqa2021
        files:
          validation:
            - &validation_answers mediqa2021_mas/Validation/MEDIQA2021_Task2_ValidationSet_Answers.xlsx
            - &validation_questions mediqa2021_mas/Validation/MEDIQA2021_Task2_VAlidationSet_ShortQuestions.txt
            - mediqa2021_mas/Validation/MEDIQA2021_Task2_ValidationSet_MultiExtractiveSummaries.txt
          test:
            - &test_answers mediqa2021_mas/Test/MEDIQA2021_Task2_MAS_TestSet_Answers.xlsx
            - &test_questions mediqa2021_mas/Test/MEDIQA2021_Task2_MAS_TestSet_shortQuestions.txt
            - mediqa2021_mas/Test/MEDIQA2021_Task2_TestSet_MultiExtractiveSummaries.txt
        tried: true
  mediqa2021_abstractive:
    <<: *mediqa2021
    title: MEDIQA 2021 (abstractive)
    prompt: {name: chiqa s2a abstract}
    max_summary_tokens: 142
    instruction: >-
      Summarize in your own words how the text answers the health question. Text: {documents} Question: {condition}
      Summary:
    sources:
      - reader: mediqa2021
        files:
          validation:
            - *validation_answers
            - *validation_questions
            - mediqa2021_mas/Validation/MEDIQA2021_Task2_ValidationSet_MultiAbstrativeSummaries.txt
          test:
            - *test_answers
            - *test_questions
            - mediqa2021_mas/Test/MEDIQA2021_Task2_TestSet_MultiAbstrativeSummaries.txt
        tried: true

  pubmedqa:
    title: PubMedQA
    origin: Jin et al. 2019; https://github.com/pubmedqa/pubmedqa
    licence: MIT; the abstracts are PubMed's
    prompt: {name: pubmedqa}
    instruction: >-
      Write the conclusion of this study, which answers the question. Study: {documents} Question: {condition}
      Conclusion:
    sources: # the 500 official test items validate
      - {reader: pubmedqa, files: {train: [pubmedqa/ori_pqal.json, pubmedqa/test_ground_truth.json]}, tried: true}

  scitldr:
    title: SciTLDR
    origin: Cachola et al. 2020; https://github.com/allenai/scitldr
    licence: Apache 2.0
    prompt: {name: scitldr}
    instruction: "Summarize this scientific abstract in one sentence. Abstract: {documents} Summary:"
    sources:
      - reader: joined
        files: {train: scitldr/SciTLDR-A/train.jsonl, validation: scitldr/SciTLDR-A/dev.jsonl}
        columns: {id: paper_id, documents: source, references: target}
        tried: true

  cochrane_simplification:
    title: Cochrane simplification
    origin: Devaraj et al. 2021; https://github.com/AshOlogn/Paragraph-level-Simplification-of-Medical-Texts
    licence: CC BY 4.0; the text is Cochrane's
    prompt: {name: cochrane summary}
    instruction: "Rewrite this medical abstract in plain language. Abstract: {documents} Plain language:"
    sources:
      - reader: aligned_lines
        files:
          train: [cochrane/data-1024/train.source, cochrane/data-1024/train.target]
          validation: &cochrane_validation [cochrane/data-1024/val.source, cochrane/data-1024/val.target]
      - reader: aligned_lines
        files: {train: *cochrane_validation, validation: [cochrane/data-1024/test.source, cochrane/data-1024/test.target]}
        tried: true
        note: trains on its validation file

  bioasq_snippets:
    title: BioASQ, from snippets
    origin: Tsatsaronis et al. 2015; http://participants-area.bioasq.org/datasets/
    licence: CC BY 2.5 (second-hand); needs registration
    prompt: {name: bioasq multi}
    obtain: Register at http://participants-area.bioasq.org, and download the training set of Task 8b.
    stand_ins: [pubmedqa]
    instruction: >-
      Answer the biomedical question in a paragraph, from these excerpts. Excerpts: {documents} Question: {condition}
      Answer:
    sources:
      - {reader: bioasq_snippets, files: {train: bioasq/training8b.json}, note: &snippets reads snippets in place of abstracts}
      - {reader: bioasq_snippets, files: {train: bioasq/BioASQ-trainingDataset6b.json}, tried: true, note: *snippets}

  ebm_findings:
    title: EBM, from justifications
    origin: Mollá and Santiago-Martínez 2011; https://sourceforge.net/projects/ebmsumcorpus/
    licence: none declared
    prompt: {name: ebm answer}
    instruction: >-
      Sum up what these findings advise on the clinical question. Findings: {documents} Question: {condition} Summary:
    sources:
      - reader: ebm
        variant: findings
        files: {train: ebm/ClinicalInquiries.xml}
        tried: true
        note: reads justifications in place of abstracts

  meqsum:
    title: MeQSum
    origin: Ben Abacha and Demner-Fushman 2019; https://github.com/abachaa/MeQSum
    licence: CC BY 4.0
    prompt: {name: meqsum}
    instruction: "Shorten this patient's message to the question that it asks. Message: {documents} Question:"
    sources:
      - files: {train: meqsum/MeQSum_ACL2019_BenAbacha_Demner-Fushman.xlsx}
        columns: {id: File, documents: CHQ, references: Summary}
        tried: true
