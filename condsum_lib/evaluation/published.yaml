# Figures as the two papers print them, by the name of the table that quotes them. None was measured here.

# Goodwin, Savery and Demner-Fushman (2020), "Towards Zero-Shot Conditional Summarization with Adaptive
# Multi-Task Fine-Tuning". The models are BART-large and T5-base.
mtft_table1_mediqa_ans:
  columns: [bleu1, bleu2, bleu3, bleu4, coco_rougeL, meteor, eacs, vecs, gms]
  rows:
    BART:       [37.59, 31.35, 28.35, 26.43, 31.53, 19.92, 93.34, 54.70, 84.19]
    BART +MTFT: [46.92, 41.96, 39.24, 37.33, 42.73, 25.43, 95.04, 65.21, 88.51]
    T5:         [14.82, 12.68, 11.53, 10.71, 31.18, 14.01, 93.83, 58.85, 83.35]
    T5 +MTFT:   [43.17, 38.10, 35.52, 33.77, 40.21, 22.72, 94.96, 62.97, 87.06]
mtft_table1_duc2004:
  columns: [bleu1, coco_rougeL, eacs, vecs, gms]
  rows:
    BART:       [10.34, 14.18, 67.88, 41.59, 70.81]
    BART +MTFT: [8.74, 12.08, 66.74, 39.32, 69.49]
    T5:         [7.23, 9.60, 65.80, 37.99, 65.34]
    T5 +MTFT:   [7.84, 10.68, 65.33, 38.26, 68.18]
mtft_table1_duc2007:
  columns: [bleu1, coco_rougeL, eacs, vecs, gms]
  rows:
    BART:       [30.30, 13.96, 96.22, 38.93, 82.06]
    BART +MTFT: [29.95, 14.25, 96.17, 39.94, 82.19]
    T5:         [6.32, 9.86, 93.55, 42.14, 75.31]
    T5 +MTFT:   [26.85, 3.37, 95.94, 38.23, 81.22] # 3.37 as printed; Table 4 has about 13
    Human:      [83.18, 20.52, 98.36, 52.31, 86.30]
mtft_table1_tac2009:
  columns: [bleu1, coco_rougeL, eacs, vecs, gms]
  rows:
    BART:       [2.71, 4.76, 44.90, 21.59, 64.11]
    BART +MTFT: [29.73, 16.22, 95.18, 42.67, 79.99]
    T5:         [14.30, 13.55, 93.95, 42.35, 76.80]
    T5 +MTFT:   [29.45, 16.33, 95.30, 42.46, 79.73]
    Human:      [53.25, 23.20, 97.08, 52.70, 83.57]
mtft_table1_tac2010:
  columns: [bleu1, coco_rougeL, eacs, vecs, gms]
  rows:
    BART:       [20.32, 10.79, 88.16, 36.89, 75.63]
    BART +MTFT: [27.67, 14.59, 95.06, 44.92, 78.96]
    T5:         [12.25, 11.91, 93.55, 42.14, 75.31]
    T5 +MTFT:   [27.49, 15.06, 95.05, 45.28, 79.04]
    Human:      [50.62, 20.75, 97.03, 55.03, 82.88]

mtft_table2_mediqa_ans:
  columns: [bleu4, coco_rougeL]
  rows:
    proportional:           [33.658, 40.219]
    "temperature, T = 2":   [34.944, 41.999]
    "temperature, T = 4":   [34.752, 41.352]
    "adaptive, γ = 1":      [30.241, 38.619]
    "adaptive, γ = 2":      [32.853, 40.464]
    "adaptive, γ = 4":      [30.809, 37.659]
    "self-adaptive, γ = 1": [33.226, 40.339]
    "self-adaptive, γ = 2": [35.315, 42.102]
    "self-adaptive, γ = 4": [36.434, 43.465]

# The standard deviation of COCO ROUGE-L over seeds.
mtft_table3:
  columns: [mediqa_ans, duc2004, duc2007, tac2009, tac2010]
  rows:
    T5:   [0.43, 0.24, 1.70, 0.39, 0.61]
    BART: [1.11, 0.37, 1.38, 0.46, 0.62]

# COCO ROUGE-L without the row's task, and without the tasks of the rows above it.
mtft_table4:
  columns: [mediqa_ans, duc2004, duc2007, tac2009, tac2010]
  rows:
    all_tasks:              [39.30, 10.17, 13.25, 16.12, 14.85]
    qa4mre_2013_alzheimers: [40.16, 10.61, 13.41, 15.95, 15.17]
    qa4mre_2012_alzheimers: [40.18, 10.54, 13.35, 15.81, 15.02]
    qa4mre_2013:            [40.21, 10.17, 13.58, 15.79, 14.96]
    qa4mre_2012:            [39.57, 10.27, 13.37, 16.07, 14.79]
    qa4mre_2011:            [38.97, 10.65, 13.35, 15.83, 15.09]
    mc_taco:                [39.81, 10.76, 13.50, 15.79, 14.79]
    cosmos_qa:              [39.46, 10.18, 13.50, 15.86, 15.03]
    ibm_evidence:           [38.42, 10.46, 13.31, 16.12, 14.95]
    movie_rationales:       [38.56, 10.50, 13.36, 15.81, 14.69]
    squad:                  [38.36, 10.43, 13.40, 16.58, 14.72]
    ebm_justifications:     [39.52, 10.37, 13.44, 16.14, 15.03]
    ebm_answers:            [41.46, 10.73, 13.26, 16.46, 14.94]
    cnn_dailymail:          [40.64, 12.71, 13.53, 15.92, 14.85]
    cochrane:               [42.17, 12.52, 13.62, 15.99, 14.75]
    pubmed:                 [41.70, 12.37, 13.61, 15.44, 14.63]
    arxiv:                  [43.14, 10.97, 13.50, 15.59, 14.78]
    copa:                   [44.01, 10.97, 13.74, 15.94, 15.10]
    medlineplus:            [42.98, 10.64, 13.60, 16.04, 14.89]
    pubsum:                 [43.40, 10.69, 13.57, 16.06, 14.93]
    bioasq_multi:           [42.31, 9.45, 13.47, 16.09, 14.34]
    bioasq_single:          [37.64, 12.49, 12.67, 16.27, 14.97]
    cqad_s:                 [14.01, 9.60, 9.86, 13.55, 14.97]

# Guo and Vosoughi (2024), "MODABS: Multi-Objective Learning for Dynamic Aspect-Based Summarization". The
# model is LED, on the authors' own builds of the datasets.
modabs_table1_d_cnndm:
  columns: [abs_aspect_diff, bertscore, rouge1, rouge2, rougeL]
  rows:
    keywords:      [1.3, 14.2, 24.8, 8.9, 17.2]
    cluster:       [1.3, 15.1, 25.4, 9.1, 17.1]
    GPT-3.5-Zero:  [6.2, 9.1, 12.4, 4.1, 9.1]
    GPT-3.5-Tuned: [3.5, 12.9, 18.4, 6.7, 11.9]
    modabs:        [1.0, 18.2, 26.4, 9.7, 18.3]
modabs_table1_d_wikihow:
  columns: [abs_aspect_diff, bertscore, rouge1, rouge2, rougeL]
  rows:
    keywords:      [2.7, 30.5, 14.6, 5.0, 14.2]
    cluster:       [2.7, 31.3, 19.1, 7.8, 18.5]
    GPT-3.5-Zero:  [5.5, 17.7, 11.4, 3.8, 10.3]
    GPT-3.5-Tuned: [3.8, 20.7, 13.4, 5.2, 12.6]
    modabs:        [1.5, 40.6, 23.0, 9.5, 22.4]
modabs_table1_oasum:
  columns: [abs_aspect_diff, bertscore, rouge1, rouge2, rougeL]
  rows:
    keywords:      [1.5, 21.8, 22.3, 11.0, 19.4]
    cluster:       [1.5, 20.7, 21.2, 10.0, 18.6]
    GPT-3.5-Zero:  [4.2, 9.9, 11.9, 4.4, 9.0]
    GPT-3.5-Tuned: [1.0, 14.2, 19.8, 8.9, 15.8]
    modabs:        [0.5, 28.5, 29.9, 14.9, 26.0]

# The mean absolute error in the number of aspects.
modabs_table2:
  columns: [d_cnndm, d_wikihow, oasum]
  rows:
    classifier: [1.69, 1.89, 0.48]
    cluster:    [1.28, 2.69, 1.48]
    modabs:     [1.04, 1.48, 0.51]

# On a fifth of each dataset.
modabs_table4_d_cnndm:
  columns: [abs_aspect_diff, bertscore, rouge1, rouge2, rougeL]
  rows:
    +Asp: [1.27, 10.39, 20.38, 6.17, 14.51]
    +KLD: [1.30, 12.71, 21.82, 7.23, 15.37]
    All:  [0.93, 14.89, 24.05, 8.02, 17.00]
modabs_table4_d_wikihow:
  columns: [abs_aspect_diff, bertscore, rouge1, rouge2, rougeL]
  rows:
    +Asp: [1.89, 33.99, 15.34, 4.38, 14.93]
    +KLD: [2.14, 34.28, 16.19, 5.05, 15.75]
    All:  [1.63, 38.37, 21.91, 8.57, 21.21]
modabs_table4_oasum:
  columns: [abs_aspect_diff, bertscore, rouge1, rouge2, rougeL]
  rows:
    +Asp: [0.54, 23.74, 25.37, 10.78, 21.90]
    +KLD: [0.55, 24.49, 26.51, 11.95, 22.95]
    All:  [0.52, 24.80, 26.73, 12.03, 23.19]
