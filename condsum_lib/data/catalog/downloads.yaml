# Where each open file comes from, by its path under data_dir.
# None of these addresses has been tried over a network. Each checksum is that of a copy of the file at that commit,
# unless a comment says otherwise. A file of which we had no copy has none.
downloads:
  qa4mre/2011.main.parquet: {hub: community-datasets/qa4mre, config: 2011.main.EN, split: train}
  qa4mre/2012.main.parquet: {hub: community-datasets/qa4mre, config: 2012.main.EN, split: train}
  qa4mre/2013.main.parquet: {hub: community-datasets/qa4mre, config: 2013.main.EN, split: train}
  qa4mre/2012.alzheimers.parquet: {hub: community-datasets/qa4mre, config: 2012.alzheimers.EN, split: train}
  qa4mre/2013.alzheimers.parquet: {hub: community-datasets/qa4mre, config: 2013.alzheimers.EN, split: train}
  squad/train.parquet: {hub: rajpurkar/squad, config: plain_text, split: train}
  squad/validation.parquet: {hub: rajpurkar/squad, config: plain_text, split: validation}
  movies/train.parquet: {hub: eraser-benchmark/movie_rationales, split: train, revision: refs/convert/parquet}
  movies/validation.parquet: {hub: eraser-benchmark/movie_rationales, split: validation, revision: refs/convert/parquet}
  cnn_dailymail/train.parquet: {hub: abisee/cnn_dailymail, config: 3.0.0, split: train}
  cnn_dailymail/validation.parquet: {hub: abisee/cnn_dailymail, config: 3.0.0, split: validation}
  cnn_dailymail/test.parquet: {hub: abisee/cnn_dailymail, config: 3.0.0, split: test}
  oasum/train.parquet: {hub: kqsong/OASum, split: train}
  oasum/validation.parquet: {hub: kqsong/OASum, split: validation}
  oasum/test.parquet: {hub: kqsong/OASum, split: test}
  scientific_papers/pubmed/train.parquet: {hub: ccdv/pubmed-summarization, config: document, split: train}
  scientific_papers/pubmed/validation.parquet: {hub: ccdv/pubmed-summarization, config: document, split: validation}
  scientific_papers/arxiv/train.parquet: {hub: ccdv/arxiv-summarization, config: document, split: train}
  scientific_papers/arxiv/validation.parquet: {hub: ccdv/arxiv-summarization, config: document, split: validation}

  mediqa_ans/section2answer_single_extractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/section2answer_single_extractive_summ.json
    sha256: 5509ae19a78886a53fffbd9a1f9d968b3b1c42e536303a74642c05adc5274f86
  mediqa_ans/section2answer_single_abstractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/section2answer_single_abstractive_summ.json
    sha256: ef4283046e4326d6fe6f38732978cbe158404c4ed56c780210225dca3dc7a484
  mediqa_ans/section2answer_multi_extractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/section2answer_multi_extractive_summ.json
    sha256: 0b5efe61ec0f87706934e7a638a240b94baf8f2957464ad7361af4126e103efb
  mediqa_ans/section2answer_multi_abstractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/section2answer_multi_abstractive_summ.json
    sha256: cac512c665a7d9d1169d7fc1bff735fe7bb7946eb6e64336d82362ca33b55994
  mediqa_ans/page2answer_single_extractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/page2answer_single_extractive_summ.json
  mediqa_ans/page2answer_single_abstractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/page2answer_single_abstractive_summ.json
  mediqa_ans/page2answer_multi_extractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/page2answer_multi_extractive_summ.json
  mediqa_ans/page2answer_multi_abstractive_summ.json:
    url: https://raw.githubusercontent.com/saverymax/qdriven-chiqa-summarization/eae81721a95ae3473c3ae04d0683be5ebcb9b39a/evaluation/data/page2answer_multi_abstractive_summ.json
  newts/NEWTS_test_600.csv:
    url: https://raw.githubusercontent.com/ali-bahrainian/NEWTS/6e0d9ccdf1ec/NEWTS_test_600.csv
    sha256: c9f6a854335078b06ae608c4388653e4a8c22d7f330d91f6907dc6d4ad04cd0e
  qmsum/data/ALL/jsonl/train.jsonl: # our copy was joined from the files of single meetings, so its checksum differs
    url: https://raw.githubusercontent.com/Yale-LILY/QMSum/83d7768c1f2b/data/ALL/jsonl/train.jsonl
  qmsum/data/ALL/jsonl/val.jsonl:
    url: https://raw.githubusercontent.com/Yale-LILY/QMSum/83d7768c1f2b/data/ALL/jsonl/val.jsonl
    sha256: fc7444e241bdbe6997c01720d07f1a58b7357284acb73f909766e5a4700db49f
  qmsum/data/ALL/jsonl/test.jsonl:
    url: https://raw.githubusercontent.com/Yale-LILY/QMSum/83d7768c1f2b/data/ALL/jsonl/test.jsonl
    sha256: 6bcd428211260ad2efae3af76cbaf6a7f5ae4bb5e1e59c45a4b8e89539cb9208
  squality/v1-3/txt/train.jsonl:
    url: https://raw.githubusercontent.com/nyu-mll/SQuALITY/dc08d4f574639d773bc64ef3ab3527043108fb4e/data/v1-3/txt/train.jsonl
    sha256: 7d36b79a8fa42ee4b7203a83ab4816ff2b413d927938e3445d973d6918251832
  squality/v1-3/txt/dev.jsonl:
    url: https://raw.githubusercontent.com/nyu-mll/SQuALITY/dc08d4f574639d773bc64ef3ab3527043108fb4e/data/v1-3/txt/dev.jsonl
    sha256: e9cbb1daff74b70a6cd15641ba2f602a925761759200a17c9225aca90018a42b
  squality/v1-3/txt/test.jsonl:
    url: https://raw.githubusercontent.com/nyu-mll/SQuALITY/dc08d4f574639d773bc64ef3ab3527043108fb4e/data/v1-3/txt/test.jsonl
    sha256: 5a485f30edebd16367427997ae82fac47bcd9ada9e7755c70a7d6569c0668c9c
  debatepedia/valid_content:
    url: https://raw.githubusercontent.com/PrekshaNema25/DiverstiyBasedAttentionMechanism/1ba7a858912d/data/valid_content
    sha256: e883906a7e4ab15d36eba8fddd396d5e3992dabfffcf717b065be802fd046675
  debatepedia/valid_summary:
    url: https://raw.githubusercontent.com/PrekshaNema25/DiverstiyBasedAttentionMechanism/1ba7a858912d/data/valid_summary
    sha256: 2ff37b87146b6f9002c15e0a1f9600cd74b52dc140e9cd62ca8b040655a2524d
  debatepedia/valid_query:
    url: https://raw.githubusercontent.com/PrekshaNema25/DiverstiyBasedAttentionMechanism/1ba7a858912d/data/valid_query
    sha256: e7077f6e57f0fbc6a5daa611ac64d7d92ccc3599140dea70e2a8ad95f478dcbf
  debatepedia/test_content:
    url: https://raw.githubusercontent.com/PrekshaNema25/DiverstiyBasedAttentionMechanism/1ba7a858912d/data/test_content
    sha256: bde0c9c15ade08f50f6336461f03af1d35da945a2024fdbeef6eac64e39695f3
  debatepedia/test_summary:
    url: https://raw.githubusercontent.com/PrekshaNema25/DiverstiyBasedAttentionMechanism/1ba7a858912d/data/test_summary
    sha256: e291800afc9b8bd681f9e1cbca33cf7bd847b23826f5d382cc1ae61eb350324f
  debatepedia/test_query:
    url: https://raw.githubusercontent.com/PrekshaNema25/DiverstiyBasedAttentionMechanism/1ba7a858912d/data/test_query
    sha256: 78ff07aeb15633c7780c784294f615bb2deea4c9607a1cb15db19173b277057d
  mediqa2021_mas/Test/MEDIQA2021_Task2_MAS_TestSet_Answers.xlsx:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Test/MEDIQA2021_Task2_MAS_TestSet_Answers.xlsx
    sha256: 39344a15cc1155a4a11594d83593e9bfffab5f24367fd57814001690276a3e7d
  mediqa2021_mas/Test/MEDIQA2021_Task2_MAS_TestSet_shortQuestions.txt:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Test/MEDIQA2021_Task2_MAS_TestSet_shortQuestions.txt
    sha256: cb8adfca32a179b98ce264cc50feb981f6e051612e4ff69669093276bf08dff3
  mediqa2021_mas/Test/MEDIQA2021_Task2_TestSet_MultiAbstrativeSummaries.txt:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Test/MEDIQA2021_Task2_TestSet_MultiAbstrativeSummaries.txt
    sha256: f3521289eaccac96918d8670f78873fa812895f3566851fdd631360724a2898b
  mediqa2021_mas/Test/MEDIQA2021_Task2_TestSet_MultiExtractiveSummaries.txt:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Test/MEDIQA2021_Task2_TestSet_MultiExtractiveSummaries.txt
    sha256: 43422cd085dfde600825aaf5521d5c88220ef54622f0ee160c53ac51e21086e8
  mediqa2021_mas/Validation/MEDIQA2021_Task2_VAlidationSet_ShortQuestions.txt:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Validation/MEDIQA2021_Task2_VAlidationSet_ShortQuestions.txt
    sha256: b0281dbd258e61c4b98ae5e8c2e5e41b2f52a377572f8de5b99cdfc998693b68
  mediqa2021_mas/Validation/MEDIQA2021_Task2_ValidationSet_Answers.xlsx:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Validation/MEDIQA2021_Task2_ValidationSet_Answers.xlsx
    sha256: 5b988484cb189818bc2d649521ec8c66917430fe44615d6db23d465e9bccba6f
  mediqa2021_mas/Validation/MEDIQA2021_Task2_ValidationSet_MultiAbstrativeSummaries.txt:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Validation/MEDIQA2021_Task2_ValidationSet_MultiAbstrativeSummaries.txt
    sha256: e36f5fe09ef0c29844165619d306e1492426223ba381e97106f0f6f9d38abbe4
  mediqa2021_mas/Validation/MEDIQA2021_Task2_ValidationSet_MultiExtractiveSummaries.txt:
    url: https://raw.githubusercontent.com/abachaa/MEDIQA2021/8d7fe20706dd/Task2/Validation/MEDIQA2021_Task2_ValidationSet_MultiExtractiveSummaries.txt
    sha256: 290c5b5c5fa377133922b7e885097e8c628142271c3732aed0656ba45364fa49
  ibm_eviconv/train.csv:
    url: https://raw.githubusercontent.com/sameerbhatnagar/convincingness/0b2c311eec08/data/IBM_Debater_(R)_EviConv-ACL-2019.v1/train.csv
    sha256: 659bd398851f3157868c70e8dc83429a17c008ef7a1c958d963a645769aeca3c
  ibm_eviconv/test.csv:
    url: https://raw.githubusercontent.com/sameerbhatnagar/convincingness/0b2c311eec08/data/IBM_Debater_(R)_EviConv-ACL-2019.v1/test.csv
    sha256: a4a31e6518824d24a7b8b8f4994a2ae4c6033091a017a95adacdeb0846c6f11f
  mc_taco/dev_3783.tsv:
    url: https://raw.githubusercontent.com/CogComp/MCTACO/0ba9b790ad5a/dataset/dev_3783.tsv
    sha256: 8de54f6d3e0a6466e4ba2c5179c7f9ac3442eeba8683c46fd712f5f54751d6dd
  mc_taco/test_9442.tsv:
    url: https://raw.githubusercontent.com/CogComp/MCTACO/0ba9b790ad5a/dataset/test_9442.tsv
    sha256: 47e12f88559eb0735eeca2af2d0a3ed48efb3bb2742ff31de9fcfc9a76094354
  cosmos_qa/train.csv: # the checksum is the one that TensorFlow Datasets records, beside the same valid.csv
    url: https://raw.githubusercontent.com/wilburOne/cosmosqa/b6eb99cca4e2/data/train.csv
    sha256: d8d5ca1f9f6534b6530550718591af89372d976a8fc419360fab4158dee4d0b2
  cosmos_qa/valid.csv:
    url: https://raw.githubusercontent.com/wilburOne/cosmosqa/b6eb99cca4e2/data/valid.csv
    sha256: a6a94fc1463ca82bb10f98ef68ed535405e6f5c36e044ff8e136b5c19dea63f3
  copa/copa-dev.xml:
    url: https://raw.githubusercontent.com/drwiner/COPA/0d59e0efc834/datasets/copa-dev.xml
    sha256: 6251d7d99de4cbc6a2c3323923213e5e73071d286039b97a0908736e2be093bc
  copa/copa-test.xml:
    url: https://raw.githubusercontent.com/drwiner/COPA/0d59e0efc834/datasets/copa-test.xml
    sha256: 640824681bde78a7592726504d7d9bab294e5de26072d973307fa80d34919d92
  cqad_s/medinfo_section2answer_validation_data.json:
    url: https://raw.githubusercontent.com/saverymax/EZ-BART/8fcbd7690fe0/data_processing/data/medinfo/medinfo_section2answer_validation_data.json
    sha256: a0797676cbb4e26dab770c85800b98dd1f07d07410b4545ab9f78085baffe5e9
  ebm/ClinicalInquiries.xml:
    url: https://raw.githubusercontent.com/GabrielPadure/healthAdvisorChatbot/a57783e7c7999f4b0d98150013b33b826dd97a36/PythonImplementation/Resources/RawData/ClinicalInquiries.xml
    sha256: 44bee528717a0304e46aa851c7d794390269f2c3932591cefc0c1c5dcca7403e
  cochrane/data-1024/train.source:
    url: https://raw.githubusercontent.com/AshOlogn/Paragraph-level-Simplification-of-Medical-Texts/edf6504ea28b/data/data-1024/train.source
  cochrane/data-1024/train.target:
    url: https://raw.githubusercontent.com/AshOlogn/Paragraph-level-Simplification-of-Medical-Texts/edf6504ea28b/data/data-1024/train.target
  cochrane/data-1024/val.source:
    url: https://raw.githubusercontent.com/AshOlogn/Paragraph-level-Simplification-of-Medical-Texts/edf6504ea28b/data/data-1024/val.source
    sha256: 101957b3b773ff0ff7e6b62a1b23a345d2dd98304874c0a4021dd48edb09447d
  cochrane/data-1024/val.target:
    url: https://raw.githubusercontent.com/AshOlogn/Paragraph-level-Simplification-of-Medical-Texts/edf6504ea28b/data/data-1024/val.target
    sha256: 4a2ebbe3ceb47738a1458bc229d209da1c8ebd7e7cbc17b963b94ce343bcc12b
  cochrane/data-1024/test.source:
    url: https://raw.githubusercontent.com/AshOlogn/Paragraph-level-Simplification-of-Medical-Texts/edf6504ea28b/data/data-1024/test.source
    sha256: 953644e1a14a484c50fc3697433d772155ce3f117843d2005ee35e94ee39814f
  cochrane/data-1024/test.target:
    url: https://raw.githubusercontent.com/AshOlogn/Paragraph-level-Simplification-of-Medical-Texts/edf6504ea28b/data/data-1024/test.target
    sha256: d5a2dbac13f2a471e374b1689178d8d1259e98bfc52015559162f9f4656ac70b
  pubmedqa/ori_pqal.json:
    url: https://raw.githubusercontent.com/pubmedqa/pubmedqa/1cbae8e92f72/data/ori_pqal.json
    sha256: 8b3276be8942ebbd77f3ddcda12c1749bf0e490045a736fd8438ee40cf37a41d
  pubmedqa/test_ground_truth.json:
    url: https://raw.githubusercontent.com/pubmedqa/pubmedqa/1cbae8e92f72/data/test_ground_truth.json
    sha256: 939fe566f09017d13b1ca64d2ddfee0bc2374b366048152997669cccedc44d51
  scitldr/SciTLDR-A/train.jsonl:
    url: https://raw.githubusercontent.com/allenai/scitldr/5ccad9c00a60/SciTLDR-Data/SciTLDR-A/train.jsonl
    sha256: b222771d387be585cfdf5ae957b36757138415a352e0a3e3b23f73f87c3b1119
  scitldr/SciTLDR-A/dev.jsonl:
    url: https://raw.githubusercontent.com/allenai/scitldr/5ccad9c00a60/SciTLDR-Data/SciTLDR-A/dev.jsonl
    sha256: 3191fa98ccc09521332b7a1cd63b1930be4e8df125a235ccd31e40329709525e
  meqsum/MeQSum_ACL2019_BenAbacha_Demner-Fushman.xlsx:
    url: https://raw.githubusercontent.com/abachaa/MeQSum/51e36cf65c12/MeQSum_ACL2019_BenAbacha_Demner-Fushman.xlsx
    sha256: abedd939d5014306ca576522416bf69103e85dc8fcf1668a4099e8b84a39eeea
  wikihow/all_val.txt:
    url: https://raw.githubusercontent.com/mahnazkoupaee/WikiHow-Dataset/1b1246bddac8/all_val.txt
    sha256: 759789579a0a96783f054387d5c2d7b537db75f462629116743f0ac3e7450be4
  wikihow/all_test.txt:
    url: https://raw.githubusercontent.com/mahnazkoupaee/WikiHow-Dataset/1b1246bddac8/all_test.txt
    sha256: c7b3037410bdfbed258cf96dcd5e7d04bc7432b9c20c6e6cd8063b6db84f8f94
  aclsum/train.jsonl:
    url: https://raw.githubusercontent.com/sobamchan/aclsum/5d299867f779/src/aclsum/dataset/train.jsonl
    sha256: be8ee16765e0691745875e7e380382eaa5eb426d7c1bbe70270809729534e3eb
  aclsum/val.jsonl:
    url: https://raw.githubusercontent.com/sobamchan/aclsum/5d299867f779/src/aclsum/dataset/val.jsonl
    sha256: 354ca637395a8597388f1751c288cb38a4697f7d7783722c1727135d3934ee60
  aclsum/test.jsonl:
    url: https://raw.githubusercontent.com/sobamchan/aclsum/5d299867f779/src/aclsum/dataset/test.jsonl
    sha256: 491ee57a8bb2bc65af4c7c1cfe5a114dc140b093fc24c242a21785ea4ed9786f
