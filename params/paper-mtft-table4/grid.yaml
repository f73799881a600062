# Each row lacks one more task, in the paper's order. Its last row is the untuned model.
03_train_mtft:
  - tasks:
      - [qa4mre_2013_alzheimers, qa4mre_2012_alzheimers, qa4mre_2013, qa4mre_2012, qa4mre_2011, mc_taco,
         cosmos_qa, ibm_evidence, movie_rationales, squad, ebm_justifications, ebm_answers, cnn_dailymail,
         cochrane, pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [qa4mre_2012_alzheimers, qa4mre_2013, qa4mre_2012, qa4mre_2011, mc_taco, cosmos_qa, ibm_evidence,
         movie_rationales, squad, ebm_justifications, ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa,
         medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [qa4mre_2013, qa4mre_2012, qa4mre_2011, mc_taco, cosmos_qa, ibm_evidence, movie_rationales, squad,
         ebm_justifications, ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus, pubsum,
         bioasq_multi, bioasq_single, cqad_s]
      - [qa4mre_2012, qa4mre_2011, mc_taco, cosmos_qa, ibm_evidence, movie_rationales, squad,
         ebm_justifications, ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus, pubsum,
         bioasq_multi, bioasq_single, cqad_s]
      - [qa4mre_2011, mc_taco, cosmos_qa, ibm_evidence, movie_rationales, squad, ebm_justifications,
         ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi,
         bioasq_single, cqad_s]
      - [mc_taco, cosmos_qa, ibm_evidence, movie_rationales, squad, ebm_justifications, ebm_answers,
         cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [cosmos_qa, ibm_evidence, movie_rationales, squad, ebm_justifications, ebm_answers, cnn_dailymail,
         cochrane, pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [ibm_evidence, movie_rationales, squad, ebm_justifications, ebm_answers, cnn_dailymail, cochrane,
         pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [movie_rationales, squad, ebm_justifications, ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa,
         medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [squad, ebm_justifications, ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus,
         pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [ebm_justifications, ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus, pubsum,
         bioasq_multi, bioasq_single, cqad_s]
      - [ebm_answers, cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi,
         bioasq_single, cqad_s]
      - [cnn_dailymail, cochrane, pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [cochrane, pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [pubmed, arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [arxiv, copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [copa, medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [medlineplus, pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [pubsum, bioasq_multi, bioasq_single, cqad_s]
      - [bioasq_multi, bioasq_single, cqad_s]
      - [bioasq_single, cqad_s]
      - [cqad_s]
