max_new_tokens: 6
precision: fp32
systems:
  chat:
    chat_model: scripted
