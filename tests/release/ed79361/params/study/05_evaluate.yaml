max_new_tokens: 6
precision: fp32
